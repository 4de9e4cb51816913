"""Diagnose a checkpoint. This is ``a2e2 diagnose``, where MMRotate's users look for a tool."""

import sys

from a2e2_mm.cli import main

if __name__ == "__main__":
    main(["diagnose", *sys.argv[1:]])

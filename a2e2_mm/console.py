"""How a command meets its terminal: any encoding, Ctrl-C, and errors with no traceback."""

from __future__ import annotations

import io
import sys
from contextlib import contextmanager
from typing import Iterator

from a2e2_mm.errors import A2E2Error

INTERRUPTED = 130  # What a shell reports for Ctrl-C.


def warn(message: str) -> None:
    print(f"a2e2: {message}", file=sys.stderr)


@contextmanager
def as_command() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output may have an encoding, such as cp1252, that lacks σ or a class's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (A2E2Error, OSError) as error:
        sys.exit(f"a2e2: {error}")
    except KeyboardInterrupt:
        warn("Interrupted. Earlier results are kept.")
        sys.exit(INTERRUPTED)

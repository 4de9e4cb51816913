#!/usr/bin/env python3
"""The C++ compiler as mmcv's build needs it: the standard torch asks for, and a precompiled header.

mmcv passes ``-std=c++17`` last, which recent torch rejects, and parsing torch's headers for each
of its 78 files is most of the build. ``install.py`` sets the ``A2E2_*`` variables.
"""

from __future__ import annotations

import fcntl
import os
import subprocess
import sys
from pathlib import Path


def shared_flags(arguments: list[str]) -> list[str]:
    """Drop what names one source file: a precompiled header is used only under equal flags."""
    flags = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("-o", "-MF"):
            next(remaining)
        elif argument not in ("-c", "-MMD") and not argument.endswith(".cpp"):
            flags.append(argument)
    return flags


def precompile(compiler: str, flags: list[str], header: Path) -> None:
    with header.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not header.exists():
            header.write_text("#include <torch/types.h>\n")
            command = [compiler, *flags, "-x", "c++-header", "-c", str(header)]
            subprocess.run(command, check=True)


def main(arguments: list[str]) -> None:
    compiler = os.environ["A2E2_CXX"]
    if "-c" in arguments:
        header = Path(os.environ["A2E2_HEADER"])
        arguments += [f"-std={os.environ['A2E2_STD']}", "-g0", "-O2", "-w"]
        precompile(compiler, shared_flags(arguments), header)
        arguments += ["-include", str(header)]
    os.execvp(compiler, [compiler, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])

"""Install an MMRotate stack, with mmcv's compiled ops, into the Python that runs this file."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


class Stack(NamedTuple):
    pythons: tuple[str, ...]
    torch: tuple[str, ...]
    mmcv: str
    cxx_standard: str
    rest: tuple[str, ...]


STACKS = {
    "current": Stack(
        pythons=("3.10", "3.11", "3.12", "3.13"),
        torch=("torch==2.14.1", "torchvision==0.29.1", "setuptools"),
        mmcv="onedl-mmcv==2.3.6",
        cxx_standard="c++20",
        rest=("onedl-mmengine==0.10.12", "onedl-mmdetection==3.5.1", "onedl-mmrotate==1.2.1"),
    ),
    "classic": Stack(
        pythons=("3.8", "3.9"),
        torch=("torch==2.0.1", "torchvision==0.15.2", "setuptools<70", "numpy<2"),
        mmcv="mmcv==2.0.1",
        cxx_standard="c++17",
        rest=("mmengine==0.10.7", "mmdet==3.1.0", "mmrotate==1.0.0rc1", "numpy<2"),
    ),
}


def pip_install(step: str, *requirements: str) -> None:
    print(f"==> {step}", flush=True)
    subprocess.run([*PIP, "install", *requirements], check=True)


def build_mmcv(stack: Stack, folder: Path) -> None:
    print("==> Compiling mmcv's ops (about 4 minutes on two cores, once)", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CXX": str(HERE / "cxx.py"),
            "MAX_JOBS": str(min(os.cpu_count() or 1, 8)),
            "A2E2_CXX": os.environ.get("CXX", "c++"),
            "A2E2_STD": stack.cxx_standard,
            "A2E2_HEADER": str(Path(scratch) / "torch_types.h"),
        }
        # With build isolation, mmcv cannot see torch and silently leaves its ops out.
        command = [*PIP, "wheel", "-v", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
        command += ["--wheel-dir", str(folder), stack.mmcv]
        build = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        log = []
        for line in build.stdout or ():
            log.append(line)
            if progress := re.match(r"\s*\[(\d+/\d+)\]", line):
                print(f"    compiled {progress[1]}", flush=True)
        if build.wait():
            errors = "".join(line for line in log if "error" in line.lower())
            sys.exit(
                f"{errors}\nmmcv did not build. It needs a C++ compiler, found as c++ or $CXX."
            )


def mmcv_wheel(stack: Stack) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "a2e2_mm"
    parts = (stack.mmcv, stack.torch[0], sys.implementation.cache_tag, platform.machine())
    folder = cache / "-".join(parts).replace("==", "-")
    if not any(folder.glob("*.whl")):
        build_mmcv(stack, folder)
    return next(folder.glob("*.whl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack", choices=STACKS)
    name = parser.parse_args().stack
    stack = STACKS[name]
    if "{}.{}".format(*sys.version_info) not in stack.pythons:
        sys.exit(
            f"The {name} stack needs Python {' or '.join(stack.pythons)}, not "
            f"{platform.python_version()}. Delete the environment and pass PYTHON=... to make."
        )
    pip_install("Installing torch", *stack.torch, "wheel", "ninja", "packaging")
    pip_install("Installing MMRotate", str(mmcv_wheel(stack)), *stack.rest)


if __name__ == "__main__":
    main()

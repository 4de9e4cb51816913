"""Install an MMRotate stack, with mmcv's compiled ops, into the Python that runs this file."""

from __future__ import annotations

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
PACKAGES = Path(sysconfig.get_path("purelib"))
# MMEngine uses a GPU wherever torch sees one, and mmcv's CPU build would fail there.
HIDE_GPU = PACKAGES / "a2e2_cpu_only.pth"
USUAL_NVCC = "/usr/local/cuda/bin/nvcc"
NMS = "from mmcv.ops import nms"


class Stack(NamedTuple):
    pythons: tuple[str, ...]
    torch: tuple[str, ...]
    mmcv: str
    cxx_standard: str
    toolkit: str | None  # An nvcc for this torch, where PyPI has one.
    rest: tuple[str, ...]


STACKS = {
    "current": Stack(
        pythons=("3.10", "3.11", "3.12", "3.13"),
        torch=("torch==2.14.1", "torchvision==0.29.1", "setuptools"),
        mmcv="onedl-mmcv==2.3.6",
        cxx_standard="c++20",
        toolkit="cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]==13.0.*",
        rest=("onedl-mmengine==0.10.12", "onedl-mmdetection==3.5.1", "onedl-mmrotate==1.2.1"),
    ),
    "classic": Stack(
        pythons=("3.8", "3.9"),
        torch=("torch==2.0.1", "torchvision==0.15.2", "setuptools<70", "numpy<2"),
        mmcv="mmcv==2.0.1",
        cxx_standard="c++17",
        toolkit=None,
        rest=("mmengine==0.10.7", "mmdet==3.1.0", "mmrotate==1.0.0rc1", "numpy<2"),
    ),
}


class BuildError(Exception):
    pass


def pip_install(step: str, *requirements: str) -> None:
    print(f"==> {step}", flush=True)
    subprocess.run([*PIP, "install", *requirements], check=True)


def ask_torch(expression: str, first: str = "") -> str | None:
    """The value as printed by a new Python, or None if it fails there."""
    program = f"import torch\n{first}\nprint({expression})"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    return None if done.returncode else done.stdout.splitlines()[-1]


def cuda_build_name() -> str:
    """torch's CUDA version and the architectures that it will compile for: cu13.0-sm_80."""
    imports = "from torch.utils.cpp_extension import _get_cuda_arch_flags"
    answer = ask_torch("torch.version.cuda, *_get_cuda_arch_flags()", imports)
    if answer is None:
        raise BuildError("torch names no GPU architecture to compile for")
    return "-".join([f"cu{answer.split()[0]}", *re.findall(r",code=(\w+)", answer)])


def cuda_variables(stack: Stack, scratch: Path) -> dict[str, str]:
    """PyPI's nvcc comes first, because a system's is often of another version than torch's."""
    if stack.toolkit is None:
        if not (os.environ.get("CUDA_HOME") or shutil.which("nvcc") or shutil.which(USUAL_NVCC)):
            raise BuildError("there is no nvcc, and PyPI has none for this torch")
        return {"FORCE_CUDA": "1"}
    try:
        pip_install("Fetching nvcc", "--quiet", "--target", str(scratch), stack.toolkit)
    except subprocess.CalledProcessError:
        raise BuildError("nvcc could not be fetched") from None
    (home,) = scratch.glob("nvidia/cu*")
    (home / "lib" / "libcudart.so").symlink_to(next(home.glob("lib/libcudart.so.*")))
    return {
        "FORCE_CUDA": "1",
        "CUDA_HOME": str(home),
        "CPATH": str(PACKAGES / "nvidia" / home.name / "include"),  # cuBLAS and cuSPARSE
        "PYTORCH_NVCC": shlex.quote(str(HERE / "nvcc.py")),
    }


def build_mmcv(stack: Stack, folder: Path, cuda: bool) -> None:
    print(f"==> Compiling mmcv's {'CUDA' if cuda else 'CPU'} ops (some minutes, once)", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        cpu_only = {"CUDA_VISIBLE_DEVICES": "", "FORCE_CUDA": "0"}
        environment = {
            "MAX_JOBS": str(min(os.cpu_count() or 1, 8)),
            **os.environ,
            **(cuda_variables(stack, Path(scratch)) if cuda else cpu_only),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CXX": str(HERE / "cxx.py"),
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
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "build.log").open("w") as log:
            for line in build.stdout or ():
                log.write(line)
                if progress := re.match(r"\s*\[(\d+/\d+)\]", line):
                    print(f"    compiled {progress[1]}", flush=True)
        if build.wait():
            raise BuildError(f"mmcv did not compile (see {log.name})")


def mmcv_wheel(stack: Stack, cuda: bool, again: bool = False) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "a2e2_mm"
    parts = [stack.mmcv, stack.torch[0], sys.implementation.cache_tag, platform.machine()]
    folder = cache / "-".join([*parts, cuda_build_name()] if cuda else parts).replace("==", "-")
    if again or not any(folder.glob("*.whl")):
        build_mmcv(stack, folder, cuda)
    return next(folder.glob("*.whl"))


def install_mmrotate(stack: Stack, cuda: bool) -> None:
    wheel = str(mmcv_wheel(stack, cuda))
    # The two builds have one version, so pip would keep the one that is there.
    pip_install("Installing mmcv", "--force-reinstall", "--no-deps", wheel)
    pip_install("Installing MMRotate", wheel, *stack.rest)


def install(stack: Stack) -> None:
    if HIDE_GPU.exists():
        HIDE_GPU.unlink()
        del os.environ["CUDA_VISIBLE_DEVICES"]  # That file set it as this Python started.
    pip_install("Installing torch", *stack.torch, "wheel", "ninja", "packaging")
    if ask_torch("torch.cuda.is_available()") != "True":
        return install_mmrotate(stack, cuda=False)
    try:
        if ask_torch("torch.ones(1).cuda() + 1") is None:
            raise BuildError("this torch does not run on it")
        install_mmrotate(stack, cuda=True)
        if ask_torch("nms(torch.ones(1, 4).cuda(), torch.ones(1).cuda(), 0.5)", NMS) is None:
            raise BuildError("mmcv's CUDA ops do not run on it")
    except BuildError as problem:
        install_mmrotate(stack, cuda=False)
        HIDE_GPU.write_text("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''\n")
        print(f"==> This Python is set up for the CPU. {HIDE_GPU} hides the GPU, since {problem}.")


def check_cuda(stack: Stack) -> None:
    """Compile the CUDA build and load it, with no GPU. Nothing is installed."""
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0+PTX")
    wheel = mmcv_wheel(stack, cuda=True, again=True)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(wheel, scratch, "zip")
        imports = f"import sys; sys.path.insert(0, {scratch!r}); from mmcv import _ext"
        version = ask_torch("_ext.get_compiling_cuda_version()", imports)
    if not version or not version[0].isdigit():
        raise BuildError(f"{wheel} does not load with CUDA ops")
    print(f"==> {wheel} loads, with ops for CUDA {version}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack", choices=STACKS)
    parser.add_argument("--check-cuda", action="store_true", help=check_cuda.__doc__)
    options = parser.parse_args()
    stack = STACKS[options.stack]
    if "{}.{}".format(*sys.version_info) not in stack.pythons:
        sys.exit(
            f"The {options.stack} stack needs Python {' or '.join(stack.pythons)}, not "
            f"{platform.python_version()}. Delete the environment and pass PYTHON=... to make."
        )
    try:
        (check_cuda if options.check_cuda else install)(stack)
    except BuildError as problem:
        sys.exit(f"The set-up failed: {problem}. It uses the C++ compiler c++, or else $CXX.")


if __name__ == "__main__":
    main()

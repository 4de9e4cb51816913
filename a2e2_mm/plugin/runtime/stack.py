"""Check that a usable stack is installed. What differs between the two stacks belongs here."""

from __future__ import annotations

import io
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from a2e2_mm.errors import A2E2Error

STACK = "classic" if sys.version_info < (3, 10) else "current"
FIX = f"python tools/stack/install.py {STACK}"


def require_stack(*, rotated: bool) -> None:
    """Import the stack quietly, or say in one message what is wrong and how to fix it."""
    packages = ["torch", "mmengine", "mmcv", "mmdet", *(["mmrotate"] if rotated else [])]
    if missing := [name for name in packages if not find_spec(name)]:
        raise _wrong_stack(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing")
    # The current stack prints harmless notices about optional parts as it loads.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, major in (("mmcv", 2), ("mmdet", 3), ("mmrotate", 1))[: 3 if rotated else 2]:
            version = _import(name).__version__
            if int(version.split(".")[0]) < major:
                raise _wrong_stack(f"{name} is {version}, and {major}.0 or later is needed")
        if not find_spec("mmcv._ext"):
            raise _wrong_stack("mmcv was built without its compiled ops")
        for name in (
            "mmcv._ext",
            *(f"{p}.{m}" for p in packages[3:] for m in ("models", "datasets")),
        ):
            _import(name)


def _import(name: str) -> ModuleType:
    try:
        import_module("torch")
        return import_module(name)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise _wrong_stack(f"{name} does not import ({error})") from error


def _wrong_stack(problem: str) -> A2E2Error:
    return A2E2Error(
        f"This needs a working MMRotate stack, but {problem}. To install one, run this in a clone "
        f"of a2e2_mm, best in a new environment:\n  {FIX}"
    )

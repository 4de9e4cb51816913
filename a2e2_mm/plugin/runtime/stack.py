"""Check that a usable stack is installed. What differs between the two stacks belongs here."""

from __future__ import annotations

import io
import re
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from types import ModuleType

from a2e2_mm.errors import A2E2Error

STACK = "classic" if sys.version_info < (3, 10) else "current"
FIX = f"python tools/stack/install.py {STACK}"
OLDEST = {"torch": (1, 10), "mmcv": (2, 0), "mmdet": (3, 0), "mmrotate": (1, 0)}
WITHOUT_A_MODEL = (
    "Two commands run no model, so they work with any version: `a2e2 geometry LABELS` on your "
    "label files, and `a2e2 evaluate LABELS out.pkl` on the results of `test.py --out out.pkl`."
)


def require_stack(*, rotated: bool) -> None:
    """Import the stack quietly, or say in one message what is wrong and how to fix it."""
    packages = ["torch", "mmengine", "mmcv", "mmdet", *(["mmrotate"] if rotated else [])]
    missing = [name for name in packages if not find_spec(name)]
    # The current stack prints harmless notices about optional parts as it loads.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # An old stack also lacks mmengine, but its age is the cause.
        for name in takewhile(find_spec, filter(OLDEST.get, packages)):
            _require_version(name)
        if missing:
            verb = "is" if len(missing) == 1 else "are"
            raise _wrong_stack(f"{', '.join(missing)} {verb} missing")
        if not find_spec("mmcv._ext"):
            raise _wrong_stack("mmcv was built without its compiled ops")
        for name in (
            "mmcv._ext",
            *(f"{p}.{m}" for p in packages[3:] for m in ("models", "datasets")),
        ):
            _import(name)


def _require_version(name: str) -> None:
    version, (major, minor) = _import(name).__version__, OLDEST[name]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (major, minor):
        problem = f"{name} is {version}, and {major}.{minor} or later is needed"
        raise _wrong_stack(problem, f"\n{WITHOUT_A_MODEL}")


def _import(name: str) -> ModuleType:
    try:
        import_module("torch")
        return import_module(name)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise _wrong_stack(f"{name} does not import ({error})") from error


def _wrong_stack(problem: str, advice: str = "") -> A2E2Error:
    return A2E2Error(
        f"This needs a working MMRotate stack, but {problem}. To install one, run this in a clone "
        f"of a2e2_mm, best in a new environment:\n  {FIX}{advice}"
    )

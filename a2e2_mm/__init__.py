"""Why a fine-grained detector confuses its classes, and what to do about it.

Importing the package registers the plugin where MMEngine is installed. Everything loads on first
use, so commands that run no model never import torch.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "A2E2Error": "errors",
    "Settings": "settings",
    "Diagnosis": "result",
    "Evidence": "evidence",
    "diagnose": "diagnosis",
    "diagnose_labels": "commands",
    "rediagnose": "commands",
    "write_remedies": "commands",
    "compare_runs": "commands",
    "run_demo": "demo.run",
    "diagnose_checkpoint": "plugin.offline",
    "predict_images": "plugin.predict",
    "UncertainDetector": "plugin.uncertain_detector",
    "A2E2Hook": "plugin.hook",
    "A2E2Evaluator": "plugin.evaluator",
    "A2E2Dataset": "plugin.label_dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if find_spec("mmengine"):
    import_module(f"{__name__}.plugin.registration")

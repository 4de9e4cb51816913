"""Why a fine-grained detector confuses its classes, and what to do about it.

Importing the package registers the plugin where MMEngine is installed. Everything loads on first
use, so commands that run no model never import torch.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "A2E2Error": "errors",
    "Settings": "settings",
    "Evidence": "evidence.records",
    "Diagnosis": "diagnosis.result",
    "diagnose": "diagnosis.diagnose",
    "diagnose_checkpoint": "commands.diagnose",
    "diagnose_labels": "commands.report",
    "evaluate_detections": "commands.evaluate",
    "correct_labels": "commands.correct",
    "forecast_gains": "commands.forecast",
    "rediagnose": "commands.report",
    "write_remedies": "commands.remedy",
    "compare_runs": "commands.remedy",
    "predict_images": "commands.predict",
    "run_demo": "demo.run",
    "UncertainDetector": "plugin.uncertain_detector",
    "A2E2Hook": "plugin.hook",
    "A2E2Evaluator": "plugin.evaluator",
    "A2E2Dataset": "plugin.data.label_dataset",
}

if TYPE_CHECKING:
    from a2e2_mm.commands.correct import correct_labels as correct_labels
    from a2e2_mm.commands.diagnose import diagnose_checkpoint as diagnose_checkpoint
    from a2e2_mm.commands.evaluate import evaluate_detections as evaluate_detections
    from a2e2_mm.commands.forecast import forecast_gains as forecast_gains
    from a2e2_mm.commands.predict import predict_images as predict_images
    from a2e2_mm.commands.remedy import compare_runs as compare_runs
    from a2e2_mm.commands.remedy import write_remedies as write_remedies
    from a2e2_mm.commands.report import diagnose_labels as diagnose_labels
    from a2e2_mm.commands.report import rediagnose as rediagnose
    from a2e2_mm.demo.run import run_demo as run_demo
    from a2e2_mm.diagnosis.diagnose import diagnose as diagnose
    from a2e2_mm.diagnosis.result import Diagnosis as Diagnosis
    from a2e2_mm.errors import A2E2Error as A2E2Error
    from a2e2_mm.evidence.records import Evidence as Evidence
    from a2e2_mm.plugin.data.label_dataset import A2E2Dataset as A2E2Dataset
    from a2e2_mm.plugin.evaluator import A2E2Evaluator as A2E2Evaluator
    from a2e2_mm.plugin.hook import A2E2Hook as A2E2Hook
    from a2e2_mm.plugin.uncertain_detector import UncertainDetector as UncertainDetector
    from a2e2_mm.settings import Settings as Settings
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if find_spec("mmengine"):
    import_module(f"{__name__}.plugin.registration")

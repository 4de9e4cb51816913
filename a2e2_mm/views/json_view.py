"""``diagnosis.json``: strict JSON, in which an undefined value is null."""

from __future__ import annotations

import json
import math
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, Mapping

import msgspec

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.evidence.archive import FORMAT_VERSION

ELSEWHERE = ("measurements", "label_issues", "forecast")  # Each has a file of its own.


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    evidence = diagnosis.measurements.evidence
    fit = evidence.fit
    run = {
        key: value for key, value in vars(evidence.run).items() if key not in ("config", "metrics")
    }
    settings = dict(vars(evidence.settings))
    if isinstance(settings["gsd"], Mapping):
        settings["gsd"] = f"a table of {len(settings['gsd'])} images"
    document = {
        "format_version": FORMAT_VERSION,
        **{key: value for key, value in vars(diagnosis).items() if key not in ELSEWHERE},
        "posterior": fit
        and {
            "prior_precision": fit.prior_precision,
            "images_fitted": fit.images_fitted,
        },
        "run": run,
        "settings": settings,
    }
    return strict(document)


def strict(value: Any) -> Any:
    """Plain containers. NaN becomes None, as does a pair of numbers with a NaN in it."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [strict(item) for item in value]
        return None if None in items else items
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(document: Any, path: Path) -> None:
    # The standard library indents in Python, which takes a second for 200 classes.
    text = msgspec.json.format(json.dumps(document, ensure_ascii=False, allow_nan=False), indent=1)
    path.write_text(text + "\n", encoding="utf-8")

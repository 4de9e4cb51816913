"""What each verdict says a remedy will move and what it will not, fixed before the training."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterable, NamedTuple, Sequence

from a2e2_mm.diagnosis.result import Verdict
from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.text import read_json

PREDICTIONS_FILE = "predictions.json"
MOVES = ("up", "down")
# "shown" is reported and not judged: σ²_b can rise after a cure.
EXPECTED = {  # By a verdict's source and its number of classes.
    ("mislabelled", 2): {"confusion": "down"},
    ("unlabelled", 1): {"ap": "up"},
    ("undertrained", 1): {"ap": "up"},
    ("undertrained", 2): {"confusion": "down"},
    ("collapsed", 1): {"recall": "up", "ap": "up", "retention": "up", "bias_variance": "shown"},
    ("contested", 2): {"mi": "down", "confusion": "down", "bc": "same"},
    ("heterogeneity", 1): {"ap": "up"},
    ("affinity", 2): {"confusion": "same", "bc": "same"},
    ("untreated", 1): {"ap": "same"},
}


class Prediction(NamedTuple):
    source: str  # Of the verdict behind it, or "untreated" for a class that has none.
    classes: tuple[str, ...]
    quantity: str
    expected: str


class Treated(NamedTuple):
    """A case that is treated, with or without a verdict."""

    source: str
    classes: tuple[str, ...]


def predictions_for(
    treated: Sequence[Verdict | Treated], verdicts: Sequence[Verdict], control: str | None = None
) -> list[Prediction]:
    """The treated cases should move. Affinity pairs and a control split should not."""
    touched = {name for verdict in treated for name in verdict.classes}
    steady = [v for v in verdicts if v.source == "affinity" and touched.isdisjoint(v.classes)]
    cases: list[tuple[str, tuple[str, ...]]] = []
    every: list[Verdict | Treated] = [*treated, *steady]
    for verdict in every:
        one_by_one = verdict.source == "unlabelled"
        groups = [(name,) for name in verdict.classes] if one_by_one else [verdict.classes]
        cases += [(verdict.source, classes) for classes in groups]
    cases += [("untreated", (control,))] if control else []
    return [
        Prediction(source, classes, *entry)
        for source, classes in cases
        for entry in EXPECTED[source, len(classes)].items()
    ]


def as_records(predictions: Iterable[Prediction]) -> list[dict[str, Any]]:
    return [prediction._asdict() for prediction in predictions]


def from_records(records: Any, where: object) -> list[Prediction]:
    try:
        predictions = [Prediction(**{**r, "classes": tuple(r["classes"])}) for r in records]
        for source, classes, quantity, expected in predictions:
            if EXPECTED[source, len(classes)][quantity] != expected:
                raise KeyError(quantity)
    except (KeyError, TypeError):
        raise A2E2Error(f"{where} does not hold predictions from `a2e2 remedy`.") from None
    return predictions


def read_predictions(path: Path, config: str | None) -> list[Prediction]:
    """Those for the named config, or else for all the remedies together."""
    content = read_json(str(path))
    by_config = content.get("predictions") if isinstance(content, dict) else None
    if not isinstance(by_config, dict):
        raise A2E2Error(f"{path} does not hold predictions from `a2e2 remedy`.")
    chosen = [by_config[config]] if config in by_config else by_config.values()
    listed = dict.fromkeys(p for records in chosen for p in from_records(records, path))
    moved = {name for p in listed if p.expected in MOVES for name in p.classes}
    return [p for p in listed if p.source != "affinity" or moved.isdisjoint(p.classes)]

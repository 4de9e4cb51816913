"""The result of ``a2e2 forecast``: what more labelled objects would gain."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import msgspec

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.archive import FORMAT_VERSION

FORECAST_FILE = "forecast.json"


@dataclass(frozen=True)
class Gain:
    times: float  # As many training objects as now.
    ap_gain: float  # In a class's own AP. For a pair and for the total, it is `map_gain`.
    map_gain: float
    interval: tuple[float, float]  # Of `ap_gain`, at 90%.


@dataclass(frozen=True)
class Outlook:
    """Of one class, of a pair, or of all classes together."""

    classes: tuple[str, ...]
    objects: int  # In training now.
    ap: float  # NaN for a pair.
    gains: list[Gain]


@dataclass(frozen=True)
class Share:
    """One class's part of a budget of new labels."""

    name: str
    objects: int
    map_gain: float


@dataclass(frozen=True)
class Forecast:
    mean_ap: float
    total: Outlook
    classes: list[Outlook]
    pairs: list[Outlook]
    budget: list[Share]
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        (folder / FORECAST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, folder: Path) -> Forecast | None:
        """None if the run in ``folder`` has no forecast."""
        path = folder / FORECAST_FILE
        if not path.is_file():
            return None
        try:
            stored = msgspec.json.decode(path.read_bytes())
            classes, pairs = ([*map(_outlook, stored[key])] for key in ("classes", "pairs"))
            budget, total = [Share(**row) for row in stored["budget"]], _outlook(stored["total"])
            return cls(stored["mean_ap"], total, classes, pairs, budget)
        except (msgspec.DecodeError, KeyError, TypeError) as error:
            raise A2E2Error(f"{path} is not a forecast of a2e2_mm. Make it again.") from error


def _outlook(row: dict) -> Outlook:
    ap = float("nan") if row["ap"] is None else row["ap"]
    gains = [Gain(**{**gain, "interval": tuple(gain["interval"])}) for gain in row["gains"]]
    return Outlook(tuple(row["classes"]), row["objects"], ap, gains)

"""Did more data gain what ``a2e2 forecast`` said that it would?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from a2e2_mm.diagnosis.forecast import Forecast, Outlook
from a2e2_mm.remedies.paired import Quantities

MORE_DATA = 1.1  # Times as many training objects. Corrections alone change a count by less.


@dataclass(frozen=True)
class ForecastCheck:
    name: str  # A class, or "all classes" for mAP.
    times: float  # Its training objects in AFTER, over those in BEFORE.
    forecast: float  # The gain in AP.
    interval: tuple[float, float]  # 90%
    observed: float
    outcome: str  # "within", "above" or "below" the interval, or "beyond the forecast".


def check_forecast(
    forecast: Forecast, before: Quantities, after: Quantities, classes: Sequence[str]
) -> list[ForecastCheck]:
    """One check for each class that has more training objects, after one for mAP if all have."""
    gain, count = after["ap"].estimate - before["ap"].estimate, after["train_count"].estimate
    checks = []
    for outlook in forecast.classes:
        label = classes.index(outlook.classes[0])
        if count[label] >= MORE_DATA * outlook.objects > 0 and np.isfinite(gain[label]):
            checks.append(_check(classes[label], outlook, count[label], gain[label]))
    if len(checks) > 1 and len(checks) >= np.isfinite(gain).sum():
        checks.insert(0, _check("all classes", forecast.total, count.sum(), np.nanmean(gain)))
    return checks


def _check(name: str, outlook: Outlook, objects: int, observed: float) -> ForecastCheck:
    """The forecast is interpolated in log(times), from no gain at 1, and never extrapolated."""
    times = float(objects / outlook.objects)
    known = np.log([1, *(gain.times for gain in outlook.gains)])
    columns = zip(*((gain.ap_gain, *gain.interval) for gain in outlook.gains))
    mean, low, high = (float(np.interp(np.log(times), known, [0, *column])) for column in columns)
    outcome = "below" if observed < low else "above" if observed > high else "within"
    if times > MORE_DATA * outlook.gains[-1].times:
        outcome = "beyond the forecast"
    return ForecastCheck(name, times, mean, (low, high), float(observed), outcome)

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2e2_mm import A2E2Error, diagnose
from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.diagnosis.forecasting import forecast
from a2e2_mm.measure.learning_curve import LearningCurves, growth
from tests.cases import four_cases


@pytest.fixture(scope="module")
def result():
    return forecast(diagnose(four_cases()), objects=300)


def test_data_helps_the_starved_class_and_never_the_classes_that_are_alike(result):
    classes = {outlook.classes[0]: outlook.gains for outlook in result.classes}
    pairs = {outlook.classes: outlook.gains[-1].map_gain for outlook in result.pairs}
    # From an AP of 0, the odds start at 0.08 to 1.
    odds = 0.08 * 4**0.4
    assert classes["ARJ21"][-1].ap_gain == pytest.approx(1.08 * odds / (1 + odds) - 0.08)
    assert classes["A330"][-1].ap_gain == pairs["Boeing787", "A330"] == 0 < pairs["A220", "A350"]
    assert result.total.gains[-1].map_gain == pytest.approx(
        sum(gains[-1].map_gain for gains in classes.values())
    )
    assert all(g.interval[0] <= g.ap_gain <= g.interval[1] for own in classes.values() for g in own)


def test_a_budget_is_spent_whole_and_first_where_labels_are_scarce(result):
    assert sum(share.objects for share in result.budget) == 300
    assert result.budget[0].name == "ARJ21"


@given(st.integers(0, 2**32 - 1))
def test_no_other_way_to_spend_a_budget_gains_more(seed):
    rng = np.random.default_rng(seed)
    curves, counts = LearningCurves(*rng.random((3, 3))), rng.integers(0, 20, 3)
    ways = [np.array(way) for way in product(range(9), repeat=3) if sum(way) == 8]
    best = max(curves.gain(growth(counts, way)).sum() for way in ways)
    assert curves.gain(growth(counts, curves.spend(8, counts))).sum() == pytest.approx(best)


def test_a_forecast_opens_as_it_was_stored(result, tmp_path):
    assert Forecast.load(tmp_path) is None
    result.save(tmp_path)
    stored = Forecast.load(tmp_path)
    assert (stored.total, stored.classes, stored.budget) == (
        result.total,
        result.classes,
        result.budget,
    )
    assert stored.pairs[0].gains == result.pairs[0].gains
    (tmp_path / "forecast.json").write_text("{}")
    with pytest.raises(A2E2Error, match="is not a forecast"):
        Forecast.load(tmp_path)

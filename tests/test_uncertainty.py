from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import entropy

from a2e2_mm import A2E2Error
from a2e2_mm.uncertainty.box_errors import pixel_errors
from a2e2_mm.uncertainty.box_laplace import BoxLaplace
from a2e2_mm.uncertainty.calibration import Calibration, _limit
from a2e2_mm.uncertainty.classes import class_entropy
from a2e2_mm.uncertainty.records import ACTIONS, HeldOut, Judged, Regressor, rows_of
from a2e2_mm.uncertainty.risk import Risk
from a2e2_mm.uncertainty.scorecard import scorecard

WIDTH = 12
SPREADS = np.r_[np.ones(WIDTH - 1), 0.03]  # The last feature hardly fires on known objects.


def linear_world(training=2000, count=3000, seed=0):
    """Features whose first sets the label noise, and logits that are twice too sharp."""
    rng = np.random.default_rng(seed)
    seen = np.column_stack([SPREADS * rng.normal(size=(training, WIDTH)), np.ones(training)])
    regressor = Regressor(seen.T @ seen, np.ones((5, WIDTH)), np.full(4, 0.1))
    features, logits = SPREADS * rng.normal(size=(count, WIDTH)), rng.normal(0, 4, (count, 4))
    logits[:, -1] = -30
    noise = 0.03 * np.exp(0.5 * features[:, 0].clip(-2, 2))
    box = np.column_stack(
        [np.zeros((count, 2)), np.full((count, 2), 50), rng.uniform(-1.5, 1.5, count)]
    )
    truth = box + noise[:, None] * rng.normal(size=(count, 5)) * [50, 50, 50, 50, 1]
    true_label = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = softmax(2 * logits, axis=1).max(axis=1)
    judged = Judged(
        *(box, box, logits.argmax(axis=1), scores, 2 * logits, np.full(logits.shape, 0.1)),
        *(features, np.arange(count) // 10, true_label, truth),
    )
    return HeldOut("", regressor, judged, True, np.ones((1, 2)), 1.0, np.zeros(0), 0), noise


@given(st.integers(0, 2**32 - 1))
def test_bald_matches_a_large_sample(seed):
    rng = np.random.default_rng(seed)
    logits, variance = rng.normal(0, 3, (1, 5)), rng.uniform(0, 6, (1, 5))
    p = softmax(logits + np.sqrt(variance) * rng.normal(size=(50_000, 5)), axis=1)
    total, aleatoric = entropy(p.mean(axis=0)), entropy(p, axis=1).mean()
    expected = total, aleatoric, total - aleatoric
    assert np.ravel(class_entropy(logits, variance)) == pytest.approx(expected, abs=0.03)


@given(st.floats(-1.6, 1.6), st.floats(-0.7, 0.7), st.integers(-4, 4))
def test_every_way_of_writing_a_box_has_the_same_error(angle, turn, quarter_turns):
    sides = (33, 29) if quarter_turns % 2 == 0 else (29, 33)
    truth = np.array([[1, 2, *sides, angle + turn + quarter_turns * np.pi / 2]])
    assert pixel_errors(np.array([[0, 0, 31, 30, angle]]), truth)[0] == pytest.approx(
        [1, 2, 2, -1, turn]
    )


def test_the_predicted_spread_follows_the_true_one():
    held_out, _ = linear_world()
    fresh, noise = linear_world(seed=1)
    uncertainty = Calibration(held_out.regressor, held_out.judged, 0.05).uncertainty(fresh.judged)
    assert np.median(np.abs(uncertainty.box_aleatoric_std[:, 2] / (50 * noise) - 1)) < 0.1
    assert uncertainty.box_std**2 == pytest.approx(
        uncertainty.box_aleatoric_std**2 + uncertainty.box_epistemic_std**2
    )


def test_epistemic_variance_is_that_of_least_squares():
    held_out, _ = linear_world()
    # Huge weights make the prior flat.
    laplace = BoxLaplace(
        replace(held_out.regressor, weights=np.full((5, WIDTH), 1e3)), np.arange(1, 6) / 1e3
    )
    z = np.column_stack([held_out.judged.features, np.ones(3000)])
    leverage = np.einsum("ni,ij,nj->n", z, np.linalg.inv(held_out.regressor.gram), z)
    assert laplace.variance(z[:, :-1]) == pytest.approx(np.outer(leverage, laplace.noise), rel=1e-3)


def test_intervals_temperature_and_actions_hold_on_the_other_half():
    held_out, _ = linear_world()
    card = scorecard(held_out, error_rate=0.05)
    assert all(0.87 < share < 0.93 for share in card.coverage.values())
    assert card.calibrated.calibration_error < card.raw.calibration_error / 2
    assert card.wrong_shares["accept"] == pytest.approx(0.05, abs=0.02)
    assert card.wrong_shares["widen"] > 0.2


def test_features_unlike_any_in_training_are_deferred():
    held_out, _ = linear_world()
    calibration = Calibration(held_out.regressor, held_out.judged, 0.05)
    assert calibration.temperature == pytest.approx(2, rel=0.15)
    strange = rows_of(held_out.judged, np.arange(50))
    assert np.mean(calibration.uncertainty(strange).action == ACTIONS.index("defer")) < 0.15
    strange.features[:, -1] += 3
    assert np.mean(calibration.uncertainty(strange).action == ACTIONS.index("defer")) > 0.5
    assert len(calibration.uncertainty(rows_of(strange, slice(0))).action) == 0


def test_too_little_to_calibrate_on_is_refused():
    with pytest.raises(A2E2Error, match="Calibration takes"):
        scorecard(linear_world(count=30)[0], 0.05)


def test_the_risk_is_the_chance_of_being_wrong_and_ignores_signs_that_say_nothing():
    rng = np.random.default_rng(0)
    signs = rng.normal(size=(5000, 4))
    chance = expit(signs @ [1, 0, 2, 0] - 1)
    risk = Risk(signs, rng.random(5000) < chance)
    assert np.abs(risk(signs) - chance).mean() < 0.02
    assert (np.diff(Risk(signs, np.zeros(5000, bool))(np.outer(range(3), [1, 0, 0, 0]))) > 0).all()


def test_the_accepted_keep_to_the_error_rate_in_nine_calibrations_of_ten():
    rng, rates = np.random.default_rng(0), []
    for _ in range(300):
        chance = rng.uniform(0, 0.3, 400)
        rates.append(_limit(chance, rng.random(400) < chance, 0.05) / 2)  # The mean chance below.
    assert np.mean(np.array(rates) <= 0.05) >= 0.9 and np.median(rates) > 0.015

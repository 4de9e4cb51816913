import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from a2e2_mm import diagnose
from a2e2_mm.evidence.posterior import marginal_likelihood_prior
from a2e2_mm.evidence.subsample import fit_subsample
from a2e2_mm.measure import entropy
from a2e2_mm.measure.affinity import bhattacharyya
from benchmarks.synthetic import Kind, synthetic_labels
from tests.cases import four_cases

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_bc_is_the_integral_of_the_root_of_two_densities(seed):
    rng = np.random.default_rng(seed)
    means, roots = rng.normal(0, 1, (2, 2)), rng.uniform(-1, 1, (2, 2, 2))
    covariances = roots @ roots.swapaxes(1, 2) + 0.3 * np.eye(2)
    grid = np.dstack(np.mgrid[-12:12:0.1, -12:12:0.1])
    p, q = (stats.multivariate_normal(*pair).pdf(grid) for pair in zip(means, covariances))
    expected = np.sqrt(p * q).sum() * 0.01
    assert bhattacharyya(means, covariances) == pytest.approx(
        np.array([[1, expected], [expected, 1]]), abs=1e-6
    )


@given(st.floats(-15, 15), st.floats(0, 2000))
def test_exact_mi_is_the_limit_of_a_large_sample(gap, variance):
    normals = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    p = expit(gap + np.sqrt(variance) * normals)
    total = stats.entropy([p.mean(), 1 - p.mean()])
    expected = total, total - stats.entropy([p, 1 - p]).mean()
    assert np.ravel(entropy.exact(np.array([gap]), np.array([variance]))) == pytest.approx(
        expected, abs=3e-4
    )
    assert entropy.sampled(gap + np.sqrt(variance) * normals) == pytest.approx(expected, abs=1e-9)


@given(seeds)
def test_the_prior_maximises_the_marginal_likelihood(seed):
    rng = np.random.default_rng(seed)
    curvature, weights = rng.lognormal(3, 2, 300), rng.normal(0, 0.1, 300)
    priors = np.geomspace(1e-2, 1e5, 4000)[:, None]
    evidence = (np.log(priors / (curvature + priors)) - priors * weights**2).sum(axis=1)
    assert marginal_likelihood_prior(curvature, weights) == pytest.approx(
        priors[evidence.argmax(), 0], rel=0.01
    )


def test_class_statistics_match_numpy():
    diagnosis = diagnose(four_cases())
    labels, row = diagnosis.measurements.evidence.annotations, diagnosis.classes[6]
    sides = np.linalg.norm(np.diff(labels.corners[labels.label == 6, :3], axis=1), axis=2)
    assert row.size_mean == pytest.approx(sides.mean(axis=0))
    assert row.cv == pytest.approx(sides.std(axis=0, ddof=1) / sides.mean(axis=0))
    assert row.excess_cv == pytest.approx((0.011, 0), abs=1e-6)


def test_a_class_that_never_wins_is_read_where_it_comes_second():
    pairs = {(pair.a, pair.b): pair for pair in diagnose(four_cases()).pairs}
    assert pairs["ARJ21", "other"].tier == "top2"
    assert pairs["A350", "ARJ21"].tier == "one-sided"
    assert pairs["A220", "A350"].tier == "valid"
    assert pairs["A220", "A350"].mi == pytest.approx(0.387, abs=1e-3)


def test_a_subsample_keeps_a_rare_class_whole_and_weights_the_rest():
    labels = synthetic_labels([Kind("common", (40, 30), 20_000), Kind("rare", (30, 30), 15)])
    images, scales = fit_subsample(labels, 400, seed=0)
    training = (labels.split == "train")[labels.image]
    assert abs(len(images) - 400) <= 1
    assert set(labels.image[training & (labels.label == 1)]) <= set(images[scales == 1])
    assert np.bincount(labels.image)[images] @ scales == pytest.approx(20_015, rel=0.01)

"""Two simpler ways to a verdict, each with its thresholds tuned on the development families."""

from __future__ import annotations

from typing import Any, Callable, Dict, Iterator, NamedTuple, Sequence

import numpy as np

from a2e2_mm.measure.measurements import take_measurements
from benchmarks.known_causes.scoring import Answer, tally
from benchmarks.known_causes.trials import Trial

Limits = Dict[str, float]
RESTARTS = 12


class Facts(NamedTuple):
    names: tuple[str, ...]
    count: np.ndarray
    recall: np.ndarray
    taken: np.ndarray  # (C, C) the share of a class's objects that went to another
    bc: np.ndarray
    excess_cv: np.ndarray
    bias_variance: np.ndarray
    retention: np.ndarray
    mi: np.ndarray  # At prior 1, from 16 samples.


def facts_of(trial: Trial) -> Facts:
    measurements: Any = take_measurements(trial.evidence_at_prior_1)
    matrix = measurements.outcomes.confusion.matrix[:-1]
    shares = matrix[:, :-1] / matrix.sum(axis=1, keepdims=True)
    return Facts(
        measurements.classes,
        measurements.train_count,
        shares.diagonal(),
        shares - np.diag(shares.diagonal()),
        measurements.labelled.bc[0],
        measurements.labelled.dispersion.excess[0].max(axis=1),
        measurements.biases.variance[0],
        measurements.outcomes.retention[0],
        measurements.contest.mi_sampled,
    )


def four_quantities(facts: Facts, limits: Limits) -> Iterator[Answer]:
    """The paper's quantities against thresholds. Tuning may also ask for observed confusion."""
    collapsed = facts.bias_variance >= limits["σ²_b"] * np.median(facts.bias_variance)
    collapsed &= facts.retention <= limits["retention"]
    confused = np.maximum(facts.taken, facts.taken.T) >= limits["confusion"]
    confused &= ~collapsed & ~collapsed[:, None]
    alike = confused & (facts.bc >= limits["BC"]) & (facts.mi < limits["MI of affinity"])
    mixed = (facts.excess_cv >= limits["excess CV"]) & confused.any(axis=1)
    return _answers(facts, collapsed, confused & ~alike & (facts.mi >= limits["MI"]), alike, mixed)


def counts_and_confusion(facts: Facts, limits: Limits) -> Iterator[Answer]:
    """Scarce and lost, scarce and confused, ample and confused both ways, or only one way."""
    collapsed = (facts.count <= limits["starved"]) & (facts.recall <= limits["recall"])
    taken = facts.taken * ~collapsed * ~collapsed[:, None]
    confused = np.maximum(taken, taken.T) >= limits["confusion"]
    scarce = np.minimum.outer(facts.count, facts.count) < limits["ample"]
    mutual = np.minimum(taken, taken.T) >= limits["balance"] * np.maximum(taken, taken.T)
    larger = facts.count[:, None] > facts.count
    mixed = (confused & ~scarce & ~mutual & larger).any(axis=1)
    mixed |= confused.sum(axis=1) >= limits["partners"]
    confused &= ~mixed & ~mixed[:, None]
    return _answers(facts, collapsed, confused & scarce, confused & ~scarce & mutual, mixed)


def _answers(facts: Facts, *found: np.ndarray) -> Iterator[Answer]:
    for source, holds in zip(("collapsed", "contested", "affinity", "heterogeneity"), found):
        for labels in np.argwhere(np.triu(holds, 1) if holds.ndim == 2 else holds):
            yield source, frozenset(facts.names[label] for label in labels)


CONFUSIONS = (0, 0.03, 0.05, 0.08, 0.12, 0.16, 0.2, 0.3)
MIS = (0, 0.02, 0.05, 0.08, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7)
BASELINES: dict[
    str, tuple[Callable[[Facts, Limits], Iterator[Answer]], dict[str, Sequence[float]]]
] = {
    "four quantities at prior 1": (
        four_quantities,
        {
            "retention": (0.05, 0.2, 0.5, 1, 2.5, 99),
            "σ²_b": (0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 20, 40),
            "confusion": CONFUSIONS,
            "BC": (0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
            "MI of affinity": MIS,
            "MI": MIS,
            "excess CV": (0.003, 0.005, 0.008, 0.012, 0.02, 0.03, 0.05, 0.08),
        },
    ),
    "counts and confusion": (
        counts_and_confusion,
        {
            "starved": (5, 8, 12, 20, 40),
            "recall": (0.1, 0.2, 0.3, 0.5, 0.7),
            "confusion": CONFUSIONS[1:],
            "ample": (40, 60, 80, 110, 140, 180),
            "balance": (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8),
            "partners": (2, 3, 99),
        },
    ),
}


def tuned(name: str, development: Sequence[Trial]) -> tuple[Callable[[Trial], set[Answer]], Limits]:
    """The thresholds with the fewest errors, by coordinate descent from random starts."""
    rule, grid = BASELINES[name]
    facts, rng = [facts_of(trial) for trial in development], np.random.default_rng(0)

    def errors(limits: Limits) -> int:
        counts = tally(development, (set(rule(own, limits)) for own in facts))
        return counts["all", "missed"] + counts["all", "false"]

    found = []
    for _ in range(RESTARTS):
        limits = {key: float(rng.choice(values)) for key, values in grid.items()}
        for key in 3 * list(grid):
            scores = np.array([errors({**limits, key: value}) for value in grid[key]])
            best = np.flatnonzero(scores == scores.min())
            limits[key] = grid[key][best[len(best) // 2]]
        found.append(limits)
    limits = min(found, key=errors)
    return lambda trial: set(rule(facts_of(trial), limits)), limits

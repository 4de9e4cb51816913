"""Three simpler ways to a remedy. Two have thresholds, which are tuned in development."""

from __future__ import annotations

from itertools import product
from typing import Callable, Dict, Iterator, Sequence

import numpy as np

from a2e2_mm import Diagnosis
from a2e2_mm.measure.sub_types import split_in_two
from benchmarks.verdicts.outcomes import MIN_ERRORS, Answer

Limits = Dict[str, float]
Baseline = Callable[[Diagnosis, Limits], Iterator[Answer]]


def _weak_classes(diagnosis: Diagnosis) -> list:
    rows = diagnosis.classes
    return [r for r in rows if r.recall < 0.5 and r.evaluated_count * (1 - r.recall) >= MIN_ERRORS]


def _confused_pairs(diagnosis: Diagnosis) -> list:
    return [pair for pair in diagnosis.pairs if pair.errors >= MIN_ERRORS]


def always_add_data(diagnosis: Diagnosis, _: Limits) -> Iterator[Answer]:
    yield from (Answer("add data", frozenset([row.name])) for row in _weak_classes(diagnosis))
    yield from (Answer("add data", frozenset((p.a, p.b))) for p in _confused_pairs(diagnosis))


def counts_and_confusion(diagnosis: Diagnosis, limits: Limits) -> Iterator[Answer]:
    """Add data for what is scarce. Stop where ample classes are confused in a large share."""
    rows = {row.name: row for row in diagnosis.classes}
    for row in _weak_classes(diagnosis):
        if row.train_count <= limits["starved"]:
            yield Answer("add data", frozenset([row.name]))
    for pair in _confused_pairs(diagnosis):
        a, b = rows[pair.a], rows[pair.b]
        ample = min(a.train_count, b.train_count) >= limits["ample"]
        often = pair.errors >= limits["confusion"] * (a.evaluated_count + b.evaluated_count)
        yield Answer("stop" if ample and often else "add data", frozenset((pair.a, pair.b)))


def four_quantities(diagnosis: Diagnosis, limits: Limits) -> Iterator[Answer]:
    """The paper's σ²_b, MI, BC and excess CV against thresholds, on the cases that have errors."""
    typical = np.median([row.bias_variance for row in diagnosis.classes])
    for row in _weak_classes(diagnosis):
        if row.bias_variance >= limits["σ²_b"] * typical:
            yield Answer("add data", frozenset([row.name]))
    for pair in _confused_pairs(diagnosis):
        if pair.bc >= limits["BC"]:
            yield Answer("stop", frozenset((pair.a, pair.b)))
        elif pair.mi_sampled >= limits["MI"]:
            yield Answer("add data", frozenset((pair.a, pair.b)))
    sizes = diagnosis.measurements.sizes
    for label, row in enumerate(diagnosis.classes):
        if max(row.excess_cv) >= limits["excess CV"]:
            own, side = sizes.label == label, int(np.argmax(row.excess_cv))
            split = split_in_two(np.log(sizes.sides[own][:, [side]]), sizes.row[own], side)
            yield Answer("re-label", frozenset([row.name]), split.groups)


BASELINES: dict[str, tuple[Baseline, dict[str, Sequence[float]]]] = {
    "counts and confusion matrix": (
        counts_and_confusion,
        {
            "starved": (5, 10, 20, 40, 80, np.inf),
            "ample": (10, 20, 40, 80, 160),
            "confusion": (0.05, 0.1, 0.15, 0.2, 0.3, 0.4),
        },
    ),
    "the paper's four quantities": (
        four_quantities,
        {
            "σ²_b": (0, 1, 1.5, 2, 4),
            "BC": (0.7, 0.8, 0.9, 0.95),
            "MI": (0, 0.01, 0.02, 0.05, 0.1, 0.2),
            "excess CV": (0.01, 0.05, 0.1, 0.15, 0.2, 0.3, np.inf),
        },
    ),
    "always add data": (always_add_data, {}),
}


def tuned(name: str, errors: Callable[[Callable[[Diagnosis], list[Answer]]], int]) -> Callable:
    """The baseline under the thresholds with the fewest ``errors``: the middle one of equals."""
    baseline, grid = BASELINES[name]

    def under(values: Sequence[float]) -> Callable[[Diagnosis], list[Answer]]:
        return lambda diagnosis: list(baseline(diagnosis, dict(zip(grid, values))))

    choices = list(product(*grid.values()))
    scores = np.array([errors(under(values)) for values in choices])
    best = np.flatnonzero(scores == scores.min())
    return under(choices[best[len(best) // 2]])

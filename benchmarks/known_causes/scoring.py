"""Count the causes that a method names and the remedies that no cause backs."""

from __future__ import annotations

from collections import Counter
from typing import FrozenSet, Iterable, Tuple

from benchmarks.known_causes.trials import Trial
from benchmarks.known_causes.truth import HELD, NOT_HELD

Answer = Tuple[str, FrozenSet[str]]  # A source and its classes.


def misses_and_false_remedies(
    trial: Trial, answers: set[Answer]
) -> tuple[set[Answer], set[Answer]]:
    return _required(trial) - answers, answers - _allowed(trial)


def tally(trials: Iterable[Trial], answers: Iterable[set[Answer]]) -> Counter[tuple[str, str]]:
    """Counts by source and by "planted", "missed", "prescribed" or "false"."""
    counts: Counter[tuple[str, str]] = Counter()
    for trial, given in zip(trials, answers):
        missed, false = misses_and_false_remedies(trial, given)
        kinds = dict(planted=_required(trial), missed=missed, prescribed=given, false=false)
        for kind, members in kinds.items():
            counts.update((name, kind) for source, _ in members for name in (source, "all"))
        if not _allowed(trial):
            counts["healthy", "planted"] += 1
            counts["healthy", "false"] += len(false)
    return counts


def _required(trial: Trial) -> set[Answer]:
    causes = (c for c, outcome in trial.causes if outcome == HELD and c.expected == "named")
    return {(cause.source, frozenset(cause.classes)) for cause in causes}


def _allowed(trial: Trial) -> set[Answer]:
    causes = (c for c, outcome in trial.causes if outcome != NOT_HELD and c.expected != "withheld")
    return {(cause.source, frozenset(cause.classes)) for cause in causes}

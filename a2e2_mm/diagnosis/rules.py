"""The decision table, and every threshold behind it. The paper gives none: see docs/verdicts.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping, NamedTuple, Sequence


@dataclass(frozen=True)
class Thresholds:
    sure: float = 1.645  # Standard errors, from which a fact is yes or no, and not unsure.
    stable: float = 1.0  # Further standard errors. One object or one error moves a fact by less.
    working_recall: float = 0.3  # At any score.
    missed_share: float = 0.25  # Of all objects, or of a scarce class.
    most: float = 0.5  # Of a class's objects.
    events: float = 2  # Errors or suspected labels, in separate scenes.
    slipped_share: float = 1 / 3  # Of a pair's errors.
    unlabelled_share: float = 0.025  # Of a class's labels.
    auc: float = 2 / 3
    same_size_bc: float = 0.9
    other_size_bc: float = 0.5
    training_error_share: float = 0.5  # Of the error on held-out objects.
    scarce_share: float = 0.5  # Of the training objects of the median class, or of a rival.
    enough_objects: float = 20
    plenty_of_objects: float = 80
    parted: float = 3.5  # Deviations across the cut between sub-types. An even spread gives 3.46.
    apart: float = 2.0  # Deviations in all directions together.
    sub_type_share: float = 0.15
    error_ratio: float = 2.0  # Between two sub-types.
    score_thresholds: tuple[float, ...] = (0.1, 0.3, 0.5)  # A stable verdict holds at each.


THRESHOLDS = Thresholds()
YES, NO, UNSURE, NOT_YES, NOT_NO = "yes", "no", "unsure", "no or unsure", "yes or unsure"


class Rule(NamedTuple):
    source: str | None  # None where the errors belong to another case's verdict.
    needs: Mapping[str, str]


_WORKS = {"detector_works": YES}
_CONFUSED = {**_WORKS, "confused": YES, "wrong_labels": NO}
# A pair that is told apart shows by itself that the detector works on it.
_LEARNABLE = {**_CONFUSED, "detector_works": NOT_NO, "told_apart": YES, "same_size": NOT_YES}

# For each kind of case, the first rule that holds gives the verdict.
TABLE: Mapping[str, Sequence[Rule]] = {
    "detector": [
        Rule("undertrained", {"detector_works": NO, "fails_in_training": YES}),
        Rule("undertrained", {"misses_often": YES, "misses_in_training": YES}),
    ],
    "missing labels": [
        Rule("unlabelled", {**_WORKS, "missing_labels": YES}),
    ],
    "lost class": [
        Rule("collapsed", {**_WORKS, "lost": YES, "scarce": YES}),
        Rule(None, {"has_undertrained_detector": YES}),
        Rule("collapsed", {**_WORKS, "misses_often": YES, "scarce": YES, "plenty": NO}),
        Rule("undertrained", {**_WORKS, "missed": YES, "misses_in_training": YES}),
        Rule("collapsed", {**_WORKS, "missed": YES, "plenty": NO}),
        Rule("collapsed", {**_WORKS, "missed": YES, "misses_in_training": NO}),
    ],
    "mixed class": [
        Rule(
            "heterogeneity",
            {**_WORKS, "sub_types": YES, "errors_gather": YES, "wrong_labels": NOT_YES},
        ),
    ],
    "pair": [
        Rule(None, {"has_collapsed_class": YES}),
        Rule("mislabelled", {**_WORKS, "wrong_labels": YES}),
        Rule("affinity", {**_CONFUSED, "told_apart": NO, "enough": YES}),
        Rule(
            "affinity", {**_CONFUSED, "same_size": YES, "plenty": YES, "fails_in_training": NOT_NO}
        ),
        Rule(None, {"has_mixed_class": YES}),
        Rule("contested", {**_LEARNABLE, "scarce": YES}),
        Rule("undertrained", {**_LEARNABLE, "fails_in_training": YES}),
        Rule("contested", _LEARNABLE),
    ],
    # From labels alone no errors are known, so these two are never settled: they are risks.
    "sizes of a pair": [Rule("affinity", {"confused": YES, "same_size": NOT_NO})],
    "sizes of a class": [Rule("heterogeneity", {"confused": YES, "sub_types": YES})],
}


class Decision(NamedTuple):
    rule: Rule  # The one that holds, or else the one that comes nearest.
    margin: float  # In standard errors. It is positive if the rule holds.
    weakest: str  # The fact that decides the margin.


def answer(score: float) -> str:
    """
    >>> answer(3), answer(0), answer(-3)
    ('yes', 'unsure', 'no')
    """
    return UNSURE if abs(score) <= THRESHOLDS.sure else YES if score > 0 else NO


def decide(rules: Sequence[Rule], scores: Mapping[str, float]) -> Decision:
    """Apply the rules of one kind of case to the standard scores of its facts.

    A verdict's margin is also limited by how nearly an earlier rule with another verdict holds.
    """
    tried = [_try(rule, scores) for rule in rules]
    decisions = []
    for position, (rule, margin, weakest) in enumerate(tried):
        rivals = [(-d.margin, d.weakest) for d in tried[:position] if d.rule.source != rule.source]
        decisions.append(Decision(rule, *min([(margin, weakest), *rivals])))
    holding = [decision for decision in decisions if decision.margin > 0]
    return max(holding or (d for d in tried if d.rule.source), key=lambda d: d.margin)


def _try(rule: Rule, scores: Mapping[str, float]) -> Decision:
    def margin(fact: str) -> float:
        score, sure = scores[fact], THRESHOLDS.sure
        margins = {
            YES: score - sure,
            NO: -score - sure,
            NOT_YES: sure - score,
            NOT_NO: sure + score,
        }
        return margins[rule.needs[fact]]

    weakest = min(rule.needs, key=margin)
    return Decision(rule, margin(weakest), weakest)

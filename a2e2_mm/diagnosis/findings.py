"""List the cases that are worth a verdict, and put each one's facts to the decision table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Iterator, Mapping, Sequence

import numpy as np

from a2e2_mm.diagnosis.facts import Facts, LabelFacts, Reading
from a2e2_mm.diagnosis.rules import TABLE, THRESHOLDS, Decision, decide
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.sub_types import Split

NOT_SCORED = Reading(0, "no detections were scored")


@dataclass(frozen=True)
class Finding:
    kind: str  # A key of `TABLE`.
    classes: tuple[int, ...]
    facts: Mapping[str, Reading]
    decision: Decision
    split: Split | None = None  # For a mixed class. Its errors gather in the second group.
    fails_at: tuple[float, ...] = ()  # The score thresholds at which the verdict is another.

    @property
    def settled(self) -> bool:
        return self.decision.margin > 0

    @property
    def verdict(self) -> tuple[str | None, tuple[int, ...]]:
        return self.decision.rule.source if self.settled else None, self.classes


def find(measurements: Measurements) -> list[Finding]:
    if measurements.outcomes is None:
        return list(_risks(LabelFacts(measurements)))
    own = measurements.evidence.settings.score_threshold
    findings = _findings(Facts(measurements, own))
    elsewhere = {
        threshold: {finding.verdict for finding in _findings(Facts(measurements, threshold))}
        for threshold in THRESHOLDS.score_thresholds
        if threshold != own
    }
    return [
        replace(
            finding, fails_at=tuple(t for t in elsewhere if finding.verdict not in elsewhere[t])
        )
        for finding in findings
    ]


def _decided(kind: str, classes: Sequence[int], **facts: Reading) -> Finding:
    decision = decide(TABLE[kind], {name: fact.score for name, fact in facts.items()})
    return Finding(kind, tuple(map(int, classes)), facts, decision)


def _findings(facts: Facts) -> list[Finding]:
    labels, works = range(len(facts.names)), facts.detector_works
    slips = {pair: facts.wrong_labels(*pair) for pair in facts.slips}
    suspected = [pair for pair in slips if slips[pair].score > 0]
    detector = _detector(facts)
    unlabelled = [
        _decided(
            "missing labels", [c], detector_works=works, missing_labels=facts.missing_labels(c)
        )
        for c in labels
    ]
    lost = [_lost_class(facts, label, detector) for label in labels]
    mixed = [_mixed_class(facts, label, slips) for label in labels]
    pairs = [_pair(facts, a, b, lost, mixed) for a, b in sorted({*_confused(facts), *suspected})]
    return [
        *([detector] if detector.settled or works.score < 0 else []),
        *(finding for finding in unlabelled if finding.settled),
        *(finding for finding in lost if finding.decision.rule.source and _is_lost(facts, finding)),
        *(finding for finding in mixed if finding and _looks_mixed(finding)),
        *(finding for finding in pairs if finding.decision.rule.source),
    ]


def _detector(facts: Facts) -> Finding:
    labels = range(len(facts.names))
    return _decided(
        "detector",
        labels,
        detector_works=facts.detector_works,
        fails_in_training=facts.detector_fails_in_training(),
        misses_often=facts.missed(labels, THRESHOLDS.missed_share),
        misses_in_training=facts.misses_in_training(labels),
    )


def _lost_class(facts: Facts, label: int, detector: Finding) -> Finding:
    return _decided(
        "lost class",
        [label],
        detector_works=facts.detector_works,
        lost=facts.lost(label),
        missed=facts.missed([label], THRESHOLDS.most),
        misses_often=facts.missed([label], THRESHOLDS.missed_share),
        scarce=facts.scarce([label]),
        plenty=facts.trains_on_more_than([label], THRESHOLDS.plenty_of_objects),
        misses_in_training=facts.misses_in_training([label]),
        has_undertrained_detector=_has("undertrained", detector),
    )


def _is_lost(facts: Facts, finding: Finding) -> bool:
    """Or it is scarce, and no evaluated object can show what has become of it."""
    if not len(facts.members[finding.classes[0]]):
        return finding.facts["scarce"].score > THRESHOLDS.sure
    return finding.settled or finding.facts["lost"].score > 0


def _looks_mixed(finding: Finding) -> bool:
    """Wrong labels also make a group of their own, and have their own verdict."""
    groups, gather, wrong = (
        finding.facts[n] for n in ("sub_types", "errors_gather", "wrong_labels")
    )
    return groups.score > 0 and gather.score > 0 and wrong.score <= THRESHOLDS.sure


def _mixed_class(
    facts: Facts, label: int, slips: Mapping[tuple[int, ...], Reading]
) -> Finding | None:
    """By its first split that settles the case, or else by the one that comes nearest."""
    own = [reading for pair, reading in slips.items() if label in pair]
    wrong_labels = max(own, default=Reading(-np.inf, "no label looks like another class"))
    findings = []
    for split in facts.measurements.splits[label]:
        gather, in_second = facts.errors_gather(split)
        split = replace(split, second=split.second == in_second)
        finding = _decided(
            "mixed class",
            [label],
            detector_works=facts.detector_works,
            sub_types=facts.sub_types(split),
            errors_gather=gather,
            wrong_labels=wrong_labels,
        )
        findings.append(replace(finding, split=split))
    return max(findings, key=lambda f: min(f.decision.margin, THRESHOLDS.stable), default=None)


def _confused(facts: Facts) -> list[tuple[int, ...]]:
    """The pairs whose errors are ``min_confusion`` of the smaller class's objects."""
    side = len(facts.names) + 1
    matrix = np.bincount(facts.label * side + facts.given, minlength=side**2).reshape(side, side)
    taken, least = matrix[:-1, :-1], facts.measurements.evidence.settings.min_confusion
    errors, objects = taken + taken.T, matrix[:-1].sum(axis=1)
    listed = (errors >= least * np.minimum.outer(objects, objects)) & (errors > THRESHOLDS.events)
    return list(map(tuple, np.argwhere(np.triu(listed, 1)).tolist()))


def _pair(
    facts: Facts, a: int, b: int, lost: Sequence[Finding], mixed: Sequence[Finding | None]
) -> Finding:
    return _decided(
        "pair",
        [a, b],
        detector_works=facts.detector_works,
        confused=facts.confused(a, b),
        wrong_labels=facts.wrong_labels(a, b),
        told_apart=facts.told_apart(a, b),
        same_size=facts.same_size(a, b),
        fails_in_training=facts.pair_fails_in_training(a, b),
        scarce=facts.scarce([a, b]),
        enough=facts.trains_on_more_than([a, b], THRESHOLDS.enough_objects),
        plenty=facts.trains_on_more_than([a, b], THRESHOLDS.plenty_of_objects),
        has_collapsed_class=_has("collapsed", lost[a], lost[b]),
        has_mixed_class=_has("heterogeneity", mixed[a], mixed[b]),
    )


def _has(source: str, *findings: Finding | None) -> Reading:
    """It is yes exactly where one of these cases gets this verdict, and by the same margin."""
    decisions = (f.decision for f in findings if f and f.decision.rule.source == source)
    margin = max((decision.margin for decision in decisions), default=-np.inf)
    return Reading(THRESHOLDS.sure + margin, "")


def _risks(facts: LabelFacts) -> Iterator[Finding]:
    """What the labels alone suggest."""
    for a, b in combinations(range(len(facts.names)), 2):
        overlap = facts.sizes_overlap(a, b, THRESHOLDS.same_size_bc)
        if overlap and overlap.score > -THRESHOLDS.sure:
            yield _decided("sizes of a pair", [a, b], confused=NOT_SCORED, same_size=overlap)
    for label, splits in enumerate(facts.measurements.splits):
        split = max(splits, key=facts.sub_types, default=None)
        if split and (two := facts.sub_types(split)).score > THRESHOLDS.sure:
            finding = _decided("sizes of a class", [label], confused=NOT_SCORED, sub_types=two)
            yield replace(finding, split=split)

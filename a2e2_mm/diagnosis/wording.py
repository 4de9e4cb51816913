"""Put a finding into words, with its rule, its evidence and what to do."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from a2e2_mm.diagnosis import rules as limits
from a2e2_mm.diagnosis.breakdown import cells_at_stake
from a2e2_mm.diagnosis.result import Verdict
from a2e2_mm.diagnosis.rules import Finding, Rules
from a2e2_mm.diagnosis.signs import OTHER_PRIORS, RESAMPLED
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.resampling import MIN_BLOCKS, interval

STABLE_SHARE = 0.8

SUMMARIES = {
    "collapsed": "{0} has too few training objects, and the detector has mostly given it up.",
    "contested": "{0} and {1} can be told apart, but the detector has not yet learned how.",
    "affinity": "{0} and {1} are one size, and are confused despite ample data.",
    "heterogeneity": "{0} varies in size more than label noise explains, as mixed types would.",
    None: "{0} and {1} are confused, and the cause is not clear.",
}
REMEDIES = {
    "collapsed": "add class data: label more of it, or repeat its images",
    "contested": "add boundary data: objects of both that the detector is unsure of",
    "affinity": "size cannot separate these: get finer appearance information, not more data",
    "heterogeneity": "re-label into sub-types; more data will not help",
}
RULES = {
    "collapsed": (
        f"recall ≤ {limits.LOST_RECALL} beyond chance, and against the class that takes its "
        "objects (else the median class), a third of the training count or less and a higher σ²_b"
    ),
    "contested": (
        f"confused beyond chance, with MI ≥ {limits.HIGH_MI_SHARE:.0%} of the total entropy, or "
        "with sizes that could tell the two apart"
    ),
    "affinity": (
        f"confused beyond chance, BC ≥ {limits.HIGH_BC}, MI < {limits.HIGH_MI_SHARE:.0%} of the "
        f"total entropy, and ≥ {limits.WELL_POPULATED} training objects of each class"
    ),
    "heterogeneity": (
        f"CV ≥ {limits.MIN_EXCESS:.0%} above the noise floor and beyond chance, in a class that is "
        "confused beyond chance"
    ),
    None: "confused, and no source's rule is met",
}
WHAT_WOULD_SETTLE = {
    "no detections": "a risk only: train a detector and diagnose it, to see if it costs errors",
    "no posterior": "this needs a posterior, which takes an RoI head with a linear softmax",
    "no objects": "label about 20 validation objects of it, in several scenes",
    "few objects": "validate on more objects of it, from several scenes",
    "partly learned": "it is scarce but partly learned: see if twice the data lifts its recall",
    "few errors": "the errors are too few, or in too few scenes: validate on more of these",
    "untrained": "the detector gets most objects wrong: train it longer first",
    "sizes unknown": "sizes cannot be judged: that takes oriented boxes, a GSD and 20 of a class",
    "scale": "a change of scale could explain the spread: give each image's GSD",
    "scarce twins": "one size, but too scarce to say: see if twice the data of both cuts errors",
    "mixed signs": "the signs disagree: see if twice the data of both cuts errors",
}


def verdict_for(
    finding: Finding, accounted: int, rules: Rules, measurements: Measurements
) -> Verdict:
    signs, source, at = rules.signs, finding.source, list(finding.classes)
    names = tuple(measurements.classes[label] for label in at)
    matrix = signs.confusion[0].astype(int)
    metric, draws = _metric(finding, rules, measurements)
    taken = rules.errors[0, at[0]]
    instability = [] if finding.obstacle else list(_instability(finding.holds))
    hedge = "Not established: " if source and finding.obstacle else ""
    return Verdict(
        source="inconclusive" if finding.obstacle or not source else source,
        suspected=source if finding.obstacle else None,
        classes=names,
        metric=metric,
        value=float(draws[0]),
        interval=tuple(interval(draws[: RESAMPLED.stop], np.array(MIN_BLOCKS)).tolist()),
        toward=measurements.classes[taken.argmax()]
        if source == "collapsed" and taken.any()
        else None,
        side=_widest_side(finding, rules) if source == "heterogeneity" else None,
        summary=hedge + SUMMARIES[source].format(*names),
        remedy=WHAT_WOULD_SETTLE[finding.obstacle] if finding.obstacle else REMEDIES[str(source)],
        rule=RULES[source],
        evidence=list(_evidence(finding, rules, measurements)),
        counts={
            "train": signs.train_count[at].tolist(),
            "evaluated": matrix[at].sum(axis=1).tolist(),
            "measured": signs.measured[at].tolist(),
        },
        map_gain=_map_gain(at, measurements),
        command="" if finding.obstacle or source == "affinity" else "a2e2 remedy DIR",
        errors=accounted,
        errors_at_stake=int(matrix[cells_at_stake(finding, rules.classes)].sum()),
        unstable=bool(instability),
        instability=instability,
        reasons={} if np.isfinite(draws[0]) else {"value": "the class has no evaluated object"},
    )


def _map_gain(at: list[int], measurements: Measurements) -> float:
    if measurements.outcomes is None:
        return np.nan
    prices = measurements.outcomes.prices
    return prices.of_pair(*at) if len(at) == 2 else prices.of_lost_objects(*at)


def _metric(finding: Finding, rules: Rules, measurements: Measurements) -> tuple[str, np.ndarray]:
    signs = rules.signs
    at: Any = (slice(None), *finding.classes)
    if finding.source == "heterogeneity":
        side, excess = _widest_side(finding, rules), (signs.cv - signs.floor)[at]
        return f"excess CV ({measurements.sizes.axis_names[side]})", excess[:, side]
    if finding.source == "affinity":
        return "BC", signs.bc[at]
    if finding.source == "collapsed" and signs.has_posterior:
        return "σ²_b", signs.bias_variance[at]
    if finding.source == "collapsed":
        return "recall", rules.recall[at]
    if np.isfinite(signs.mi[at][0]):
        return "MI", signs.mi[at]
    a, b = finding.classes
    return "errors", rules.errors[:, a, b] + rules.errors[:, b, a]


def _widest_side(finding: Finding, rules: Rules) -> int:
    (label,) = finding.classes
    return int(np.argmax(rules.signs.cv[0, label] - rules.signs.floor[0, label]))


def _instability(holds: np.ndarray) -> Iterator[str]:
    if (share := holds[RESAMPLED].mean()) < STABLE_SHARE:
        yield f"it holds in only {share:.0%} of resamplings of the scenes"
    for holds_here, how in zip(holds[OTHER_PRIORS], ("weaker", "stronger")):
        if not holds_here:
            yield f"it flips under a ten times {how} prior"


def _evidence(finding: Finding, rules: Rules, measurements: Measurements) -> Iterator[str]:
    signs, names, at = rules.signs, measurements.classes, finding.classes
    matrix = signs.confusion[0].astype(int)
    for label in at:
        line = f"{names[label]} has {signs.train_count[label]} training objects"
        if objects := matrix[label].sum():
            rival = sum(at) - label if len(at) == 2 else rules.errors[0, label].argmax()
            line += f" and {objects} evaluated: {matrix[label, label]} right"
            if rival != label and matrix[label, rival]:
                line += f", {matrix[label, rival]} taken for {names[rival]}"
            line += f", {matrix[label, -1]} missed"
        yield f"{line}."
    if finding.source == "collapsed" and signs.has_posterior:
        variance, retention = signs.bias_variance[0], signs.retention[0, at[0]]
        yield f"Its σ²_b ranks {1 + (variance > variance[at[0]]).sum()} of {len(names)}."
        if np.isfinite(retention):
            yield f"It is predicted {retention:.2f} times as often as its share of training."
    if finding.source == "heterogeneity":
        side = _widest_side(finding, rules)
        cv, floor = signs.cv[0, at[0], side], signs.floor[0, at[0], side]
        yield (
            f"Its {measurements.sizes.axis_names[side]} varies by {cv:.1%} over "
            f"{signs.measured[at[0]]} objects, where label noise gives {floor:.1%}. That is "
            "consistent with sub-types, and no proof: look at its smallest and largest objects."
        )
    if len(at) == 2:
        yield from _pair_evidence(at, rules)


def _pair_evidence(at: tuple[int, ...], rules: Rules) -> Iterator[str]:
    signs = rules.signs
    if np.isfinite(bc := rules.bc[0][at]):
        yield f"Their sizes overlap by {bc:.2f} (BC), where 1 is identical."
        if np.isfinite(odd := signs.odd_sized[at]):
            yield f"{odd:.0%} of the confused objects are the wrong size for the class they got."
    if (total := signs.total_entropy[0][at]) > 0:
        mi = signs.mi[0][at]
        yield (
            f"Of the detector's doubt between them, {mi / total:.0%} comes from unsettled weights "
            f"(MI {mi:.3f} of {total:.3f} nats)."
        )

"""Turn findings into verdicts: with their price, their words, and the paper's quantity."""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import Any, Iterator, Sequence

import numpy as np

from a2e2_mm.diagnosis import wording
from a2e2_mm.diagnosis.breakdown import cells_at_stake, error_matrix
from a2e2_mm.diagnosis.findings import Finding
from a2e2_mm.diagnosis.result import Fact, Verdict
from a2e2_mm.diagnosis.rules import NO, THRESHOLDS, YES, answer
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.resampling import MIN_BLOCKS, interval


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Missing labels have one remedy, so their classes share a verdict, if equally stable."""
    result = [finding for finding in findings if finding.kind != "missing labels"]
    for stable in (True, False):
        group = [f for f in findings if f.kind == "missing labels" and _is_stable(f) == stable]
        if group:
            weakest = min(group, key=lambda finding: finding.decision.margin)
            missing = weakest.facts["missing_labels"]._replace(
                measured="; ".join(finding.facts["missing_labels"].measured for finding in group)
            )
            classes = tuple(finding.classes[0] for finding in group)
            facts = {**weakest.facts, "missing_labels": missing}
            result.append(replace(weakest, classes=classes, facts=facts))
    return result


def verdict_for(finding: Finding, accounted: int, measurements: Measurements) -> Verdict:
    source, outcomes = _source(finding), measurements.outcomes
    at = _in_order(finding, measurements)
    names = tuple(measurements.classes[label] for label in at)
    errors, split = error_matrix(measurements), finding.split
    evaluated = outcomes.confusion.matrix[at].sum(axis=1) if outcomes else np.zeros(len(at), int)
    metric, draws = _quantity(finding, source, measurements)
    taken, shown_by = errors[at[0], :-1], _shown_by(finding, source)
    advice = _advice(finding, measurements)
    summary = wording.SUMMARIES[source, finding.kind] if source else wording.UNCLEAR[finding.kind]
    if outcomes and not evaluated.any():
        summary = wording.NOT_EVALUATED
    elif source and not finding.settled:
        summary = f"Not established: {summary}"
    facts = [
        Fact(name, answer(reading.score), wording.QUESTIONS[name], reading.measured)
        for name, reading in finding.facts.items()
        if name in wording.QUESTIONS
        and (name in finding.decision.rule.needs or not finding.settled)
    ]
    instability = list(_instability(finding)) if finding.settled else []
    needs = finding.decision.rule.needs.items()
    return Verdict(
        source=str(source) if finding.settled else "inconclusive",
        suspected=None if finding.settled else source,
        classes=names,
        map_gain=_map_gain(finding, measurements),
        metric=metric,
        value=float(draws[0]),
        interval=tuple(interval(draws, np.array(MIN_BLOCKS)).tolist()),
        toward=measurements.classes[taken.argmax()]
        if source == "collapsed" and taken.any()
        else None,
        side=split.side if split else None,
        shown_by=shown_by,
        sub_types=split.groups if split else None,
        summary=summary.format(*names, all=", ".join(names), shown_by=shown_by),
        remedy=advice.remedy,
        command=_with_files(advice.command, measurements),
        rule=", ".join(f"{fact}: {needed}" for fact, needed in needs),
        facts=facts,
        evidence=[
            f"{fact.question} {fact.answer.capitalize()}: {fact.measured}." for fact in facts
        ],
        counts={
            "train": measurements.train_count[at].tolist(),
            "evaluated": evaluated.tolist(),
            "measured": measurements.trusted.gaussians.count[at].tolist(),
        },
        errors=accounted,
        errors_at_stake=int(errors[cells_at_stake(finding, len(errors))].sum()),
        unstable=bool(instability),
        instability=instability,
        reasons={
            **({} if np.isfinite(draws[0]) else {"value": "it cannot be measured for this case"}),
            **({} if outcomes else {"map_gain": "no detections were scored"}),
        },
    )


def _source(finding: Finding) -> str | None:
    """The verdict, or the one suspected. None if a fact speaks against even the nearest rule."""
    rule, _, weakest = finding.decision
    given = answer(finding.facts[weakest].score)
    return None if given in (YES, NO) and not finding.settled else rule.source


def _in_order(finding: Finding, measurements: Measurements) -> list[int]:
    """Of a mislabelled pair, the class that holds most of the wrong labels comes first."""
    at, audit = list(finding.classes), measurements.audit
    if finding.decision.rule.source != "mislabelled" or audit is None:
        return at
    label = measurements.evidence.annotations.label[audit.wrong_class.row]
    between = np.isin(label, at) & np.isin(audit.wrong_class.suggested, at)
    return sorted(at, key=lambda own: -np.count_nonzero(label[between] == own))


def _shown_by(finding: Finding, source: str | None) -> str | None:
    if source == "heterogeneity" and finding.split:
        return "appearance" if finding.split.side is None else "size"
    if source != "affinity":
        return None
    answers = {name: answer(reading.score) for name, reading in finding.facts.items()}
    by_size = "same_size" in finding.decision.rule.needs or answers["same_size"] == YES
    by_looks = not by_size or answers.get("told_apart") == NO
    return " and ".join(["size"] * by_size + ["appearance"] * by_looks)


def _advice(finding: Finding, measurements: Measurements) -> wording.Advice:
    if finding.settled:
        return wording.REMEDIES[str(finding.decision.rule.source)]
    if measurements.outcomes is None:
        return wording.TRAIN_FIRST
    advice = wording.WOULD_SETTLE.get(finding.decision.weakest, wording.VALIDATE)
    unknown = advice == wording.ADD_A_LITTLE and not measurements.train_count.any()
    return wording.GIVE_TRAINING_LABELS if unknown else advice


def _with_files(command: str, measurements: Measurements) -> str:
    """CONFIG stays where the file, with ``--cfg-options``, would not give the run's config."""
    run, words = measurements.evidence.run, command.split()
    files = {"CHECKPOINT": run.checkpoint}
    if "CONFIG" in words and run.config and (options := run.config.cfg_options) is not None:
        files["CONFIG"] = run.config.path
        words += ["--cfg-options", *options] if options and run.config.path else []
    return shlex.join(files.get(word) or word for word in words)


def _map_gain(finding: Finding, measurements: Measurements) -> float:
    if measurements.outcomes is None:
        return np.nan
    prices, truth = measurements.outcomes.prices, measurements.outcomes.matching.truth
    if finding.kind == "pair":
        return prices.of_pair(*finding.classes)
    if finding.kind == "missing labels":
        return prices.of_background(finding.classes)
    if finding.kind == "detector":
        return prices.of_objects(~prices.matching.found)
    if finding.split:
        return prices.of_objects(np.isin(truth.row, finding.split.row[finding.split.second]))
    return prices.of_objects(np.isin(truth.label, finding.classes))


def _quantity(
    finding: Finding, source: str | None, measurements: Measurements
) -> tuple[str, np.ndarray]:
    """The name and the bootstrap draws of the paper's quantity for it, or else of its errors."""
    at: Any = (slice(None), *finding.classes)
    shapes = measurements.trusted
    if finding.split:
        excess = shapes.dispersion.excess[at]
        side = int(excess[0].argmax()) if finding.split.side is None else finding.split.side
        return f"excess CV ({measurements.sizes.axis_names[side]})", excess[:, side]
    if source == "affinity":
        return "BC", shapes.bc[at]
    if source == "collapsed" and measurements.biases:
        return "σ²_b", measurements.biases.variance[at]
    if source in ("contested", None) and finding.kind == "pair" and measurements.contest:
        return "MI", measurements.contest.mi[at]
    assert measurements.outcomes is not None
    confusion = measurements.outcomes.confusion
    draws = confusion.draws.copy()
    draws[:, :-1, :-1] += confusion.second_draws
    return "errors", draws[:, cells_at_stake(finding, draws.shape[1])].sum(axis=1)


def _is_stable(finding: Finding) -> bool:
    return not any(_instability(finding))


def _instability(finding: Finding) -> Iterator[str]:
    if finding.decision.margin < THRESHOLDS.stable:
        question = wording.QUESTIONS.get(finding.decision.weakest, wording.COVERED_ELSEWHERE)
        yield f"a few objects could change the answer to “{question}”"
    if finding.fails_at:
        thresholds = " and ".join(map(str, finding.fails_at))
        yield f"it does not hold at a score threshold of {thresholds}"

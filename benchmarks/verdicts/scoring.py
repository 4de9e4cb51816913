"""Score any method's remedies for one diagnosed training against what the others showed."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from a2e2_mm import Diagnosis, Evidence, diagnose
from a2e2_mm.diagnosis.result import Verdict
from a2e2_mm.measure.measurements import take_measurements
from benchmarks.real.labels import SPLITS, read_split
from benchmarks.verdicts.experiments import DIAGNOSED, SEEDS, TRAININGS, Training
from benchmarks.verdicts.outcomes import REMEDIES, Answer, Outcomes


class Trial(NamedTuple):
    training: Training
    diagnosis: Diagnosis
    outcomes: Outcomes


def trial(training: Training, data: Path) -> Trial:
    experiment, evidence = training.experiment, training.evidence(data)

    def matrices(schedule: str) -> list[np.ndarray]:
        runs = (t for t in TRAININGS if (t.experiment, t.schedule) == (experiment, schedule))
        return [take_measurements(run.evidence(data)).outcomes.confusion.matrix for run in runs]

    seeds, labels = matrices(DIAGNOSED), evidence.annotations
    sets = experiment.folder_of_sets(data)
    original = {split: read_split(sets, experiment.data_set, split) for split in SPLITS}
    places = zip(labels.split[labels.image], labels.image_names[labels.image], labels.line)
    true_names = np.array([original[split][image][line - 1].name for split, image, line in places])
    own, treated = seeds[SEEDS.index(training.seed)], (matrices("full"), matrices("long"))
    outcomes = Outcomes(experiment, labels.classes, own, seeds, *treated, true_names)
    return Trial(training, diagnose(evidence), outcomes)


def our_answers(diagnosis: Diagnosis) -> list[Answer]:
    return [_answer(verdict) for verdict in _scored(diagnosis)]


def borne_out_by_kind(trials: Sequence[Trial]) -> dict[str, list[bool]]:
    """Our verdicts by their source, and again by whether they were marked unstable."""
    kinds: dict[str, list[bool]] = {kind: [] for kind in (*REMEDIES, "stable", "unstable")}
    for _, diagnosis, outcomes in trials:
        for verdict in _scored(diagnosis):
            for kind in (verdict.source, "unstable" if verdict.unstable else "stable"):
                kinds[kind].append(outcomes.bears_out(_answer(verdict)))
    return kinds


def _scored(diagnosis: Diagnosis) -> list[Verdict]:
    """The label benchmark scores missing labels, so `unlabelled` is left out here."""
    return [verdict for verdict in diagnosis.prescribed if verdict.source != "unlabelled"]


def _answer(verdict: Verdict) -> Answer:
    return Answer(REMEDIES[verdict.source], frozenset(verdict.classes), verdict.sub_types)


def answers_from_detections(diagnosis: Diagnosis) -> list[Answer]:
    """From what `a2e2 evaluate` has: labels and detections."""
    full = diagnosis.measurements.evidence
    return our_answers(
        diagnose(Evidence(full.annotations, full.settings, full.run, full.truth, full.detections))
    )


def faults(outcomes: Outcomes, answers: Sequence[Answer]) -> Iterator[tuple[str, frozenset]]:
    """Each remedy that was not borne out, and each case that got none.

    A plant needs a remedy of its own. Any other pair is also answered by a remedy for one of its
    classes, and any other class by one for a pair that it is in, or for the whole detector.
    """
    yield from ((f"wrong: {a.remedy}", a.case) for a in answers if not outcomes.bears_out(a))
    answered, planted = {answer.case for answer in answers}, outcomes.planted()
    for case in outcomes.cases():
        related = any(other < case if len(case) == 2 else case <= other for other in answered)
        if case not in answered and (case in planted or not related):
            yield "no remedy", case


def tally(outcomes: Outcomes, answers: Sequence[Answer]) -> Counter:
    names, between = outcomes.classes, outcomes.matrix[:-1, :-1].copy()
    np.fill_diagonal(between, 0)
    covered = np.zeros(between.shape, bool)
    for answer in (answer for answer in answers if len(answer.case) <= 2):
        member = np.isin(names, list(answer.case))
        covered |= member | member[:, None] if len(answer.case) == 1 else member & member[:, None]
    kinds = [kind for kind, _ in faults(outcomes, answers)]
    named = {(answer.case, answer.remedy) for answer in answers if outcomes.bears_out(answer)}
    return Counter(
        remedies=len(answers),
        wrong=len(kinds) - kinds.count("no remedy"),
        cases=len(outcomes.cases()),
        unanswered=kinds.count("no remedy"),
        plants=len(outcomes.planted()),
        named=len(named & set(outcomes.planted().items())),
        between=int(between.sum()),
        covered=int(between[covered].sum()),
    )

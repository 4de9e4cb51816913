"""The objects behind each count of a diagnosis, under the key that the page's links use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterator

import numpy as np

from a2e2_mm.diagnosis.result import Diagnosis, Verdict
from a2e2_mm.measure.error_kinds import KINDS
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.views.formatting import band_name
from a2e2_mm.views.glossary import LOSSES

BY_SCORE, AT_RANDOM = "those with the highest scores", "a random sample"
REVIEWED = {"mislabelled": "wrong-class", "unlabelled": "missing"}  # Their kinds of label issue.
ISSUE_TITLES = {
    "wrong-class": "Labels that may have the wrong class",
    "missing": "Objects that may have no label",
    "loose": "Boxes that may be loose",
}


@dataclass(frozen=True)
class Group:
    """n members, in the order to show them. Each has a label, a found box or both; -1 is none.

    Found boxes are numbered through the detections, and then through the label issues.
    """

    title: str
    row: np.ndarray  # (n,) in the annotations
    found: np.ndarray  # (n,)
    order: str
    file: str | None  # The table that lists them all.
    beside: tuple[int, ...] = ()  # The classes to compare them with.
    weight: float = 1  # Its share of the pictures, where there is no room for all.
    pictures: int = 6  # The most that are cut for its sake.


def groups_of(diagnosis: Diagnosis) -> dict[str, Group]:
    measurements = diagnosis.measurements
    groups = dict(_labelled(measurements))
    if measurements.outcomes:
        groups.update(_confused(measurements))
        groups.update(_lost(diagnosis))
    groups.update(_suspected(diagnosis))
    for number, verdict in enumerate(diagnosis.verdicts, 1):
        groups.update(_sub_types(number, verdict))
    groups = {key: group for key, group in groups.items() if len(group.row)}
    for number, verdict in enumerate(diagnosis.verdicts, 1):
        weight = 3 if verdict.source == "inconclusive" else 12
        for key in set(verdict_keys(number, verdict, measurements)) & set(groups):
            group = groups[key]
            groups[key] = replace(
                group, weight=max(weight, group.weight), pictures=max(weight, group.pictures)
            )
    return groups


def verdict_keys(number: int, verdict: Verdict, measurements: Measurements) -> list[str]:
    """The groups that show a verdict. Those with no member are not on the page."""
    labels = [measurements.classes.index(name) for name in verdict.classes]
    own, last = [f"verdict-{number}-issues"], len(measurements.classes)
    if verdict.sub_types:
        own = [f"verdict-{number}-type-{part}" for part in (1, 2)]
    elif not measurements.outcomes or not any(verdict.counts["evaluated"]):
        return [f"train-{label}" for label in labels]
    if "unlabelled" in (verdict.source, verdict.suspected):
        return [*own, *(f"cell-{last}-{label}" for label in labels)]
    if len(labels) == 1:
        return [*own, f"taken-{labels[0]}", f"cell-{labels[0]}-{last}", f"taker-{labels[0]}"]
    if len(labels) > 2:
        return ["loss-missed", "loss-class", "loss-location"]
    return [*own, *pair_keys("cell", *labels), *pair_keys("second", *labels)]


def pair_keys(kind: str, a: int, b: int) -> list[str]:
    return [f"{kind}-{a}-{b}", f"{kind}-{b}-{a}"]


def _split(key: np.ndarray, order: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each value of ``key`` from 0 up, with the entries of ``order`` that have it."""
    order = order[key[order] >= 0]
    order = order[np.argsort(key[order], kind="stable")]
    values, starts = np.unique(key[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]))


def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _by_score(found: np.ndarray, measurements: Measurements) -> np.ndarray:
    """The order of falling score, with the members that have no detection last, at random."""
    assert measurements.evidence.detections is not None
    order = _shuffled(len(found))
    score = np.append(measurements.evidence.detections.score, -1)[found[order]]
    return order[np.argsort(-score, kind="stable")]


def _labels_only(title: str, row: np.ndarray, order: str = AT_RANDOM, pictures: int = 12) -> Group:
    return Group(title, row, np.full(len(row), -1), order, None, pictures=pictures)


def _labelled(measurements: Measurements) -> Iterator[tuple[str, Group]]:
    annotations, sizes, names = (
        measurements.evidence.annotations,
        measurements.sizes,
        measurements.classes,
    )
    rows, what, pictures = sizes.row, "labelled objects", 12
    if measurements.outcomes:
        distinct = measurements.first_sighting == np.arange(len(annotations.label))
        trained = (annotations.split == "train")[annotations.image] & ~annotations.ignored
        rows, what, pictures = np.flatnonzero(distinct & trained), "training objects", 4
    for label, own in _split(annotations.label[rows], _shuffled(len(rows))):
        yield (
            f"train-{label}",
            _labels_only(f"{names[label]}: {what}", rows[own], pictures=pictures),
        )
    for key, title, marked in (
        ("unusual-sizes", "Objects of an unusual size for their class", sizes.outlier),
        (
            "corner-order",
            "Boxes whose corners start on another edge",
            sizes.swapped & ~sizes.outlier,
        ),
    ):
        rows = sizes.row[marked][_shuffled(marked.sum())]
        beside = tuple(np.unique(annotations.label[rows])[:4].tolist())
        group = _labels_only(title, rows, pictures=24)
        yield key, replace(group, file="suspect_boxes.csv", beside=beside, weight=6)


def _confused(measurements: Measurements) -> Iterator[tuple[str, Group]]:
    truth, detections = measurements.evidence.truth, measurements.evidence.detections
    assert measurements.outcomes and truth is not None and detections is not None
    confusion, names = measurements.outcomes.confusion, measurements.classes
    last, counted, stray = len(names), confusion.taken_for >= 0, confusion.background
    row = np.append(truth.row[counted], np.full(len(stray), -1))
    found = np.append(confusion.detection[counted], stray)
    true = np.append(truth.label[counted], np.full(len(stray), last))
    given = np.append(confusion.taken_for[counted], detections.label[stray])
    order = _by_score(found, measurements)

    def group(title: str, own: np.ndarray, *beside: int) -> Group:
        how = BY_SCORE if found[own[0]] >= 0 else AT_RANDOM
        return Group(title, row[own], found[own], how, "objects.csv", beside)

    for cell, own in _split(true * (last + 1) + given, order):
        a, b = divmod(cell, last + 1)
        if a == b:
            # The best-scoring examples are often near copies of each other.
            made = group(f"{names[a]}, detected correctly", own[_shuffled(len(own))])
            made = replace(made, order=AT_RANDOM, weight=4)
        elif b == last:
            made = group(f"{names[a]}, missed", own, a)
        elif a == last:
            made = group(f"Detections of {names[b]} that match no label", own, b)
        else:
            made = group(f"{names[a]}, detected as {names[b]}", own, a, b)
        yield f"cell-{a}-{b}", made
    wrong = (true != given) & (true != last) & (given != last)
    for a, own in _split(np.where(wrong, true, -1), order):
        rival = int(np.bincount(given[own]).argmax())
        yield f"taken-{a}", group(f"{names[a]}, detected as another class", own, a, rival)
    for b, own in _split(np.where(wrong, given, -1), order):
        yield f"taker-{b}", group(f"Other classes, detected as {names[b]}", own, b)

    pair = truth.label[confusion.second_of] * last + confusion.second_rival
    for cell, own in _split(pair, _by_score(confusion.second, measurements)):
        a, b = divmod(cell, last)
        title = f"{names[a]}, detected as both {names[a]} and {names[b]}"
        members = truth.row[confusion.second_of[own]], confusion.second[own]
        yield f"second-{a}-{b}", Group(title, *members, BY_SCORE, "errors.csv", (a, b), pictures=3)


def _lost(diagnosis: Diagnosis) -> Iterator[tuple[str, Group]]:
    measurements = diagnosis.measurements
    assert measurements.outcomes and measurements.evidence.truth is not None
    prices, names = measurements.outcomes.prices, measurements.classes
    errors = prices.errors
    row = np.append(measurements.evidence.truth.row, -1)[errors.truth]
    order = _by_score(errors.detection, measurements)

    def group(title: str, own: np.ndarray, *beside: int) -> Group:
        how = BY_SCORE if (errors.detection[own[:1]] >= 0).all() else AT_RANDOM
        return Group(title, row[own], errors.detection[own], how, "errors.csv", beside, pictures=3)

    for index, of_kind in _split(errors.kind, order):
        kind = KINDS[index]
        true, given = errors.true_class[of_kind], errors.predicted_class[of_kind]
        first = [int(label) for label in (true[0], given[0], *given[:24], *true[:24]) if label >= 0]
        whole = group(LOSSES[kind].name, of_kind, *list(dict.fromkeys(first))[:2])
        yield f"loss-{kind}", replace(whole, weight=24, pictures=24)
        # An error between two classes belongs to both.
        label = np.column_stack([true, np.where(given == true, -1, given)]).ravel()
        for at, own in _split(label, np.arange(len(label))):
            title = f"{names[at]}: {LOSSES[kind].name.lower()}"
            yield f"loss-{kind}-{at}", group(title, of_kind[own // 2], at)
    for loss in diagnosis.losses:
        for index, part in enumerate(loss.by_cause):
            own = order[errors.cause[order] == index]
            yield f"cause-{part.cause}", group(f"Boxes with the wrong {part.cause}", own)
    for band in diagnosis.losses_by_shape:
        own = order[prices.bands[band.by][1][order] == band.band]
        yield f"{band.by}-{band.band}", group(f"Errors at {band_name(band)}", own)


def _suspected(diagnosis: Diagnosis) -> Iterator[tuple[str, Group]]:
    issues, detections = diagnosis.label_issues, diagnosis.measurements.evidence.detections
    row = np.array([-1 if issue.row is None else issue.row for issue in issues], int)
    found = np.arange(len(issues)) + (0 if detections is None else len(detections.score))

    def group(title: str, marked: list[bool], *beside: int) -> Group:
        own = np.flatnonzero(marked)
        members = row[own], found[own]
        return Group(title, *members, "the surest", "label_issues.csv", beside, 12, pictures=24)

    pictures = int(np.clip(sum(issue.sure for issue in issues), 100, 600))
    every = group("Suspected labels", [True] * len(issues))
    yield "issues", replace(every, weight=300, pictures=pictures)
    for kind, title in ISSUE_TITLES.items():
        yield f"issues-{kind}", group(title, [issue.kind == kind for issue in issues])
    for number, verdict in enumerate(diagnosis.verdicts, 1):
        if kind := REVIEWED.get(verdict.suspected or verdict.source, ""):
            named = {*verdict.classes, None}
            marked = [i.kind == kind and {i.label, i.suggested} <= named for i in issues]
            beside = map(diagnosis.measurements.classes.index, verdict.classes[:3])
            yield f"verdict-{number}-issues", group(ISSUE_TITLES[kind], marked, *beside)


def _sub_types(number: int, verdict: Verdict) -> Iterator[tuple[str, Group]]:
    titles = "the first sub-type", "the second sub-type"
    for part, (title, rows) in enumerate(zip(titles, verdict.sub_types or ()), 1):
        shuffled = np.array(rows, int)[_shuffled(len(rows))]
        yield f"verdict-{number}-type-{part}", _labels_only(f"{verdict.case}: {title}", shuffled)

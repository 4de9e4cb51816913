"""Name the classes of saved detections, or say why that cannot be done for sure.

Most files hold only numbers, and models order their classes as they like. Shapes: K distinct
numbers in the file, C classes. ``agreement`` (K, C) counts the objects of each class that lie
under a detection of each number. It checks an order, and never stands in for one: a model that
always takes one class for another would otherwise be called right.
"""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import Mapping, Sequence

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import MAX_CLASSES, Annotations
from a2e2_mm.labels.names import as_spelled_in, class_index
from a2e2_mm.labels.results.saved import CATEGORY_ID, FROM_ONE, SavedDetections

FEW_OBJECTS = 5
CLEAR_SHARE = 0.7


def with_classes(labels: Annotations, classes: Sequence[str]) -> Annotations:
    """The same labels under another list of classes, which must hold theirs."""
    if len(set(classes)) < len(classes):
        twice = next(name for name in classes if list(classes).count(name) > 1)
        raise A2E2Error(f"The class {twice!r} is named twice.")
    if len(classes) > MAX_CLASSES:
        raise A2E2Error(f"There are {len(classes)} classes, and the limit is {MAX_CLASSES}.")

    def place(name: str) -> str:
        return labels.where(int((labels.label == labels.classes.index(name)).argmax()))

    index = np.array([class_index(name, classes, place) for name in labels.classes])
    return replace(labels, classes=tuple(classes), label=index[labels.label])


def classes_by_name(saved: SavedDetections, labels: Annotations) -> list[str]:
    """The labels' classes, and then those that only the results have."""
    assert saved.names is not None
    names = [as_spelled_in(name, labels.classes) for name in saved.names]
    used = dict.fromkeys(names[label] for label in np.unique(saved.label))
    extra = [name for name in used if name not in labels.classes]
    lacking = [name for name in labels.classes if name not in names]
    if extra and lacking:
        raise A2E2Error(
            f"{saved.source} has the class {extra[0]!r}, which the labels lack, and not their "
            f"class {lacking[0]!r}. If they are one class, rename its file. If not, pass --classes "
            "with every name."
        )
    if len(names) == 1 and lacking and saved.source.lower().endswith(".txt"):
        raise A2E2Error(f"{saved.source} holds one class only. Pass the folder of all such files.")
    return [*labels.classes, *extra]


def classes_by_truth(saved: SavedDetections, labels: Annotations, image: np.ndarray) -> list[str]:
    """The model's classes, from the numbered ground truth that MMRotate's ``out.pkl`` keeps.

    ``image`` (I,) is the place of each saved image in ``labels``. Empty if they do not agree.
    """
    rows = np.flatnonzero(~labels.ignored)
    own = np.split(rows, np.searchsorted(labels.image[rows], range(1, len(labels.image_names))))
    pairs = [(true, own[at]) for true, at in zip(saved.true_labels or (), image)]
    alike = [
        np.column_stack([true, labels.label[at]]) for true, at in pairs if len(true) == len(at)
    ]
    numbers, classes = np.concatenate([np.zeros((0, 2), int), *alike]).astype(int).T
    count = max(numbers.max(initial=0), saved.label.max()) + 1
    if count > MAX_CLASSES or numbers.min(initial=0) < 0:
        return []
    votes = np.zeros((count, len(labels.classes)), int)
    np.add.at(votes, (numbers, classes), 1)
    # Labels may have been corrected since, so a few votes may differ.
    sure = votes.max(axis=1) > CLEAR_SHARE * votes.sum(axis=1)
    named = votes.argmax(axis=1)[sure].tolist()
    evaluated = labels.label[rows[np.isin(labels.image[rows], image)]]
    if len(set(named)) < len(named) or not np.isin(evaluated, named).all():
        return []
    names = [labels.classes[n] for n in votes.argmax(axis=1)]
    # A number with no evaluated object is known only if one training class is left for it.
    left = [name for label, name in enumerate(labels.classes) if label not in named]
    last = left[0] if len(left) == (~sure).sum() == 1 else None
    order = [name if sure[n] else last or f"class-{n}" for n, name in enumerate(names)]
    return order + [name for name in labels.classes if name not in order]


def classes_of_numbers(
    saved: SavedDetections,
    classes: Sequence[str],
    categories: Mapping[int, str],
    agreement: np.ndarray,
    stated: bool,
) -> np.ndarray:
    """(K,) the class of each distinct number, by the one numbering that fits.

    ``categories`` are those of COCO labels. ``stated`` says that the user gave ``classes``.
    """
    numbers = np.unique(saved.label)
    places = {name: place for place, name in enumerate(classes)}
    by_id = [
        places.get(as_spelled_in(categories.get(n, ""), classes), -1) for n in numbers.tolist()
    ]
    readings = (
        np.array(by_id) if way == CATEGORY_ID else numbers - (way == FROM_ONE)
        for way in saved.numberings
    )
    fitting = {tuple(r): r for r in readings if r.min() >= 0 and r.max() < len(classes)}
    if not fitting:
        raise A2E2Error(
            f"{saved.source} has class numbers from {numbers[0]} to {numbers[-1]}, which do not "
            f"fit the classes {', '.join(classes)}. Pass --classes with the model's own."
        )
    options = list(fitting.values())
    right = np.array([agreement[np.arange(len(numbers)), option].sum() for option in options])
    clear = right.max() >= max(FEW_OBJECTS, 2 * (right.sum() - right.max()))
    if len(options) > 1 and not clear and not stated:
        raise A2E2Error(
            f"{saved.source} does not show whether its class numbers count from 0 or from 1. Pass "
            f"--classes: the numbers are then read {saved.numberings[0]} where that fits."
        )
    chosen = options[right.argmax() if clear else 0]

    most, likely = agreement.max(axis=1), agreement.argmax(axis=1)
    elsewhere = (most >= np.maximum(FEW_OBJECTS, CLEAR_SHARE * agreement.sum(1))) & (
        likely != chosen
    )
    if len(set(likely[elsewhere])) > 1 and right.max() < most.sum() / 2:
        raise A2E2Error(
            f"The classes do not seem to be in the model's order: in {saved.source}, the number of "
            f"{classes[chosen[elsewhere][0]]!r} lies mostly on {classes[likely[elsewhere][0]]!r}. "
            "Pass --classes in the order of the model's config."
        )
    return chosen


def ask_for_classes(
    saved: SavedDetections, classes: Sequence[str], agreement: np.ndarray
) -> A2E2Error:
    """The error for numbers that nothing names, with the order that the boxes suggest."""
    message = (
        f"{saved.source} has class numbers, and these labels do not say which class has which. "
        "Pass --classes with the model's names, in the order of its config."
    )
    numbers = np.unique(saved.label)
    numbers = numbers - (FROM_ONE in saved.numberings and numbers[0] > 0)
    if agreement.sum() < FEW_OBJECTS or numbers[-1] >= MAX_CLASSES:
        return A2E2Error(message)
    order, left = ["?"] * max(len(classes), numbers[-1] + 1), agreement.copy()
    while left.any():
        row, label = np.unravel_index(left.argmax(), left.shape)
        order[numbers[row]] = shlex.quote(classes[int(label)])
        left[row] = left[:, label] = 0
    return A2E2Error(f"{message} The boxes suggest this, but check it: {' '.join(order)}")

"""Evidence with chosen sizes, confusions and MI, made with no detector. Tests use it too."""

from __future__ import annotations

from typing import Any, Collection, Mapping, NamedTuple, Sequence

import numpy as np
from scipy.optimize import brentq

from a2e2_mm.demo.drawing import BOX
from a2e2_mm.evidence.posterior import CloseCalls, Fit
from a2e2_mm.evidence.records import Detections, Evidence, ObjectViews, Rois, Run, Truth
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure import entropy
from a2e2_mm.settings import Settings

SURE_GAP, CLOSE_GAP = 12.0, 1.0


class Kind(NamedTuple):
    name: str
    size: tuple[float, float]
    train: int = 1000
    val: int = 300
    cv: tuple[float, float] = (0.062, 0.062)
    two_lengths: bool = False  # Then only its shorter objects are taken for another class.


def synthetic_labels(kinds: Sequence[Kind], per_image: int = 10, seed: int = 0) -> Annotations:
    """In metres at a GSD of 1. Each class has exactly its stated mean and CV."""
    rng = np.random.default_rng(seed)
    label = np.repeat(range(len(kinds)), [kind.train + kind.val for kind in kinds])
    in_val = np.concatenate([np.arange(kind.train + kind.val) >= kind.train for kind in kinds])
    sides = np.concatenate([_sides(kind, rng) for kind in kinds])
    order = np.lexsort((rng.random(len(label)), in_val))
    label, in_val, sides = label[order], in_val[order], sides[order]
    slot = np.arange(len(label)) + in_val * (-(~in_val).sum() % per_image)
    image, line = np.divmod(slot, per_image)
    angle = rng.uniform(0, 2 * np.pi, len(label))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre = 100 + 200 * np.column_stack(np.divmod(line, 5))
    corners = np.einsum("nci,ijn->ncj", BOX * sides[:, None], turn) + centre[:, None]
    names = np.char.add("scene", np.arange(image[-1] + 1).astype(str))
    split = np.where(np.bincount(image, in_val) > 0, "val", "train")
    paths, files = (np.char.add(np.char.add("/absent/", names), end) for end in (".png", ".txt"))
    classes, ignored = tuple(kind.name for kind in kinds), np.zeros(len(label), bool)
    return Annotations(
        classes,
        names,
        paths,
        files,
        np.ones(len(names)),
        split,
        image,
        label,
        corners,
        ignored,
        line + 1,
        ignored.copy(),
    )


def _sides(kind: Kind, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(size=(kind.train + kind.val, 2))
    if kind.two_lengths:
        noise[:, 0] += rng.choice([0, 6], len(noise))
    if len(noise) > 2:
        noise = (noise - noise.mean(axis=0)) / noise.std(axis=0, ddof=1)
    return kind.size * (1 + kind.cv * noise)


def synthetic_evidence(
    kinds: Sequence[Kind],
    taken: Mapping[tuple[str, str], float] | None = None,
    mi: Mapping[tuple[str, str], float] | None = None,
    seed: int = 0,
    in_training_too: Collection[str] = (),
    **settings: Any,
) -> Evidence:
    """``taken`` is the share of a class given to another, and ``mi`` each close pair's MI.

    The classes ``in_training_too`` lose the same share of their training objects. ``seed``
    changes the detector, and leaves the labels as they are.
    """
    labels, rng = synthetic_labels(kinds), np.random.default_rng(seed)
    index, classes = labels.classes.index, len(kinds)
    in_val, chosen = (labels.split == "val")[labels.image], labels.label.copy()
    length = np.linalg.norm(labels.corners[:, 1] - labels.corners[:, 0], axis=1)
    for (a, b), share in (taken or {}).items():
        kind = kinds[index(a)]
        eligible = (labels.label == index(a)) & ((length < kind.size[0]) | (not kind.two_lengths))
        for split, count in ((in_val, kind.val), (~in_val, kind.train * (a in in_training_too))):
            free = rng.permutation(np.flatnonzero(eligible & split & (chosen == labels.label)))
            chosen[free[: round(share * count)]] = index(b)
    rows = np.flatnonzero(in_val)
    true, corners, image = labels.label[rows], labels.corners[rows], labels.image[rows]
    given = chosen[rows]
    edges = np.diff(corners[:, :3], axis=1)
    angle = np.arctan2(edges[:, 0, 1], edges[:, 0, 0])
    box = np.column_stack([corners.mean(axis=1), np.linalg.norm(edges, axis=2), angle])
    truth = Truth(image, true, box, labels.ignored[rows], rows)
    detections = Detections(image, given, box, rng.uniform(0.5, 1, len(rows)), np.arange(len(rows)))

    logits = np.where(np.arange(classes) == given[:, None], 0, -SURE_GAP).astype(np.float32)
    variance = np.zeros((len(rows), classes), np.float16)
    for pair, value in (mi or {}).items():
        for winner, rival in (map(index, pair), map(index, pair[::-1])):
            logits[given == winner, rival] = -CLOSE_GAP
            variance[given == winner, rival] = _variance_for(value)
    rois = Rois(image, logits, variance, *np.zeros((2, len(rows), classes), np.float16))
    run = Run(split="val", metrics={"dota/mAP": 0.5})
    fit, objects = _fit(labels, mi or {}), _views(labels, chosen, rng)
    return Evidence(labels, Settings(**settings), run, truth, detections, fit, rois, objects)


def _views(labels: Annotations, chosen: np.ndarray, rng: np.random.Generator) -> ObjectViews:
    """Each object looks like its label, whichever class the detector has chosen for it."""
    one_hot = np.eye(len(labels.classes) + 1, dtype=np.float32)
    noise = 0.1 * rng.standard_normal((2, len(chosen), len(one_hot)), np.float32)
    features = (one_hot[labels.label] + noise[0]).astype(np.float16)
    logits = SURE_GAP * one_hot[chosen] + noise[1]
    return ObjectViews(np.arange(len(chosen)), features, logits, labels.corners)


def _variance_for(mi: float) -> float:
    gap = np.array([CLOSE_GAP])
    return brentq(lambda variance: entropy.exact(gap, np.array([variance]))[1][0] - mi, 0, 1e4)


def _fit(labels: Annotations, mi: Mapping[tuple[str, str], float]) -> Fit:
    """Each training object adds the same curvature, so σ²_b goes as 1/n."""
    classes, rows = len(labels.classes), (labels.split == "train")[labels.image]
    image, label = labels.image[rows], labels.label[rows]
    counts = np.zeros((image.max() + 1, 1, classes))
    np.add.at(counts, (image, 0, label), 1)
    total = counts.sum(axis=(0, 1))
    rival = np.roll(np.arange(classes), 1)
    for pair in mi:
        a, b = map(labels.classes.index, pair)
        rival[[a, b]] = b, a
    calls = CloseCalls(image, label, rival[label], np.linspace(0.01, 0.3, len(label)))
    curvature = np.diag([*total, total.sum()])[None]
    return Fit(
        100.0,
        False,
        len(counts),
        total,
        1 / (total + 100),
        curvature,
        np.arange(len(counts)),
        counts,
        calls,
    )

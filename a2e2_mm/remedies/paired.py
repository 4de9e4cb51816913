"""Two runs read on the same objects under the same bootstrap draws, so that chance cancels."""

from __future__ import annotations

from dataclasses import replace
from typing import Dict, NamedTuple

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Detections, Evidence
from a2e2_mm.labels.patches import scenes_of
from a2e2_mm.measure.average_precision import class_ap
from a2e2_mm.measure.matching import match_evidence
from a2e2_mm.measure.measurements import take_measurements
from a2e2_mm.measure.resampling import Bootstrap, ratio


class Resampled(NamedTuple):
    estimate: np.ndarray  # (C,) or (C, C), NaN where not measured
    draws: np.ndarray  # (B, ...) the same in each bootstrap draw


Quantities = Dict[str, Resampled]


def paired_quantities(before: Evidence, after: Evidence) -> tuple[Quantities, Quantities]:
    """Where the evaluated labels were corrected between the runs, both are scored on the new."""
    if problem := _why_incomparable(before, after):
        raise A2E2Error(f"These runs cannot be compared: {problem}.")
    shared = ("score_threshold", "iou_threshold", "axes")
    settings = replace(after.settings, **{name: getattr(before.settings, name) for name in shared})
    run = replace(
        after.run,
        ap_rule=before.run.ap_rule,
    )
    after = replace(after, settings=settings, run=run)
    if evaluated_objects(before) != evaluated_objects(after):
        before = _on_the_labels_of(after, before)
    return _quantities(before), _quantities(after)


def _why_incomparable(before: Evidence, after: Evidence) -> str | None:
    if before.detections is None or after.detections is None:
        return f"{'BEFORE' if before.detections is None else 'AFTER'} has no scored detections"
    if before.annotations.classes != after.annotations.classes:
        lists = (list(run.annotations.classes) for run in (before, after))
        return "BEFORE has the classes {} and AFTER has {}".format(*lists)
    old, new = evaluated_objects(before), evaluated_objects(after)
    same_images = np.array_equal(_evaluated_images(before)[1], _evaluated_images(after)[1])
    if not same_images or 2 * len(old & new) < len(old):
        return "they were scored on different images or labels. Diagnose both on one split"
    if before.settings.prior_precision != after.settings.prior_precision:
        return "their posteriors have different prior_precision settings"
    if np.array_equal(before.detections.score, after.detections.score):
        return "they are the same model"
    return None


def evaluated_objects(evidence: Evidence) -> set[tuple[object, ...]]:
    """Each one's image, label and centre."""
    annotations = evidence.annotations
    rows = (annotations.split == evidence.run.split)[annotations.image] & ~annotations.ignored
    centres = annotations.corners[rows].mean(axis=1).round().T.tolist()
    names = annotations.image_names[annotations.image[rows]].tolist()
    return set(zip(names, annotations.label[rows].tolist(), *centres))


def _evaluated_images(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Their indices and names, in the order of the names."""
    images = np.flatnonzero(evidence.annotations.split == evidence.run.split)
    images = images[np.argsort(evidence.annotations.image_names[images], kind="stable")]
    return images, evidence.annotations.image_names[images]


def _on_the_labels_of(after: Evidence, before: Evidence) -> Evidence:
    """BEFORE's detections in AFTER's place."""
    image = np.full(len(before.annotations.split), -1)
    image[_evaluated_images(before)[0]] = _evaluated_images(after)[0]
    found, rois = before.detections, before.rois
    assert found is not None
    order = np.argsort(image[found.image], kind="stable")
    columns = {**vars(found), "image": image[found.image]}
    return Evidence(
        after.annotations,
        after.settings,
        after.run,
        after.truth,
        Detections(**{name: column[order] for name, column in columns.items()}),
        rois=rois and replace(rois, image=image[rois.image]),
    )


def _quantities(evidence: Evidence) -> Quantities:
    # The evaluated scenes are numbered first, since the two runs may train on different ones.
    scenes = scenes_of(evidence.annotations.image_names)
    evaluated = np.zeros(len(scenes.names), bool)
    evaluated[scenes.of_image[evidence.annotations.split == evidence.run.split]] = True
    number = np.argsort(np.argsort(~evaluated, kind="stable"))
    bootstrap = Bootstrap(number[scenes.of_image])
    measurements = take_measurements(evidence, bootstrap)
    outcomes = measurements.outcomes
    assert outcomes is not None

    ap = class_ap(match_evidence(evidence), bootstrap.weights[:, bootstrap.block_of_image])
    counts = outcomes.confusion.draws[:, :-1]
    taken = ratio(counts[..., :-1], counts.sum(axis=2, keepdims=True))
    contest, biases = measurements.contest, measurements.biases
    scenes_with_class = (outcomes.confusion.by_block[:, :-1].sum(axis=2) > 0).sum(axis=0)
    stacked = {
        "recall": outcomes.confusion.recall,
        "ap": ap,
        "retention": outcomes.retention,
        "bias_variance": biases.variance if biases else np.full(ap.shape, np.nan),
        "taken": taken,
        "confusion": (taken + taken.swapaxes(1, 2)) / 2,
        "mi": contest.mi if contest else np.full(taken.shape, np.nan),
        "bc": measurements.trusted.bc,
        "train_count": measurements.train_count[None],
        "scenes": scenes_with_class[None],
    }
    return {name: Resampled(values[0], values[1:]) for name, values in stacked.items()}

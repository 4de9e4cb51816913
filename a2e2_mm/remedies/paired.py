"""Two runs read on the same objects under the same bootstrap draws, so that chance cancels."""

from __future__ import annotations

from dataclasses import replace
from typing import Dict, NamedTuple

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Evidence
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
    if problem := _why_incomparable(before, after):
        raise A2E2Error(f"These runs cannot be compared: {problem}.")
    shared = ("score_threshold", "iou_threshold", "axes")
    settings = replace(after.settings, **{name: getattr(before.settings, name) for name in shared})
    run = replace(after.run, ap_rule=before.run.ap_rule, eleven_point_ap=before.run.eleven_point_ap)
    return _quantities(before), _quantities(replace(after, settings=settings, run=run))


def _why_incomparable(before: Evidence, after: Evidence) -> str | None:
    if before.detections is None or after.detections is None:
        return f"{'BEFORE' if before.detections is None else 'AFTER'} has no scored detections"
    if before.annotations.classes != after.annotations.classes:
        lists = (list(run.annotations.classes) for run in (before, after))
        return "BEFORE has the classes {} and AFTER has {}".format(*lists)
    if _evaluated_objects(before) != _evaluated_objects(after):
        return "they were scored on different images or labels. Diagnose both on one split"
    if before.settings.prior_precision != after.settings.prior_precision:
        return "their posteriors have different prior_precision settings"
    if np.array_equal(before.detections.score, after.detections.score):
        return "they are the same model"
    return None


def _evaluated_objects(evidence: Evidence) -> tuple[list[str], list[tuple[object, ...]]]:
    annotations = evidence.annotations
    evaluated = annotations.split == evidence.run.split
    rows = evaluated[annotations.image] & ~annotations.ignored
    centres = annotations.corners[rows].mean(axis=1).round().T.tolist()
    names = annotations.image_names[annotations.image[rows]].tolist()
    objects = zip(names, annotations.label[rows].tolist(), *centres)
    return sorted(annotations.image_names[evaluated].tolist()), sorted(objects)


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
        "scenes": scenes_with_class[None],
    }
    return {name: Resampled(values[0], values[1:]) for name, values in stacked.items()}

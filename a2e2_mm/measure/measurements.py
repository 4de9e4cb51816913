"""Measure every quantity from the evidence, in each bootstrap draw. Nothing is judged here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.evidence.posterior import Fit, bias_variance
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.labels.names import class_index
from a2e2_mm.labels.patches import first_sightings, scenes_of
from a2e2_mm.measure import collapsed
from a2e2_mm.measure.affinity import bhattacharyya
from a2e2_mm.measure.confusion import Confusion, count_confusion
from a2e2_mm.measure.contested import Contest, contest
from a2e2_mm.measure.geometry.gaussians import Gaussians, fit_gaussians
from a2e2_mm.measure.geometry.sizes import Sizes, measure
from a2e2_mm.measure.heterogeneity import Dispersion, dispersion
from a2e2_mm.measure.label_audit import LabelAudit, audit_labels
from a2e2_mm.measure.losses import Prices
from a2e2_mm.measure.matching import Matching, match_evidence
from a2e2_mm.measure.recognition import Recognition, recognition
from a2e2_mm.measure.resampling import Bootstrap
from a2e2_mm.measure.sub_types import Split, class_splits


@dataclass(frozen=True)
class Shapes:
    gaussians: Gaussians
    bc: np.ndarray  # (draws, C, C)
    dispersion: Dispersion


@dataclass(frozen=True)
class Outcomes:
    confusion: Confusion
    prices: Prices
    retention: np.ndarray  # (draws, C)

    @property
    def matching(self) -> Matching:
        return self.prices.matching

    @property
    def ap(self) -> np.ndarray:
        return self.prices.ap


@dataclass(frozen=True)
class Biases:
    variance: np.ndarray  # (draws, C)
    blocks: int
    rival_shares: np.ndarray  # (C, C)


@dataclass(frozen=True)
class Measurements:
    evidence: Evidence
    bootstrap: Bootstrap
    first_sighting: np.ndarray  # (N,) for each annotated object
    train_count: np.ndarray  # (C,)
    sizes: Sizes
    labelled: Shapes  # Of every box. These are reported.
    trusted: Shapes  # Without the suspect boxes. Verdicts use these.
    splits: list[list[Split]]  # For each class.
    outcomes: Outcomes | None  # None without detections, as are the next two.
    recognition: Recognition | None
    audit: LabelAudit | None
    biases: Biases | None  # None without a posterior.
    contest: Contest | None  # None without both.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.evidence.annotations.classes


def take_measurements(evidence: Evidence, bootstrap: Bootstrap | None = None) -> Measurements:
    annotations, settings = evidence.annotations, evidence.settings
    classes = len(annotations.classes)
    references = reference_indices(evidence)
    scenes = scenes_of(annotations.image_names)
    bootstrap = bootstrap or Bootstrap(scenes.of_image)

    first = first_sightings(annotations, scenes)
    split = annotations.split[annotations.image]
    distinct = np.zeros(len(first), bool)
    distinct[first[~annotations.ignored & (split != "test")]] = True
    train_count = np.bincount(annotations.label[distinct & (split == "train")], minlength=classes)
    sizes = measure(annotations, scenes, distinct, settings)

    def shapes(sides: np.ndarray, keep: np.ndarray | slice) -> Shapes:
        fit = fit_gaussians(sides[keep], sizes.label[keep], sizes.image[keep], classes, bootstrap)
        return Shapes(fit, bhattacharyya(fit.mean, fit.covariance), dispersion(fit, references))

    labelled = shapes(sizes.sides, slice(None))
    suspect = sizes.swapped.any() or sizes.outlier.any()
    outcomes = _outcomes(evidence, train_count, bootstrap)
    seen = recognition(evidence, outcomes.matching, first) if outcomes else None
    return Measurements(
        evidence=evidence,
        bootstrap=bootstrap,
        first_sighting=first,
        train_count=train_count,
        sizes=sizes,
        labelled=labelled,
        trusted=shapes(sizes.repaired, ~sizes.outlier) if suspect else labelled,
        splits=class_splits(evidence, sizes, seen),
        outcomes=outcomes,
        recognition=seen,
        audit=audit_labels(evidence, outcomes.matching) if outcomes else None,
        biases=_biases(evidence.fit, bootstrap) if evidence.fit else None,
        contest=_contest(evidence, bootstrap),
    )


def reference_indices(evidence: Evidence) -> list[int]:
    names, classes = evidence.settings.reference_classes, evidence.annotations.classes
    return [class_index(name, classes, lambda _: "reference_classes") for name in names]


def _outcomes(evidence: Evidence, train_count: np.ndarray, bootstrap: Bootstrap) -> Outcomes | None:
    detections, truth, settings = evidence.detections, evidence.truth, evidence.settings
    if detections is None or truth is None:
        return None
    classes = len(train_count)
    matching = match_evidence(evidence)
    counts = count_confusion(matching, settings.score_threshold, bootstrap)
    confident = detections.score >= settings.score_threshold
    image, label = detections.image[confident], detections.label[confident]
    if evidence.rois is not None:
        chosen = _confident_rois(evidence)
        image, label = evidence.rois.image[chosen], evidence.rois.logits[chosen].argmax(axis=1)
    predicted = bootstrap.totals(bootstrap.tally(image, label, classes))
    return Outcomes(counts, Prices(matching), collapsed.retention(predicted, train_count))


def _confident_rois(evidence: Evidence) -> np.ndarray:
    assert evidence.detections is not None
    confident = evidence.detections.score >= evidence.settings.score_threshold
    return np.unique(evidence.detections.roi[confident])


def _contest(evidence: Evidence, bootstrap: Bootstrap) -> Contest | None:
    if evidence.rois is None:
        return None
    return contest(evidence.rois, _confident_rois(evidence), bootstrap)


def _biases(fit: Fit, bootstrap: Bootstrap) -> Biases:
    curvature = np.diagonal(fit.bias_curvature, axis1=1, axis2=2)[:, :-1]
    blocks = bootstrap.block_of_image[fit.fitted_images]
    by_block = np.zeros((bootstrap.blocks, *curvature.shape))
    np.add.at(by_block, blocks, fit.image_curvature)
    resampled = bootstrap.totals(by_block)
    return Biases(
        variance=bias_variance(curvature + (resampled - resampled[0])),
        blocks=len(np.unique(blocks)),
        rival_shares=collapsed.rival_shares(fit.bias_curvature),
    )

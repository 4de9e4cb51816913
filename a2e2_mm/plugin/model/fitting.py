"""Fit the posterior: on a pass over the training images, or roughly on training's own RoIs."""

from __future__ import annotations

import hashlib
import math
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch
from mmengine.dist import get_dist_info
from scipy.special import expit

from a2e2_mm.evidence.archive import FORMAT_VERSION
from a2e2_mm.evidence.posterior import (
    CloseCalls,
    Fit,
    Posterior,
    draw_samples,
    marginal_likelihood_prior,
)
from a2e2_mm.evidence.records import Detections, ObjectViews
from a2e2_mm.evidence.subsample import fit_subsample
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.plugin.data.datasets import Item
from a2e2_mm.plugin.model.curvature import CurvatureTap
from a2e2_mm.plugin.model.dense_head import DenseClassifier
from a2e2_mm.plugin.model.heads import Classifier, Fitted, Scored, UnreadableHead, as_unreadable
from a2e2_mm.plugin.model.objects import (
    concatenated,
    object_views,
    on_host,
    principal_directions,
    projected,
    unlabelled_detections,
)
from a2e2_mm.plugin.model.roi_head import RoiClassifier
from a2e2_mm.plugin.model.tracking import GroundTruth
from a2e2_mm.plugin.model.training_pass import TrainingSet
from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.ranks import gathered, on_every_rank, on_main_rank
from a2e2_mm.settings import MODEL_SETTINGS, Settings

CLOSE_CALLS_PER_CLASS = 3  # In each image. Their features wait until the posterior is known.
IMAGES_ON_DEVICE = 16  # So many images' results wait there, and then come to the host together.
OBJECTS_FOR_BASIS = 4096  # About so many are held at full width, to find the principal directions.


class _Calls(NamedTuple):
    features: np.ndarray  # (K, D) in the last stage
    group: np.ndarray
    label: np.ndarray
    rival: np.ndarray
    gap: np.ndarray


class _ImageRecord(NamedTuple):
    image: int
    curvature: np.ndarray  # (S, C)
    objects: ObjectViews
    detections: Detections


def find_classifier(model: Any) -> Classifier:
    """Raises ``UnreadableHead`` where there is none that we can put a posterior on."""
    with as_unreadable():
        return RoiClassifier(model) if hasattr(model, "roi_head") else DenseClassifier(model)


def fingerprint(model: torch.nn.Module, annotations: Annotations, settings: Settings) -> str:
    """Of all weights, since features depend on the backbone, and of what they were fitted on."""
    digest = hashlib.sha256(bytes([FORMAT_VERSION]))
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.detach().float().cpu().contiguous().numpy())
    images = annotations.split == "train"
    objects = images[annotations.image]
    chosen = [getattr(settings, name) for name in MODEL_SETTINGS]
    digest.update(
        repr((annotations.classes, annotations.image_names[images].tolist(), chosen)).encode()
    )
    for column in (annotations.image, annotations.label, annotations.corners, annotations.ignored):
        digest.update(column[objects].tobytes())
    return digest.hexdigest()


def fit_posterior(
    classifier: Classifier,
    items: Sequence[Item],
    annotations: Annotations,
    settings: Settings,
    workers: int,
    batch_size: int = 2,
) -> Posterior:
    """Every rank calls it, and only the main rank's result has the records of each image.

    ``items`` are the training images. ``UnreadableHead`` is raised on all ranks or on none.
    """
    images, scales = fit_subsample(annotations, settings.max_fit_images, settings.seed)
    every = math.ceil(np.isin(annotations.image, images).sum() / OBJECTS_FOR_BASIS) or 1
    first = np.arange(len(images)) % every == 0
    training = TrainingSet(items, annotations, settings.seed, workers, batch_size)
    with closing(classifier.curvature_tap()) as tap:
        share = _Share(tap, training)
        share.fit(images[first], scales[first])
        share.agree_on_basis()
        if not first.all():
            share.fit(images[~first], scales[~first])
    tie = on_main_rank(lambda: fingerprint(classifier.model, annotations, settings))
    return share.completed(_posterior(tap, 1.0, settings, tie))


def running_posterior(tap: CurvatureTap, scale: float, settings: Settings) -> Posterior:
    """From the RoIs that training has shown ``tap``. ``scale`` brings them to one epoch's worth."""
    # With no training objects at hand, the weights say which directions matter.
    weights = tap.classifier.weights().unflatten(0, (-1, len(tap.bias))).transpose(1, 2)
    basis = on_main_rank(lambda: principal_directions(weights.flatten(2).flatten(0, 1).numpy()))
    return replace(_posterior(tap, scale, settings, tie=""), basis=basis)


def _posterior(tap: CurvatureTap, scale: float, settings: Settings, tie: str) -> Posterior:
    """From the sums of all ranks, and still without any image's record."""
    sums = tap.weight, tap.bias, tap.positive_rois
    shares = on_every_rank(lambda: [tensor.cpu().numpy() for tensor in sums])
    weight, bias, positive_rois = (scale * np.sum(part, axis=0) for part in zip(*shares))
    prior = settings.prior_precision or marginal_likelihood_prior(
        weight, tap.classifier.weights().numpy()
    )
    samples = draw_samples(weight, bias, prior, settings.num_samples, settings.seed)
    none = np.zeros(0, int)
    fit = Fit(
        prior_precision=float(prior),
        running=not tie,
        images_fitted=0,
        positive_rois=positive_rois[:-1],
        weight_variance=(1 / (weight + prior)).mean(axis=(0, 2))[:-1],
        bias_curvature=bias,
        fitted_images=none,
        image_curvature=np.zeros((0, len(bias), tap.classifier.classes)),
        close_calls=CloseCalls(none, none, none, np.zeros(0)),
    )
    return Posterior(tie, weight, *samples, fit)


class _Share:
    """This rank's part of the pass. Each public method is a collective."""

    def __init__(self, tap: CurvatureTap, training: TrainingSet) -> None:
        self._tap, self._classifier, self._training = tap, tap.classifier, training
        self._records: list[_ImageRecord] = []
        self._calls: dict[int, _Calls] = {}
        self._non_finite: list[int] = []
        self._basis: np.ndarray | None = None

    def fit(self, images: np.ndarray, scales: np.ndarray) -> None:
        rank, ranks = get_dist_info()
        own = images[rank::ranks], scales[rank::ranks]
        if problem := next(filter(None, on_every_rank(lambda: self._fit(*own))), None):
            raise UnreadableHead(problem)

    def agree_on_basis(self) -> None:
        features = list(chain(*gathered(lambda: [r.objects.features for r in self._records])))
        self._basis = on_main_rank(
            lambda: principal_directions(np.concatenate(features)) if features else None
        )
        self._records = [
            r._replace(objects=projected(r.objects, self._basis)) for r in self._records
        ]

    def completed(self, posterior: Posterior) -> Posterior:
        if not any(on_every_rank(lambda: bool(self._records))):
            raise UnreadableHead("no training image gave finite features")
        shares = gathered(lambda: (self._records, self._close_calls(posterior), self._non_finite))
        posterior = replace(posterior, basis=self._basis)
        if not shares:
            return posterior
        own_records, own_calls, non_finite = zip(*shares)
        records = sorted(chain(*own_records), key=lambda record: record.image)
        calls = dict(chain(*own_calls))
        names = self._training.annotations.image_names[sorted(chain(*non_finite))]
        fit = replace(
            posterior.fit,
            images_fitted=len(records),
            fitted_images=np.array([record.image for record in records]),
            image_curvature=np.array([record.curvature for record in records]),
            close_calls=concatenated([calls[record.image] for record in records]),
            non_finite_images=tuple(names.tolist()),
        )
        objects = concatenated([record.objects for record in records])
        detections = concatenated([record.detections for record in records])
        return replace(posterior, fit=fit, objects=objects, train_detections=detections)

    def _fit(self, images: np.ndarray, scales: np.ndarray) -> str | None:
        """The reason why the head cannot be read, if there is one."""
        model, waiting = self._classifier.model, []
        with undisturbed(model), closing(self._training.batches(model, images, scales)) as batches:
            for batch in batches:
                try:
                    with as_unreadable():
                        results = self._classifier.fit_batch(batch, self._tap)
                        waiting += [(i.image, i.truth, fitted) for i, fitted in results]
                except UnreadableHead as error:
                    return str(error)
                if len(waiting) >= IMAGES_ON_DEVICE:
                    self._record_all(waiting)
        self._record_all(waiting)
        return None

    def _record_all(self, waiting: list[tuple[int, GroundTruth, Fitted | None]]) -> None:
        for image, truth, fitted in waiting:
            if fitted is None or fitted.curvature.isnan().any():
                self._non_finite.append(image)
                continue
            objects = object_views(truth, fitted.objects)
            detections = unlabelled_detections(
                fitted.found, truth, self._training.annotations, image, self._classifier.nms_iou
            )
            curvature = fitted.curvature[:, :-1].cpu().numpy()
            self._records.append(
                _ImageRecord(image, curvature, projected(objects, self._basis), detections)
            )
            self._calls[image] = _closest(fitted.sampled)
        waiting.clear()

    def _close_calls(self, posterior: Posterior) -> list[tuple[int, CloseCalls]]:
        stages, biases = len(posterior.fit.bias_curvature), posterior.bias_samples[:, -1]
        weights = posterior.weight_samples[:, stages - 1 :: stages]
        calls = []
        for image, (features, group, label, rival, gap) in self._calls.items():
            apart = weights[:, group, label] - weights[:, group, rival]
            offsets = np.einsum("mkd,kd->mk", apart, features.astype(np.float32))
            p = expit(gap + offsets + biases[:, label] - biases[:, rival])
            calls.append(
                (image, CloseCalls(np.full(len(label), image), label, rival, p.std(axis=0)))
            )
        return calls


def _closest(sampled: Scored) -> _Calls:
    """For each class, the positive RoIs whose logit is nearest to that of their strongest rival."""
    label, scores = on_host(sampled.label), on_host(sampled.logits)[:, :-1]
    positive = np.flatnonzero(label < scores.shape[1])
    label, scores, rows = label[positive], scores[positive], np.arange(len(positive))
    own = scores[rows, label]
    scores[rows, label] = -np.inf
    rival = scores.argmax(axis=1)
    gap = own - scores[rows, rival]
    order = np.lexsort((np.abs(gap), label))
    rank = rows - np.searchsorted(label[order], label[order])
    keep = order[rank < CLOSE_CALLS_PER_CLASS]
    features, group = (on_host(part)[positive[keep]] for part in (sampled.features, sampled.group))
    return _Calls(features.astype(np.float16), group, label[keep], rival[keep], gap[keep])

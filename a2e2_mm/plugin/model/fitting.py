"""Fit the posterior: on a pass over the training images, or roughly on training's own RoIs."""

from __future__ import annotations

import hashlib
from contextlib import closing
from typing import NamedTuple, Sequence

import numpy as np
import torch
from mmengine.dist import get_dist_info
from scipy.special import expit

from a2e2_mm.evidence.posterior import (
    CloseCalls,
    Fit,
    Posterior,
    draw_samples,
    marginal_likelihood_prior,
)
from a2e2_mm.evidence.subsample import fit_subsample
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.plugin.data.datasets import Item
from a2e2_mm.plugin.model.curvature import CurvatureTap
from a2e2_mm.plugin.model.heads import Classifier
from a2e2_mm.plugin.model.training_pass import roi_losses
from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.ranks import on_every_rank
from a2e2_mm.settings import MODEL_SETTINGS, Settings

CLOSE_CALLS_PER_CLASS = 3  # In each image. Their features wait until the posterior is known.


class _Sums(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    positive_rois: np.ndarray


class _ImageRecord(NamedTuple):
    image: int
    curvature: np.ndarray  # (S, C)
    features: np.ndarray  # (K, D) of its close calls, in the last stage
    label: np.ndarray
    rival: np.ndarray
    gap: np.ndarray


def fingerprint(model: torch.nn.Module, annotations: Annotations, settings: Settings) -> str:
    """Of all weights, since features depend on the backbone, and of what they were fitted on."""
    digest = hashlib.sha256()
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
) -> Posterior:
    """``items`` are the training images, which come first in ``annotations``."""

    def fit_own_share() -> tuple[_Sums, list[_ImageRecord]]:
        rank, ranks = get_dist_info()
        subsample = fit_subsample(annotations, settings.max_fit_images, settings.seed)
        images, scales = (column[rank::ranks] for column in subsample)
        records = []
        with undisturbed(classifier.model), closing(CurvatureTap(classifier)) as tap:
            own_items = [items[image] for image in images]
            for position in roi_losses(classifier.model, own_items, settings.seed, workers):
                if last_stage := tap.latest.get(len(classifier.layers) - 1):
                    calls = _close_calls(*last_stage[:3])
                    curvature = tap.add_latest(scales[position])[:, :-1].cpu().numpy()
                    records.append(_ImageRecord(images[position], curvature, *calls))
        return _sums(tap), records

    shares = on_every_rank(fit_own_share)
    records = sorted((r for _, own in shares for r in own), key=lambda record: record.image)
    tie = fingerprint(classifier.model, annotations, settings)
    return _posterior(classifier, [sums for sums, _ in shares], 1.0, records, settings, tie)


def running_posterior(tap: CurvatureTap, scale: float, settings: Settings) -> Posterior:
    """From the RoIs that training has shown ``tap``. ``scale`` brings them to one epoch's worth."""
    shares = on_every_rank(lambda: _sums(tap))
    return _posterior(tap.classifier, shares, scale, [], settings, tie="")


def _sums(tap: CurvatureTap) -> _Sums:
    tensors = tap.curvature.weight, tap.curvature.bias, tap.positive_rois
    return _Sums(*(tensor.cpu().numpy() for tensor in tensors))


def _close_calls(
    features: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor
) -> tuple[np.ndarray, ...]:
    positive = labels < logits.shape[1] - 1
    label, scores = labels[positive].cpu().numpy(), logits[positive, :-1].float().cpu().numpy()
    rows = np.arange(len(label))
    own = scores[rows, label].copy()
    scores[rows, label] = -np.inf
    rival = scores.argmax(axis=1)
    gap = own - scores[rows, rival]
    order = np.lexsort((np.abs(gap), label))
    rank = rows - np.searchsorted(label[order], label[order])
    keep = order[rank < CLOSE_CALLS_PER_CLASS]
    return features[positive][keep].half().cpu().numpy(), label[keep], rival[keep], gap[keep]


def _posterior(
    classifier: Classifier,
    shares: list[_Sums],
    scale: float,
    records: list[_ImageRecord],
    settings: Settings,
    tie: str,
) -> Posterior:
    weight, bias, positive_rois = (scale * np.sum(part, axis=0) for part in zip(*shares))
    prior = settings.prior_precision or marginal_likelihood_prior(
        weight, classifier.weights().numpy()
    )
    weight_samples, bias_samples = draw_samples(
        weight, bias, prior, settings.num_samples, settings.seed
    )
    fit = Fit(
        prior_precision=float(prior),
        running=not tie,
        images_fitted=len(records),
        positive_rois=positive_rois[:-1],
        weight_variance=(1 / (weight + prior)).mean(axis=(0, 2))[:-1],
        bias_curvature=bias,
        fitted_images=np.array([record.image for record in records], int),
        image_curvature=np.reshape(
            [r.curvature for r in records], (-1, len(bias), classifier.classes)
        ),
        close_calls=_disagreements(records, weight_samples[:, -1], bias_samples[:, -1]),
    )
    return Posterior(tie, weight, weight_samples, bias_samples, fit)


def _disagreements(
    records: list[_ImageRecord], weight_samples: np.ndarray, bias_samples: np.ndarray
) -> CloseCalls:
    columns = [(np.zeros(0, int),) * 3 + (np.zeros(0),)]
    for image, _, features, label, rival, gap in records:
        weights = weight_samples[:, label] - weight_samples[:, rival]
        offsets = np.einsum("mkd,kd->mk", weights, features.astype(np.float32))
        p = expit(gap + offsets + bias_samples[:, label] - bias_samples[:, rival])
        columns.append((np.full(len(label), image), label, rival, p.std(axis=0)))
    return CloseCalls(*map(np.concatenate, zip(*columns)))

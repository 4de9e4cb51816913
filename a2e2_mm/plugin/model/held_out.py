"""The two passes behind each detection's uncertainty: over training and validation objects."""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import torch
from mmengine.dataset import pseudo_collate

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.subsample import fit_subsample
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.patches import scenes_of
from a2e2_mm.measure.boxes import as_rotated, from_corners
from a2e2_mm.measure.geometry.axes import is_upright
from a2e2_mm.plugin.data.scene import Scene, UnreadableImage
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.heads import ImageRois, Listener
from a2e2_mm.plugin.model.recorder import PosteriorOnDevice
from a2e2_mm.plugin.model.roi_head import RoiClassifier
from a2e2_mm.plugin.model.roi_tap import RoiTap
from a2e2_mm.plugin.model.training_pass import TrainingSet
from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.uncertainty.copies import THUMBNAIL_SIDE, KnownImages, signature
from a2e2_mm.uncertainty.records import (
    HELD_OUT_FILE,
    HeldOut,
    Judged,
    Predicted,
    Regressor,
    joined,
    rows_of,
)
from a2e2_mm.uncertainty.scorecard import judge


def as_predicted(
    sample: Any, rois: ImageRois | None, classifier: RoiClassifier, posterior: PosteriorOnDevice
) -> Predicted:
    found = sample.pred_instances
    bboxes = found.bboxes.float().cpu().numpy()
    box = as_rotated(bboxes).astype(np.float32)
    if rois is None:
        widths = (classifier.classes + 1,) * 2 + (classifier.heads[-1].fc_reg.in_features,)
        columns = [torch.zeros(0, width) for width in widths]
    else:
        of_rois = rois.logits, posterior.variance(rois.features), rois.box_features
        columns = [column[rois.of_detection] for column in of_rois]
    return Predicted(
        bboxes, box, *(c.cpu().numpy() for c in (found.labels, found.scores, *columns))
    )


def held_out(examination: Examination, folders: Sequence[Path]) -> HeldOut:
    """One of this very model and these labels from ``folders``, or else a new one."""
    classifier, posterior = examination.classifier, examination.posterior
    if classifier is None or posterior is None:
        raise A2E2Error(f"This takes a posterior, and {examination.no_posterior}.")
    if not isinstance(classifier, RoiClassifier) or not classifier.heads[-1].with_reg:
        raise A2E2Error("This takes a two-stage detector whose RoI head regresses the boxes.")
    tie = _fingerprint(examination, posterior.fingerprint)
    for path in (folder / HELD_OUT_FILE for folder in folders):
        with suppress(A2E2Error):  # It is not there, or is damaged, or is of an older version.
            if (saved := HeldOut.load(path)).fingerprint == tie:
                return saved
    annotations, settings = examination.annotations, examination.settings
    signatures = _signatures(annotations.image_paths.tolist())
    images = np.flatnonzero(annotations.split == "val")
    unseen = np.flatnonzero(~trained_on(annotations, signatures)[images])
    if not len(unseen):
        raise A2E2Error(
            "Every validation image is a copy of a training image, or a patch of the same scene. "
            "Calibration takes scenes that the detector has not seen, so split the data by scene."
        )
    chosen = unseen[:: -(-len(unseen) // settings.max_fit_images)]
    device = classifier.layers[0].weight.device
    with undisturbed(classifier.model):
        on_device = PosteriorOnDevice(posterior, device)
        judged, sizes, scores = _judge_validation(examination, classifier, on_device, chosen)
        regressor = _regressor(examination, classifier)
    objects = np.isin(annotations.image, images[chosen]).sum()
    return HeldOut(
        fingerprint=tie,
        regressor=regressor,
        judged=judged,
        has_angle=not is_upright(annotations.corners),
        sizes=sizes,
        objects_per_score=float(objects / max(scores, 1)),
        signatures=signatures,
        left_out=len(images) - len(unseen),
    )


def _signatures(paths: Sequence[str]) -> np.ndarray:
    def of_file(path: str) -> np.ndarray:
        with suppress(UnreadableImage):  # Only a pass that needs the image has to stop for it.
            return Scene(path).signature()
        return signature(np.zeros((THUMBNAIL_SIDE,) * 2))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        done = zip(progress(paths, "Looking for copies"), pool.map(of_file, paths))
        return np.array([found for _, found in done])


def trained_on(annotations: Annotations, signatures: np.ndarray) -> np.ndarray:
    """(I,) whether an image is a training image, a copy of one, or of a scene that one is from."""
    scenes, train = scenes_of(annotations.image_names), annotations.split == "train"
    seen = train.copy()
    seen[~train] = KnownImages(signatures[train]).hold(signatures[~train])
    # Two folders may each number their images from 1, so equal names alone prove nothing.
    derived = scenes.names[scenes.of_image] != annotations.image_names
    by_name = np.isin(scenes.of_image, scenes.of_image[seen & derived])
    return seen | by_name | (derived & np.isin(scenes.of_image, scenes.of_image[seen]))


def _fingerprint(examination: Examination, of_posterior: str) -> str:
    config, settings = examination.config, examination.settings
    thresholds = settings.score_threshold, settings.iou_threshold
    choices = of_posterior, thresholds, config.val_dataloader.dataset, config.model.test_cfg
    labels = examination.annotations.corners.tobytes() + examination.annotations.label.tobytes()
    return hashlib.sha256(repr(choices).encode() + labels).hexdigest()


def _regressor(examination: Examination, classifier: RoiClassifier) -> Regressor:
    annotations, settings = examination.annotations, examination.settings
    head = classifier.heads[-1]
    images, scales = fit_subsample(annotations, settings.max_fit_images, settings.seed)
    objects = np.bincount(annotations.image, minlength=len(annotations.split))[images]
    gram = head.fc_reg.weight.new_zeros((head.fc_reg.in_features + 1,) * 2, dtype=torch.float64)
    seen: dict[str, torch.Tensor] = {}
    with closing(Listener()) as listener:
        listener.listen(head.fc_reg, lambda inputs, _: seen.update(features=inputs[0]))
        listener.listen(head.loss_cls, lambda inputs, _: seen.update(labels=inputs[1]))
        workers = examination.config.train_dataloader.get("num_workers", 0)
        training = TrainingSet(examination.items["train"], annotations, settings.seed, workers, 1)
        batches = training.batches(classifier.model, images, scales)
        for fitted in (image for batch in batches for image in classifier.losses(batch)):
            position = np.searchsorted(images, fitted.image)
            if "labels" in seen:
                z = seen["features"][seen.pop("labels") < classifier.classes].double()
                z = torch.nn.functional.pad(z, (0, 1), value=1)
                # The RoIs of one object share its label, and so its noise.
                gram += z.T @ z * (scales[position] * min(objects[position] / max(len(z), 1), 1))
    stds = np.array(getattr(head.bbox_coder, "stds", None) or [1.0] * 4)[:4]
    return Regressor(gram.cpu().numpy(), head.fc_reg.weight.float().cpu().numpy(), stds)


def _judge_validation(
    examination: Examination,
    classifier: RoiClassifier,
    posterior: PosteriorOnDevice,
    chosen: np.ndarray,
) -> tuple[Judged, np.ndarray, float]:
    """On the chosen validation images: the detections, the sizes, and the sum of all scores."""
    annotations, settings = examination.annotations, examination.settings
    scenes, images = scenes_of(annotations.image_names), np.flatnonzero(annotations.split == "val")
    parts, sizes, scores = [], [], 0.0
    with closing(RoiTap(classifier)) as tap:
        for position in progress(chosen, "Calibrating on validation images"):
            image, item = images[position], examination.items["val"][position]
            (sample,) = classifier.model.val_step(pseudo_collate([item.source[item.index]]))
            found = as_predicted(sample, tap.take([sample])[0], classifier, posterior)
            sizes.append(sample.ori_shape[1::-1])
            scores += float(found.score.sum())
            found = rows_of(found, found.score >= settings.score_threshold)
            objects = slice(*np.searchsorted(annotations.image, [image, image + 1]))
            label, ignored = annotations.label[objects], annotations.ignored[objects]
            truth = label, from_corners(annotations.corners[objects], 5), ignored
            parts.append(judge(found, *truth, scenes.of_image[image], settings.iou_threshold))
    return joined(parts), np.array(sizes), scores

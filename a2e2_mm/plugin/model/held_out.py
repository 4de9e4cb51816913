"""The two passes behind each detection's uncertainty: over training and validation objects."""

from __future__ import annotations

import hashlib
from contextlib import closing
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import torch
from mmengine.dataset import pseudo_collate

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Boxes
from a2e2_mm.evidence.subsample import fit_subsample
from a2e2_mm.labels.patches import scenes_of
from a2e2_mm.measure.geometry.axes import is_upright
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.plugin.data.datasets import as_boxes
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.heads import ImageRois, Listener
from a2e2_mm.plugin.model.recorder import PosteriorOnDevice
from a2e2_mm.plugin.model.roi_head import RoiClassifier
from a2e2_mm.plugin.model.roi_tap import RoiTap
from a2e2_mm.plugin.model.training_pass import TrainingSet
from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.uncertainty.records import (
    HELD_OUT_FILE,
    HeldOut,
    Judged,
    Predicted,
    Regressor,
    joined,
    rows_of,
)


def as_predicted(
    sample: Any, rois: ImageRois | None, classifier: RoiClassifier, posterior: PosteriorOnDevice
) -> Predicted:
    found = sample.pred_instances
    box = found.bboxes.float().cpu().numpy()
    if box.shape[1] == 4:
        box = np.column_stack(
            [(box[:, :2] + box[:, 2:]) / 2, box[:, 2:] - box[:, :2], 0 * box[:, 0]]
        )
    elif box.shape[1] == 8:
        box = as_boxes(box.reshape(-1, 4, 2), 5)
    if rois is None:
        widths = (classifier.classes + 1,) * 2 + (classifier.heads[-1].fc_reg.in_features,)
        columns = [torch.zeros(0, width) for width in widths]
    else:
        of_rois = rois.logits, posterior.variance(rois.features)[:, 0], rois.box_features
        columns = [column[rois.of_detection] for column in of_rois]
    return Predicted(box, *(c.cpu().numpy() for c in (found.labels, found.scores, *columns)))


def held_out(examination: Examination, folders: Sequence[Path]) -> HeldOut:
    """One of this very model and these labels from ``folders``, or else a new one."""
    classifier, posterior = examination.classifier, examination.posterior
    if classifier is None or posterior is None:
        raise A2E2Error(f"This takes a posterior, and {examination.no_posterior}.")
    if not isinstance(classifier, RoiClassifier) or not classifier.heads[-1].with_reg:
        raise A2E2Error("This takes a two-stage detector whose RoI head regresses the boxes.")
    tie = _fingerprint(examination, posterior.fingerprint)
    for path in (folder / HELD_OUT_FILE for folder in folders):
        if path.is_file() and (saved := HeldOut.load(path)).fingerprint == tie:
            return saved
    device = classifier.layers[0].weight.device
    with undisturbed(classifier.model):
        judged = _judge_validation(examination, classifier, PosteriorOnDevice(posterior, device))
        regressor = _regressor(examination, classifier)
    return HeldOut(tie, regressor, judged, not is_upright(examination.annotations.corners))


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
    examination: Examination, classifier: RoiClassifier, posterior: PosteriorOnDevice
) -> Judged:
    annotations, settings = examination.annotations, examination.settings
    scenes = scenes_of(annotations.image_names)
    trained_on = set(annotations.image_paths[annotations.split == "train"])
    images = zip(np.flatnonzero(annotations.split == "val"), examination.items["val"])
    unseen = [(image, item) for image, item in images if item.path not in trained_on]
    if not unseen:
        raise A2E2Error("Calibration takes validation images that are not also training images.")
    parts = []
    with closing(RoiTap(classifier)) as tap:
        chosen = unseen[:: -(-len(unseen) // settings.max_fit_images)]
        for image, item in progress(chosen, "Calibrating on validation images"):
            (sample,) = classifier.model.val_step(pseudo_collate([item.source[item.index]]))
            found = as_predicted(sample, tap.take([sample])[0], classifier, posterior)
            found = rows_of(found, found.score >= settings.score_threshold)
            objects = slice(*np.searchsorted(annotations.image, [image, image + 1]))
            parts.append(_judged(found, examination, objects, scenes.of_image[image]))
    return joined(parts)


def _judged(found: Predicted, examination: Examination, objects: slice, scene: int) -> Judged:
    annotations, count = examination.annotations, len(found.label)
    label, box = annotations.label[objects], as_boxes(annotations.corners[objects], 5)
    ours, theirs = (
        Boxes(np.zeros(len(b), int), c, b) for c, b in ((found.label, found.box), (label, box))
    )
    pairs = overlaps(ours, theirs, examination.settings.iou_threshold)
    target, order = np.full(count, -1), np.argsort(pairs.iou)
    target[pairs.detection[order]] = pairs.truth[order]
    judged = Judged(
        **vars(found),
        scene=np.full(count, scene),
        true_label=np.append(label, len(annotations.classes))[target],
        true_box=np.vstack([box, np.full(5, np.nan)])[target],
    )
    return rows_of(judged, ~np.append(annotations.ignored[objects], False)[target])

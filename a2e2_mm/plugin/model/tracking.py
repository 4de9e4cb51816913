"""Follow each ground-truth box through a pipeline that may move, drop and mix boxes."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np
from mmdet.datasets.transforms import LoadAnnotations, PackDetInputs
from mmdet.structures.bbox import get_box_tensor
from torch.utils.data import Subset

from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.plugin.data.datasets import Item, absolute, as_boxes

TOLERANCE = 2.0  # Pixels. MMRotate turns an image and its boxes about slightly different centres.
UNKNOWN = np.full((3, 3), np.nan)


class GroundTruth(NamedTuple):
    """One image's own boxes that reached the model, without the ignored ones."""

    row: np.ndarray  # (K,) in the annotations
    label: np.ndarray  # (K,)
    corners: np.ndarray  # (K, 4, 2) in the input's pixels
    to_image: np.ndarray  # (3, 3) from the input's pixels to the image's, or NaN
    mixed: bool = False  # The input also shows other images.


def rows_of(annotations: Annotations, image: int) -> np.ndarray:
    return np.arange(*np.searchsorted(annotations.image, [image, image + 1]))


def transformed(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return points @ affine[:2, :2].T + affine[:2, 2]


def evaluated_truth(sample: Any, annotations: Annotations, image: int) -> GroundTruth:
    """An evaluation pipeline only resizes, as the detector's own rescaling assumes."""
    rows = rows_of(annotations, image)
    rows = rows[~annotations.ignored[rows]]
    scale = np.array(sample.scale_factor[:2], float)
    corners = annotations.corners[rows] * scale
    return GroundTruth(rows, annotations.label[rows], corners, np.diag([*1 / scale, 1]))


def tracked_truth(sample: Any, item: Item, annotations: Annotations, image: int) -> GroundTruth:
    """Of a training sample that was loaded within ``tracking``."""
    origins, homography = sample.get("a2e2_trail", ((), UNKNOWN))
    rows = rows_of(annotations, image)
    own = [
        (origin.position, at)
        for at, origin in enumerate(origins)
        if origin and (origin.path, origin.count) == (item.path, len(rows))
    ]
    # A mosaic can show the image twice.
    position, at = np.array(sorted(dict(own).items()), int).reshape(-1, 2).T
    boxes = get_box_tensor(sample.gt_instances.bboxes).numpy()[at]
    corners = to_corners(boxes).astype(float)
    if len(rows):
        labelled = to_corners(as_boxes(annotations.corners[rows[position]], boxes.shape[1]))
        homography = _confirmed(homography, labelled.mean(axis=1), corners.mean(axis=1))
    elif origins:
        homography = UNKNOWN
    to_image = UNKNOWN if np.isnan(homography).any() else np.linalg.inv(homography)
    rows = rows[position]
    return GroundTruth(rows, annotations.label[rows], corners, to_image, len(at) < len(origins))


def _confirmed(homography: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Mosaic and others move boxes and record no homography, so the boxes must bear it out."""
    error = after - transformed(before, homography)
    agree = np.linalg.norm(error, axis=1) < TOLERANCE
    if 2 * agree.sum() <= len(agree):
        return UNKNOWN
    corrected = homography.astype(float)
    corrected[:2, 2] += np.median(error[agree], axis=0)
    return corrected


@contextmanager
def tracking(items: Sequence[Item]) -> Iterator[None]:
    """Within it, the samples of ``items`` say where each of their boxes came from."""
    with ExitStack() as undo:
        for item in {id(item.labels): item for item in items}.values():
            if not any(isinstance(step, (PackDetInputs, _Pack)) for step in _steps(item.source)):
                continue
            for steps in (_steps(item.labels), _steps(item.source)):
                undo.callback(steps.__setitem__, slice(None), list(steps))
                steps[:] = map(_tracked, steps)
        yield


def _steps(dataset: Any) -> list[Any]:
    pipeline = getattr(dataset.dataset if isinstance(dataset, Subset) else dataset, "pipeline", [])
    return getattr(pipeline, "transforms", pipeline)


def _tracked(step: Any) -> Any:
    if isinstance(step, LoadAnnotations):
        return _Load(step)
    return _Pack(step) if isinstance(step, PackDetInputs) else step


class _Origin(NamedTuple):
    path: str
    position: int
    count: int  # type: ignore[assignment]


class _Label(int):
    """Transforms keep labels beside their boxes, and may read them. So this is still the label."""

    origin: _Origin


class _Load(NamedTuple):
    step: Any

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        results = self.step(results)
        if "gt_bboxes_labels" in results:
            path, labels = absolute(results["img_path"]), results["gt_bboxes_labels"].astype(object)
            for position, label in enumerate(map(_Label, labels)):
                label.origin = _Origin(path, position, len(labels))
                labels[position] = label
            results["gt_bboxes_labels"] = labels
        return results


class _Pack(NamedTuple):
    step: Any

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        labels = np.asarray(results.get("gt_bboxes_labels", ()))
        packed = self.step({**results, "gt_bboxes_labels": labels.astype(np.int64)})
        kept = labels[np.asarray(results.get("gt_ignore_flags", np.zeros(len(labels)))) == 0]
        homography = results.get("homography_matrix")
        trail = (
            [getattr(label, "origin", None) for label in kept],
            np.eye(3) if homography is None else homography,
        )
        packed["data_samples"].set_metainfo(dict(a2e2_trail=trail))
        return packed

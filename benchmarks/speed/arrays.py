"""The two numerical kernels, on random input."""

from __future__ import annotations

import contextlib
import io
from typing import Any, Iterator

import numpy as np
import torch

from a2e2_mm.measure.average_precision import average_precision
from a2e2_mm.measure.confusion import confusion
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.measure.resampling import Bootstrap
from a2e2_mm.plugin.model.curvature import softmax_curvature
from benchmarks.boxes import as_upstream, random_scenes
from benchmarks.speed.clocks import Row, medians, seconds

IMAGES, CLASSES = 5000, 10


def matching() -> Iterator[Row]:
    from hotcoco import COCO, COCOeval
    from mmrotate.evaluation import eval_rbbox_map

    detections, truth = random_scenes(IMAGES, 20, 60, CLASSES)

    def ours() -> None:
        pairs = overlaps(detections, truth, 0.5)
        confusion(detections, truth, pairs, CLASSES, 0.3, Bootstrap(np.arange(IMAGES)))
        average_precision(detections, truth, pairs, CLASSES, True, np.ones((1, IMAGES)))

    labels = dict(
        images=[dict(id=n, width=1024, height=1024, file_name=str(n)) for n in range(IMAGES)],
        categories=[dict(id=n, name=str(n)) for n in range(CLASSES)],
        annotations=[dict(item, id=n, iscrowd=0) for n, item in enumerate(_records(truth), 1)],
    )
    found = [
        dict(item, score=s) for item, s in zip(_records(detections), detections.score.tolist())
    ]

    def hotcoco() -> None:
        loaded = COCO(labels)
        evaluation = COCOeval(loaded, loaded.load_res(found), "obb")
        evaluation.params.iou_thrs, evaluation.params.max_dets = [0.5], [100]
        evaluation.params.area_rng, evaluation.params.area_rng_lbl = [[0, 1e10]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.confusion_matrix(iou_thr=0.5, min_score=0.3)

    with contextlib.redirect_stdout(io.StringIO()):
        own, theirs = medians(ours, hotcoco)
    work, results = (
        "Matching, AP and confusion, 5,000 images",
        as_upstream(detections, truth, CLASSES),
    )
    yield Row(work, own, "hotcoco, with loading", theirs)
    yield Row(
        work, own, "eval_rbbox_map", seconds(lambda: eval_rbbox_map(*results, logger="silent"))
    )


def _records(boxes: Any) -> Iterator[dict[str, Any]]:
    for image, label, box in zip(boxes.image.tolist(), boxes.label.tolist(), boxes.box.tolist()):
        yield dict(image_id=image, category_id=label, obb=box, bbox=box[:4], area=box[2] * box[3])


def curvature() -> Iterator[Row]:
    features, logits, weights = (
        torch.rand(20_480, 1024),
        torch.randn(20_480, 11),
        torch.ones(20_480),
    )
    variance = torch.rand(11, 20_480)
    ours, bare = medians(
        lambda: softmax_curvature(features, logits, weights),
        lambda: variance @ features.square(),
        repeats=15,
    )
    yield Row("Curvature, 20,480 × 1,024 × 11", ours, "the bare float32 products", bare)

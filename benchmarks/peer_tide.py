"""hotcoco's AP and TIDE on our records: the peer in benchmarks, and the reference in tests."""

from __future__ import annotations

import contextlib
import io
from typing import Any, Iterator

import numpy as np

from a2e2_mm.evidence.records import Boxes, Detections, Truth
from a2e2_mm.measure.average_precision import RECALLS

KEYS = ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")  # In the order of `KINDS`.


def as_coco(detections: Detections, truth: Truth, classes: int) -> tuple[Any, Any]:
    """The labels and the results, as their JSON files hold them. Ignored objects become crowds."""
    images = np.union1d(detections.image, truth.image).tolist()
    objects = zip(_records(truth), truth.ignored.tolist())
    labels = dict(
        images=[dict(id=n, width=1024, height=1024, file_name=f"{n}.png") for n in images],
        categories=[dict(id=n, name=f"class{n}") for n in range(classes)],
        annotations=[dict(o, id=n, iscrowd=int(crowd)) for n, (o, crowd) in enumerate(objects, 1)],
    )
    scores = detections.score.tolist()
    return labels, [dict(item, score=score) for item, score in zip(_records(detections), scores)]


def _records(boxes: Boxes) -> Iterator[dict[str, Any]]:
    for image, label, box in zip(boxes.image.tolist(), boxes.label.tolist(), boxes.box.tolist()):
        record = dict(image_id=image, category_id=label)
        if len(box) == 5:
            yield dict(record, obb=box, bbox=box[:4], area=box[2] * box[3])
        else:
            width, height = box[2] - box[0], box[3] - box[1]
            yield dict(record, bbox=[*box[:2], width, height], area=width * height)


def load(labels: Any, results: Any) -> tuple[Any, Any]:
    """From the two values of ``as_coco``, or from the paths of their files."""
    from hotcoco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        loaded = COCO(labels)
        return loaded, loaded.load_res(results)


def tide(labels: Any, results: Any, box: str = "obb", ap_rule: str = "coco") -> dict[str, Any]:
    """At one IoU threshold and one range of areas, which is the work that we do."""
    from hotcoco import COCOeval

    evaluation = COCOeval(labels, results, box)
    params = evaluation.params
    params.iou_thrs, params.max_dets, params.rec_thrs = [0.5], [10**6], RECALLS[ap_rule].tolist()
    params.area_rng, params.area_rng_lbl = [[0, 1e10]], ["all"]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.evaluate()
        return evaluation.tide_errors(pos_thr=0.5, bg_thr=0.1)

"""MMRotate's mAP from its own functions, without the four processes that it spawns for them."""

from __future__ import annotations

from typing import Any

import numpy as np
from mmdet.evaluation.functional import average_precision
from mmrotate.evaluation import DOTAMetric
from mmrotate.evaluation.functional.mean_ap import get_cls_results, tpfp_default


class SerialDOTAMetric(DOTAMetric):
    """The keys and values of ``DOTAMetric``, seconds sooner and with no need of a main guard."""

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if self.merge_patches or self.format_only or self.outfile_prefix or self.scale_ranges:
            return super().compute_metrics(results)
        annotations = [annotation for annotation, _ in results]
        detections = [prediction["pred_bbox_scores"] for _, prediction in results]
        by_class = [
            get_cls_results(detections, annotations, label, self.predict_box_type)
            for label in range(len(detections[0]))
        ]
        present = [boxes for boxes in by_class if any(map(len, boxes[1]))]
        means = [
            np.array([self._ap(threshold, *boxes) for boxes in present] or [0.0]).mean().item()
            for threshold in self.iou_thrs
        ]
        each = {f"AP{int(t * 100):02d}": round(mean, 3) for t, mean in zip(self.iou_thrs, means)}
        return {"mAP": sum(means) / len(means), **each}

    def _ap(self, threshold: float, found: list[Any], truth: list[Any], ignored: list[Any]) -> Any:
        images = zip(found, truth, ignored)
        outcomes = [tpfp_default(*image, threshold, self.predict_box_type) for image in images]
        order = np.argsort(-np.vstack(found)[:, -1])
        hits, misses = (np.hstack(part)[0, order].cumsum() for part in zip(*outcomes))
        recall = hits / np.array([float(sum(map(len, truth)))])
        precision = hits / np.maximum(hits + misses, np.finfo(np.float32).eps)
        return average_precision(recall, precision, "11points" if self.use_07_metric else "area")

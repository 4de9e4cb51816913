"""Score a re-labelled model on the classes that it had before."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from a2e2_mm.evidence.records import Boxes
from a2e2_mm.measure.overlap import overlaps

SAME_OBJECT = 0.5


def merge_sub_types(samples: Sequence[Any], parents: Mapping[int, int]) -> None:
    """Give sub-types their parent's label. Two sub-types on one object become one detection."""
    for sample in samples:
        found = sample.pred_instances
        if not len(found):
            continue
        label, score = found.labels.cpu().numpy(), found.scores.float().cpu().numpy().copy()
        parent = np.array([parents.get(own, own) for own in label.tolist()], int)
        boxes = Boxes(np.zeros(len(label), int), parent, found.bboxes.float().cpu().numpy())
        a, b, _ = overlaps(boxes, boxes, SAME_OBJECT)
        siblings = (parent[a] == parent[b]) & (label[a] != label[b]) & (score[a] >= score[b])
        keep = np.ones(len(label), bool)
        for better, worse in zip(a[siblings], b[siblings]):
            if keep[better] and keep[worse]:
                score[better], keep[worse] = min(score[better] + score[worse], 1), False
        found.labels, found.scores = found.labels.new_tensor(parent), found.scores.new_tensor(score)
        sample.pred_instances = found[np.flatnonzero(keep).tolist()]

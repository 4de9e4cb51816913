"""Which unlabelled images would help the collapsed classes and contested pairs most."""

from __future__ import annotations

from typing import Sequence

import numpy as np
from scipy.special import softmax

from a2e2_mm.measure import entropy
from a2e2_mm.measure.resampling import ratio
from a2e2_mm.uncertainty.records import Predicted


def image_worth(found: Predicted, cases: Sequence[Sequence[int]]) -> np.ndarray:
    """For a class, the objects of it to expect in an image. For a pair, the MI between them."""
    # An object under two labels is one RoI, and counts once.
    logits, first = np.unique(found.logits, axis=0, return_index=True)
    variance = found.logit_variance[first]
    p = softmax(logits, axis=1)
    worth = []
    for case in cases:
        if len(case) == 1:
            worth.append(p[:, case[0]].sum())
        else:
            a, b = case
            _, mi = entropy.exact(logits[:, a] - logits[:, b], variance[:, a] + variance[:, b])
            worth.append((p[:, a] + p[:, b]) @ mi)
    return np.array(worth, float)


def priorities(worth: np.ndarray, errors_at_stake: Sequence[int]) -> np.ndarray:
    """(images, cases): each case's errors, shared among the images by their worth to it."""
    return np.nan_to_num(ratio(worth, worth.sum(axis=0))) * errors_at_stake

"""Contested, between classes and epistemic: the posterior disagrees on which of two wins.

Shapes: R RoIs, C classes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from a2e2_mm.evidence.records import Rois
from a2e2_mm.measure import entropy
from a2e2_mm.measure.resampling import Bootstrap, ratio

CHUNK = 2048  # RoIs. Small enough for the temporaries to stay in cache.


@dataclass(frozen=True)
class Contest:
    """Means over the RoIs where a pair is in play. Each array is symmetric."""

    tier: np.ndarray  # (C, C) "valid", "top2", "one-sided" or ""
    count: np.ndarray  # (C, C)
    blocks: np.ndarray  # (C, C)
    total: np.ndarray  # (draws, C, C)
    mi: np.ndarray  # (draws, C, C)
    total_sampled: np.ndarray  # (C, C)
    mi_sampled: np.ndarray  # (C, C)


def contest(rois: Rois, chosen: np.ndarray, bootstrap: Bootstrap) -> Contest:
    """MI = H(E p) − E H(p) between each two classes (Huang and Mayer, Eq. 3 and 4), in nats.

    Returns:
        Its mean over the ``chosen`` RoIs whose top-1 class is one of the two. If only one of the
        two ever wins, the pair is read where the other comes second ("top2"), or failing that on
        all of the winner's RoIs ("one-sided").
    """
    classes = rois.logits.shape[1]
    wins = np.bincount(rois.logits[chosen].argmax(axis=1), minlength=classes) > 0
    valid, either = wins[:, None] & wins, wins[:, None] | wins
    sums = _sums(rois, chosen, bootstrap, runner_up_only=False)
    top2 = np.zeros_like(valid)
    if not wins.all():
        as_second = _sums(rois, chosen, bootstrap, runner_up_only=True)
        top2 = ~valid & as_second["count"].any(axis=0)
        sums = {name: np.where(top2, as_second[name], sums[name]) for name in sums}
    count, weight = sums["count"].sum(axis=0), bootstrap.totals(sums["count"])
    return Contest(
        tier=np.select([valid, top2, either], ["valid", "top2", "one-sided"], ""),
        count=count.astype(int),
        blocks=(sums["count"] > 0).sum(axis=0),
        total=ratio(bootstrap.totals(sums["total"]), weight),
        mi=ratio(bootstrap.totals(sums["mi"]), weight),
        total_sampled=ratio(sums["total_sampled"].sum(axis=0), count),
        mi_sampled=ratio(sums["mi_sampled"].sum(axis=0), count),
    )


def _sums(
    rois: Rois, chosen: np.ndarray, bootstrap: Bootstrap, runner_up_only: bool
) -> dict[str, np.ndarray]:
    """Each quantity's (blocks, C, C) sum over the RoIs that either class of a pair wins."""
    classes = rois.logits.shape[1]
    sums: dict[str, np.ndarray] = {}
    for rows in np.array_split(chosen, len(chosen) // CHUNK + 1):
        logits, variance = rois.logits[rows], rois.variance[rows].astype(np.float32)
        winner = np.arange(len(rows)), logits.argmax(axis=1)
        gap = logits[winner][:, None] - logits
        total, mi = entropy.exact(gap, variance[winner][:, None] + variance)
        counted = np.ones_like(gap)
        if runner_up_only:
            gap[winner] = np.inf
            counted *= np.arange(classes) == gap.argmin(axis=1)[:, None]
        values = dict(count=counted, total=total, mi=mi)
        values.update(total_sampled=rois.sampled_total[rows], mi_sampled=rois.sampled_mi[rows])
        cell = bootstrap.block_of_image[rois.image[rows]] * classes + winner[1]
        cells, position = np.unique(cell, return_inverse=True)
        shape = len(cells), len(rows)
        membership = sparse.csr_matrix((np.ones(len(rows)), (position, winner[0])), shape)
        for name, value in values.items():
            if name not in sums:
                sums[name] = np.zeros((bootstrap.blocks * classes, classes))
            sums[name][cells] += membership @ (counted * value)
    by_winner = {name: table.reshape(-1, classes, classes) for name, table in sums.items()}
    return {name: table + table.swapaxes(1, 2) for name, table in by_winner.items()}

"""Contested, between classes and epistemic: the posterior disagrees on which of two wins."""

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
    """Means over the RoIs where a pair is in play. Each array is symmetric, (..., C, C)."""

    tier: np.ndarray  # "valid", "top2", "one-sided" or ""
    count: np.ndarray
    blocks: np.ndarray
    total: np.ndarray  # (draws, C, C)
    mi: np.ndarray  # (draws, C, C)
    total_other_priors: np.ndarray  # (2, C, C)
    mi_other_priors: np.ndarray  # (2, C, C)
    total_sampled: np.ndarray
    mi_sampled: np.ndarray


def contest(rois: Rois, chosen: np.ndarray, bootstrap: Bootstrap) -> Contest:
    """Average each pair over the ``chosen`` RoIs whose top-1 class is one of the two.

    If only one of the two ever wins, the pair is read where the other comes second ("top2"), or
    failing that on all of the winner's RoIs ("one-sided").
    """
    classes = rois.logits.shape[1]
    wins = np.bincount(rois.logits[chosen].argmax(axis=1), minlength=classes) > 0
    # By winner, then rival. `by_block` is count, total and MI; `plain` the rest of `_entropies`.
    by_block = np.zeros((2, 3, bootstrap.blocks * classes, classes))
    plain = np.zeros((2, 6, classes, classes))
    for rows in np.array_split(chosen, len(chosen) // CHUNK + 1):
        logits = rois.logits[rows]
        winner = logits.argmax(axis=1)
        values = _entropies(rois, rows, winner)
        cell = bootstrap.block_of_image[rois.image[rows]] * classes + winner
        _add_rows(by_block[0], cell, values[:3])
        _add_rows(plain[0], winner, values[3:])
        if not wins.all():
            others = np.where(np.arange(classes) == winner[:, None], -np.inf, logits)
            values *= np.arange(classes) == others.argmax(axis=1)[:, None]
            _add_rows(by_block[1], cell, values[:3])
            _add_rows(plain[1], winner, values[3:])

    by_block = _both_ways(by_block.reshape(2, 3, bootstrap.blocks, classes, classes))
    valid, either = wins[:, None] & wins, wins[:, None] | wins
    top2 = ~valid & by_block[1, 0].any(axis=0)
    counts, totals, informations = np.where(top2, by_block[1], by_block[0])
    count, weight = counts.sum(axis=0), bootstrap.totals(counts)
    means = ratio(_both_ways(np.where(top2, plain[1], plain[0])), count)
    return Contest(
        tier=np.select([valid, top2, either], ["valid", "top2", "one-sided"], ""),
        count=count.astype(int),
        blocks=(counts > 0).sum(axis=0),
        total=ratio(bootstrap.totals(totals), weight),
        mi=ratio(bootstrap.totals(informations), weight),
        total_other_priors=means[[0, 2]],
        mi_other_priors=means[[1, 3]],
        total_sampled=means[4],
        mi_sampled=means[5],
    )


def _entropies(rois: Rois, rows: np.ndarray, winner: np.ndarray) -> np.ndarray:
    """(9, R, C): ones, then total entropy and MI at each of three priors and from the samples."""
    own = np.arange(len(rows)), winner
    logits = rois.logits[rows]
    gap = logits[own][:, None] - logits
    values = [np.ones_like(gap)]
    for variance in rois.variance[rows].astype(np.float32).transpose(1, 0, 2):
        values += entropy.exact(gap, variance[own][:, None] + variance)
    return np.array([*values, rois.sampled_total[rows], rois.sampled_mi[rows]], np.float32)


def _add_rows(tables: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    cells, position = np.unique(index, return_inverse=True)
    rows = np.arange(len(index))
    membership = sparse.csr_matrix((np.ones(len(rows)), (position, rows)), (len(cells), len(rows)))
    for table, value in zip(tables, values):
        table[cells] += membership @ value


def _both_ways(table: np.ndarray) -> np.ndarray:
    return table + table.swapaxes(-1, -2)

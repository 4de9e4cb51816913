"""From held-out detections to each new detection's uncertainty, margins and action."""

from __future__ import annotations

import numpy as np
from scipy.special import bdtr

from a2e2_mm.errors import A2E2Error
from a2e2_mm.uncertainty import classes
from a2e2_mm.uncertainty.box_errors import pixel_errors, pixel_variance, relative_errors
from a2e2_mm.uncertainty.box_laplace import BoxLaplace
from a2e2_mm.uncertainty.feature_space import FeatureSpace
from a2e2_mm.uncertainty.records import (
    ACTIONS,
    Assessed,
    Judged,
    Predicted,
    Regressor,
    Uncertainty,
    rows_of,
)
from a2e2_mm.uncertainty.risk import Risk, signs
from a2e2_mm.uncertainty.variance_head import VarianceHead

COVERAGE = 0.9
CONFIDENCE = 0.9  # That the accepted detections keep to the error rate.
MIN_RIGHT, MIN_SCENES = 20, 2


class Calibration:
    def __init__(self, regressor: Regressor, judged: Judged, error_rate: float) -> None:
        """At most ``error_rate`` of the accepted are wrong, and as few right ones are deferred."""
        on_objects = rows_of(judged, np.isfinite(judged.true_box[:, 0]))
        if judged.right.sum() < MIN_RIGHT or len(set(on_objects.scene)) < MIN_SCENES:
            raise A2E2Error(
                f"Calibration takes {2 * MIN_RIGHT} right detections or more, spread over "
                f"{2 * MIN_SCENES} validation scenes or more. Label more, or train for longer."
            )
        self.space = FeatureSpace(judged)
        self.temperature = classes.fit_temperature(judged)
        errors = relative_errors(on_objects.box, on_objects.true_box)
        self.laplace = BoxLaplace(regressor, np.mean(errors**2, axis=0) + 1e-12)
        epistemic = self.laplace.variance(on_objects.features)
        self.head = VarianceHead(on_objects, errors, epistemic, on_objects.scene)

        # Real errors have heavier tails than a Gaussian's, so the margin is read off them.
        spread = np.sqrt(pixel_variance(on_objects.box, self.head.out_of_fold + epistemic))
        standard = np.abs(pixel_errors(on_objects.box, on_objects.true_box)) / spread
        self.margin_factor = np.quantile(standard, COVERAGE, axis=0)
        self.box_limit = np.quantile(_spread(self.head.out_of_fold), 1 - error_rate)

        entropy = classes.class_entropy(judged.logits, judged.logit_variance)
        novelty = self.laplace.novelty(judged.features)
        box_variance = _spread(self.head.variance(judged))
        self._usual = np.sort((entropy.epistemic * novelty)[judged.right])
        measured = signs(judged.score, entropy.total, box_variance, novelty)
        self.risk, self.error_rate = Risk(measured, ~judged.right), error_rate
        risk = self.risk(measured)
        self.defer_limit = np.quantile(risk[judged.right], 1 - error_rate)
        self.novelty_limit = novelty.max()
        rows = (risk <= self.defer_limit) & (box_variance <= self.box_limit)
        self.accept_limit = _limit(risk[rows], ~judged.right[rows], error_rate)

    def uncertainty(self, found: Predicted) -> Uncertainty:
        entropy = classes.class_entropy(found.logits, found.logit_variance)
        relative, novelty = self.head.variance(found), self.laplace.novelty(found.features)
        aleatoric = pixel_variance(found.box, relative)
        epistemic = pixel_variance(found.box, self.laplace.variance(found.features))
        score = np.searchsorted(self._usual, entropy.epistemic * novelty) / len(self._usual)
        risk = self.risk(signs(found.score, entropy.total, _spread(relative), novelty))
        # The risk was fitted on held-out detections, and says nothing of one unlike them all.
        defer = (risk > self.defer_limit) | (novelty > self.novelty_limit)
        widen = (risk > self.accept_limit) | (_spread(relative) > self.box_limit)
        return Uncertainty(
            action=np.where(defer, ACTIONS.index("defer"), widen),
            risk=risk,
            calibrated_score=classes.tempered_score(found, self.temperature),
            runner_up=classes.runner_up(found),
            total_entropy=entropy.total,
            aleatoric_entropy=entropy.aleatoric,
            epistemic_entropy=entropy.epistemic,
            epistemic_score=score,
            box_aleatoric_std=np.sqrt(aleatoric),
            box_epistemic_std=np.sqrt(epistemic),
            box_std=np.sqrt(aleatoric + epistemic),
            box_margin=np.sqrt(aleatoric + epistemic) * self.margin_factor,
        )

    def assess(self, found: Predicted, window: np.ndarray) -> Assessed:
        """All that is kept of detections, whose features are too large to keep."""
        return Assessed(
            **vars(self.uncertainty(found)),
            **{name: getattr(found, name) for name in ("bboxes", "box", "label", "score")},
            window=window,
            class_shares=classes.class_shares(found, self.temperature),
            embedding=self.space.embed(found.features),
        )


def _spread(relative_variance: np.ndarray) -> np.ndarray:
    return relative_variance[:, :4].sum(axis=1)


def _limit(score: np.ndarray, wrong: np.ndarray, error_rate: float) -> float:
    """The largest t up to which the share of errors is below the rate, or -1 if there is none.

    The share is the upper bound of Clopper and Pearson (1934), since t is chosen on these errors.
    """
    order = np.argsort(score)
    errors, counts = wrong[order].cumsum(), np.arange(1, len(order) + 1)
    within = bdtr(errors, counts, error_rate) <= 1 - CONFIDENCE
    return np.inf if len(order) and within[-1] else float(score[order][within].max(initial=-1))

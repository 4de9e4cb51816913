"""The running estimate: a rough posterior from the RoIs that training sees anyway."""

from __future__ import annotations

from functools import partial
from typing import Any

from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.plugin.model.curvature import CurvatureTap
from a2e2_mm.plugin.model.fitting import running_posterior
from a2e2_mm.plugin.model.heads import Classifier
from a2e2_mm.plugin.runtime.ranks import Postponed, on_every_rank
from a2e2_mm.settings import Settings


class RunningEstimate:
    """It listens from ``restart`` until ``stop`` or ``posterior``."""

    def __init__(self) -> None:
        self._tap: CurvatureTap | None = None
        self._images = 0
        self._steps = Postponed()

    def restart(self, classifier: Classifier) -> None:
        self.stop()
        self._images, self._steps = 0, Postponed()
        self._tap = classifier.curvature_tap()

    def add(self, batch: Any) -> None:
        """Add the RoIs of the iteration that has just ended."""
        if self._tap is not None:
            self._steps.run(partial(self._add, self._tap, batch))

    def _add(self, tap: CurvatureTap, batch: Any) -> None:
        tap.add_latest()
        self._images += len(batch["data_samples"])

    def stop(self) -> None:
        tap, self._tap = self._tap, None
        if tap is not None:
            tap.close()

    def posterior(self, epoch_images: int, settings: Settings) -> Posterior | None:
        """None if nothing was listened to since the last one."""
        tap = self._tap
        self.stop()
        self._steps.check()
        images = on_every_rank(lambda: self._images if tap else 0)
        if tap is None or not all(images):
            return None
        return running_posterior(tap, epoch_images / sum(images), settings)

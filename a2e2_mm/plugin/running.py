"""The running estimate: a rough posterior from the RoIs that training sees anyway."""

from __future__ import annotations

from typing import Any

from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.plugin.model.curvature import CurvatureTap
from a2e2_mm.plugin.model.fitting import running_posterior
from a2e2_mm.plugin.model.heads import Classifier
from a2e2_mm.plugin.runtime.ranks import on_every_rank
from a2e2_mm.settings import Settings


class RunningEstimate:
    """Ranks do not meet at each iteration, so a failure waits here until they do."""

    def __init__(self) -> None:
        self._tap: CurvatureTap | None = None
        self._images = 0
        self._failure: Exception | None = None

    def restart(self, classifier: Classifier) -> None:
        self.stop()
        self._images, self._failure = 0, None
        self._tap = CurvatureTap(classifier)

    def add(self, batch: Any) -> None:
        """Add the RoIs of the iteration that has just ended."""
        if self._tap is not None and self._failure is None:
            try:
                self._tap.add_latest()
                self._images += len(batch["data_samples"])
            except Exception as error:
                self._failure = error.with_traceback(None)  # Its frames would hold device memory.

    def stop(self) -> None:
        tap, self._tap = self._tap, None
        if tap is not None:
            tap.close()

    def posterior(self, epoch_images: int, settings: Settings) -> Posterior | None:
        """None if nothing was listened to since the last one."""
        tap = self._tap
        self.stop()
        if self._failure is not None:
            raise self._failure
        images = on_every_rank(lambda: self._images if tap else 0)
        if tap is None or not all(images):
            return None
        return running_posterior(tap, epoch_images / sum(images), settings)

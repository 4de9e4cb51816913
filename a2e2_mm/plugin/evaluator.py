"""``A2E2Evaluator``: the user's metrics, first and unchanged, and then the diagnosis."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Callable, Sequence

from mmengine.config import Config
from mmengine.evaluator import Evaluator
from mmengine.logging import MessageHub, MMLogger

from a2e2_mm.evidence.records import Run
from a2e2_mm.plugin.data.sub_types import merge_sub_types
from a2e2_mm.plugin.examination import Examination, run_at
from a2e2_mm.plugin.model.recorder import Recorder
from a2e2_mm.plugin.publisher import Publisher, survivable
from a2e2_mm.plugin.runtime.ranks import agreed, on_every_rank
from a2e2_mm.settings import Settings


class A2E2Evaluator(Evaluator):
    """Name it in ``val_evaluator`` or ``test_evaluator``, or let ``A2E2Hook`` put it there.

    Args:
        metrics: The metrics that the config would have without it.
        parents: For a re-labelled model, the label that each added sub-type is scored as.
        options: The fields of ``Settings``.
    """

    def __init__(self, metrics: Any, parents: Sequence[int] = (), **options: Any) -> None:
        super().__init__(metrics)
        Settings.from_options(options)
        self.options, self.parents = options, parents
        self.hooked = False  # Without the hook, it has no model and finds the rest by itself.
        self._pass: tuple[Examination, Recorder, Publisher, Run] | None = None
        self._started = False
        self._keys: list[str] = []

    def begin(self, examination: Examination, publisher: Publisher, run: Run) -> None:
        """Diagnose the pass that is about to start."""
        self.abandon()
        self._pass = examination, examination.recorder(), publisher, run

    def abandon(self) -> None:
        if self._pass:
            self._pass[1].close()
        self._pass = None

    def process(self, data_samples: Sequence[Any], data_batch: Any = None) -> None:
        if not self.hooked and not self._started:
            survivable("The diagnosis", self._begin_alone)
        self._started = True
        if self.parents:
            classes = len(self.dataset_meta["classes"])
            merge_sub_types(data_samples, dict(enumerate(self.parents, classes)))
        super().process(data_samples, data_batch)
        if self._pass:
            self._pass[1].record(data_samples)

    def evaluate(self, size: int) -> dict[str, Any]:
        return self.conclude(size, lambda work: survivable("The diagnosis", work))

    def conclude(self, size: int, guard: Callable[[Callable[[], Any]], Any]) -> dict[str, Any]:
        """``evaluate``, with the caller's own way of meeting a failure."""
        current, self._started = self._pass, False
        self.abandon()
        metrics = super().evaluate(size)
        ours = guard(lambda: self._diagnose(*current, metrics)) if current else None
        # MMEngine logs a key's last value again when it is absent, so a failure gives NaN.
        ours = ours or dict.fromkeys(self._keys, math.nan)
        self._keys = list(ours)
        # With no metric of the user's, save_best='auto' would pick one of ours.
        return {**metrics, **ours} if metrics else metrics

    def _diagnose(
        self,
        examination: Examination,
        recorder: Recorder,
        publisher: Publisher,
        run: Run,
        metrics: dict[str, Any],
    ) -> dict[str, float]:
        recorded = [image for share in on_every_rank(recorder.images) for image in share]
        plain = {
            key: float(value) if isinstance(value, Real) else str(value)
            for key, value in metrics.items()
        }
        eleven_point = any(getattr(metric, "use_07_metric", False) for metric in self.metrics)
        run = replace(run, metrics=plain, eleven_point_ap=eleven_point)
        return publisher.publish(examination, recorded, run)

    def _begin_alone(self) -> None:
        hub = MessageHub.get_current_instance()
        config = Config.fromstring(hub.get_info("cfg"), ".py")
        split = "test" if hub.get_info("loop_stage") == "test" else "val"
        settings = Settings.from_options(self.options)
        say = MMLogger.get_current_instance().info
        examination = agreed(lambda: Examination(config, settings, split, say))
        epoch, iteration = (hub.get_info(key, -1) + 1 for key in ("epoch", "iter"))
        publisher = Publisher(Path(config.work_dir), Path(config.work_dir) / "tensorboard", say)
        self.begin(examination, publisher, run_at(config, epoch, iteration))

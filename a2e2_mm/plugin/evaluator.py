"""``A2E2Evaluator``: the user's metrics, first and unchanged, and then the diagnosis."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Callable, Dict, NamedTuple, Optional, Sequence

from mmengine.config import Config
from mmengine.evaluator import Evaluator
from mmengine.logging import MessageHub, MMLogger

from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.evidence.records import Evidence, Run
from a2e2_mm.plugin.data.sub_types import merge_sub_types
from a2e2_mm.plugin.examination import Examination, run_at
from a2e2_mm.plugin.metrics import scored, settings_for
from a2e2_mm.plugin.model.recorder import Recorder
from a2e2_mm.plugin.publisher import Publisher
from a2e2_mm.plugin.runtime.ranks import Postponed, survivable
from a2e2_mm.settings import Settings

Publish = Callable[[Optional[Evidence], Optional[Posterior]], Dict[str, float]]


class _Pass(NamedTuple):
    examination: Examination
    recorder: Recorder
    publish: Publish
    run: Run
    steps: Postponed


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
        self.alone = True  # Without the hook, it has no model and finds the rest by itself.
        self._pass: _Pass | None = None
        self._started = False
        self._keys: list[str] = []

    def begin(self, examination: Examination, publish: Publish, run: Run) -> None:
        """Diagnose the pass that is about to start."""
        self._pass = _Pass(examination, examination.recorder(), publish, run, Postponed())

    def process(self, data_samples: Sequence[Any], data_batch: Any = None) -> None:
        self._start()
        if self.parents:
            classes = len(self.dataset_meta["classes"])
            merge_sub_types(data_samples, dict(enumerate(self.parents, classes)))
        super().process(data_samples, data_batch)
        if current := self._pass:
            current.steps.run(lambda: current.recorder.record(data_samples))

    def evaluate(self, size: int) -> dict[str, Any]:
        self._start()  # A rank may have had no image.
        current, self._pass, self._started = self._pass, None, False
        metrics = super().evaluate(size)
        ours = current and survivable("diagnosis", lambda: self._diagnose(current, metrics))
        # MMEngine logs a key's last value again when it is absent, so a failure gives NaN.
        summary = ours or dict.fromkeys(self._keys, math.nan)
        self._keys = list(summary)
        # With no metric of the user's, save_best='auto' would pick one of ours.
        return {**metrics, **summary} if metrics else metrics

    def _diagnose(self, current: _Pass, metrics: dict[str, Any]) -> dict[str, float]:
        examination, recorder, publish, run, steps = current
        recorder.close()
        steps.check()
        evidence = examination.gathered_evidence(recorder, scored(run, self, metrics))
        return publish(evidence, examination.posterior)

    def _start(self) -> None:
        if self.alone and not self._started:
            survivable("diagnosis", self._begin_alone)
        self._started = True

    def _begin_alone(self) -> None:
        hub = MessageHub.get_current_instance()
        config = Config.fromstring(hub.get_info("cfg"), ".py")
        split = "test" if hub.get_info("loop_stage") == "test" else "val"
        settings = settings_for(self, {})
        say = MMLogger.get_current_instance().info
        examination = Examination(config, settings, split, say)
        epoch, iteration = (hub.get_info(key, -1) + 1 for key in ("epoch", "iter"))
        publisher = Publisher(Path(config.work_dir), Path(config.work_dir) / "tensorboard", say)
        self.begin(examination, publisher.publish, run_at(config, epoch, iteration))

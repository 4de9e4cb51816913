"""``A2E2Hook``: diagnose at every validation, and on a real fit when training ends."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Sequence

from mmengine.evaluator import Evaluator
from mmengine.hooks import EMAHook, Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Run
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.evaluator import A2E2Evaluator
from a2e2_mm.plugin.examination import Examination, run_at
from a2e2_mm.plugin.metrics import check_pipeline, scored, settings_for
from a2e2_mm.plugin.model.heads import unwrapped
from a2e2_mm.plugin.publisher import SPARE_FOLDER, Publisher
from a2e2_mm.plugin.running import RunningEstimate
from a2e2_mm.plugin.runtime.ranks import agreed, survivable
from a2e2_mm.settings import Axes, GsdSource, Settings


class A2E2Hook(Hook):
    """Add ``dict(type='A2E2Hook')`` to ``custom_hooks``. No failure of it ends a training.

    Args:
        interval: Also fit for real every so many epochs, or iterations in a loop that counts
            those. Other validations use a running estimate, which costs no pass of its own.

    The other arguments are the fields of ``Settings``.
    """

    priority = "BELOW_NORMAL"  # After EMAHook has swapped its weights in.

    def __init__(
        self,
        interval: int | None = None,
        *,
        gsd: GsdSource = None,
        reference_classes: Sequence[str] = (),
        axes: Axes | None = None,
        score_threshold: float = Settings.score_threshold,
        iou_threshold: float | None = None,
        min_confusion: float = Settings.min_confusion,
        max_pair_tags: int = Settings.max_pair_tags,
        posterior: bool = Settings.posterior,
        prior_precision: float | None = None,
        num_samples: int = Settings.num_samples,
        max_fit_images: int = Settings.max_fit_images,
        seed: int = Settings.seed,
        **misspelt: object,
    ) -> None:
        given = {name: value for name, value in locals().items() if hasattr(Settings, name)}
        self.options = {name: value for name, value in given.items() if value is not None}
        Settings.from_options({**self.options, **misspelt})
        if interval is not None and (not isinstance(interval, int) or interval < 1):
            raise A2E2Error(f"interval must be a whole number above 0, not {interval!r}.")
        self.interval = interval
        self._examinations: dict[str | None, Examination | None] = {}
        self._running = RunningEstimate()
        self._fitted_at: int | None = None  # In the unit of `interval`. None outside training.
        self._weights: tuple[int, int, str | None] = 0, 0, None  # Epoch, iteration, checkpoint.

    def before_run(self, runner: Runner) -> None:
        events = Path(runner.log_dir) / "vis_data"
        say = runner.logger.info
        self._publisher = Publisher(Path(runner.work_dir), events, say, runner.visualizer)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta = checkpoint.get("meta") or {}
        self._weights = meta.get("epoch", 0), meta.get("iter", 0), runner.cfg.get("load_from")

    def before_train(self, runner: Runner) -> None:
        done, end = _progress(runner)
        self._fitted_at = min(done, end - 1)  # A run resumed at its end is still to be diagnosed.
        self._examination(runner, "val" if runner.val_loop else None)

    def before_train_epoch(self, runner: Runner) -> None:
        self._listen()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._running.add(data_batch)
        self._weights = runner.epoch + 1, runner.iter + 1, None
        if isinstance(runner.train_loop, IterBasedTrainLoop) and runner.val_loop is None:
            self._diagnose_if_due(runner, runner.iter + 1)

    def after_train_epoch(self, runner: Runner) -> None:
        if not isinstance(runner.train_loop, IterBasedTrainLoop) and runner.val_loop is None:
            self._diagnose_if_due(runner, runner.epoch + 1)

    def before_val_epoch(self, runner: Runner) -> None:
        survivable("diagnosis", lambda: self._join(runner, runner.val_loop, "val"))

    def before_test_epoch(self, runner: Runner) -> None:
        survivable("diagnosis", lambda: self._join(runner, runner.test_loop, "test"))

    def after_val(self, runner: Runner) -> None:
        if self._fitted_at is not None and isinstance(runner.train_loop, IterBasedTrainLoop):
            self._listen()

    def after_train(self, runner: Runner) -> None:
        """The last validation has usually done this. Early stopping, for one, leaves it undone."""
        survivable("running estimate", self._running.stop)
        if self._fitted_at != _progress(runner)[0]:
            survivable("final diagnosis", lambda: self._diagnose_apart(runner))
        self._fitted_at = None

    def _listen(self) -> None:
        examination = self._examinations.get("val")
        if examination and (classifier := examination.classifier):
            survivable("running estimate", lambda: self._running.restart(classifier))

    def _take_turn(self, runner: Runner, done: int) -> bool:
        """Whether a real fit is due. All ranks count alike, so they agree without meeting."""
        end = _progress(runner)[1]
        every = self.interval or end
        due = done >= end or done // every > (self._fitted_at or 0) // every
        if due:
            self._fitted_at = done
        return due

    def _join(self, runner: Runner, loop: Any, split: str) -> None:
        """The steps of ``collect_evidence``, around the pass that the runner is about to make."""
        training = self._fitted_at is not None
        real = not training or self._take_turn(runner, _progress(runner)[0])
        evaluator = agreed(lambda: _wrap_evaluator(loop))
        if examination := self._examination(runner, split):
            survivable("posterior", lambda: self._fit(runner, examination, real))
            run = self._run(runner)
            evaluator.begin(examination, partial(self._publisher.publish, report=real), run)

    def _run(self, runner: Runner) -> Run:
        """It names the checkpoint that holds these very weights, if there is one."""
        epoch, iteration, checkpoint = self._weights
        saved = runner.message_hub.runtime_info.get("last_ckpt") or ""
        if not checkpoint and Path(saved).stem in (f"epoch_{epoch}", f"iter_{iteration}"):
            checkpoint = saved
        return run_at(runner.cfg, epoch, iteration, checkpoint)

    def _fit(self, runner: Runner, examination: Examination, real: bool) -> None:
        examination.posterior = None
        if real:
            self._running.stop()
            homes = [Path(runner.work_dir)] if self._fitted_at is None else []
            homes += [Path(loaded).parent] if (loaded := self._weights[2]) else []
            examination.fit([*homes, *(home / SPARE_FOLDER for home in homes)])
        else:
            wanted = len(examination.items["train"]), examination.settings
            examination.posterior = agreed(lambda: self._running.posterior(*wanted))

    def _diagnose_if_due(self, runner: Runner, done: int) -> None:
        # The last one waits for `after_train`, when the checkpoint is safe.
        if done < _progress(runner)[1] and self._take_turn(runner, done):
            survivable("diagnosis", lambda: self._diagnose_apart(runner))

    def _diagnose_apart(self, runner: Runner) -> None:
        """Outside the runner's loops, so that no other hook or metric sees a validation."""
        split = "val" if runner.val_loop else None
        if (earlier := self._examinations.get(split)) is None:
            return
        run = replace(self._run(runner), config=earlier.source)
        if split:
            latest = self._publisher.run  # Its metrics hold if it is of these very weights.
            metrics = latest.metrics if latest and latest.iterations == run.iterations else {}
            run = scored(run, runner.val_loop.evaluator, metrics)
        with ExitStack() as stack:
            for hook in runner.hooks:
                if isinstance(hook, EMAHook):
                    hook.before_val_epoch(runner)
                    stack.callback(hook.after_val_epoch, runner)
            model, say = unwrapped(runner.model), runner.logger.info
            evidence, examination = collect_evidence(
                runner.cfg, model, earlier.settings, split, run=run, strict=False, say=say
            )
        self._publisher.publish(evidence, examination.posterior)

    def _examination(self, runner: Runner, split: str | None) -> Examination | None:
        """Made once for each split. None if that failed, which has been logged."""

        def set_up() -> Examination:
            evaluator = getattr(runner, f"{split}_loop").evaluator if split else None
            settings = settings_for(evaluator, self.options)
            examination = Examination(runner.cfg, settings, split, runner.logger.info)
            if split:
                check_pipeline(evaluator, examination.datasets[split], split)
            if not survivable("posterior", lambda: examination.examine(unwrapped(runner.model))):
                examination.classifier = None
            return examination

        if split not in self._examinations:
            self._examinations[split] = survivable("diagnosis", set_up)
        return self._examinations[split]


def _wrap_evaluator(loop: Any) -> A2E2Evaluator:
    if type(loop.evaluator) is Evaluator:
        evaluator = A2E2Evaluator(loop.evaluator.metrics)
        evaluator.dataset_meta = getattr(loop.dataloader.dataset, "metainfo", None)
        loop.evaluator = evaluator
    if not isinstance(loop.evaluator, A2E2Evaluator):
        raise A2E2Error(f"{type(loop.evaluator).__name__} cannot be wrapped.")
    loop.evaluator.alone = False
    return loop.evaluator


def _progress(runner: Runner) -> tuple[int, int]:
    """Done and total, in the unit of the training loop."""
    if isinstance(runner.train_loop, IterBasedTrainLoop):
        return runner.iter, runner.max_iters
    return runner.epoch, runner.max_epochs

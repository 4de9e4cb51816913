"""``A2E2Hook``: diagnose at every validation, and on a real fit when training ends."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from mmengine.evaluator import Evaluator
from mmengine.hooks import EMAHook, Hook
from mmengine.runner import IterBasedTrainLoop
from mmengine.visualization import TensorboardVisBackend

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Run
from a2e2_mm.plugin.evaluation_pass import evaluation_pass
from a2e2_mm.plugin.evaluator import A2E2Evaluator
from a2e2_mm.plugin.examination import Examination, run_at
from a2e2_mm.plugin.model.curvature import CurvatureTap
from a2e2_mm.plugin.model.fitting import running_posterior
from a2e2_mm.plugin.model.heads import unwrapped
from a2e2_mm.plugin.publisher import Publisher, survivable
from a2e2_mm.plugin.runtime.ranks import agreed, on_every_rank
from a2e2_mm.settings import Settings


class A2E2Hook(Hook):
    """Add ``dict(type='A2E2Hook')`` to ``custom_hooks``.

    Args:
        interval: Also fit for real every so many epochs, or iterations in a loop that counts
            those. Other validations use a running estimate, which costs no pass of its own.
        options: The fields of ``Settings``, such as ``gsd`` and ``reference_classes``.
    """

    priority = "BELOW_NORMAL"  # After EMAHook has swapped its weights in.

    def __init__(self, interval: int | None = None, **options: Any) -> None:
        if interval is not None and (not isinstance(interval, int) or interval < 1):
            raise A2E2Error(f"interval must be a whole number above 0, not {interval!r}.")
        Settings.from_options(options)
        self.interval, self.options = interval, options
        self._examinations: dict[str | None, Examination | None] = {}
        self._publisher: Publisher | None = None
        self._training = self._trained = False
        self._loaded_at = 0, 0
        self._tap: CurvatureTap | None = None
        self._images_tapped = 0
        self._fitted_at = 0  # In epochs or iterations, as `interval`.
        self._diagnosed_iteration: int | None = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        meta = checkpoint.get("meta") or {}
        self._loaded_at = meta.get("epoch", 0), meta.get("iter", 0)

    def before_train(self, runner: Any) -> None:
        self._training = self._trained = True
        self._fitted_at = _progress(runner)[0]
        self._examination(runner, "val" if runner.val_loop else None)
        self._restart_tap(runner)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if self._tap is not None:
            try:
                self._tap.add_latest()
                self._images_tapped += len(data_batch["data_samples"])
            except Exception as error:
                runner.logger.error(f"a2e2: running estimates stop, for real fits: {error!r}")
                self._close_tap()
        if isinstance(runner.train_loop, IterBasedTrainLoop):
            self._fit_without_validation(runner, runner.iter + 1)

    def before_train_epoch(self, runner: Any) -> None:
        self._restart_tap(runner)

    def after_train_epoch(self, runner: Any) -> None:
        if not isinstance(runner.train_loop, IterBasedTrainLoop):
            self._fit_without_validation(runner, runner.epoch + 1)

    def before_val_epoch(self, runner: Any) -> None:
        self._begin(runner, runner.val_loop, "val")

    def before_test_epoch(self, runner: Any) -> None:
        self._begin(runner, runner.test_loop, "test")

    def after_val(self, runner: Any) -> None:
        if self._training:
            self._restart_tap(runner)

    def after_train(self, runner: Any) -> None:
        """The last validation has usually done this. Early stopping, for one, leaves it undone."""
        self._training = False
        self._close_tap()
        if self._diagnosed_iteration != runner.iter:
            survivable("The final diagnosis", lambda: self._diagnose_now(runner, self._run(runner)))

    def _run(self, runner: Any) -> Run:
        # Outside training, asking the runner for its epoch would build the training loop.
        if self._trained:
            return run_at(runner.cfg, runner.epoch, runner.iter)
        return run_at(runner.cfg, *self._loaded_at, runner.cfg.get("load_from"))

    def _begin(self, runner: Any, loop: Any, split: str) -> None:
        if not isinstance(loop.evaluator, A2E2Evaluator):
            if type(loop.evaluator) is not Evaluator:
                runner.logger.error(f"a2e2: {type(loop.evaluator).__name__} cannot be wrapped.")
                return
            loop.evaluator = A2E2Evaluator(loop.evaluator.metrics)
            loop.evaluator.dataset_meta = getattr(loop.dataloader.dataset, "metainfo", None)
        loop.evaluator.hooked = True
        if (examination := self._examination(runner, split)) and (publisher := self._publisher):
            survivable("Fitting the posterior", lambda: self._fit(runner, examination))
            begin = loop.evaluator.begin
            survivable("The diagnosis", lambda: begin(examination, publisher, self._run(runner)))

    def _fit(self, runner: Any, examination: Examination) -> None:
        tap, examination.posterior = self._tap, None
        self._close_tap()
        if self._training and tap and not self._is_due(*_progress(runner)):
            images = sum(on_every_rank(lambda: self._images_tapped))
            scale = len(examination.items["train"]) / images
            examination.posterior = running_posterior(tap, scale, examination.settings)
            return
        if self._training:
            self._fitted_at, self._diagnosed_iteration = _progress(runner)[0], runner.iter
        loaded = runner.cfg.get("load_from")
        beside_checkpoint = [Path(loaded).parent] if loaded else []
        examination.fit([] if self._training else [Path(runner.work_dir), *beside_checkpoint])

    def _is_due(self, done: int, end: int) -> bool:
        every = self.interval or end
        return done >= end or done // every > self._fitted_at // every

    def _fit_without_validation(self, runner: Any, done: int) -> None:
        end = _progress(runner)[1]
        if runner.val_loop is None and done < end and self._is_due(done, end):
            self._fitted_at = done
            run = Run(step=done, iterations=runner.iter)
            survivable("The diagnosis", lambda: self._diagnose_now(runner, run))

    def _diagnose_now(self, runner: Any, run: Run) -> None:
        """Outside the runner's loops, so that no other hook sees a validation."""
        loop = runner.val_loop
        with _validated_weights(runner):
            if loop is not None:
                self._begin(runner, loop, "val")
                loader = runner.build_dataloader(runner.cfg.val_dataloader, seed=runner.seed)
                evaluation_pass(unwrapped(runner.model), loader, loop.evaluator, loop.fp16)
                loop.evaluator.evaluate(len(loader.dataset))
            elif (examination := self._examination(runner, None)) and self._publisher:
                examination.fit()
                self._publisher.publish(examination, [], run)

    def _examination(self, runner: Any, split: str | None) -> Examination | None:
        """Made once for each split. None if that failed, which has been logged."""
        if split not in self._examinations:
            self._examinations[split] = survivable(
                "Setting up", lambda: agreed(lambda: self._set_up(runner, split))
            )
        return self._examinations[split]

    def _set_up(self, runner: Any, split: str | None) -> Examination:
        evaluator = getattr(runner, f"{split}_loop").evaluator if split else None
        settings = Settings.from_options({**self.options, **getattr(evaluator, "options", {})})
        examination = Examination(runner.cfg, settings, split, runner.logger.info)
        survivable("The posterior", lambda: examination.examine(unwrapped(runner.model)))
        backends = runner.visualizer._vis_backends.values()
        backend = next((b for b in backends if isinstance(b, TensorboardVisBackend)), None)
        events = Path(runner.log_dir) / "vis_data"
        self._publisher = Publisher(Path(runner.work_dir), events, runner.logger.info, backend)
        return examination

    def _restart_tap(self, runner: Any) -> None:
        self._close_tap()
        examination = self._examinations.get("val")
        if examination and (classifier := examination.classifier):
            self._tap = survivable("The running estimate", lambda: CurvatureTap(classifier))
            self._images_tapped = 0

    def _close_tap(self) -> None:
        if self._tap is not None:
            self._tap.close()
        self._tap = None


def _progress(runner: Any) -> tuple[int, int]:
    """Done and total, in the unit of the training loop."""
    if isinstance(runner.train_loop, IterBasedTrainLoop):
        return runner.iter, runner.max_iters
    return runner.epoch, runner.max_epochs


@contextmanager
def _validated_weights(runner: Any) -> Iterator[None]:
    averages = [hook for hook in runner.hooks if isinstance(hook, EMAHook)]
    for hook in averages:
        hook.before_val_epoch(runner)
    try:
        yield
    finally:
        for hook in averages:
            hook.after_val_epoch(runner)

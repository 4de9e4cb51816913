"""From a config and a model to evidence. The hook and every command come through here."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterable

from mmengine.runner import Runner, autocast

from a2e2_mm.evidence.records import Evidence, Run
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.metrics import check_pipeline, scored
from a2e2_mm.plugin.model.recorder import Recorder
from a2e2_mm.plugin.runtime.isolation import undisturbed
from a2e2_mm.plugin.runtime.loading import explained
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.plugin.runtime.ranks import agreed, survivable
from a2e2_mm.settings import Settings


def collect_evidence(
    config: Any,
    model: Any,
    settings: Settings,
    split: str | None = "val",
    *,
    run: Run | None = None,
    saved_in: Iterable[Path] = (),
    evaluator: Any = None,
    strict: bool = True,
    say: Callable[[str], None] = print,
) -> tuple[Evidence | None, Examination]:
    """Read the labels, fit the posterior and detect on ``split``, if there is one.

    Args:
        saved_in: Folders that may hold a posterior of these weights, which saves the fit.
        evaluator: Scores the same detections, for ``run.metrics``.
        strict: If false, a posterior that fails is logged, and the evidence comes without one.

    Returns:
        The evidence, which only the main rank gets, and the examination with its posterior.
    """
    examination = agreed(lambda: Examination(config, settings, split, say))
    loader: Any = agreed(lambda: _loader(examination, split, evaluator)) if split else ()
    attempt = agreed if strict else partial(survivable, "posterior")
    attempt(lambda: examination.examine(model).fit(saved_in))
    with closing(examination.recorder()) as recorder:
        if split:
            fp16 = (config.get("test_cfg" if split == "test" else "val_cfg") or {}).get(
                "fp16", False
            )
            agreed(lambda: _detect(model, loader, fp16, evaluator, recorder))
    run = run or Run()
    if evaluator is not None:
        run = scored(run, evaluator, evaluator.evaluate(len(loader.dataset)))
    return examination.gathered_evidence(recorder, run), examination


def _loader(examination: Examination, split: str, evaluator: Any) -> Any:
    config, settings = examination.config, examination.settings
    dataset = examination.datasets[split]
    if evaluator is not None:
        evaluator.dataset_meta = dataset.metainfo
    check_pipeline(evaluator, dataset, split)
    with explained(f"The config's {split}_dataloader does not build"):
        described = {**config[f"{split}_dataloader"], "dataset": dataset}
        return Runner.build_dataloader(described, seed=settings.seed)


def _detect(model: Any, loader: Any, fp16: bool, evaluator: Any, recorder: Recorder) -> None:
    with undisturbed(model):
        for batch in progress(loader, "Detecting"):
            with autocast(enabled=fp16):
                samples = model.val_step(batch)
            if evaluator is not None:
                evaluator.process(samples, batch)
            recorder.record(samples)

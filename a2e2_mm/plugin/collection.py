"""From a config and a model to evidence. The hook and every command come through here."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from mmengine.runner import Runner, autocast

from a2e2_mm.evidence.records import Evidence, Run
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.runtime.isolation import undisturbed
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
    attempt = agreed if strict else partial(survivable, "Fitting the posterior")
    attempt(lambda: examination.examine(model).fit(saved_in))
    run = run or Run()
    with closing(examination.recorder()) as recorder:
        if split is not None:
            agreed(lambda: _detect(examination, model, recorder, evaluator))
    if evaluator is not None and split is not None:
        run = scored(run, evaluator, evaluator.evaluate(len(examination.datasets[split])))
    return examination.gathered_evidence(recorder, run), examination


def scored(run: Run, evaluator: Any, metrics: Mapping[str, Any]) -> Run:
    """``run`` with the user's metrics, and their rule for AP."""
    plain = {
        k: float(value) if isinstance(value, Real) else str(value) for k, value in metrics.items()
    }
    eleven_point = any(getattr(metric, "use_07_metric", False) for metric in evaluator.metrics)
    return replace(run, metrics=plain, eleven_point_ap=eleven_point)


def _detect(examination: Examination, model: Any, recorder: Any, evaluator: Any) -> None:
    config, split = examination.config, str(examination.split)
    dataset = examination.datasets[split]
    described = {**config[f"{split}_dataloader"], "dataset": dataset}
    loader = Runner.build_dataloader(described, seed=examination.settings.seed)
    if evaluator is not None:
        evaluator.dataset_meta = dataset.metainfo
    with undisturbed(model):
        for batch in progress(loader, "Detecting"):
            with autocast(enabled=(config.get(f"{split}_cfg") or {}).get("fp16", False)):
                samples = model.val_step(batch)
            if evaluator is not None:
                evaluator.process(samples, batch)
            recorder.record(samples)

"""One family at one seed: its trained detector's evidence, and which causes took hold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from a2e2_mm.evidence.records import Evidence, Run
from a2e2_mm.settings import Settings
from benchmarks.detectors import CACHE
from benchmarks.known_causes.cases import Cause
from benchmarks.known_causes.families import Family
from benchmarks.known_causes.truth import outcomes


@dataclass(frozen=True)
class Trial:
    name: str
    causes: list[tuple[Cause, str]]  # Each with its outcome.
    evidence: Evidence
    evidence_at_prior_1: Evidence


def trial(family: Family, seed: int) -> Trial:
    folder = CACHE / "known_causes" / f"{family.name}-{seed}"
    airfield, causes = family.draw(seed)
    held = outcomes(airfield, causes, family.iterations, seed, folder)
    files = [folder / "evidence.npz", folder / "evidence_at_prior_1.npz"]
    if not files[-1].exists():
        settings = Settings(
            gsd=folder / "base/data/gsd.csv" if family.gsd_given else None,
            reference_classes=airfield.classes[: family.references],
        )
        for evidence, file in zip(_evidence_at_two_priors(folder / "base", settings), files):
            evidence.save(file)
    return Trial(folder.name, list(zip(causes, held)), *map(Evidence.load, files))


def _evidence_at_two_priors(folder: Path, settings: Settings) -> list[Evidence]:
    """As ``a2e2 diagnose`` gathers it, with both priors sharing one fit and one pass."""
    from mmengine.runner import Runner

    from a2e2_mm.plugin.examination import Examination
    from a2e2_mm.plugin.runtime.isolation import undisturbed
    from a2e2_mm.plugin.runtime.loading import load_config, load_model

    config = load_config(folder / "config.py")
    model, _ = load_model(config, next(folder.glob("*.pth")), trusted=False)
    examination = Examination(config, settings, "val", print)
    examination.examine(model)
    examination.fit()
    posteriors = [examination.posterior, _at_prior_1(examination.posterior, settings)]
    recorders = []
    for examination.posterior in posteriors:
        recorders.append(examination.recorder())
    with undisturbed(model):
        for batch in Runner.build_dataloader(config.val_dataloader, seed=0):
            samples = model.val_step(batch)
            for recorder in recorders:
                recorder.record(samples)
    return [
        replace(examination.evidence(recorder.images(), Run()), fit=posterior.fit)
        for recorder, posterior in zip(recorders, posteriors)
    ]


def _at_prior_1(posterior: Any, settings: Settings) -> Any:
    from a2e2_mm.evidence.posterior import draw_samples

    fit = replace(posterior.fit, prior_precision=1.0)
    curvatures = posterior.weight_curvature, fit.bias_curvature
    weights, biases = draw_samples(*curvatures, 1.0, settings.num_samples, settings.seed)
    return replace(posterior, weight_samples=weights, bias_samples=biases, fit=fit)

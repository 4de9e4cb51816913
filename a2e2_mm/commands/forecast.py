"""``a2e2 forecast``: what more labelled objects would gain, and how to spend a budget of them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np

from a2e2_mm.commands.diagnose import diagnose_checkpoint
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.forecast import FORECAST_FILE, Forecast
from a2e2_mm.diagnosis.forecasting import forecast, training_ap
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import POSTERIOR_FILE, Posterior
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.plugin.runtime.loading import load_config, load_model, quiet_upstream
from a2e2_mm.settings import PathLike
from a2e2_mm.staging import claim, staged
from a2e2_mm.views.directory import write_directory

MAX_OBJECTS = 10**9


@quiet_upstream()
def forecast_gains(
    config: PathLike,
    checkpoint: PathLike,
    work_dir: PathLike,
    *,
    objects: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    trust_checkpoint: bool = False,
    say: Callable[[str], None] = print,
) -> Diagnosis:
    """Write a diagnosis with its ``forecast``. ``objects`` is a budget of new labels.

    It takes a diagnosis and a pass over the training images, and repeats neither if ``work_dir``
    has it for these weights and labels.
    """
    if objects is not None and not 0 < objects <= MAX_OBJECTS:
        raise A2E2Error(f"objects must be from 1 to {MAX_OBJECTS:,}, not {objects!r}.")
    folder = Path(work_dir)
    claim(folder, "diagnosis.json")
    loaded = load_config(config, cfg_options)
    if not loaded.get("train_dataloader"):
        raise A2E2Error("A forecast needs the training images, and the config has none.")
    model, _ = load_model(loaded, checkpoint, trust_checkpoint)

    from a2e2_mm.plugin.collection import collect_evidence
    from a2e2_mm.plugin.model.fitting import fingerprint

    if (evidence := _stored_evidence(folder, loaded, model)) is None:
        options: Any = dict(cfg_options=cfg_options, trust_checkpoint=trust_checkpoint)
        diagnose_checkpoint(config, checkpoint, folder, say=lambda _: None, **options)
        evidence = Evidence.load(folder)
    diagnosis, earlier = diagnose(evidence), Forecast.load(folder)
    tie = fingerprint(model, evidence.annotations, evidence.settings)
    if earlier and earlier.fingerprint == tie:
        known = {outlook.classes[0]: outlook.train_ap for outlook in earlier.classes}
        train_ap = np.array([known.get(row.name, np.nan) for row in diagnosis.classes])
    else:
        say("Measuring the AP on the training images.")
        settings = replace(evidence.settings, posterior=False)
        on_training, _ = collect_evidence(loaded, model, settings, "train", run=evidence.run)
        assert on_training is not None
        train_ap = training_ap(on_training)
    result = replace(forecast(diagnosis, train_ap, objects), fingerprint=tie)
    with staged(folder, FORECAST_FILE) as scratch:
        result.save(scratch)
    diagnosis = replace(diagnosis, forecast=result)
    write_directory(diagnosis, folder)
    return diagnosis


def _stored_evidence(folder: Path, config: Any, model: Any) -> Evidence | None:
    """The folder's, if it is of these weights, and of the labels that the config has now."""
    from a2e2_mm.plugin.examination import Examination
    from a2e2_mm.plugin.model.fitting import fingerprint

    try:
        evidence, posterior = Evidence.load(folder), Posterior.load(folder / POSTERIOR_FILE)
    except A2E2Error:
        return None
    if evidence.run.split is None:
        return None
    now = Examination(config, evidence.settings, evidence.run.split, print).annotations
    same = fingerprint(model, now, evidence.settings) == posterior.fingerprint and all(
        np.array_equal(getattr(now, column), getattr(evidence.annotations, column))
        for column in ("image", "label", "corners")
    )
    return evidence if same else None

"""``a2e2 forecast``: what more labelled objects would gain, and how to spend a budget of them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from a2e2_mm.commands.diagnose import diagnose_checkpoint
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.forecasting import forecast
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import POSTERIOR_FILE, Posterior
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.plugin.runtime.loading import load_config, load_model, quiet_upstream
from a2e2_mm.settings import PathLike
from a2e2_mm.staging import claim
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
) -> Diagnosis:
    """Write a diagnosis with its ``forecast``. ``objects`` is a budget of new labels.

    The diagnosis in ``work_dir`` is used if it is of these weights and labels.
    """
    if objects is not None and not 0 < objects <= MAX_OBJECTS:
        raise A2E2Error(f"objects must be from 1 to {MAX_OBJECTS:,}, not {objects!r}.")
    folder = Path(work_dir)
    claim(folder, "diagnosis.json")
    loaded = load_config(config, cfg_options)
    if not loaded.get("train_dataloader"):
        raise A2E2Error("A forecast needs the training images, and the config has none.")
    evidence = _stored_evidence(folder, loaded, checkpoint, trust_checkpoint)
    diagnosis = diagnose(evidence) if evidence else None
    if diagnosis is None:
        options: Any = dict(cfg_options=cfg_options, trust_checkpoint=trust_checkpoint)
        diagnosis = diagnose_checkpoint(config, checkpoint, folder, say=lambda _: None, **options)
        assert diagnosis is not None  # Only a rank other than the main one gets none.
    diagnosis = replace(diagnosis, forecast=forecast(diagnosis, objects))
    write_directory(diagnosis, folder)
    return diagnosis


def _stored_evidence(
    folder: Path, config: Any, checkpoint: PathLike, trusted: bool
) -> Evidence | None:
    """The folder's, if it is of these weights, and of the labels that the config has now."""
    from a2e2_mm.plugin.examination import Examination
    from a2e2_mm.plugin.model.fitting import fingerprint

    try:
        evidence, posterior = Evidence.load(folder), Posterior.load(folder / POSTERIOR_FILE)
    except A2E2Error:
        return None
    if evidence.run.split is None:
        return None
    model, _ = load_model(config, checkpoint, trusted)
    now = Examination(config, evidence.settings, evidence.run.split, print).annotations
    same = fingerprint(model, now, evidence.settings) == posterior.fingerprint and all(
        np.array_equal(getattr(now, column), getattr(evidence.annotations, column))
        for column in ("image", "label", "corners")
    )
    return evidence if same else None

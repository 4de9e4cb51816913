"""Diagnose a checkpoint that already exists. Nothing is written outside the work directory."""

from __future__ import annotations

import copy
import os
import re
from pathlib import Path
from typing import Any, Callable, Literal, Mapping

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.plugin.runtime.loading import (
    explained,
    hook_options,
    is_url,
    load_config,
    load_model,
    quiet_upstream,
)
from a2e2_mm.settings import Settings
from a2e2_mm.staging import claim


@quiet_upstream()
def diagnose_checkpoint(
    config: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    work_dir: str | os.PathLike[str],
    *,
    split: Literal["val", "test"] = "val",
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = "none",
    trust_checkpoint: bool = False,
    say: Callable[[str], None] = print,
    **options: Any,
) -> Diagnosis | None:
    """Write a diagnosis to ``work_dir``, and return it on the main rank.

    ``options`` are the fields of ``Settings``. They override those of a hook in the config.
    """
    Settings.from_options(options)
    folder = Path(work_dir)
    if not is_url(checkpoint) and not Path(checkpoint).is_file():
        raise A2E2Error(f"There is no checkpoint at {checkpoint}.")
    claim(folder, "diagnosis.json")
    loaded = load_config(config, cfg_options)

    from mmengine.dist import is_main_process

    from a2e2_mm.plugin.collection import collect_evidence
    from a2e2_mm.plugin.examination import run_at
    from a2e2_mm.plugin.metrics import settings_for
    from a2e2_mm.plugin.publisher import Publisher
    from a2e2_mm.plugin.runtime.ranks import agreed, join_process_group

    join_process_group(launcher, dict(loaded.get("env_cfg", {}).get("dist_cfg", {})))
    say = say if is_main_process() else lambda _: None
    folder.mkdir(parents=True, exist_ok=True)
    model, meta = agreed(lambda: load_model(loaded, checkpoint, trust_checkpoint))
    evaluator = _evaluator(loaded, split, folder)
    evidence, examination = collect_evidence(
        loaded,
        model,
        settings_for(evaluator, hook_options(loaded), options),
        split,
        run=run_at(loaded, meta.get("epoch", 0), meta.get("iter", 0), checkpoint),
        saved_in=[folder, Path(checkpoint).parent],
        evaluator=evaluator,
        say=say,
    )
    publisher = Publisher(folder, folder / "tensorboard", say)
    publisher.publish(evidence, examination.posterior)
    return publisher.diagnosis


def _evaluator(config: Any, split: str, folder: Path) -> Any:
    """The config's own metrics in an ``A2E2Evaluator``, with their files kept in ``folder``."""
    from a2e2_mm.plugin.evaluator import A2E2Evaluator

    described = copy.deepcopy(config.get(f"{split}_evaluator")) or []
    options = dict(described) if "metrics" in described else {"metrics": described}
    for key in ("type", "_scope_"):
        options.pop(key, None)
    metrics = options.pop("metrics")
    metrics = list(metrics) if isinstance(metrics, (list, tuple)) else [metrics]
    for metric in metrics:
        if re.fullmatch(r"(mmrotate\.([\w.]+\.)?)?DOTAMetric", _type_name(metric.get("type"))):
            metric["type"] = "SerialDOTAMetric"
        for key in ("outfile_prefix", "out_file_path"):
            if metric.get(key):
                metric[key] = str(folder / Path(metric[key]).name)
    with explained(f"The config's {split}_evaluator does not build"):
        evaluator = A2E2Evaluator(metrics, **options)
    evaluator.alone = False
    for metric in evaluator.metrics:
        metric.collect_dir = str(folder / ".collect")
    return evaluator


def _type_name(kind: Any) -> str:
    """A lazy-import config holds classes where others hold names."""
    return f"{kind.__module__}.{kind.__name__}" if isinstance(kind, type) else str(kind)

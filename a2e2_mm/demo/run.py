"""``a2e2 demo``: draw an airfield, train a detector with the hook, and diagnose it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Callable

import numpy as np

from a2e2_mm.demo.airfield import AIRFIELD, PLANTED
from a2e2_mm.demo.drawing import draw_airfield, draw_split
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from a2e2_mm.plugin.runtime.stack import require_stack
from a2e2_mm.staging import claim
from a2e2_mm.views.terminal import as_text

EPOCHS = 32
VALIDATION_INTERVAL = 4


def demo_config(data: Path, epochs: int = EPOCHS, seed: int = 0) -> Any:
    from a2e2_mm.demo.training import airfield_config

    config = airfield_config(data, AIRFIELD.classes, epochs, seed)
    config.custom_imports = dict(imports=["a2e2_mm"])
    config.custom_hooks = [dict(type="A2E2Hook", gsd=str(data.resolve() / "gsd.csv"))]
    config.val_evaluator.type = config.test_evaluator.type = "SerialDOTAMetric"
    config.train_cfg.val_interval = VALIDATION_INTERVAL
    return config


@quiet_upstream()
def run_demo(
    work_dir: str | os.PathLike[str], epochs: int = EPOCHS, say: Callable[[str], None] = print
) -> Diagnosis:
    claim(Path(work_dir), "diagnosis.json")
    if any(Path(work_dir).glob("*.pth")) and not (Path(work_dir) / "data/gsd.csv").exists():
        raise A2E2Error(f"{work_dir} holds another training. Choose another --work-dir.")
    require_stack(rotated=True)
    from mmengine.config import Config
    from mmengine.hooks import Hook
    from mmengine.runner import Runner

    class Progress(Hook):
        def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
            say(f"  epoch {runner.epoch}/{epochs}: mAP {metrics['dota/mAP']:.3f}")

    folder = Path(work_dir).resolve()
    say("The demo's data is drawn, not real. It has one planted case of each source:")
    for source, classes in PLANTED.items():
        say(f"  {source}: {' – '.join(classes)}")
    draw_airfield(AIRFIELD, folder / "data", seed=0)
    # Images that the tutorial picks from. Their labels stand in for the reader's labelling.
    pool = [fleet.val_count for fleet in AIRFIELD.fleets]
    draw_split(AIRFIELD, pool, folder / "pool", np.random.default_rng(2))
    config = demo_config(folder / "data", epochs)
    config.work_dir = str(folder)
    config.dump(str(folder / "config.py"))

    say("Training a small Oriented R-CNN with the hook, for about a minute on two cores.")
    runner = Runner.from_cfg(Config.fromfile(str(folder / "config.py")))
    runner.register_hook(Progress())
    runner.train()

    diagnosis = diagnose(Evidence.load(folder))
    say(f"\n{as_text(diagnosis, folder)}")
    say(f"The report is {folder / 'report.html'}\nFor curves: tensorboard --logdir {folder}")
    return diagnosis

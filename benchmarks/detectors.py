"""Draw and train small detectors, and keep each result for a run that resumes."""

from __future__ import annotations

import copy
import json
import math
from pathlib import Path
from typing import Any, Callable

from mmengine.config import Config
from mmengine.runner import Runner

from a2e2_mm.demo.drawing import Airfield, draw_airfield
from a2e2_mm.demo.training import airfield_config

CACHE = Path("work_dirs/benchmarks")


def cached(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        result = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def drawn_config(airfield: Airfield, folder: Path, iterations: int, seed: int) -> Config:
    """Draw the set once, and give a config whose whole epochs come nearest to ``iterations``."""
    if not (folder / "gsd.csv").exists():
        draw_airfield(airfield, folder, seed)
    batches = math.ceil(len(list((folder / "train/images").iterdir())) / 4)
    return airfield_config(folder, airfield.classes, round(iterations / batches), seed)


def train(config: Config, folder: Path) -> tuple[Path, Path]:
    """Train once, without validation. Return the config file and the checkpoint."""
    config_file, marker = folder / "config.py", folder / "last_checkpoint"
    if not (config_file.exists() and marker.exists()):
        unvalidated = copy.deepcopy(config)
        unvalidated.merge_from_dict(dict(val_cfg=None, val_dataloader=None, val_evaluator=None))
        unvalidated.merge_from_dict(dict(work_dir=str(folder), log_level="ERROR"))
        Runner.from_cfg(unvalidated).train()
        config.dump(str(config_file))
    return config_file, folder / Path(marker.read_text()).name

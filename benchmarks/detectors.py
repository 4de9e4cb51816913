"""Draw and train small detectors, and count their confusions with none of a2e2_mm's analysis."""

from __future__ import annotations

import copy
import json
import math
from pathlib import Path
from typing import Any, Callable

import numpy as np
import torch
from mmcv.ops import box_iou_rotated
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


@torch.no_grad()
def confusion_on(config_file: Path, checkpoint: Path, data: Path) -> np.ndarray:
    """Rows are true classes. An object goes to its best detection, or to a last column."""
    from mmdet.apis import init_detector

    config = Config.fromfile(str(config_file))
    config.val_dataloader.dataset.data_root = str(data)
    model = init_detector(config, str(checkpoint), palette="random", device="cpu")
    size = model.roi_head.bbox_head.num_classes
    matrix = np.zeros((size, size + 1), int)
    for batch in Runner.build_dataloader(config.val_dataloader, seed=0):
        for sample in model.test_step(batch):
            truth, found = sample.gt_instances, sample.pred_instances
            near = box_iou_rotated(truth.bboxes, found.bboxes) >= 0.5
            for label, scores in zip(truth.labels, near * found.scores):
                seen = len(scores) and scores.max() >= 0.3
                matrix[label, found.labels[scores.argmax()] if seen else size] += 1
    return matrix

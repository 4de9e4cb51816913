"""The demo's config, pointed at any drawn airfield."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from mmengine.config import Config


def airfield_config(data: Path, classes: Sequence[str], epochs: int, seed: int = 0) -> Config:
    """It is stock MMRotate, with no hook."""
    config = Config.fromfile(str(Path(__file__).with_name("detector.py")))
    dataset = dict(data_root=str(data.resolve()), metainfo=dict(classes=tuple(classes)))
    config.merge_from_dict(
        {
            **{f"{split}_dataloader.dataset": dataset for split in ("train", "val", "test")},
            "model.roi_head.bbox_head.num_classes": len(classes),
            "train_cfg": dict(max_epochs=epochs, val_interval=epochs),
            "default_hooks.checkpoint.interval": epochs,
            "randomness.seed": seed,
        }
    )
    for helper in ("classes", "dataset"):
        config.pop(helper)
    return config

"""Train the small detector on given labels of a real set, once."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from mmengine.config import Config

from benchmarks.detectors import train
from benchmarks.real.labels import Labels, write_split

BATCH = {"sonar": 2, "nwpu": 1, "simd": 1}  # So that a step sees about as many pixels in each.


def trained(
    folder: Path,
    images: Path,
    labels: Mapping[str, Labels],
    classes: Sequence[str],
    iterations: int,
    seed: int,
    overrides: Mapping[str, object] | None = None,
) -> tuple[Path, Path]:
    """The config and the checkpoint. ``images`` is the set's folder, and ``labels`` go by split."""
    config = Config.fromfile(str(Path(__file__).with_name("detector.py")))
    for split, own in labels.items():
        if not (folder / "config.py").exists():
            write_split(own, folder / split)
        config[f"{split}_dataloader"].dataset.update(
            data_root=None,
            ann_file=str(folder.resolve() / split),
            data_prefix=dict(img_path=str(images.resolve() / split / "images")),
            metainfo=dict(classes=tuple(classes)),
        )
    config.test_dataloader = config.val_dataloader
    config.train_dataloader.batch_size = BATCH[images.name]
    config.model.roi_head.bbox_head.num_classes = len(classes)
    config.train_cfg.max_iters, config.randomness = iterations, dict(seed=seed)
    config.merge_from_dict(dict(overrides or {}))
    return train(config, folder)

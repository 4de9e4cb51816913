"""A complete MMRotate config for a drawn airfield."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from mmengine.config import Config

LOAD = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
]
FLIP = dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"])
KEEP_SIZE = dict(type="mmdet.Resize", scale_factor=1.0, keep_ratio=True)
PACK = dict(type="mmdet.PackDetInputs")


def airfield_config(data: Path, classes: Sequence[str], epochs: int, seed: int = 0) -> Config:
    """The small detector on the drawn set in ``data``. It is stock MMRotate, with no hook."""

    def loader(split: str, pipeline: list[Any]) -> dict[str, Any]:
        dataset = dict(
            data_root=str(data.resolve()),
            ann_file=f"{split}/annfiles/",
            data_prefix=dict(img_path=f"{split}/images/"),
            metainfo=dict(classes=tuple(classes)),
            pipeline=pipeline,
        )
        return dict(batch_size=4, num_workers=0, persistent_workers=False, dataset=dataset)

    config = Config.fromfile(str(Path(__file__).with_name("detector.py")))
    validation = loader("val", [LOAD[0], KEEP_SIZE, *LOAD[1:], PACK])
    config.merge_from_dict(
        {
            "model.roi_head.bbox_head.num_classes": len(classes),
            "train_dataloader": loader("train", [*LOAD, FLIP, PACK]),
            "val_dataloader": validation,
            "test_dataloader": validation,
            "train_cfg": dict(max_epochs=epochs, val_interval=epochs),
            "param_scheduler": [
                dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30),
                dict(type="CosineAnnealingLR", T_max=epochs, convert_to_iter_based=True),
            ],
            "default_hooks.checkpoint": dict(interval=epochs, save_optimizer=False),
            "randomness": dict(seed=seed),
        }
    )
    return config

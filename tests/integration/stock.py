"""Upstream's stock configs, cut down to run for a step on a few small images."""

import json

import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope

from a2e2_mm import Settings
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.plugin.collection import collect_evidence
from tests.integration.conftest import HOOK

FEWER = dict(nms_pre=30, max_per_img=12, score_thr=0.0)
DENSE = dict(
    rtmdet="rotated_rtmdet/rotated_rtmdet_tiny-3x-dota",
    retinanet="rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota",
    fcos="rotated_fcos/rotated-fcos-le90_r50_fpn_1x_dota",
    s2anet="s2anet/s2anet-le90_r50_fpn_1x_dota",
)


def shrink(node):
    """No download, the drawn classes, and few proposals, since an untrained head keeps them all."""
    if isinstance(node, dict):
        changes = dict(FEWER, init_cfg=None, num_classes=len(AIRFIELD.classes), num=16)
        node.update({key: value for key, value in changes.items() if key in node})
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        shrink(child)


def stock(name, folder, datasets):
    (folder / "stock.py").write_text(f"_base_ = {name!r}\n")
    config = Config.fromfile(str(folder / "stock.py"))
    shrink(config.model)
    if config.model.backbone.type.split(".")[-1] == "ResNet" and config.model.get("neck"):
        config.model.backbone.update(depth=18, base_channels=8)
        config.model.neck.in_channels = [8, 16, 32, 64]
    config.merge_from_dict({**HOOK, "work_dir": str(folder), "train_cfg.max_epochs": 1})
    config.merge_from_dict({"train_cfg.val_interval": 1, "default_hooks.checkpoint.interval": 1})
    config.randomness = dict(seed=0)
    for split, dataset in datasets.items():
        loader = config[f"{split}_dataloader"]
        loader.update(num_workers=0, persistent_workers=False, batch_size=2)
        loader.dataset.update(dataset, metainfo=dict(classes=AIRFIELD.classes), indices=2)
        for step in loader.dataset.pipeline:
            step.update({key: (128, 128) for key in ("scale", "size") if key in step})
    return config


def rotated(name, folder, data):
    datasets = {
        split: dict(
            data_root=str(data),
            ann_file=f"{split}/annfiles/",
            data_prefix=dict(img_path=f"{split}/images/"),
        )
        for split in ("train", "val")
    }
    config = stock(f"mmrotate::{name}.py", folder, datasets)
    config.val_evaluator.type = "SerialDOTAMetric"
    return config


def upright(name, folder, data):
    datasets = {}
    for split in ("train", "val"):
        file = write_coco(data / split, folder / f"{split}.json")
        datasets[split] = dict(
            data_root=str(data), ann_file=str(file), data_prefix=dict(img=f"{split}/images/")
        )
    config = stock(f"mmdet::{name}.py", folder, datasets)
    config.val_evaluator.ann_file = datasets["val"]["ann_file"]
    return config


def write_coco(folder, path):
    labels = read_labels([folder], classes=AIRFIELD.classes)
    boxes = np.hstack([labels.corners.min(axis=1), np.ptp(labels.corners, axis=1)]).tolist()
    outlines = labels.corners.reshape(-1, 1, 8).tolist()
    objects = enumerate(zip(labels.image.tolist(), labels.label.tolist(), boxes, outlines), 1)
    content = dict(
        info={},
        categories=[dict(id=n, name=name) for n, name in enumerate(labels.classes)],
        images=[
            dict(id=n, file_name=f"{name}.png", width=192, height=192)
            for n, name in enumerate(labels.image_names)
        ],
        annotations=[
            dict(
                id=n, image_id=i, category_id=c, bbox=b, area=b[2] * b[3], segmentation=s, iscrowd=0
            )
            for n, (i, c, b, s) in objects
        ],
    )
    path.write_text(json.dumps(content))
    return path


def untrained(config, device="cpu"):
    init_default_scope(config.default_scope)
    torch.manual_seed(0)
    model = revert_sync_batchnorm(MODELS.build(config.model))
    model.init_weights()
    return model.to(device).eval()


def evidence_of(config, model, split="val", **options):
    return collect_evidence(config, model, Settings(**options), split, say=lambda _: None)[0]

"""Each detector at its stock size and from its stock config, for a step on a few small images."""

import json

import numpy as np
import pytest
from mmengine.config import Config
from scipy.special import softmax

from a2e2_mm import Evidence, diagnose, diagnose_checkpoint
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.labels.reading import read_labels
from tests.conftest import ROOT
from tests.integration.conftest import HOOK, dumped, runner_for

FEWER = dict(nms_pre=30, max_per_img=12, score_thr=0.0)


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
    config.merge_from_dict({**HOOK, "work_dir": str(folder), "train_cfg.max_epochs": 1})
    config.merge_from_dict({"train_cfg.val_interval": 1, "default_hooks.checkpoint.interval": 1})
    config.randomness = dict(seed=0)
    for split, dataset in datasets.items():
        loader = config[f"{split}_dataloader"]
        loader.update(num_workers=0, persistent_workers=False, batch_size=2)
        loader.dataset.update(dataset, metainfo=dict(classes=AIRFIELD.classes), indices=2)
        for step in loader.dataset.pipeline:
            step.update({"scale": (128, 128)} if "scale" in step else {})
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
    config = stock(f"mmrotate::{name}_r50_fpn_1x_dota.py", folder, datasets)
    config.val_evaluator.type = "SerialDOTAMetric"
    return config


def assert_each_score_is_its_rois(folder, stages):
    evidence = Evidence.load(folder)
    found, logits = evidence.detections, evidence.rois.logits[evidence.detections.roi]
    assert len(evidence.fit.bias_curvature) == stages and len(found.score) > 0
    # Background is left out of the stored logits, and takes the same share of all an RoI's scores.
    foreground = found.score / softmax(logits, axis=1)[np.arange(len(logits)), found.label]
    assert foreground == pytest.approx(
        foreground[np.unique(found.roi, True)[1]][found.roi], rel=1e-4
    )
    assert all(row.bias_variance > 0 for row in diagnose(evidence).classes)


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("oriented_rcnn/oriented-rcnn-le90", 1),
        ("rotated_faster_rcnn/rotated-faster-rcnn-le90", 1),
        ("roi_trans/roi-trans-le90", 2),
        ("gliding_vertex/gliding-vertex-qbox", 1),
    ],
)
def test_rotated_two_stage_detectors_get_a_posterior(name, stages, data, tmp_path, no_figures):
    runner_for(rotated(name, tmp_path, data)).train()
    assert_each_score_is_its_rois(tmp_path, stages)


@pytest.mark.parametrize(
    ("name", "stages"), [("faster_rcnn/faster-rcnn", 1), ("cascade_rcnn/cascade-rcnn", 3)]
)
def test_mmdetection_alone_with_coco_labels(name, stages, data, tmp_path, no_figures):
    datasets = {}
    for split in ("train", "val"):
        file = write_coco(data / split, tmp_path / f"{split}.json")
        datasets[split] = dict(
            data_root=str(data), ann_file=str(file), data_prefix=dict(img=f"{split}/images/")
        )
    config = stock(f"mmdet::{name}_r50_fpn_1x_coco.py", tmp_path, datasets)
    config.val_evaluator.ann_file = datasets["val"]["ann_file"]
    runner_for(config).train()
    assert_each_score_is_its_rois(tmp_path, stages)
    diagnosis = diagnose_checkpoint(
        dumped(config, tmp_path / "c.py"), tmp_path / "epoch_1.pth", tmp_path / "again"
    )
    assert "coco/bbox_mAP" in diagnosis.metrics
    assert "upright" in diagnosis.geometry.size_verdicts_withheld


def write_coco(folder, path):
    labels = read_labels([folder], classes=AIRFIELD.classes)
    boxes = np.hstack([labels.corners.min(axis=1), np.ptp(labels.corners, axis=1)]).tolist()
    objects = enumerate(zip(labels.image.tolist(), labels.label.tolist(), boxes), 1)
    content = dict(
        info={},
        categories=[dict(id=n, name=name) for n, name in enumerate(labels.classes)],
        images=[
            dict(id=n, file_name=f"{name}.png", width=192, height=192)
            for n, name in enumerate(labels.image_names)
        ],
        annotations=[
            dict(id=n, image_id=i, category_id=c, bbox=b, area=b[2] * b[3], iscrowd=0)
            for n, (i, c, b) in objects
        ],
    )
    path.write_text(json.dumps(content))
    return path


def test_a_one_stage_detector_gets_sizes_and_confusion_and_is_told_the_rest(
    data, tmp_path, no_figures
):
    runner_for(rotated("rotated_retinanet/rotated-retinanet-rbox-le90", tmp_path, data)).train()
    diagnosis = diagnose(Evidence.load(tmp_path))
    assert any("no single bias" in note for note in diagnosis.notes)
    assert diagnosis.error_breakdown["missed"] > 0 and diagnosis.classes[0].count > 0


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem
)
def test_our_configs_load_with_the_hook(path):
    config = Config.fromfile(str(path))
    classes = config.train_dataloader.dataset.get("metainfo", dict(classes=range(15)))["classes"]
    assert config.custom_hooks[0]["type"] == "A2E2Hook"
    assert config.model.roi_head.bbox_head.num_classes == len(classes)

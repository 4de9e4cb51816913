"""Each detector from its stock config, for a step on a few small images."""

import numpy as np
import pytest
import torch
from mmengine.config import Config
from scipy.special import expit, softmax

from a2e2_mm import Evidence, diagnose, diagnose_checkpoint
from tests.conftest import ROOT
from tests.integration.conftest import dumped, runner_for
from tests.integration.stock import DENSE, evidence_of, rotated, untrained, upright


def assert_complete(evidence, stages=1):
    assert evidence.run.no_posterior is None
    assert len(evidence.fit.bias_curvature) == stages and len(evidence.detections.score) > 0
    assert all(row.bias_variance > 0 for row in diagnose(evidence).classes)
    assert set(evidence.annotations.split[evidence.annotations.image[evidence.objects.row]]) == {
        "train",
        "val",
    }
    assert evidence.objects.features.shape[1] <= 256


def assert_each_score_is_its_rois(evidence, stages):
    assert_complete(evidence, stages)
    assert len(evidence.objects.row) == len(evidence.annotations.label)
    assert np.isfinite(evidence.objects.regressed).all()
    found, logits = evidence.detections, evidence.rois.logits[evidence.detections.roi]
    # Background is left out of the stored logits, and takes the same share of all an RoI's scores.
    foreground = found.score / softmax(logits, axis=1)[np.arange(len(logits)), found.label]
    assert foreground == pytest.approx(
        foreground[np.unique(found.roi, True)[1]][found.roi], rel=1e-4
    )


def assert_the_hook_changes_no_weight(config):
    hooked = runner_for(config).train()
    config.merge_from_dict(dict(custom_hooks=[], work_dir=f"{config.work_dir}/plain"))
    plain = runner_for(config).train()
    assert all(map(torch.equal, hooked.state_dict().values(), plain.state_dict().values()))
    return hooked, plain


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
    runner_for(rotated(f"{name}_r50_fpn_1x_dota", tmp_path, data)).train()
    assert_each_score_is_its_rois(Evidence.load(tmp_path), stages)


@pytest.mark.parametrize(
    ("name", "stages"), [("faster_rcnn/faster-rcnn", 1), ("cascade_rcnn/cascade-rcnn", 3)]
)
def test_mmdetection_alone_with_coco_labels(name, stages, data, tmp_path, no_figures):
    config = upright(f"{name}_r50_fpn_1x_coco", tmp_path, data)
    runner_for(config).train()
    assert_each_score_is_its_rois(Evidence.load(tmp_path), stages)
    diagnosis = diagnose_checkpoint(
        dumped(config, tmp_path / "c.py"), tmp_path / "epoch_1.pth", tmp_path / "again"
    )
    assert "coco/bbox_mAP" in diagnosis.metrics
    assert "upright" in diagnosis.geometry.size_verdicts_withheld


def test_a_head_that_keeps_state_trains_as_without_the_hook(data, tmp_path, no_figures):
    config = upright("dynamic_rcnn/dynamic-rcnn_r50_fpn_1x_coco", tmp_path, data)
    config.model.train_cfg.rcnn.dynamic_rcnn.update(update_iter_interval=3, iou_topk=1)
    config.train_cfg.max_epochs, config.custom_hooks = 2, [dict(type="A2E2Hook", interval=1)]
    hooked, plain = (model.roi_head for model in assert_the_hook_changes_no_weight(config))
    assert hooked.iou_history == plain.iou_history and len(plain.iou_history) == 2
    assert hooked.bbox_assigner.pos_iou_thr == plain.bbox_assigner.pos_iou_thr
    assert_complete(Evidence.load(tmp_path))


@pytest.mark.parametrize(
    "name", ["grid_rcnn/grid-rcnn_r50_fpn_gn-head_2x", "mask_rcnn/mask-rcnn_r50-caffe-c4_1x"]
)
def test_heads_with_no_regressor_or_a_shared_extractor(name, data, tmp_path):
    config = upright(f"{name}_coco", tmp_path, data)
    config.merge_from_dict(
        {"model.train_cfg.rcnn.sampler.num": 2, "model.test_cfg.rcnn.max_per_img": 2}
    )
    config.merge_from_dict({"model.test_cfg.rpn.max_per_img": 2})
    assert_complete(evidence_of(config, untrained(config)))


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("ms_rcnn/ms-rcnn_r50_fpn_1x", {}, "scores are not those of its classification layer"),
        ("faster_rcnn/faster-rcnn_r50_fpn_soft-nms_1x", {}, "soft-NMS"),
        ("retinanet/retinanet_r50_fpn_1x", {"loss_cls": dict(_delete_=True, type="GHMC")}, "GHMC"),
    ],
)
def test_a_head_that_cannot_be_read_gets_the_rest_and_the_reason(
    name, changes, reason, data, tmp_path
):
    config = upright(f"{name}_coco", tmp_path, data)
    config.merge_from_dict({f"model.bbox_head.{key}": value for key, value in changes.items()})
    config.merge_from_dict({"model.train_cfg.rcnn.sampler.num": 2} if "rcnn" in name else {})
    evidence = evidence_of(config, untrained(config))
    assert evidence.fit is evidence.rois is None and set(evidence.detections.roi) == {-1}
    assert any(reason in note for note in diagnose(evidence).notes)


def test_an_unforeseen_failure_in_the_head_costs_only_the_posterior(config):
    model = untrained(config)
    model.roi_head.loss = lambda *arguments: {}["semantic"]
    evidence = evidence_of(config, model)
    assert "KeyError('semantic')" in evidence.run.no_posterior and len(evidence.detections.score)


@pytest.mark.parametrize("name", DENSE)
def test_one_stage_detectors_get_a_posterior(name, data, tmp_path):
    config = rotated(DENSE[name], tmp_path, data)
    evidence = evidence_of(config, untrained(config))
    assert_complete(evidence)
    assert not evidence.objects.logits[:, -1].any()
    found = evidence.detections
    factor = found.score / expit(evidence.rois.logits[found.roi, found.label])
    # FCOS multiplies the scores of an RoI by its centerness.
    expected = factor[np.unique(found.roi, True)[1]][found.roi] if name == "fcos" else 1
    assert factor == pytest.approx(expected, rel=1e-4)


def test_a_one_stage_detector_trains_as_without_the_hook(data, tmp_path, no_figures):
    config = rotated(DENSE["retinanet"], tmp_path, data)
    config.model.bbox_head.update(stacked_convs=1, feat_channels=32, norm_cfg=dict(type="BN"))
    config.train_cfg.max_epochs = 2  # One running estimate, and one fit.
    assert_the_hook_changes_no_weight(config)
    assert_complete(Evidence.load(tmp_path))
    assert "a2e2:" not in "".join(
        line for log in tmp_path.glob("*/*.log") for line in log.open() if "ERROR" in line
    )


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem
)
def test_our_configs_load_with_the_hook(path):
    config = Config.fromfile(str(path))
    classes = config.train_dataloader.dataset.get("metainfo", dict(classes=range(15)))["classes"]
    assert config.custom_hooks[0]["type"] == "A2E2Hook"
    assert config.model.roi_head.bbox_head.num_classes == len(classes)

import json
import os
import shutil

import numpy as np
import pytest
import torch

from a2e2_mm import A2E2Error, Evidence, Settings, diagnose, diagnose_checkpoint
from a2e2_mm.cli import main
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.runtime import stack
from a2e2_mm.plugin.runtime.checkpoint import read_checkpoint
from a2e2_mm.plugin.runtime.loading import load_config
from tests.cases import dota_line
from tests.integration.conftest import dumped, events_in

HEAD = "model.roi_head.bbox_head"
VAL = "val_dataloader.dataset"
UNLABELLED = [dict(type="mmdet.LoadImageFromFile"), dict(type="mmdet.PackDetInputs", meta_keys=())]


@pytest.fixture
def saved(demo, tmp_path):
    """Saves the demo's weights as a checkpoint of our own."""
    weights, _ = read_checkpoint(demo / "epoch_32.pth", trusted=False)

    def save(name="model.pth", without="?", scale=1, **meta):
        state = {
            k: v * scale if k == "neck.fpn_convs.0.conv.bias" else v
            for k, v in weights.items()
            if without not in k
        }
        torch.save(dict(state_dict=state, meta=meta), tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("checkpoint", "options", "message"),
    [
        (dict(without="fc_reg"), {}, "lacks 2 of the model's weights"),
        (dict(dataset_meta=dict(classes=("car", "van"))), {}, "trained on the classes"),
        ({}, {f"{HEAD}.num_classes": 3}, "differ in their classes"),
        ({}, {"val_dataloader.dataset.data_root": "/absent"}, "val_dataloader does not load"),
        ({}, {"model.backbone.type": "LSKNet"}, "no type named LSKNet is.*custom_imports"),
        ({}, {"val_dataloader.dataset.type": "MySet"}, "no type named MySet is"),
        ({}, {"val_dataloader.sampler.type": "MySampler"}, "no type named MySampler is"),
        ({}, {"val_evaluator.type": "MyMetric"}, "no type named MyMetric is"),
        ({}, {f"{VAL}.metainfo": dict(_delete_=True, CLASSES=("a",))}, "ignores the key 'CLASSES'"),
        ({}, {f"{VAL}.pipeline": UNLABELLED}, "val_dataloader loads no labels"),
        ({}, {f"{VAL}.data_prefix.img_path": "absent"}, "first image of val_dataloader does not"),
    ],
)
def test_a_slip_is_refused_before_the_long_work(
    config, saved, tmp_path, capsys, checkpoint, options, message
):
    with pytest.raises(A2E2Error, match=message):
        diagnose_checkpoint(
            dumped(config, tmp_path / "c.py"),
            saved(**checkpoint),
            tmp_path / "out",
            cfg_options=options,
        )
    assert "Fitting" not in capsys.readouterr().err


def test_a_wrong_path_is_one_line(saved, tmp_path):
    with pytest.raises(SystemExit, match="a2e2: There is no checkpoint at absent"):
        main(["diagnose", "config.py", "absent.pth"])
    with pytest.raises(SystemExit, match="a2e2: There is no config at absent"):
        main(["diagnose", "absent.py", str(saved())])


def test_code_in_a_checkpoint_runs_only_when_trusted(saved, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = saved(note=Payload())
    assert read_checkpoint(path, trusted=False)[0] and not (tmp_path / "ran").exists()
    read_checkpoint(path, trusted=True)
    assert (tmp_path / "ran").exists()


def test_an_old_mmrotate_or_an_mmcv_without_ops_gets_the_install_line(monkeypatch):
    monkeypatch.setattr(stack, "find_spec", lambda name: name != "mmcv._ext")
    with pytest.raises(A2E2Error, match=r"(?s)without its compiled ops.*tools/stack/install"):
        stack.require_stack(rotated=True)
    monkeypatch.setattr("mmrotate.__version__", "0.3.4")
    with pytest.raises(A2E2Error, match=r"(?s)mmrotate is 0\.3\.4.*tools/stack/install"):
        stack.require_stack(rotated=True)


def test_a_stale_or_broken_posterior_is_not_used(config, saved, tmp_path, no_figures):
    def said(checkpoint, name):
        lines = []
        diagnose_checkpoint(
            dumped(config, tmp_path / "c.py"), checkpoint, tmp_path / name, say=lines.append
        )
        return lines[0]

    said(saved(), "first")
    shutil.copy(tmp_path / "first/posterior.npz", tmp_path)
    assert said(saved(), "same").startswith("Reusing")
    assert "is of other weights" in said(saved(scale=1.01), "other")
    os.truncate(tmp_path / "posterior.npz", 999)
    assert "is cut short" in said(saved(), "broken")


def with_class_renamed(config, data, tmp_path, name):
    shutil.copytree(data, tmp_path / "data")
    for path in tmp_path.glob("data/*/annfiles/*"):
        path.write_text(path.read_text().replace("Heron", name))
    for dataset in (config.train_dataloader.dataset, config.val_dataloader.dataset):
        classes = (name, *dataset.metainfo.classes[1:])
        dataset.update(data_root=str(tmp_path / "data"), metainfo=dict(classes=classes))


def test_each_checkpoint_logs_at_its_own_step_with_tags_intact(config, saved, data, tmp_path):
    with_class_renamed(config, data, tmp_path, "A330/300")
    expected = []
    for epoch in (3, 6):
        checkpoint = saved(epoch=epoch, scale=epoch)
        diagnose_checkpoint(dumped(config, tmp_path / "c.py"), checkpoint, tmp_path / "out")
        row = json.loads((tmp_path / "out/diagnosis.json").read_text("utf-8"))["classes"][0]
        expected.append((epoch, pytest.approx(row["bias_variance"])))
    logged = events_in(tmp_path / "out").Scalars("a2e2/bias_variance/A330/300")
    assert [(event.step, event.value) for event in logged] == expected


def test_wrappers_change_neither_sizes_nor_the_fit(config, saved, tmp_path, no_figures):
    plain = diagnose_checkpoint(dumped(config, tmp_path / "a.py"), saved(), tmp_path / "a")
    inner = dict(config.train_dataloader.dataset, type="A2E2Dataset")
    balanced = dict(type="ClassBalancedDataset", oversample_thr=2.0, dataset=inner)
    repeated = dict(type="RepeatDataset", times=3, dataset=inner)
    config.train_dataloader.dataset = dict(type="ConcatDataset", datasets=[balanced, repeated])
    wrapped = diagnose_checkpoint(dumped(config, tmp_path / "b.py"), saved(), tmp_path / "b")
    for ours, theirs in zip(plain.classes, wrapped.classes):
        assert (ours.count, ours.cv, ours.bias_variance) == (
            theirs.count,
            theirs.cv,
            theirs.bias_variance,
        )


def test_validating_on_the_training_images_is_said(config, saved, tmp_path, no_figures):
    config.val_dataloader.dataset.update(
        ann_file="train/annfiles/", data_prefix=dict(img_path="train/images/")
    )
    diagnosis = diagnose_checkpoint(dumped(config, tmp_path / "c.py"), saved(), tmp_path / "out")
    assert any("The splits overlap: 100%" in note for note in diagnosis.notes)
    assert diagnosis.classes[0].count == 9


def test_images_with_no_proposal_give_no_detection(config, saved, tmp_path, no_figures):
    config.model.test_cfg.rpn.min_bbox_size = 1e4
    diagnosis = diagnose_checkpoint(dumped(config, tmp_path / "c.py"), saved(), tmp_path / "out")
    assert diagnosis.error_breakdown["missed"] == 40 == sum(diagnosis.error_breakdown.values())


def test_no_process_is_started_and_progress_is_shown(
    config, saved, tmp_path, monkeypatch, capsys, no_figures
):
    config.val_evaluator.type = "DOTAMetric"
    monkeypatch.setattr("multiprocessing.process.BaseProcess.start", pytest.fail)
    diagnosis = diagnose_checkpoint(dumped(config, tmp_path / "c.py"), saved(), tmp_path / "out")
    assert diagnosis.metrics["dota/mAP"] > 0.3 and "Detecting" in capsys.readouterr().err


@pytest.mark.parametrize("angle_version", ["le90", "le135", "oc"])
def test_sizes_come_from_raw_corners_under_every_angle_convention(config, tmp_path, angle_version):
    lines = (dota_line("Heron", 200 * d, 0, 58, 64, np.radians(d)) for d in (0, 30, 89, 91, 180))
    (tmp_path / "a.txt").write_text("".join(lines))
    config.train_dataloader.dataset.ann_file, config.val_dataloader = str(tmp_path), None
    config.model.roi_head.bbox_head.bbox_coder.angle_version = angle_version
    labels = Examination(
        load_config(dumped(config, tmp_path / "c.py")), Settings(), None, print
    ).annotations
    sides = diagnose(Evidence(labels, Settings(axes="body-wing"))).measurements.sizes.sides
    assert sides == pytest.approx(np.tile([58, 64], (5, 1)), abs=0.02)

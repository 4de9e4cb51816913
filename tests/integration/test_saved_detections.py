"""``evaluate`` on files that MMEngine's and MMRotate's own code writes."""

import numpy as np
import pytest
import torch
from mmengine.evaluator import DumpResults
from mmrotate.evaluation import DOTAMetric
from mmrotate.structures import RotatedBoxes

from a2e2_mm.commands.saved_evidence import read_evidence
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.losses import Prices
from a2e2_mm.measure.matching import match_evidence
from a2e2_mm.measure.overlap import paired_iou
from benchmarks.boxes import random_scenes, write_dota


def save_as_test_py(detections, truth, names, classes, folder, merge=False):
    """``names`` maps each image to its name. The boxes are views, as a head's are."""
    samples = []
    for image, name in names.items():
        own, objects = detections.image == image, truth.image == image
        table = torch.from_numpy(np.column_stack([detections.box[own], detections.score[own]]))
        found = dict(bboxes=table[:, :5], scores=table[:, 5])
        found["labels"] = torch.from_numpy(detections.label[own])
        true = dict(bboxes=torch.from_numpy(truth.box[objects]))
        true["labels"] = torch.from_numpy(truth.label[objects])
        sample = dict(img_id=name + "__1024__0___0" * merge, img_path=f"images/{name}.png")
        samples.append(
            dict(sample, pred_instances=found, gt_instances=true, ignored_instances=true)
        )
    prefix = str(folder / "results")
    formatter = DOTAMetric(
        format_only=True, outfile_prefix=prefix, merge_patches=merge, iou_thr=1.0
    )
    for metric in (DumpResults(str(folder / "out.pkl")), formatter):
        metric.dataset_meta = dict(classes=classes)
        metric.process(None, samples)
        metric.evaluate(len(samples))
    return samples


def prices_of(evidence):
    losses = Prices(match_evidence(evidence)).by_kind(evidence.annotations.classes)
    return np.array([(loss.errors, loss.map_gain) for loss in losses])


def assert_evaluate_agrees_with(run_dir, labels, folder):
    """For a real checkpoint's run: its saved detections give the stock mAP and the same prices."""
    run = Evidence.load(run_dir)
    known, classes = run.annotations.image_names.tolist(), run.annotations.classes
    names = {
        image: known[image] for image in np.flatnonzero(run.annotations.split == run.run.split)
    }
    save_as_test_py(run.detections, run.truth, names, classes, folder)
    for results, given in (("out.pkl", ()), ("results.bbox.json", classes)):
        evidence = read_evidence(labels, folder / results, classes=given)
        assert mean_ap(evidence) == pytest.approx(run.run.metrics["dota/mAP"], abs=1e-6)
        assert prices_of(evidence) == pytest.approx(prices_of(run), abs=1e-6)


@pytest.mark.parametrize("merge", [False, True])
def test_mmrotates_files_give_back_their_detections(tmp_path, merge):
    detections, truth = random_scenes(6, 8, 10, 3)
    detections.image[detections.image == 2] = 1
    names, classes = {image: f"P{image:04}" for image in range(6)}, ("c", "a", "b")
    write_dota(detections, truth, classes, tmp_path)
    save_as_test_py(detections, truth, names, classes, tmp_path, merge)
    for results in ("out.pkl", "results/results.zip" if merge else "results.bbox.json"):
        found = read_evidence(tmp_path / "labels", tmp_path / results, classes=classes).detections
        ours, theirs = (np.argsort(boxes.box[:, 0]) for boxes in (found, detections))
        assert found.label[ours].tolist() == detections.label[theirs].tolist()
        assert found.image[ours].tolist() == detections.image[theirs].tolist()
        assert found.score[ours] == pytest.approx(detections.score[theirs], abs=0.0051)
        assert paired_iou(found.box[ours], detections.box[theirs]).min() > 0.998


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_of_any_precision_and_box_objects_are_read(tmp_path, precision):
    write_dota(*random_scenes(1, 2, 2, 1), ["ship"], tmp_path)
    found = dict(bboxes=RotatedBoxes([[8.0, 9, 4, 2, 0.5]]), labels=torch.tensor([0]))
    found["scores"] = torch.tensor([0.5, 0.75], dtype=precision)[1:]
    dump = DumpResults(str(tmp_path / "out.pkl"))
    dump.process(None, [dict(img_path="P0000.png", pred_instances=found)])
    dump.evaluate(1)
    detections = read_evidence(tmp_path / "labels", tmp_path / "out.pkl").detections
    assert (detections.box.tolist(), detections.score.tolist()) == ([[8, 9, 4, 2, 0.5]], [0.75])

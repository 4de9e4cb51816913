"""The pass over the training images, with the demo's trained detector."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from a2e2_mm import Settings
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.model import fitting
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from tests.conftest import ROOT
from tests.integration.stock import evidence_of, untrained

IMAGES = 8
RESIZE = dict(type="mmdet.Resize", scale=(224, 224), keep_ratio=True)
CROP = dict(type="mmdet.RandomCrop", crop_size=(160, 160))
MOSAIC = dict(type="mmdet.Mosaic", img_scale=(192, 192))


@pytest.fixture(scope="module")
def model(demo):
    return load_model(load_config(demo / "config.py"), demo / "epoch_32.pth", trusted=False)[
        0
    ].cpu()


@pytest.fixture
def train(demo, tmp_path):
    """Some of the demo's training images and labels, for a test to change."""
    for kind in ("images", "annfiles"):
        (tmp_path / "train" / kind).mkdir(parents=True)
        for path in sorted((demo / "data/train" / kind).iterdir())[:IMAGES]:
            shutil.copyfile(path, tmp_path / "train" / kind / path.name)
    return tmp_path / "train"


@pytest.fixture
def small(demo, train):
    config = load_config(demo / "config.py")
    config.train_dataloader.dataset.data_root = str(train.parent)
    config.val_dataloader.dataset.indices = 4
    return config


def distance_to_own_label(evidence):
    corners = evidence.annotations.corners[evidence.objects.row]
    return np.linalg.norm((evidence.objects.regressed - corners).mean(axis=1), axis=1)


def test_batch_size_and_workers_change_nothing(small, model, train):
    for path in sorted((train / "images").iterdir())[::3]:
        Image.open(path).crop((0, 0, 256, 192)).save(path)
    shapes, results = [], []
    handle = model.backbone.register_forward_hook(lambda _, x, y: shapes.append(x[0].shape))
    for batch_size, workers in ((1, 0), (4, 1)):
        small.train_dataloader.update(batch_size=batch_size, num_workers=workers)
        results.append(evidence_of(small, model, None))
    handle.remove()
    assert {shape[::3] for shape in shapes[IMAGES:]} == {(4, 192), (1, 192), (3, 256)}
    one, four = results
    assert four.fit.image_curvature == pytest.approx(one.fit.image_curvature, rel=1e-3, abs=1e-6)
    assert four.fit.weight_variance == pytest.approx(one.fit.weight_variance, rel=1e-3)
    assert four.objects.logits == pytest.approx(one.objects.logits, abs=1e-3)


@pytest.mark.parametrize(
    "steps", [[], [RESIZE, dict(type="RandomRotate", prob=1.0), CROP]], ids=["flip", "all"]
)
def test_each_box_is_followed_through_the_pipeline_and_back(steps, small, model):
    small.train_dataloader.dataset.pipeline[-1:-1] = steps
    small.val_dataloader.dataset.pipeline[1] = RESIZE
    evidence = evidence_of(small, model)
    rows = evidence.objects.row
    assert (np.diff(rows) > 0).all() and (len(rows) < len(evidence.annotations.label)) == bool(
        steps
    )
    assert distance_to_own_label(evidence).max() < 10
    assert np.median(distance_to_own_label(evidence)) < 2


def test_a_transform_can_still_read_the_labels(small, model):
    turn = dict(type="RandomRotate", prob=1.0, rect_obj_labels=list(range(8)))
    small.train_dataloader.dataset.pipeline.insert(-1, turn)
    corners = []
    handle = model.backbone.register_forward_hook(lambda _, x, y: corners.extend(x[0][:, 0, 5, 5]))
    evidence_of(small, model, None)
    handle.remove()
    assert min(corners) > -2  # A free turn would leave black corners.


def test_batch_augmentations_are_left_out(small):
    plain = evidence_of(small, untrained(small), None)
    resize = dict(type="mmdet.BatchSyncRandomResize", random_size_range=(96, 128), interval=1)
    small.model.data_preprocessor.batch_augments = [resize]
    model = untrained(small)
    assert np.array_equal(evidence_of(small, model, None).objects.logits, plain.objects.logits)
    assert len(model.data_preprocessor.batch_augments) == 1


def test_a_mosaic_keeps_only_the_images_own_boxes_and_places_none(small, model):
    inner = small.train_dataloader.dataset
    pack = inner.pipeline.pop()
    mixed = dict(type="mmdet.MultiImageMixDataset", dataset=inner, pipeline=[MOSAIC, pack])
    small.train_dataloader.dataset = mixed
    evidence = evidence_of(small, model, None)
    rows, labels = evidence.objects.row, evidence.annotations.label
    assert len(rows) > IMAGES and (np.diff(rows) > 0).all()
    # Look-alike classes are neighbours in the list.
    assert np.mean(evidence.objects.logits[:, :-1].argmax(axis=1) // 2 == labels[rows] // 2) > 0.7
    assert np.isnan(evidence.objects.regressed).all() and not len(evidence.train_detections.score)


def test_an_object_with_no_label_is_found_where_it_lies(small, model, train):
    removed = []
    for path in sorted((train / "annfiles").iterdir()):
        first, *rest = path.read_text().splitlines(keepends=True)
        path.write_text("".join(rest))
        removed.append(np.array(first.split()[:8], float).reshape(4, 2).mean(axis=0))
    found = evidence_of(small, model, None).train_detections
    sure = found.score > 0.3
    assert found.image[sure].tolist() == list(range(IMAGES)) and set(found.roi) == {-1}
    assert found.box[sure].reshape(-1, 4, 2).mean(axis=1) == pytest.approx(np.array(removed), abs=4)


@pytest.mark.parametrize("part", ["backbone.conv1", "roi_head.bbox_head.shared_fcs.0"])
def test_an_image_with_non_finite_features_is_left_out_and_named(part, small, model):
    small.train_dataloader.batch_size = 4
    whole, calls = evidence_of(small, model, None).fit, []

    def spoil(module, inputs, output):
        if not calls:
            calls.append(output[0].fill_(torch.nan))

    handle = model.get_submodule(part).register_forward_hook(spoil)
    evidence = evidence_of(small, model, None)
    handle.remove()
    fit = evidence.fit
    assert fit.non_finite_images == (evidence.annotations.image_names[0],)
    assert fit.image_curvature == pytest.approx(whole.image_curvature[1:])
    assert fit.bias_curvature[0].diagonal()[:-1] == pytest.approx(
        fit.image_curvature.sum(axis=0)[0]
    )
    assert evidence.annotations.image[evidence.objects.row].min() == 1


def test_a_saved_posterior_brings_the_training_objects(small, model, tmp_path):
    said = []
    first, examination = collect_evidence(small, model, Settings(), say=said.append)
    examination.posterior.save(tmp_path / "posterior.npz")
    again, _ = collect_evidence(small, model, Settings(), saved_in=[tmp_path], say=said.append)
    assert any("Reusing" in line for line in said)
    assert np.array_equal(again.objects.features, first.objects.features)
    assert np.array_equal(again.train_detections.box, first.train_detections.box)


def test_a_posterior_of_format_1_opens():
    posterior = Posterior.load(ROOT / "tests/format_1/posterior.npz")
    assert posterior.objects is None and posterior.fit.non_finite_images == ()


def test_wide_features_keep_their_angles_in_both_splits(small, monkeypatch):
    small.model.roi_head.bbox_head.fc_out_channels = 512
    model = untrained(small)
    monkeypatch.setattr(fitting, "OBJECTS_FOR_BASIS", 64)  # Half of the training images.
    narrow = evidence_of(small, model).objects.features
    monkeypatch.setattr("a2e2_mm.plugin.model.objects.DIRECTIONS", 512)
    wide = evidence_of(small, model).objects.features
    assert (narrow.dtype, narrow.shape[1], wide.shape[1]) == (np.float16, 256, 512)
    unit = [z / np.linalg.norm(z, axis=1, keepdims=True) for z in map(np.float32, (narrow, wide))]
    assert unit[0] @ unit[0].T == pytest.approx(unit[1] @ unit[1].T, abs=0.1)

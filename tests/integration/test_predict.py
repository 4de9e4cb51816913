import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import pyvips
import torch
from mmcv.ops import box_iou_rotated
from mmdet.apis import inference_detector
from mmengine.config import Config

import a2e2_mm
from a2e2_mm import A2E2Error
from a2e2_mm.cli import main
from a2e2_mm.labels.annotations import LabelledImage, collect
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.plugin.data.scene import PixelFormat, Scene, UnreadableImage
from a2e2_mm.plugin.model.held_out import trained_on
from tests.integration.conftest import upstream_tool
from tests.test_picking import forecast_of

SIDE = 192


@pytest.fixture(scope="module")
def detector(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    np.savez(folder / "held_out.npz", header=np.frombuffer(OLD_HEADER, np.uint8))
    made = a2e2_mm.UncertainDetector(demo / "config.py", demo / "epoch_32.pth", folder)
    made.folder = folder
    return made


OLD_HEADER = b'{"format_version": 1, "record": "HeldOut", "fields": {"has_angle": {"value": true}}}'


@pytest.fixture(scope="module")
def images(demo):
    return sorted((demo / "data/val/images").iterdir())


@pytest.fixture(scope="module")
def mosaic(images):
    """Nine validation images, three by three."""
    parts = np.array([cv2.imread(str(path)) for path in images[:9]])
    return parts.reshape(3, 3, SIDE, SIDE, 3).transpose(0, 2, 1, 3, 4).reshape(3 * SIDE, -1, 3)


@pytest.fixture
def predict(detector, monkeypatch):
    """The command's function, on the detector that is already calibrated."""
    name = "a2e2_mm.plugin.uncertain_detector.UncertainDetector"
    monkeypatch.setattr(name, lambda *_, **__: detector)
    return lambda *arguments, **options: a2e2_mm.predict_images("", "", *arguments, **options)


def rows_in(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def share_found(wanted, among, least_score=0.5):
    """Of the confident ``wanted``, the share that ``among`` has with the same class."""
    wanted = wanted[wanted.scores > least_score]
    near = box_iou_rotated(wanted.bboxes, among.bboxes) > 0.5
    return (near & (wanted.labels[:, None] == among.labels)).any(dim=1).float().mean().item()


def test_uncertainty_is_added_and_the_detections_left_as_they_were(detector, images):
    found = detector(images[0], gsd=0.5).pred_instances
    plain = inference_detector(detector.model, str(images[0])).pred_instances
    assert torch.equal(found.bboxes, plain.bboxes) and torch.equal(found.scores, plain.scores)
    parts = found.aleatoric_entropy + found.epistemic_entropy
    assert torch.allclose(found.total_entropy, parts, atol=1e-5)
    assert torch.equal(found.box_margin_m, found.box_margin[:, :4] * 0.5)
    assert (found.runner_up != found.labels).all() and "accept" in found[found.scores > 0.9].action
    assert len(detector(np.zeros((64, 64, 3), np.uint8)).pred_instances.action) < 20
    assert len(detector(np.zeros((30, 700, 3), np.uint8)).pred_instances.action) < 80


def test_a_mosaic_gives_the_detections_of_its_parts(detector, images, mosaic):
    parts = [detector(path).pred_instances for path in images[:9]]
    for number, part in enumerate(parts):
        part.bboxes[:, :2] += torch.tensor([number % 3, number // 3]) * SIDE
    parts, whole = parts[0].cat(parts), detector(mosaic).pred_instances
    assert len(parts[parts.scores > 0.5]) > 50
    assert share_found(parts, whole) > 0.97 and share_found(whole, parts) > 0.97
    same = box_iou_rotated(whole.bboxes, whole.bboxes) > 0.3
    assert (same & (whole.labels[:, None] == whole.labels)).sum() == len(whole)
    assert 0.8 < whole.box_margin.median() / parts.box_margin.median() < 1.25


@pytest.mark.parametrize(
    "name, deepen",
    [
        ("16.tif", lambda pixels: pixels.astype(np.uint16) * 257),
        ("11.png", lambda pixels: pixels.astype(np.uint16) * 4 + 100),
        ("float.tif", lambda pixels: pixels.astype(np.float32) / 255),
        ("plain.bmp", lambda pixels: pixels),
    ],
)
def test_other_depths_give_the_same_detections(detector, images, tmp_path, name, deepen):
    pixels = deepen(cv2.imread(str(images[0])))
    if name.endswith("bmp"):
        cv2.imwrite(str(tmp_path / name), pixels)
    else:
        kind = "rgb16" if pixels.dtype == np.uint16 else "multiband"
        deep = pyvips.Image.new_from_array(pixels[..., ::-1], interpretation=kind)
        deep.write_to_file(str(tmp_path / name))
    found, usual = (detector(path).pred_instances for path in (tmp_path / name, images[0]))
    assert share_found(usual, found) == share_found(found, usual) == 1


@pytest.mark.parametrize("flag", [cv2.IMREAD_COLOR, cv2.IMREAD_UNCHANGED])
def test_a_detector_trained_on_16_bits_gets_them_as_its_pipeline_loads_them(tmp_path, flag):
    path = str(tmp_path / "deep.png")
    cv2.imwrite(path, np.random.default_rng(0).integers(0, 2**14, (40, 60), np.uint16))
    loaded = cv2.imread(path, flag)
    scene = Scene(path, PixelFormat.of(Scene(path).sample(), [loaded]))
    assert np.array_equal(scene.read((0, 0, 60, 40)), loaded)
    tile = scene.for_training((10, 0, 30, 20), tmp_path / "tile")
    assert np.array_equal(cv2.imread(str(tile), flag), loaded[:20, 10:30])


def test_a_stopped_scene_goes_on_from_its_last_row(detector, mosaic, tmp_path, monkeypatch):
    cv2.imwrite(str(path := tmp_path / "scene.png"), mosaic[:, :SIDE])
    detect, calls = detector.detect, []

    def stop_at_the_third(pixels):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return detect(pixels)

    monkeypatch.setattr(detector, "detect", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        detector(path)
    resumed = detector(path).pred_instances
    assert len(calls) == len(detector.tiling.windows((SIDE, 3 * SIDE))) + 1
    assert torch.equal(resumed.bboxes, detector(mosaic[:, :SIDE]).pred_instances.bboxes)


def test_the_command_ranks_first_the_images_that_hold_the_starved_class(
    demo, detector, images, tmp_path, capsys
):
    (tmp_path / "broken.png").write_text("not an image")
    (tmp_path / "cut.png").write_bytes(images[0].read_bytes()[:5000])
    bad, out = [str(tmp_path / "broken.png"), str(tmp_path / "cut.png")], tmp_path / "out"
    shutil.copytree(detector.folder, out)
    shutil.copy(demo / "evidence.npz", tmp_path)
    gains = {name: (0.2, 0.3) if name == "Kiwi" else (0, 0) for name in detector.classes}
    forecast_of(**gains).save(tmp_path)
    options = ["--work-dir", str(out), "--diagnosis", str(tmp_path), "--gsd", "1"]
    model = str(demo / "config.py"), str(demo / "epoch_32.pth")
    main(["predict", *model, *bad, *map(str, images), *options])
    ranked = [row["image"] for row in rows_in(out / "images.csv")]
    labels = (demo / path.replace("images", "annfiles").replace(".png", ".txt") for path in ranked)
    holds = ["Kiwi" in path.read_text() for path in labels]
    assert all(holds[:8]) and np.mean(holds[:19]) > 3 * np.mean(holds[19:])
    summary = json.loads((out / "calibration.json").read_text("utf-8"))
    assert summary["unreadable"] == bad and bad[1] in capsys.readouterr().out
    assert len(list(out.glob("pictures/*"))) == len(holds) == len(images)
    assert all(0.85 <= share <= 0.95 for share in summary["validation"]["coverage"].values())


@pytest.mark.parametrize("tool", ["cvat", "labelme", "dota"])
def test_picked_tiles_are_exported_as_a_training_set(demo, predict, images, mosaic, tmp_path, tool):
    (tmp_path / "pool").mkdir()
    cv2.imwrite(str(tmp_path / "pool/scene.tif"), mosaic[:SIDE].astype(np.uint16) * 8)
    shutil.copy(images[0], tmp_path / "pool/renamed.png")
    survey = predict(tmp_path / "pool", tmp_path / "out", diagnosis=demo, objects=500, export=tool)
    assert [pick.image for pick in survey.picks] == [1] * 3  # The copy has its labels already.
    exported = read_labels([tmp_path / "out/export"], classes=survey.classes)
    assert exported.image_names.tolist() == [f"scene__192__{x}___0" for x in (0, 192, 384)]
    truth = read_labels([demo / f"data/val/annfiles/{images[1].stem}.txt"], classes=survey.classes)
    centres = exported.corners[exported.image == 1].mean(axis=1)
    apart = np.linalg.norm(truth.corners.mean(axis=1)[:, None] - centres, axis=2)
    assert np.mean(apart.min(axis=1) < 5) > 0.8 and len(centres) <= len(truth.label) + 1
    tile = cv2.imread(str(tmp_path / "out/export/images/scene__192__192___0.png"))
    assert np.abs(tile - mosaic[:SIDE, SIDE : 2 * SIDE].astype(int)).mean() < 8


def test_a_later_round_skips_labelled_tiles_and_validation_scenes(
    demo, detector, predict, mosaic, tmp_path, monkeypatch
):
    names = detector.annotations.image_names.astype("U30")
    names[[0, -1]] = "partly__192__192___0", "tested__192__9000___0"
    monkeypatch.setattr(detector, "annotations", replace(detector.annotations, image_names=names))
    paths = [tmp_path / "partly.png", tmp_path / "tested.png"]
    for path, pixels in zip(paths, (mosaic[:SIDE, : 2 * SIDE], mosaic[-SIDE:, : 2 * SIDE])):
        cv2.imwrite(str(path), pixels)
    (only,) = predict(paths, tmp_path / "out", diagnosis=demo, objects=500).picks
    assert (only.image, only.window) == (0, (0, 0, SIDE, SIDE))


def test_a_second_export_leaves_the_first_alone(predict, images, tmp_path):
    predict(images[:2], tmp_path, export="dota")
    predict(images[2], tmp_path, export="dota")
    assert [len(list(tmp_path.glob(f"{n}/*/val*"))) for n in ("export", "export-2")] == [4, 2]


def test_copies_of_training_images_are_not_calibrated_on(demo, tmp_path):
    for kind in ("images", "annfiles"):
        (tmp_path / kind).mkdir()
    for number, path in enumerate(sorted((demo / "data/train/images").iterdir())[:3]):
        cv2.imwrite(str(tmp_path / f"images/{number}.png"), cv2.imread(str(path))[:, ::-1])
        shutil.copy(
            demo / f"data/train/annfiles/{path.stem}.txt", tmp_path / f"annfiles/{number}.txt"
        )
    copies = dict(data_root=str(tmp_path), ann_file="annfiles", data_prefix=dict(img_path="images"))
    with pytest.raises(A2E2Error, match="Every validation image is a copy"):
        a2e2_mm.UncertainDetector(
            demo / "config.py",
            demo / "epoch_32.pth",
            tmp_path / "out",
            cfg_options={"val_dataloader.dataset": copies},
        )


def test_scenes_are_known_by_their_patches_names_and_not_by_equal_numbers():
    train = ["P1__1024__0___0", "P2", "0001"]
    val = ["P1__1024__824___0", "P1", "P2__1024__0___0", "P3__1024__0___0", "0001"]
    splits = [(name, "train") for name in train] + [(name, "val") for name in val]
    annotations = collect(LabelledImage(name, "", [], split=split) for name, split in splits)
    signatures = np.random.default_rng(0).integers(0, 255, (8, 16, 16))
    assert trained_on(annotations, signatures)[3:].tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("name", ["dota_coco", "ssdd", "hrsid"])
def test_stock_pipelines_that_pack_their_labels_run(detector, images, monkeypatch, name):
    stock = Config.fromfile(str(upstream_tool(f"../configs/_base_/datasets/{name}.py")))
    _, resize, *rest = stock.val_pipeline
    steps = [dict(type="mmdet.LoadImageFromNDArray"), dict(resize, scale=(SIDE, SIDE)), *rest]
    usual = detector(images[0]).pred_instances
    monkeypatch.setattr(detector, "_pipeline", type(detector._pipeline)(steps))
    assert torch.equal(detector(images[0]).pred_instances.bboxes, usual.bboxes)


def test_a_scene_past_the_limit_is_refused_unread(tmp_path):
    pyvips.Image.black(100_001, 2).write_to_file(str(tmp_path / "long.tif"))
    with pytest.raises(UnreadableImage, match="over 100,000 pixels"):
        Scene(tmp_path / "long.tif")

import csv

import numpy as np
import pytest
from PIL import Image

from a2e2_mm.commands.correct import correct_labels
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.plugin.data.label_dataset import A2E2Dataset
from tests.label_files import CLASSES, CORNERS, write_set
from tests.test_label_writers import ADDED, TITLES, row


def instances_of(root, ann_file="labels", **options):
    where = dict(data_root=str(root), ann_file=ann_file, data_prefix=dict(img_path="images"))
    dataset = A2E2Dataset(metainfo=dict(classes=CLASSES), **where, **options)
    infos = sorted(map(dataset.get_data_info, range(len(dataset))), key=lambda it: it["img_id"])
    return [info["instances"] for info in infos]


@pytest.mark.parametrize("backend_args", [None, dict(backend="local")])
def test_cvats_rotated_boxes_train_as_rotated(tmp_path, backend_args):
    write_set(tmp_path, "cvat-coco")
    images = instances_of(tmp_path, backend_args=backend_args)
    boxes = [instance["bbox"] for instances in images for instance in instances]
    assert np.array(boxes) == pytest.approx(CORNERS, abs=0.01)


def test_a_corrected_yolo_copy_keeps_its_names_and_background_images(tmp_path):
    labels = read_labels([write_set(tmp_path / "data", "yolo")])
    Image.new("RGB", (8, 8)).save(tmp_path / "data/images/sea.png")
    with (tmp_path / "decisions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([TITLES, row(labels, 2, "missing", "Dry Cargo", ADDED)])
    (copy,) = correct_labels(tmp_path / "decisions.csv", tmp_path / "out").cfg_options.values()
    before, after = (
        [[it["bbox_label"] for it in image] for image in instances_of(tmp_path / "data", ann_file)]
        for ann_file in ("labels", copy)
    )
    assert (before, after) == ([[0, 1], [0], []], [[0, 1], [0, 2], []])

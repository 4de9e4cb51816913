import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from lxml import etree
from PIL import Image

from a2e2_mm import A2E2Error
from a2e2_mm.commands.correct import correct_labels
from a2e2_mm.labels.annotations import collect
from a2e2_mm.labels.export import TOOLS, export_labels
from a2e2_mm.labels.images import with_image_paths
from a2e2_mm.labels.reading import labelled_images, read_labels
from tests.label_files import CLASSES, CORNERS, NUMBERED, STYLES, barge, write_set

TITLES = f"split image label_file line kind label suggested score {NUMBERED} decision".split()
TIGHTER, ADDED = barge(122, 61, 40, 36, 9), barge(150, 30, 100)


def row(labels, index, kind, suggested="", corners=None, decision="accept"):
    image, own = labels.image[index], kind != "missing"
    return [
        "train",
        labels.image_names[image],
        labels.label_files[image],
        labels.line[index] if own else "",
        kind,
        labels.classes[labels.label[index]] if own else "",
        suggested,
        0.9,
        *(corners or labels.corners[index].ravel().round(2).tolist()),
        decision,
    ]


def correct(folder, *rows):
    with (folder / "decisions.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([TITLES, *rows])
    return correct_labels(folder / "decisions.csv", folder / "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def names_of(labels):
    return [labels.classes[label] for label in labels.label]


def read_copy(result, images):
    return collect(labelled_images(result.copies.values(), None, images), CLASSES)


@pytest.mark.parametrize("style", STYLES)
def test_each_kind_of_correction_in_each_format(tmp_path, style):
    folder = write_set(tmp_path / "data", style)
    labels, before = read_labels([folder]), contents(folder)
    result = correct(
        tmp_path,
        row(labels, 0, "wrong-class", "Dry Cargo"),
        row(labels, 1, "loose", "tug", TIGHTER[2:] + TIGHTER[:2]),
        row(labels, 1, "wrong-class", "barge"),
        row(labels, 1, "missing", "tug", ADDED),
        row(labels, 2, "wrong-class", "tug", decision="reject"),
        row(labels, 2, "missing", "tug", ADDED, decision=""),
    )
    copy = read_copy(result, tmp_path / "data/images")
    assert names_of(copy) == ["Dry Cargo", "barge", "tug", "barge"]
    expected = np.array([CORNERS[0], TIGHTER, ADDED, CORNERS[2]])
    assert copy.corners.reshape(-1, 8) == pytest.approx(expected, abs=0.02)
    assert contents(folder) == before
    (path,) = result.copies.values()
    assert result.cfg_options == {"train_dataloader.dataset.ann_file": str(path)}
    assert all((path / name).read_bytes() == before[name] for name in before if name[0] == "b")


@pytest.mark.parametrize("style", STYLES)
def test_a_new_class_changes_no_other_byte(tmp_path, style):
    folder = write_set(tmp_path / "data", style)
    labels = read_labels([folder])
    correct(tmp_path, row(labels, 1, "wrong-class", "BARGE"))
    name, text = min(contents(folder).items())
    old, new = {
        "yolo": (b"\n1 ", b"\n0 "),
        "coco": (b'"category_id": 6', b'"category_id": 5'),
    }.get(style.replace("cvat-", "")[:4], (b"tug", b"barge"))
    assert old in text
    assert next((tmp_path / "out").rglob(name)).read_bytes() == text.replace(old, new)


@pytest.mark.parametrize(
    ("name", "empty"),
    [
        ("a.txt", "gsd:1"),
        ("a.xml", "<annotation/>"),
        ("a.xml", "<annotation><objects>\n</objects></annotation>"),
        ("a.xml", '<annotations><image id="0" name="a.png"/></annotations>'),
        ("a.json", '{"shapes": [ ]}'),
        (
            "a.json",
            '{"images": [{"id": 1, "file_name": "a"}], "categories": [], "annotations": []}',
        ),
    ],
)
def test_boxes_are_added_to_a_file_with_none_and_names_stay_text(tmp_path, name, empty):
    (tmp_path / "labels").mkdir()
    (path := tmp_path / "labels" / name).write_text(empty)
    names = ['=<拖&船> "x"', "Type 2"]
    start = ["val", "a", path, "", "missing", ""]
    rows = [
        [*start, f"'{names[0]}", 1, *ADDED, "accept"],
        [*start, names[1], 1, *TIGHTER, "accept"],
    ]
    copy = read_labels(correct(tmp_path, *rows).copies.values())
    assert names_of(copy) == names
    assert copy.corners.reshape(-1, 8) == pytest.approx(np.array([ADDED, TIGHTER]), abs=0.02)


def test_a_yolo_background_image_gets_a_label_file_and_the_others_stay_in_the_set(tmp_path):
    folder = write_set(tmp_path / "data", "yolo")
    for name in "cd":
        Image.new("RGB", (200, 100)).save(tmp_path / f"data/images/{name}.png")
    added = ["train", "c", folder / "c.txt", "", "missing", "", "tug", 1, *ADDED, "accept"]
    copy = read_copy(correct(tmp_path, added), tmp_path / "data/images")
    assert np.bincount(copy.image, minlength=4).tolist() == [2, 1, 1, 0]
    assert copy.image_names.tolist() == list("abcd")


@pytest.mark.parametrize("separator", [";", "\t", ","])
def test_decisions_survive_a_spreadsheet(tmp_path, separator):
    (tmp_path / "labels").mkdir()
    line = separator.join([*map(str, CORNERS[0]), "007", "0"])
    line = line.replace(".", ",") if separator == ";" else line
    (tmp_path / "labels/0012.txt").write_text(line)
    cells = ["val", "12", tmp_path / "labels/0012.txt", "1,0", "Wrong-Class", "7", "tug", "0,9"]
    cells += [f"{value:.1f}".replace(".", ",") for value in CORNERS[0]] + [" Accept "]
    with (tmp_path / "decisions.csv").open("w", newline="") as file:
        titles = ["my notes", *(title.upper() for title in reversed(TITLES))]
        rows = [["Review, 3 May"], titles, [], ["two\nlines", *reversed(cells)], [""] * 18]
        csv.writer(file, delimiter=separator).writerows(rows)
    correct_labels(tmp_path / "decisions.csv", tmp_path / "out")
    assert (tmp_path / "out/labels/0012.txt").read_text() == line.replace("007", "tug")


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("wrong-class", lambda text: text.replace("barge", "tug")),
        ("wrong-class", lambda text: text.replace("35.18", "38.18")),
        ("wrong-class", lambda text: "\n" + text),
        ("loose", lambda text: text.replace("gsd:0.5", f"gsd:0.5\n{'1 1 9 1 9 9 1 9'} barge 0")),
        ("missing", lambda text: text),
    ],
)
def test_a_label_that_has_changed_since_the_review_is_refused(tmp_path, kind, edit):
    folder = write_set(tmp_path / "data", "dota")
    decision = row(read_labels([folder]), 0, kind, "barge" if kind == "missing" else "tug")
    (folder / "a.txt").write_text(edit((folder / "a.txt").read_text()))
    with pytest.raises(A2E2Error, match=r"decisions.csv, line 2: .*has changed since the review"):
        correct(tmp_path, decision)
    assert not (tmp_path / "out").exists()


def test_unclear_decisions_are_refused(tmp_path):
    labels = read_labels([write_set(tmp_path / "data", "dota")])
    with pytest.raises(A2E2Error, match="line 2: a decision is accept, reject or empty, not 'ok'"):
        correct(tmp_path, row(labels, 0, "wrong-class", "tug", decision="ok"))
    with pytest.raises(A2E2Error, match="line 3: an earlier row corrects this label"):
        correct(tmp_path, *(row(labels, 0, "wrong-class", name) for name in CLASSES[1:]))
    with pytest.raises(A2E2Error, match="No row of"):
        correct(tmp_path, row(labels, 0, "wrong-class", "tug", decision="reject"))


@pytest.mark.parametrize("work_dir", ["data", "data/labels", "data/labels/corrected"])
def test_the_copy_cannot_land_on_the_originals(tmp_path, work_dir):
    folder = write_set(tmp_path / "data", "dota")
    correct(tmp_path, row(read_labels([folder]), 0, "wrong-class", "tug"))
    with pytest.raises(A2E2Error, match="must stay as they are"):
        correct_labels(tmp_path / "decisions.csv", tmp_path / work_dir)


def test_each_split_gets_its_own_copy(tmp_path):
    folders = [write_set(tmp_path / split, "dota") for split in ("train", "val")]
    rows = [row(read_labels([folder]), 0, "wrong-class", "tug") for folder in folders]
    rows[1][0] = "val"
    assert correct(tmp_path, *rows).cfg_options == {
        f"{split}_dataloader.dataset.ann_file": str(tmp_path / "out" / split / "labels")
        for split in ("train", "val")
    }


@pytest.mark.parametrize("tool", TOOLS)
def test_an_export_reads_back_as_it_was(tmp_path, tool):
    labels = with_image_paths(read_labels([write_set(tmp_path / "data", "dota")], classes=CLASSES))
    skewed = [10, 10, 60, 12, 50, 40, 15, 30]
    corners = np.reshape([barge(50, 50, 200), skewed, CORNERS[2]], (3, 4, 2))
    labels = replace(labels, corners=corners, label=np.array([2, 1, 0]))
    export_labels(labels, [0], tool, tmp_path / "out")
    back = with_image_paths(read_labels([tmp_path / "out"], classes=CLASSES))
    assert back.unread == ()
    assert back.label.tolist() == [2, 1]
    assert back.corners == pytest.approx(corners[:2], abs=0.02)
    assert back.image_paths.tolist() == [str(tmp_path / "out/images/a.png")]


@pytest.mark.parametrize("tool", ["cvat", "labelme"])
def test_an_export_keeps_crowds_and_images_of_one_name_apart(tmp_path, tool):
    labels = with_image_paths(read_labels([write_set(tmp_path / "data", "dota")]))
    crowd = np.array([False, True, False])
    labels = replace(labels, crowd=crowd, ignored=crowd, image_names=np.array(["a", "a"]))
    export_labels(labels, [0, 1], tool, tmp_path / "out")
    back = read_labels([tmp_path / "out"])
    assert (back.image_names.tolist(), back.crowd.tolist()) == (["1_a", "a"], [False, False, True])


def test_exports_have_the_fields_that_the_tools_need(tmp_path):
    labels = with_image_paths(read_labels([write_set(tmp_path / "data", "dota")]))
    for tool in ("cvat", "labelme"):
        export_labels(labels, [0], tool, tmp_path / tool)
    box = etree.parse(str(tmp_path / "cvat/annotations.xml")).find("image/box")
    values = [float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr", "rotation", "occluded")]
    assert values == pytest.approx([30, 45, 70, 55, 30, 0], abs=0.02)
    content = json.loads((tmp_path / "labelme/images/a.json").read_text())
    keys = "imagePath", "imageWidth", "imageHeight", "imageData"
    assert [content[key] for key in keys] == ["a.png", 200, 100, None]

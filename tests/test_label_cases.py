"""Labels as tools and data sets write them, which once were misread."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from a2e2_mm import A2E2Error, diagnose_labels
from a2e2_mm.labels import annotations, reading
from a2e2_mm.labels.annotations import Box, LabelledImage, collect
from a2e2_mm.labels.images import with_image_paths
from a2e2_mm.labels.patches import first_sightings, scenes_of
from a2e2_mm.labels.reading import read_labels, with_lines
from tests.cases import dota_line, write_fleet
from tests.label_files import CORNERS, STYLES, barge, bndbox, pairs, write_set
from tests.test_label_formats import coco, read

UPRIGHT = bndbox(barge(50, 50, 0))
HULL = [0, 0, 80, 60, 92, 44, 60, 20, 12, -16]  # Five points, in a rectangle of 100 by 20.


def voc(*objects):
    items = "".join(f"\n<object><name>barge</name>{inside}</object>" for inside in objects)
    return f"<annotation>{items}</annotation>"


def cvat(shapes):
    return f'<annotations><image name="a.jpg">\n{shapes}</image></annotations>'


def labelme(*shapes):
    return json.dumps(dict(shapes=[dict(label="barge", **shape) for shape in shapes]))


def sides(labels):
    return np.sort(np.linalg.norm(np.diff(labels.corners[:, :3], axis=1), axis=2))[:, ::-1]


@pytest.mark.parametrize("style", STYLES)
def test_every_tool_gives_the_same_oriented_boxes(tmp_path, style):
    write_set(tmp_path, style)
    labels = with_image_paths(read_labels([tmp_path]))
    assert labels.corners.reshape(-1, 8) == pytest.approx(CORNERS, abs=0.01)
    assert (labels.classes, labels.label.tolist()) == (("barge", "tug"), [0, 1, 0])
    assert labels.image_paths.tolist() == [str(tmp_path / f"images/{name}.png") for name in "ab"]
    assert labels.unread == ()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", coco(bbox=[0, -16, 92, 76], segmentation=[HULL])),
        ("a.json", coco(bbox=[0, -16, 92, 76], segmentation=[HULL[:6], HULL[4:]])),
        ("a.json", coco(bbox=[0, -16, 92, 76], polygon=pairs(HULL))),
        ("a.json", labelme(dict(points=pairs(HULL)))),
        (
            "a.xml",
            cvat(f'<polygon label="b" points="{";".join(f"{x},{y}" for x, y in pairs(HULL))}"/>'),
        ),
        ("a.xml", cvat('<ellipse label="b" cx="0" cy="0" rx="50" ry="10" rotation="20"/>')),
        (
            "a.xml",
            voc(
                UPRIGHT
                + "".join(
                    f"<X{n}>{x}</X{n}><Y{n}>{y}</Y{n}>" for n, (x, y) in enumerate(pairs(HULL), 1)
                )
            ),
        ),
    ],
)
def test_an_outline_gives_the_smallest_rectangle_around_it(tmp_path, name, text):
    assert sides(read(tmp_path, name, text))[0] == pytest.approx([100, 20])


@pytest.mark.parametrize(
    ("name", "text", "field"),
    [
        ("a.xml", voc(f"{UPRIGHT}<theta>0.5</theta>"), "theta"),
        ("a.xml", voc(UPRIGHT.replace("</bndbox>", "<r>30</r></bndbox>")), "bndbox"),
        ("a.xml", voc(UPRIGHT.replace("<bndbox>", '<bndbox angle="30">')), "angle"),
        ("a.xml", voc(f"{UPRIGHT}<umriss>1 2 3 4 5 6 7 8</umriss>"), "umriss"),
        (
            "a.xml",
            voc("<robndbox><cx>1</cx><cy>1</cy><w>4</w><h>2</h><angle>30</angle></robndbox>"),
            "radians",
        ),
        (
            "a.xml",
            cvat(
                '<box label="b" xtl="0" ytl="0" xbr="4" ybr="2">'
                '<attribute name="yaw">9</attribute></box>'
            ),
            "yaw",
        ),
        ("a.json", coco(bbox=[0, 0, 4, 2], angle=30), "angle"),
        ("a.json", coco(bbox=[0, 0, 4, 2], rbox=[2, 1, 4, 2, 0.5]), "rbox"),
        ("a.json", coco(bbox=[0, 0, 4, 2], attributes=dict(Heading="30")), "Heading"),
        ("a.json", coco(bbox=[0, 0, 4, 2, 0.5]), "a fifth"),
        (
            "a.json",
            labelme(dict(points=[[0, 0], [4, 2]], shape_type="rectangle", direction=0.5)),
            "direction",
        ),
        ("a.txt", "barge 1 2 3 4 5 6 7 8 30 1 2 40 10", "layout expected is 'x1 y1"),
        ("a.txt", "1 2 3 4 5 6 7 8 30 1 2 40 10", "layout expected is 'x1 y1"),
        ("a.txt", "(563,478),(630,573),1", "layout expected is 'x1 y1"),
        ("a.txt", "0 0.5 0.5 0.2 0.1 30", "An angle or a score"),
    ],
)
def test_an_orientation_that_cannot_be_read_is_refused_and_never_dropped(
    tmp_path, name, text, field
):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(A2E2Error, match=rf"a\.\w+, \w+ \d: .*{field}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", voc(f"<part><name>bow</name>{bndbox(HULL)}</part>{UPRIGHT}<angle>0</angle>")),
        ("a.xml", voc(f"{UPRIGHT}<pose>Left</pose><date>2024-05-06 10:30:11</date>")),
        ("a.json", coco(bbox=[30, 45, 40, 10], keypoints=[1] * 9, attributes=dict(rotation=0))),
        ("a.json", labelme(dict(points=[[70, 55], [30, 45]], shape_type="Rectangle "))),
        ("a.txt", "0 0.25 0.5 0.2 0.1"),
    ],
)
def test_an_upright_box_is_read_as_one(tmp_path, name, text):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.png")
    assert read(tmp_path, name, text).corners.ravel() == pytest.approx(barge(50, 50, 0))


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("a.xml", voc(UPRIGHT, "<point><x>5</x><y>6</y></point>"), "a.xml, line 3"),
        (
            "a.xml",
            cvat('<box label="b" xtl="0" ytl="0" xbr="4" ybr="2"/><tag/>\n<points/>'),
            "a.xml, line 3",
        ),
        (
            "a.json",
            labelme(dict(points=pairs(HULL)), dict(points=[[1, 2]], shape_type="point")),
            "a.json, annotation 2",
        ),
    ],
)
def test_an_object_that_is_no_box_is_named(tmp_path, name, text, place):
    labels = read(tmp_path, name, text)
    assert len(labels.label) == 1
    assert [note.partition(":")[0] for note in labels.unread] == [str(tmp_path / place)]


def test_every_folder_is_read_or_named(tmp_path):
    write_set(tmp_path / "elsewhere", "shiprs")
    files = {
        "val/c.xml": voc(UPRIGHT),
        "val/d.xml": "<ships><ship x='1'/></ships>",
        "more/e.txt": dota_line("barge", 9, 9, 40, 10),
        "nwpu/f.txt": "(563,478),(630,573),1",
        "lists/train.txt": "a\nb\n",
        "README.roboflow.txt": "1 2 3 4 5 6",
        "g.geojson": "{}",
    }
    for name, text in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_text(text)
    (tmp_path / "set/train").symlink_to(tmp_path / "elsewhere/labels")
    labels = read_labels([tmp_path / "set"])
    assert sorted(labels.image_names) == list("abce")
    named = [note.partition(":")[0] for note in labels.unread]
    assert named == [
        str(tmp_path / "set" / name) for name in ("g.geojson", "nwpu/f.txt", "val/d.xml")
    ]
    assert "the format is dota" in " ".join(read_labels([tmp_path / "set"], "rolabelimg").unread)


def test_upright_and_oriented_folders_of_one_set_need_a_choice(tmp_path):
    (write_set(tmp_path, "mar20") / "empty.xml").write_text(voc())
    (tmp_path / "horizontal").mkdir()
    (tmp_path / "horizontal/a.xml").write_text(voc(UPRIGHT))
    with pytest.raises(A2E2Error, match="several formats"):
        read_labels([tmp_path])
    assert read_labels([tmp_path], "mar20").image_names.tolist() == ["a", "b", "empty"]


def test_a_crowd_is_marked(tmp_path):
    labels = read(
        tmp_path, "a.json", coco(bbox=[0, 0, 9, 9], iscrowd=1, segmentation=dict(counts=[1]))
    )
    assert labels.crowd.tolist() == labels.ignored.tolist() == [True]


def test_numbers_as_dota_classes_are_not_taken_for_yolo(tmp_path):
    assert read(tmp_path, "a.txt", "35 36 70 56 65 64 30 44 7").classes == ("7",)


def test_a_yolo_image_with_no_label_file_is_an_image_with_no_object(tmp_path):
    folder = write_set(tmp_path, "yolo")
    Image.new("RGB", (8, 8)).save(tmp_path / "images/sea.png")
    assert read_labels([folder]).image_names.tolist() == ["a", "b", "sea"]
    assert read_labels([folder / "a.txt"]).image_names.tolist() == ["a"]


def test_copies_of_one_image_are_one_scene_in_any_split():
    images = [
        LabelledImage(
            name,
            "",
            [Box(kind, barge(50 * n + shift, 9, shift), 0, n) for n, kind in enumerate(kinds)],
            split=split,
        )
        for name, kinds, shift, split in (
            ("a_jpg.rf.0f", "xyx", 0, "train"),
            ("b_jpg.rf.1f", "x", 0, "train"),
            ("a_jpg.rf.2f", "xxy", 70, "train"),
            ("a_jpg.rf.3f", "y", 20, "val"),
        )
    ]
    labels = collect(images)
    scenes = scenes_of(labels.image_names)
    assert scenes.of_image.tolist() == [0, 1, 0, 0]
    assert first_sightings(labels, scenes).tolist() == [0, 1, 2, 3, 0, 2, 1, 1]


def test_hrscs_zoom_level_is_no_gsd(tmp_path):
    assert np.isnan(read_labels([write_set(tmp_path, "hrsc")]).gsd).all()


def test_one_gsd_sets_the_unit_and_does_not_vouch_for_the_scale(tmp_path):
    gsds = np.linspace(0.3, 0.8, 30)
    write_fleet(tmp_path, {"a": (60, 50), "b": (60, 50)}, scale=lambda image: 1 / gsds[image])
    one = diagnose_labels(tmp_path, gsd=0.5)
    assert one.geometry.unit == "m" and one.verdicts == []
    assert "scale may vary" in one.geometry.size_verdicts_withheld
    assert "--gsd with a table" in one.geometry.size_verdicts_withheld
    table = {f"image{image}": gsd for image, gsd in enumerate(gsds)}
    assert diagnose_labels(tmp_path, gsd=table).geometry.size_verdicts_withheld is None


@pytest.mark.parametrize("gsd", ["1e300", 1e-300, {"a": 1e300}])
def test_an_absurd_gsd_is_refused(tmp_path, gsd):
    with pytest.raises(A2E2Error, match="a GSD is from"):
        diagnose_labels(write_set(tmp_path, "dota"), gsd=gsd)


@pytest.mark.parametrize("edges", [(40, 10), (10, 40)])
def test_a_hull_is_the_body_whichever_edge_comes_first(tmp_path, edges):
    lines = (dota_line("barge", 50 * n, 50, *edges, angle=n * math.pi / 7) for n in range(6))
    (tmp_path / "a.txt").write_text("gsd:0.5\n" + "".join(lines))
    diagnosis = diagnose_labels(tmp_path)
    assert diagnosis.geometry.axes == "body-wing"
    assert diagnosis.classes[0].size_mean == pytest.approx((20, 5), abs=0.01)


@pytest.mark.parametrize("style", ["dota", "shiprs", "coco", "labelme", "cvat"])
def test_too_many_boxes_are_refused_before_any_is_parsed(tmp_path, monkeypatch, style):
    for module in (annotations, reading):
        monkeypatch.setattr(module, "MAX_BOXES", 0)
    monkeypatch.setattr(reading, "images_of", None)
    with pytest.raises(A2E2Error, match="boxes, which is the limit"):
        read_labels([write_set(tmp_path, style)])


def test_stacked_boxes_take_memory_in_line_with_their_number():
    jitter = np.random.default_rng(0).uniform(0, 1, (2, 8000, 8))
    labels = collect(
        LabelledImage(f"P1__1024__{left}___0", "", [("barge", box, 0, 1) for box in boxes.tolist()])
        for left, boxes in zip((0, 1), jitter + CORNERS[0])
    )
    tracemalloc.start()
    first = first_sightings(labels, scenes_of(labels.image_names))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(first)) == 8000 and peak < 20e6


@pytest.mark.parametrize("style", ["coco", "mar20"])
def test_boxes_from_another_reader_get_their_lines(tmp_path, style):
    labels = read_labels([write_set(tmp_path, style)])
    boxes = [Box("x", CORNERS[row].round().tolist(), 0, 0) for row in (1, 0)]
    found, lost = with_lines(LabelledImage(name, labels.label_files[0], boxes) for name in "az")
    assert [box[3] for box in found.boxes] == labels.line[[1, 0]].tolist()
    assert lost.label_file == ""

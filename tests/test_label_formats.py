import json

import numpy as np
import pytest
from PIL import Image

from a2e2_mm import A2E2Error
from a2e2_mm.labels import annotations
from a2e2_mm.labels.reading import read_labels

CORNERS = [10.0, 20.0, 70.0, 20.0, 70.0, 60.5, 10.0, 60.5]
LINE = "10 20 70 20 70 60.5 10 60.5"
POINTS = "".join(f"<point>{x},{y}</point>" for x, y in np.reshape(CORNERS + CORNERS[:2], (5, 2)))
NAMED = "".join(
    f"<x_{corner}>{x}</x_{corner}><y_{corner}>{y}</y_{corner}>"
    for corner, (x, y) in zip(
        ("left_top", "right_top", "right_bottom", "left_bottom"), np.reshape(CORNERS, (4, 2))
    )
)


def gaofen(points=POINTS, name="A330"):
    item = (
        f"<object><possibleresult><name>{name}</name></possibleresult>\n<points>{points}</points>"
    )
    return f"<annotation><objects>\n{item}</object></objects></annotation>"


def coco(**fields):
    return json.dumps(
        dict(
            images=[dict(id=7, file_name="a.png")],
            categories=[dict(id=3, name="A330")],
            annotations=[dict(image_id=7, category_id=3, **fields)],
        )
    )


def read(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return read_labels([folder], **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", f"{LINE} A330 0\n"),
        ("a.txt", f"{LINE} A330"),
        ("a.TXT", f"\ufeffimagesource:GoogleEarth\r\ngsd:null\r\n\r\n{LINE} A330 0 \r\n\r\n"),
        ("a.txt", f"{LINE} A330 0".replace(" ", "\t")),
        ("a.txt", f"{LINE} A330 0".replace(" ", ",")),
        ("a.txt", f"{LINE} A330 0".replace(" ", ";").replace(".", ",")),
        ("a.txt", f"Apron survey\nx1 y1 x2 y2 x3 y3 x4 y4 class difficulty\n{LINE} A330 0\n"),
        ("a.xml", gaofen()),
        ("a.xml", f"<a><object><name>A330</name><robndbox>{NAMED}</robndbox></object></a>"),
        (
            "a.xml",
            "<annotation><object><name>A330</name><robndbox><cx>40</cx><cy>40.25</cy><w>60</w>"
            "<h>40.5</h><angle>0</angle></robndbox></object></annotation>",
        ),
        (
            "a.xml",
            "<HRSC_Image><HRSC_Object><Class_ID>A330</Class_ID><mbox_cx>40</mbox_cx><mbox_cy>40.25"
            "</mbox_cy><mbox_w>60</mbox_w><mbox_h>40.5</mbox_h><mbox_ang>0</mbox_ang>"
            "</HRSC_Object></HRSC_Image>",
        ),
        ("a.json", coco(segmentation=[CORNERS], bbox=[0, 0, 1, 1])),
        ("a.json", coco(bbox=[10, 20, 60, 40.5])),
    ],
)
def test_every_format_and_way_of_saving_gives_the_same_box(tmp_path, name, text):
    labels = read(tmp_path, name, text)
    assert labels.classes == ("A330",)
    assert labels.image_names.tolist() == ["a"]
    assert labels.corners.ravel().tolist() == CORNERS


def test_yolo_takes_its_names_and_pixels_from_beside_the_labels(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    (tmp_path / "data.yaml").write_text("names: [ship, A330]")
    shares = " ".join(map(str, np.divide(CORNERS, [200, 100] * 4)))
    (tmp_path / "labels/a.txt").write_text(f"1 {shares}\n")
    with pytest.raises(A2E2Error, match="need the image's size"):
        read_labels([tmp_path])
    Image.new("RGB", (200, 100)).save(tmp_path / "images/a.png")
    labels = read_labels([tmp_path])
    assert labels.classes == ("A330",)
    assert labels.corners.ravel() == pytest.approx(CORNERS)


@pytest.mark.parametrize(
    ("typed", "classes"),
    [
        ("boeing737", ("Boeing737", "A330")),
        ("Dry Cargo Ship", ("Dry Cargo Ship",)),
        ("dry-cargo-ship", ("Dry Cargo Ship",)),
        ("Boeing 737", ("Boeing 737",)),
        ("波音737", ("波音737",)),
        ("A330", "A330"),
    ],
)
def test_an_unambiguous_name_is_understood(tmp_path, typed, classes):
    labels = read(tmp_path, "a.txt", f"{LINE} {typed} 0\n", classes=classes)
    assert labels.label.tolist() == [0]
    assert len(labels.classes[0]) > 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", f"{LINE} A330 0\n1 2 3 4 A330\n", r"a.txt, line 2: the line is short"),
        ("a.txt", f"{LINE} A330 0\n{LINE.replace('70', '7O')} A330 0", r"line 2: '7O' is not a"),
        ("a.txt", f"{LINE.replace('70', 'nan')} A330 0", r"a.txt, line 1: .*NaN"),
        (
            "a.txt",
            f"\n{LINE} A33O 0",
            r"a.txt, line 2: unknown class 'A33O'.*nearest name is 'A330'",
        ),
        ("a.xml", gaofen()[:-5], r"a.xml, line 3: broken XML"),
        ("a.xml", gaofen("<point>1,2</point>"), r"a.xml, line 2: the object has only a point"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x "A330">]>' + gaofen(name="&x;"), "are not expanded"),
        ("a.json", coco(bbox=[1, 2, 3, 4]).replace('"A330"', "null"), "None is no class name"),
        ("a.json", coco(bbox=[1, 2, 3]), r"a.json, annotation 1: .*four numbers"),
        ("a.json", coco(bbox=[1, 2, 3, 4])[:-2], r"a.json, line 1: broken JSON"),
    ],
)
def test_bad_input_gets_file_line_and_cause(tmp_path, name, text, message):
    with pytest.raises(A2E2Error, match=message):
        read(tmp_path, name, text, classes=("A330", "ship"))


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    (tmp_path / "a.xml").write_text(gaofen())
    with pytest.raises(A2E2Error, match="several formats"):
        read(tmp_path, "a.txt", f"{LINE} ship 0")
    assert read_labels([tmp_path], "dota").classes == ("ship",)


def test_more_classes_than_the_limit_are_refused(tmp_path):
    lines = "".join(f"{LINE} type{n} 0\n" for n in range(annotations.MAX_CLASSES + 1))
    with pytest.raises(A2E2Error, match="the limit is"):
        read(tmp_path, "a.txt", lines)

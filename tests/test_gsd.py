import numpy as np
import pytest

from a2e2_mm import A2E2Error, diagnose_labels
from tests.cases import dota_line, write_fleet


@pytest.fixture
def labels(tmp_path):
    folder = tmp_path / "labels"
    folder.mkdir()
    for name in ("P1", "机场2"):
        (folder / f"{name}.txt").write_text(dota_line("A330", 0, 0, 100, 80))
    return folder


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gsd.csv", "P1,0.5\n机场2,0.7\n"),
        ("gsd.csv", "\ufeffimage,gsd\r\nP1.png,0.5\r\n\r\n机场2.tif,0.7\r\n,\r\n"),
        ("gsd.csv", "Resolutions 2026\nImage;GSD\np1;0,5\n机场2;0,7\n"),
        ("gsd.tsv", "gsd\tsensor\tfile\n0.5\tGF2\tP1\n0.7\tGF2\t机场2\n"),
        ("gsd.csv", 'image,gsd\n"P1","0,5"\n"机场2","0,7"\n'),
        ("gsd.csv", "image,GSD (cm/px)\nP1,50\n机场2,7e1\n"),
        ("gsd.csv", "image;gsd [cm]\nP1;0,5 m\n机场2;70\n"),
        ("gsd.csv", "P1,0.5 m\n机场2,70cm\n"),
        ("gsd.json", '[{"image": "P1", "gsd_mm": 500}, {"image": "机场2", "gsd_mm": 700}]'),
        ("gsd.json", '{"P1": 0.5, "机场2": "0.7"}'),
        ("gsd.json", '[{"image": "P1", "gsd": 0.5}, {"image": "机场2", "gsd": 0.7}]'),
    ],
)
def test_a_table_as_people_save_it(labels, name, text):
    table = labels.parent / name
    table.write_bytes(text.encode())
    diagnosis = diagnose_labels(labels, gsd=table)
    assert diagnosis.geometry.unit == "m"
    assert diagnosis.classes[0].size_mean == pytest.approx((60, 48), abs=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q1,0.5\n", "matches no image"),
        ("P1,0.5\nP1,0.6\n", "line 2: P1 has two GSDs"),
        ("P1,0.5\nP2,fine\n", "line 2: 'fine' is not a finite number"),
        ("image,gsd\nP1,#N/A!\nP2,0.5\n", "line 2: '#n/a!' is not a finite number"),
        ("P1,-0.5\n", "cannot be negative"),
        ("P1,0,5\n", "more columns"),
    ],
)
def test_a_bad_table_names_its_cause(labels, text, message):
    (labels.parent / "gsd.csv").write_text(text)
    with pytest.raises(A2E2Error, match=message):
        diagnose_labels(labels, gsd=labels.parent / "gsd.csv")


def test_unknown_scales_are_named_and_never_pooled_with_metres(tmp_path):
    headers = ["gsd:0.81\n", "gsd:0.536\n", "gsd:0.0\n", "gsd:null\n", ""]
    scales = [1 / 0.81, 1 / 0.536, 5, 5, 5]
    write_fleet(tmp_path, {"A330": (60, 50)}, 5, scales.__getitem__, headers.__getitem__)
    diagnosis = diagnose_labels(tmp_path)
    assert diagnosis.geometry.unknown_scale_images == ["image2", "image3", "image4"]
    assert diagnosis.classes[0].count == 6
    assert diagnosis.classes[0].size_mean == pytest.approx((60, 50), rel=0.05)


def test_patches_take_their_scenes_gsd_and_share_their_objects(tmp_path):
    patches, originals = tmp_path / "patches", tmp_path / "originals"
    files = {
        patches / "apron7.txt": dota_line("A330", 50, 50, 60, 50),
        patches / "P1__1024__0___0.txt": dota_line("A330", 900, 50, 120, 100),
        patches / "P1__1024__824___0.txt": dota_line("A330", 76, 50, 120, 100),
        patches / "P1__682__824___0.txt": dota_line("A330", 76, 50, 120, 100),
        originals / "P1.txt": "gsd:0.5\n",
        originals / "apron7.txt": "gsd:1\n",
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    (row,) = diagnose_labels(patches, gsd=originals).classes
    assert row.count == 2
    assert row.size_mean == pytest.approx((60, 50), abs=0.01)


def test_one_gsd_for_all_changes_neither_bc_nor_cv(tmp_path):
    write_fleet(tmp_path, {"a": (60, 50), "b": (62, 50)})
    pixels, metres = diagnose_labels(tmp_path), diagnose_labels(tmp_path, gsd=0.3)
    assert metres.pairs[0].bc == pytest.approx(pixels.pairs[0].bc)
    assert np.array(metres.classes[0].cv) == pytest.approx(pixels.classes[0].cv)
    assert [verdict.suspected for verdict in pixels.verdicts] == ["affinity"]


def test_nan_is_unknown_under_a_title_with_a_unit(labels):
    table = labels.parent / "gsd.csv"
    table.write_text("image,gsd (cm)\nP1,50\n机场2,NaN\n", "utf-8")
    assert diagnose_labels(labels, gsd=table).geometry.unknown_scale_images == ["机场2"]


def test_one_gsd_may_name_its_unit(labels):
    assert diagnose_labels(labels, gsd="30cm").classes[0].size_mean == pytest.approx((30, 24), 1e-3)


def test_a_mix_of_scales_that_is_not_given_supports_no_size_verdict(tmp_path):
    write_fleet(tmp_path, {"a": (60, 50), "b": (50, 42)}, scale=lambda i: 1 if i % 5 else 1.51)
    diagnosis = diagnose_labels(tmp_path)
    assert "scale may vary" in diagnosis.geometry.size_verdicts_withheld
    assert diagnosis.verdicts == []

import math

import numpy as np
import pytest

from a2e2_mm import diagnose_labels
from tests.cases import dota_line, write_fleet

FLEET = {"A220": (38, 30), "A321": (45, 34), "A330": (64, 50)}


def append(path, line):
    path.write_text(path.read_text() + line)


def test_heading_changes_neither_body_nor_wing(tmp_path):
    lines = (dota_line("A330", 200 * d, 0, 58, 64, math.radians(d)) for d in (0, 30, 89, 91, 180))
    (tmp_path / "a.txt").write_text("".join(lines))
    sides = diagnose_labels(tmp_path, axes="body-wing").measurements.sizes.sides
    assert sides == pytest.approx(np.tile([58, 64], (5, 1)), abs=0.02)


def test_axes_follow_whether_corner_order_means_anything(tmp_path):
    ordered = diagnose_labels(write_fleet(tmp_path / "a", {"glider": (30, 40)}))
    assert ordered.geometry.axes == "body-wing"
    assert ordered.classes[0].size_mean == pytest.approx((30, 40), rel=0.02)
    either = write_fleet(
        tmp_path / "b", {"car": (30, 40)}, scale=lambda i: (1, 1) if i % 2 else (4 / 3, 0.75)
    )
    arbitrary = diagnose_labels(either)
    assert arbitrary.geometry.axes == "long-short"
    assert max(arbitrary.classes[0].cv) < 0.05


def test_a_few_label_errors_are_pointed_to_and_give_no_verdict(tmp_path):
    write_fleet(tmp_path, FLEET)
    append(tmp_path / "image3.txt", dota_line("A330", 900, 900, 50, 64))
    append(tmp_path / "image4.txt", dota_line("A330", 900, 900, 190, 150))
    append(tmp_path / "image5.txt", dota_line("A330", 900, 900, 64, 0))
    diagnosis = diagnose_labels(tmp_path, gsd=1)
    found = [(box["where"][-19:], box["problem"]) for box in diagnosis.geometry.suspect_boxes]
    assert found == [
        ("image3.txt, line 10", "corner order"),
        ("image4.txt, line 10", "size outlier"),
    ]
    assert [place[-19:] for place in diagnosis.geometry.zero_area_boxes] == ["image5.txt, line 10"]
    assert diagnosis.verdicts == []


@pytest.mark.parametrize("references", [(), ("a220", "A321")])
def test_two_lengths_under_one_label_are_a_risk(tmp_path, references):
    write_fleet(tmp_path, FLEET)
    for image in range(30):
        append(tmp_path / f"image{image}.txt", dota_line("A330", 900, 900, 76, 50))
    diagnosis = diagnose_labels(tmp_path, gsd=1, reference_classes=references)
    (verdict,) = diagnosis.verdicts
    assert (verdict.source, verdict.suspected, verdict.case) == (
        "inconclusive",
        "heterogeneity",
        "A330",
    )
    assert verdict.metric == "excess CV (body)"
    assert diagnosis.geometry.noise_floor == pytest.approx((0.04, 0.04), abs=0.006)


def test_an_empty_label_file_changes_no_size(tmp_path):
    before = diagnose_labels(write_fleet(tmp_path, FLEET))
    (tmp_path / "empty.txt").touch()
    assert [row.cv for row in diagnose_labels(tmp_path).classes] == [
        row.cv for row in before.classes
    ]

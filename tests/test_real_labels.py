import csv

import numpy as np
import pytest

from a2e2_mm import diagnose_labels
from a2e2_mm.labels.reading import read_labels


@pytest.mark.parametrize(
    ("folder", "counts"),
    [
        ("labels/dior-r", [1, 4, 4, 1, 2]),
        ("labels/mar20", [3]),
        ("labels/hrsc", [1]),
        ("labels/rolabelimg", [4, 2]),
        ("labels/dota-raw", [536, 144, 64, 26]),
    ],
)
def test_samples_have_the_right_counts(shared, folder, counts):
    assert np.bincount(read_labels([shared / folder]).image).tolist() == counts


def test_yolo_has_a_box_for_each_line(shared):
    files = sorted((shared / "labels/yolo-obb/labels").iterdir())
    labels = read_labels([shared / "labels/yolo-obb"])
    assert np.bincount(labels.image).tolist() == [len(f.read_text().splitlines()) for f in files]


def test_fair1m_reads_as_body_and_wing(shared):
    diagnosis = diagnose_labels(shared / "fair1m-mini")
    rows = {row.name: row for row in diagnosis.classes}
    assert sum(row.count for row in rows.values()) == 72
    assert diagnosis.geometry.axes == "body-wing"
    assert rows["Boeing787"].size_mean[0] < rows["Boeing787"].size_mean[1]


def test_vedai_reads_as_long_and_short_side(shared, tmp_path):
    with (shared / "labels/vedai/annotation1024.csv").open() as table:
        for row in csv.DictReader(table):
            with (tmp_path / f"{row['image_id']}.txt").open("a") as file:
                print(
                    *(row[f"{axis}{n}"] for n in "1234" for axis in "xy"),
                    f"c{row['class']} 0",
                    file=file,
                )
    diagnosis = diagnose_labels(tmp_path)
    bc = {frozenset((pair.a, pair.b)): pair.bc for pair in diagnosis.pairs}
    assert diagnosis.geometry.axes == "long-short"
    assert diagnosis.classes[0].cv == pytest.approx((0.112, 0.159), abs=5e-4)
    pairs = [("c1", "c11"), ("c1", "c2"), ("c9", "c11")]
    assert [bc[frozenset(pair)] for pair in pairs] == pytest.approx(
        [0.7177, 0.1888, 0.978], abs=5e-4
    )

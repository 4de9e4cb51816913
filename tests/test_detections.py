import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from a2e2_mm import diagnose
from a2e2_mm.evidence.records import Boxes, Detections, Truth
from a2e2_mm.labels.annotations import CROWD, rotated_corners
from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.boxes import as_rotated, to_corners
from a2e2_mm.measure.confusion import count_confusion
from a2e2_mm.measure.matching import match_boxes, match_evidence
from a2e2_mm.measure.overlap import overlaps, paired_iou
from a2e2_mm.measure.resampling import Bootstrap
from tests.cases import scored


def crowd(rng, count):
    box = np.column_stack(
        [rng.uniform(0, 40, (count, 2)), rng.uniform(8, 40, (count, 2)), rng.uniform(-4, 4, count)]
    )
    box[::3, 4] = 0
    return Boxes(
        np.sort(rng.integers(0, 3, count)), np.zeros(count, int), box.round(rng.integers(4))
    )


def corners(boxes):
    return np.array([rotated_corners(*box) for box in boxes.box])


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.1, 0.5]), st.booleans())
def test_iou_matches_polygon_clipping(seed, threshold, as_quads):
    rng = np.random.default_rng(seed)
    found, truth = crowd(rng, 60), crowd(rng, 30)
    a, b = (shapely.polygons(corners(boxes).reshape(-1, 4, 2)) for boxes in (found, truth))
    common = shapely.area(shapely.intersection(a[:, None], b))
    expected = common / (shapely.area(a)[:, None] + shapely.area(b) - common)
    expected *= found.image[:, None] == truth.image
    if as_quads:
        found, truth = (Boxes(own.image, own.label, corners(own)) for own in (found, truth))
    pairs, ours = overlaps(found, truth, threshold), np.zeros_like(expected)
    ours[pairs.detection, pairs.truth] = pairs.iou
    clear = np.abs(expected - threshold) > 1e-4
    assert ours[clear] == pytest.approx((expected * (expected >= threshold))[clear], abs=1e-4)


@given(st.integers(0, 2**32 - 1))
def test_matching_is_the_greedy_one(seed):
    rng = np.random.default_rng(seed)
    found, objects, score = crowd(rng, 80), crowd(rng, 40), rng.random(80)
    pairs = overlaps(found, objects, 0.2)
    expected = np.full(40, -1)
    for detection in np.argsort(-score):
        free = [
            (-iou, truth) for d, truth, iou in zip(*pairs) if d == detection and expected[truth] < 0
        ]
        if free:
            expected[min(free, key=lambda entry: entry[0])[1]] = detection
    truth = Truth(**vars(objects), ignored=np.zeros(40, bool), row=np.arange(40))
    matching = match_boxes(Detections(**vars(found), score=score, roi=score), truth, 1, 0.2)
    assert matching.first_choice.tolist() == expected.tolist()


def test_no_pair_is_lost_between_the_strips_of_a_large_scene():
    rng = np.random.default_rng(0)
    box = rng.uniform([-90, -90, 2, 2, -3], [700, 700, 60, 60, 3], (1000, 5))
    box[::100, 2] = 400
    found, truth = (Boxes(np.zeros(500, int), np.zeros(500, int), b) for b in np.split(box, 2))
    every = paired_iou(found.box.repeat(500, axis=0), np.tile(truth.box, (500, 1)))
    pairs = overlaps(found, truth, 0.02)
    assert sorted(pairs.detection * 500 + pairs.truth) == np.flatnonzero(every >= 0.02).tolist()


def test_the_rectangle_around_four_corners_is_the_smallest():
    corners = np.random.default_rng(0).uniform(0, 99, (200, 4, 2))
    corners[0], corners[1, 1] = 5, corners[1, 0]
    ours = shapely.polygons(to_corners(as_rotated(corners.reshape(-1, 8))))
    points = shapely.multipoints(corners)
    assert shapely.area(ours) == pytest.approx(shapely.area(shapely.oriented_envelope(points)))
    assert shapely.covers(shapely.buffer(ours[1:], 1e-6), points[1:]).all()


def matrix(evidence):
    return diagnose(evidence).measurements.outcomes.confusion.matrix.tolist()


def test_an_object_under_two_detections_is_confused_once():
    assert matrix(scored([(0, 0, 0)], [(1, 0, 0.9), (0, 0, 0.4)]))[0] == [0, 1, 0]


def counts(evidence):
    return count_confusion(match_evidence(evidence), 0.3, Bootstrap(np.zeros(1, int)))


@pytest.mark.parametrize("first", [0, 1])
def test_a_second_detection_under_a_rival_class_belongs_to_the_pair(first):
    confusion = counts(scored([(0, 0, 0)], [(first, 0, 0.6), (1 - first, 0, 0.4), (1, 0, 0.1)]))
    assert confusion.matrix.sum() == confusion.matrix[0, first] == 1
    assert (
        confusion.second_matrix.tolist() == confusion.second_draws[0].tolist() == [[0, 1], [0, 0]]
    )
    assert confusion.second.tolist() == [1]


def test_a_duplicate_belongs_to_no_pair():
    confusion = counts(scored([(0, 0, 0)], [(0, 0, 0.6), (0, 3, 0.4)]))
    assert confusion.matrix[-1].tolist() == [1, 0, 0] and not confusion.second_matrix.any()


def test_detections_inside_a_crowd_are_neutral():
    evidence = scored([(0, 0, 0), (0, 500, CROWD)], [(0, 400, 0.9), (0, 600, 0.8), (0, 0, 0.7)])
    evidence.truth.box[1, 2:4] = 400
    assert mean_ap(evidence) == 1
    assert counts(evidence).matrix.sum() == 1


def test_detections_on_an_unlabelled_image_are_background():
    assert matrix(scored([], [(0, 0, 0.9), (0, 200, 0.9)]))[-1] == [2, 0, 0]


@pytest.mark.parametrize(("diff_thr", "counted"), [(100, 3), (0, 1)])
def test_a_detection_on_an_ignored_object_is_neither_hit_nor_miss(diff_thr, counted):
    objects = [(0, 200 * difficulty, difficulty) for difficulty in range(3)]
    evidence = scored(objects, [(0, x, 0.9) for _, x, _ in objects], diff_thr=diff_thr)
    assert matrix(evidence) == [[counted, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert diagnose(evidence).classes[0].ap == pytest.approx(1)


def test_precision_and_recall():
    found = [(0, x, 0.9) for x in (0, 200, 400, 1000, 1200)]
    row = diagnose(scored([(0, 200 * n, 0) for n in range(4)], found)).classes[0]
    assert (row.precision, row.recall) == (0.6, 0.75)


def test_a_crowded_image_finishes():
    objects = [(0, 70 * n, 0) for n in range(1000)]
    found = [(label, x, 0.9 - label / 2) for _, x, _ in objects for label in (0, 1)]
    assert matrix(scored(objects, found)) == [[1000, 0, 0], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("perfect", [False, True])
@pytest.mark.parametrize("count", [1, 2, 20])
def test_what_is_undefined_has_a_reason(count, perfect):
    objects = [(0, 200 * n, 0) for n in range(count)]
    diagnosis = diagnose(scored(objects, [(0, x, 0.9) for _, x, _ in objects] * perfect))
    assert diagnosis.classes[0].recall == perfect
    assert math.isnan(diagnosis.pairs[0].bc) and math.isnan(diagnosis.classes[1].recall)
    assert diagnosis.prescribed == []
    for row in (*diagnosis.classes, *diagnosis.pairs):
        for name, value in vars(row).items():
            if value is None or (isinstance(value, (float, tuple)) and np.isnan(value).any()):
                assert row.reasons[name]

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from a2e2_mm.evidence.records import Detections, Evidence, Truth
from a2e2_mm.measure.average_precision import class_ap, mean_ap
from a2e2_mm.measure.error_kinds import CAUSES, KINDS, location_causes
from a2e2_mm.measure.losses import Prices
from a2e2_mm.measure.matching import match_boxes, match_evidence
from benchmarks import peer_tide
from benchmarks.boxes import random_scenes
from tests.cases import scored


def assert_prices_are_hotcocos(detections, truth, classes, rule="coco"):
    """hotcoco has COCO's matching only, and its ignored objects are crowd regions."""
    pytest.importorskip("hotcoco")
    peer = peer_tide.load(*peer_tide.as_coco(detections, truth, classes))
    theirs = peer_tide.tide(*peer, "obb", rule)
    matching = match_boxes(detections, truth, classes, 0.5, "coco", truth.ignored)
    prices = Prices(replace(matching, ap_rule=rule))
    assert np.nanmean(prices.ap) == pytest.approx(theirs["ap_base"], abs=1e-6)
    assert prices.ap == pytest.approx(class_ap(prices.matching)[0], nan_ok=True)
    for row, key in zip(prices.by_kind([str(n) for n in range(classes)]), peer_tide.KEYS):
        assert row.errors == theirs["counts"][key], row.kind
        assert row.map_gain == pytest.approx(theirs["delta_ap"][key], abs=1e-6), row.kind


def assert_run_is_priced_as_by_hotcoco(run_dir):
    """For a real checkpoint's run, whose mAP must also be the one that its own metric gave."""
    evidence = Evidence.load(run_dir)
    detections, truth, classes = evidence.detections, evidence.truth, evidence.annotations.classes
    assert mean_ap(evidence) == pytest.approx(evidence.run.metrics["dota/mAP"], abs=1e-6)
    assert_prices_are_hotcocos(detections, truth, len(classes), evidence.run.ap_rule)


def dense_scenes(seed):
    detections, truth = random_scenes(images=12, objects=70, found=120, classes=4, seed=seed)
    shrink = np.float32([0.4, 0.4, 1, 1, 1])
    return replace(detections, box=detections.box * shrink), replace(truth, box=truth.box * shrink)


@pytest.mark.parametrize("rule", ["coco", "11-point"])
@pytest.mark.parametrize("seed", range(3))
def test_prices_are_hotcocos(seed, rule):
    assert_prices_are_hotcocos(*random_scenes(40, 15, 30, 5, seed), 5, rule)
    assert_prices_are_hotcocos(*dense_scenes(seed), 4, rule)


def test_ap_is_cocos_on_upright_boxes_with_crowds():
    pytest.importorskip("hotcoco")

    def upright(boxes):
        centre, sides = boxes.box[:, :2], boxes.box[:, 2:4]
        return replace(boxes, box=np.hstack([centre - sides / 2, centre + sides / 2]))

    detections, truth = map(upright, random_scenes(40, 15, 30, 3))
    truth.ignored[::9] = True
    truth.box[::9, 2:] += 200
    theirs = peer_tide.tide(*peer_tide.load(*peer_tide.as_coco(detections, truth, 3)), "bbox")
    matching = match_boxes(detections, truth, 3, 0.5, "coco", truth.ignored)
    assert matching.neutral.sum() > 50
    assert class_ap(matching).mean() == pytest.approx(theirs["ap_base"], abs=1e-6)


def priced(objects, found):
    evidence = scored([(label, x, 0) for label, x in objects], found, classes=("a", "b", "c"))
    return Prices(replace(match_evidence(evidence), ap_rule="area"))


def test_each_kind_has_its_detection_and_its_object():
    found = [(0, 0, 0.9), (0, 2, 0.8), (1, 200, 0.7), (0, 440, 0.6), (1, 640, 0.5), (1, 999, 0.4)]
    errors = priced([(0, 0), (0, 200), (0, 400), (0, 600)], found).errors
    rows = zip(errors.kind, errors.detection, errors.truth, errors.true_class)
    assert [(KINDS[kind], *rest) for kind, *rest in rows] == [
        ("duplicate", 1, 0, 0),
        ("class", 2, 1, 0),
        ("location", 3, 2, 0),
        ("class-and-location", 4, 3, 0),
        ("background", 5, -1, -1),
        ("missed", -1, 3, 0),
    ]
    assert errors.iou == pytest.approx([58 / 62, 1, 0.2, 0.2, 0, 0])


def test_a_pairs_price_holds_both_ways_and_its_second_detections():
    objects = [(0, 0), (1, 200), (1, 400), (2, 600)]
    found = [(1, 0, 0.9), (0, 200, 0.8), (1, 200, 0.7), (1, 400, 0.6), (0, 600, 0.1)]
    prices = priced(objects, found)
    assert prices.ap == pytest.approx([0, 2 / 3, 0])
    assert prices.of_pair(0, 1) == prices.of_pair(1, 0) == pytest.approx((1 + 1 / 3) / 3)
    assert prices.of_pair(1, 2) == 0
    assert prices.of_lost_objects(2) == prices.of_pair(0, 2) == pytest.approx(1 / 3)


def test_a_class_that_is_never_found_is_worth_its_whole_ap():
    prices = priced([(0, 0), (1, 200), (1, 400)], [(0, 900, 0.9), (0, 0, 0.8)])
    assert prices.of_lost_objects(1) == pytest.approx(1 / 2)
    assert prices.of_background([0]) == pytest.approx(1 / 4)
    assert prices.of_background([1, 2]) == prices.of_objects(np.array([True, False, False])) == 0


@pytest.mark.parametrize("rule", ["11-point", "area", "coco"])
def test_a_price_is_what_really_fixing_the_errors_gains(rule):
    detections, truth = random_scenes(30, 5, 12, 3)
    prices = Prices(match_boxes(detections, truth, 3, ap_rule=rule))
    errors = prices.errors
    fixed = np.random.default_rng(0).random(len(errors.kind)) < 0.5
    label, box, mended = detections.label.copy(), detections.box.copy(), fixed & errors.recovers
    label[errors.detection[mended]] = errors.true_class[mended]
    box[errors.detection[mended]] = truth.box[errors.truth[mended]]
    kept = np.setdiff1d(range(len(label)), errors.detection[fixed & ~mended])
    columns = detections.image, label, box, detections.score, detections.roi
    left = np.setdiff1d(truth.row, errors.truth[fixed & (errors.detection < 0)])
    after = match_boxes(
        Detections(*(column[kept] for column in columns)),
        Truth(*(column[left] for column in vars(truth).values())),
        3,
        ap_rule=rule,
    )
    assert prices.ap_gain(fixed) == pytest.approx(class_ap(after)[0] - prices.ap)


def test_the_parts_of_a_table_are_whole():
    prices = Prices(match_boxes(*dense_scenes(0), 5))
    losses = prices.by_kind("abcde")
    for loss in losses:
        assert [row.name for row in loss.by_class] == list("abcd")
        assert sum(row.map_gain for row in loss.by_class) == pytest.approx(loss.map_gain)
        own = prices.errors.kind == KINDS.index(loss.kind)
        assert loss.by_class[1].errors == (own & prices.errors.involving(1)).sum()
    assert sum(row.errors for row in losses[1].by_cause) == losses[1].errors > 0
    for by in ("size", "aspect_ratio"):
        rows = [row for row in prices.by_shape() if row.by == by]
        assert sum(row.errors for row in rows) == sum(loss.errors for loss in losses)
        assert sum(row.objects for row in rows) == 12 * 70


def test_small_and_thin_objects_have_their_own_price():
    evidence = scored([(0, 0, 0), (0, 200, 0)], [(0, 0, 0.9)])
    evidence.truth.box[1, 2:4] = 4, 40
    rows = Prices(replace(match_evidence(evidence), ap_rule="area")).by_shape()
    assert [(row.by, row.low, row.found, row.map_gain) for row in rows] == [
        ("size", 0, 0, 0.5),
        ("size", 32, 1, 0),
        ("aspect_ratio", 1, 1, 0),
        ("aspect_ratio", 6, 0, 0.5),
    ]


@pytest.mark.parametrize("swapped", [False, True])
def test_a_location_error_is_named_by_what_was_moved(swapped):
    rng = np.random.default_rng(0)
    true = rng.uniform([0, 0, 60, 10, -3], [900, 900, 90, 20, 3], (300, 5))
    found, cause = true + rng.normal(0, [0.5, 0.5, 0.5, 0.5, 0.02], (300, 5)), np.arange(300) % 3
    found[cause == CAUSES.index("angle"), 4] += rng.uniform(0.6, 2.5, 100)
    found[cause == CAUSES.index("size"), 2:4] *= 1.6
    found[cause == CAUSES.index("centre"), :2] += 25
    if swapped:
        found = found[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
    assert location_causes(found, true).tolist() == cause.tolist()


def test_an_upright_box_has_no_angle_error():
    assert location_causes(np.array([[-9, -2, 9, 2]]), np.array([[-2, -9, 2, 9]])).tolist() == [1]


@pytest.mark.parametrize("objects", [[], [(0, 0)]])
def test_no_detections_or_no_objects(objects):
    for found in ([], [(1, 500, 0.9)]):
        prices = priced(objects, found)
        assert [row.errors for row in prices.by_kind("abc")][-2:] == [len(found), len(objects)]
        assert sum(row.errors for row in prices.by_shape()) == 2 * (len(found) + len(objects))


def test_map_under_corrected_labels():
    evidence = scored([(0, 0, 0), (0, 200, 0)], [(0, 0, 0.9), (1, 200, 0.8)])
    corrected = replace(evidence.truth, label=np.array([0, 1]))
    assert mean_ap(evidence) == pytest.approx(6 / 11)
    assert mean_ap(replace(evidence, truth=corrected)) == 1


def test_stacked_boxes_are_all_matched_in_little_memory():
    rng, count = np.random.default_rng(0), 1200
    box, zeros = (
        rng.normal([99, 99, 60, 50, 0], [1, 1, 1, 1, 0.02], (count, 5)),
        np.zeros(count, int),
    )
    truth = Truth(zeros, zeros, box, zeros > 0, np.arange(count))
    tracemalloc.start()
    matching = match_boxes(Detections(zeros, zeros, box, rng.random(count), zeros), truth, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matching.first_choice.tolist() == matching.hit.tolist() == list(range(count))
    assert peak < 10 * count**2

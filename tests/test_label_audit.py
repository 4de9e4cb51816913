from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from a2e2_mm.evidence.records import Detections, Evidence, ObjectViews, Run, Truth
from a2e2_mm.labels.annotations import CROWD, Box, LabelledImage, collect
from a2e2_mm.measure.audit import wrong_classes
from a2e2_mm.measure.audit.votes import RIDGE, left_out_votes
from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.measure.label_audit import audit_labels
from a2e2_mm.measure.matching import match_evidence
from tests.cases import scored

CLASSES = ("car", "van", "ship", "plane")
COUNT, PER_IMAGE = 1200, 10
TRUE = np.arange(COUNT) % 4
IMAGE = np.arange(COUNT) // PER_IMAGE
VAL = np.arange(COUNT) >= COUNT // 2
BOX = np.column_stack([np.arange(COUNT) % PER_IMAGE * 200, np.tile([50, 40, 20, 0.3], (COUNT, 1))])
LOOKS = 8 * np.eye(4, 16)


def scene(label=TRUE, look=LOOKS[TRUE], box=BOX, labelled=slice(None), drawn=BOX, error=0.04):
    """A model that finds every object where it is `drawn`, and whose features show its `look`."""
    rng, rows = np.random.default_rng(0), np.arange(COUNT)[labelled]
    images = [
        LabelledImage(f"i{n}", f"i{n}.txt", [], split="val" if VAL[n * PER_IMAGE] else "train")
        for n in range(COUNT // PER_IMAGE)
    ]
    for row, corners in zip(rows, to_corners(box[rows]).reshape(-1, 8)):
        boxes = images[IMAGE[row]].boxes
        boxes.append(Box(CLASSES[label[row]], corners, 0, len(boxes) + 1))
    annotations, val = collect(images, CLASSES), rows[VAL[rows]]
    found, moved = (drawn * rng.normal(1, [0, 0, error, error, 0], drawn.shape) for _ in range(2))
    score = rng.uniform(0.9, 0.99, COUNT)

    def detections(at):
        return Detections(IMAGE[at], TRUE[at], found[at], score[at], np.full(len(at), -1))

    features = (look + rng.normal(0, 1, look.shape))[rows].astype(np.float16)
    return Evidence(
        annotations,
        run=Run("val"),
        truth=Truth(IMAGE[val], label[val], box[val], val < 0, np.flatnonzero(VAL[rows])),
        detections=detections(np.flatnonzero(VAL)),
        objects=ObjectViews(
            np.arange(len(rows)), features, np.zeros((len(rows), 5)), to_corners(moved[rows])
        ),
        train_detections=detections(np.setdiff1d(np.flatnonzero(~VAL), rows)),
    )


def audit(evidence):
    return audit_labels(evidence, match_evidence(evidence))


def renamed(old, new, share, among=True):
    chosen = (old == TRUE) & among & (np.random.default_rng(1).random(COUNT) < share)
    return np.where(chosen, new, TRUE)


def test_right_labels_are_left_alone():
    result = audit(scene())
    assert max((issue.score for issue in result.issues), default=0) < 0.1
    assert result.corrected_map == 1


@pytest.mark.parametrize("among", [True, VAL], ids=["both splits", "validation only"])
@pytest.mark.parametrize("at_once", [COUNT, COUNT // 2])
def test_a_systematic_slip_is_found_and_corrected(among, at_once, monkeypatch):
    monkeypatch.setattr(wrong_classes, "OBJECTS_AT_ONCE", at_once)
    label = renamed(2, 0, 0.2, among)
    result, slipped = audit(scene(label)), np.flatnonzero(label != TRUE)
    top = result.issues[: len(slipped)]
    assert sorted(issue.row for issue in top) == slipped.tolist()
    assert {(i.kind, i.label, i.suggested) for i in top} == {("wrong-class", "car", "ship")}
    assert set(result.wrong_class.row) <= set(slipped) and len(result.wrong_class.row) >= 5
    corrected = np.isin(np.arange(COUNT), result.wrong_class.row)
    assert result.corrected_truth.label.tolist() == np.where(corrected, TRUE, label)[VAL].tolist()
    assert result.corrected_map > mean_ap(scene(label))


def test_a_lone_slip_comes_first_with_its_file_and_line():
    label = np.where(np.arange(COUNT) == 703, 0, TRUE)
    first = audit(scene(label)).issues[0]
    assert (first.split, first.image, first.label_file, first.line) == ("val", "i70", "i70.txt", 4)
    assert (first.label, first.suggested) == ("car", "plane")
    assert first.corners == pytest.approx(to_corners(BOX[[703]]).ravel())


def test_a_slip_that_outnumbers_its_class_does_not_turn_on_the_class():
    rare = (TRUE != 0) | (np.arange(COUNT) % 32 == 0)
    result = audit(scene(renamed(2, 0, 0.2), labelled=rare))
    likely = Counter((i.label, i.suggested) for i in result.issues if i.label and i.score > 0.5)
    assert list(likely) == [("car", "ship")]


@pytest.mark.parametrize(
    "vans",
    [
        LOOKS[0],
        np.where(np.arange(COUNT)[:, None] % 20 < 4, LOOKS[1], LOOKS[0]),
        0.85 * LOOKS[0] + 0.15 * LOOKS[1],
        0.8 * LOOKS[0] + 0.2 * LOOKS[1],
    ],
    ids=["coin toss", "coin toss within a sub-type", "much alike", "alike"],
)
def test_classes_that_are_hard_to_tell_apart_are_not_mislabelled(vans):
    issues = audit(scene(look=np.where(TRUE[:, None] == 1, vans, LOOKS[TRUE]))).issues
    assert not any(issue.sure for issue in issues)
    assert sum(issue.score > 0.5 for issue in issues) <= 0.01 * COUNT


def test_twins_that_the_model_knows_by_heart_are_not_mislabelled():
    toss = np.random.default_rng(2).integers(2, size=COUNT)
    issues = audit(scene(look=LOOKS[np.where(VAL & (TRUE < 2), toss, TRUE)])).issues
    assert max((issue.score for issue in issues), default=0) < 0.5


def test_without_features_a_slip_is_listed_but_never_sure():
    label = renamed(2, 0, 0.2)
    issues = audit(replace(scene(label), objects=None, train_detections=None)).issues
    slipped = np.flatnonzero((label != TRUE) & VAL).tolist()
    assert sorted(issue.row for issue in issues if issue.score > 0.5) == slipped
    assert not any(issue.sure for issue in issues)


def test_deleted_labels_are_found_in_both_splits():
    deleted = renamed(3, 0, 0.2) != TRUE
    result = audit(scene(labelled=~deleted))
    assert result.missing.suggested.tolist() == [3] * deleted.sum()
    found = {(i.image_index, round(np.mean(i.corners[::2]))) for i in result.issues if i.sure}
    assert found == set(zip(IMAGE[deleted], BOX[deleted, 0]))
    assert {(i.kind, i.line, i.label) for i in result.issues if i.sure} == {("missing", None, None)}
    assert result.corrected_map == 1


def test_false_positives_that_score_below_real_objects_are_not_sure():
    evidence = scene(labelled=renamed(3, 0, 0.2, VAL) == TRUE)
    score = np.where(match_evidence(evidence).hit < 0, 0.7, evidence.detections.score)
    issues = audit(replace(evidence, detections=replace(evidence.detections, score=score))).issues
    assert max((issue.score for issue in issues), default=0) < 0.1


@pytest.mark.parametrize(
    "objects, found, missing",
    [
        ([(0, 0, 0)], [(0, 500, 0.99), (1, 505, 0.98)], 1),
        ([(0, 0, 0)], [(1, 0, 0.99), (0, 20, 0.99)], 0),
        ([(0, 0, CROWD)], [(1, 0, 0.99)], 0),
        ([], [], 0),
        ([(0, 0, 0)], [], 0),
    ],
    ids=["once for two classes", "on a label", "in a crowd", "nothing", "no detection"],
)
def test_what_counts_as_missing(objects, found, missing):
    assert [issue.kind for issue in audit(scored(objects, found)).issues] == ["missing"] * missing


def test_loose_boxes_are_found_and_tightened():
    loose = np.arange(COUNT) % 25 == 0
    result = audit(scene(box=np.where(loose[:, None], BOX * [1, 1, 1.5, 1.5, 1], BOX)))
    assert result.loose.row.tolist() == np.flatnonzero(loose).tolist()
    assert result.loose.corners == pytest.approx(to_corners(BOX[loose]), abs=4)
    assert result.corrected_map == 1


def test_size_alone_accuses_no_label():
    box = np.where(np.arange(COUNT)[:, None] % 25 == 0, BOX * [1, 1, 3, 3, 1], BOX)
    assert audit(scene(box=box, drawn=box, error=0)).issues == []


def test_left_out_votes_equal_a_refit_without_the_object():
    rng = np.random.default_rng(0)
    x, label, weight = rng.normal(size=(30, 4)), np.arange(30) % 3, rng.uniform(0.1, 1, 30)
    penalty = RIDGE * np.cov(x.T, aweights=weight, ddof=0).diagonal().mean() * weight.sum()
    votes, x = left_out_votes(x, label, weight), np.column_stack([x, np.ones(30)])
    for row in range(30):
        others = x.T * weight * (np.arange(30) != row)
        fit = np.linalg.solve(others @ x + np.diag([penalty] * 4 + [0]), others @ np.eye(3)[label])
        assert votes[row] == pytest.approx(x[row] @ fit, abs=1e-4)


def test_a_label_that_is_larger_than_its_neighbours_is_more_suspect():
    together = [610, 614, 618]
    box = BOX.copy()
    box[[600, *together], 2:4] *= 1.2
    score = {issue.row: issue.score for issue in audit(scene(box=box, error=0)).issues}
    assert score[600] > max(score[row] for row in together)


def test_a_box_that_its_suggested_class_never_has_is_not_sure():
    huge = np.where((TRUE == 2)[:, None], BOX * [1, 1, 3, 3, 1], BOX)
    look = LOOKS[renamed(2, 0, 0.2)]  # A fifth of the ships look like cars.
    assert len(audit(scene(look=look)).wrong_class.row) > 10
    assert not len(audit(scene(look=look, box=huge, drawn=huge)).wrong_class.row)

    labelled = np.arange(COUNT) % 7 > 0
    wild = np.where(labelled[:, None], BOX, BOX * [1, 1, 2, 2, 1])
    assert len(audit(scene(labelled=labelled)).missing.row) > 100
    assert not len(audit(scene(labelled=labelled, drawn=wild)).missing.row)


def test_an_object_that_the_model_cannot_find_is_not_surely_mislabelled():
    evidence = scene(renamed(2, 0, 0.2))
    blind = replace(evidence.objects, logits=np.tile([0.0, 0, 0, 0, 3], (COUNT, 1)))
    result = audit(replace(evidence, objects=blind))
    assert result.issues[0].suggested == "ship" and not len(result.wrong_class.row)

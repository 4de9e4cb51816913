from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from a2e2_mm import Evidence, diagnose
from a2e2_mm.diagnosis.rules import THRESHOLDS
from a2e2_mm.diagnosis.significance import sum_score
from a2e2_mm.measure.recognition import placements
from a2e2_mm.measure.sub_types import split_in_two
from a2e2_mm.views.terminal import as_text
from benchmarks.synthetic import Kind, synthetic_evidence
from tests.cases import four_cases, prescribed

FOUR = {
    ("collapsed", "ARJ21"),
    ("contested", "A220", "A350"),
    ("affinity", "Boeing787", "A330"),
    ("heterogeneity", "A330"),
}
SIZE = (40, 30)


def pair(share=0.15, train=200, size=(48, 30), cv=(0.062, 0.062), val=100, **options):
    """Two classes that lose ``share`` of their objects to each other, and a healthy one."""
    kinds = [Kind("a", SIZE, train, val, cv), Kind("b", size, train, val)]
    kinds.append(Kind("c", (60, 50), train, val))
    taken = dict.fromkeys([("a", "b"), ("b", "a")], share)
    return synthetic_evidence(kinds, taken, {("a", "b"): 0.3}, **options)


def one_cloud(apart, stretch, seed, slipped=0.0):
    """Two scarce classes on one line in the features, with means ``apart`` deviations apart."""
    kinds = [Kind("a", SIZE, 35, 70), Kind("b", (30, 30), 35, 70)]
    evidence = synthetic_evidence(kinds + [Kind(name, (60, 50), 200, 70) for name in "cde"])
    rng, given = np.random.default_rng(seed), evidence.annotations.label.copy()
    own = np.flatnonzero(given < 2)
    true = np.where(rng.random(len(own)) < slipped, 1 - given[own], given[own])
    along = (true - 0.5) * apart + rng.standard_normal(len(own))
    evidence.objects.features[own, :2] = 0.5 + stretch * np.outer(along, (-1, 1))
    evidence.objects.logits[own, :2] = 8 + np.outer(along, (-1, 1))
    given[own] = along > 0
    evidence.detections.label[:] = given[evidence.truth.row]
    return evidence


def without_scale(evidence):
    """Each image at a scale of its own, which nobody has written down."""
    labels = evidence.annotations
    scale = np.random.default_rng(0).uniform(0.6, 1.6, len(labels.split))
    labels.corners[:] *= scale[labels.image, None, None]
    labels.gsd[:] = np.nan
    evidence.truth.box[:, :4] *= scale[evidence.truth.image, None]  # The detections share it.
    return evidence


def detections_alone(evidence):
    return Evidence(
        evidence.annotations, run=evidence.run, truth=evidence.truth, detections=evidence.detections
    )


def with_scores(evidence, chosen, score):
    found = evidence.detections
    return replace(evidence, detections=replace(found, score=np.where(chosen, score, found.score)))


def stable(evidence):
    return {(v.source, *v.classes) for v in diagnose(evidence).prescribed if not v.unstable}


def assert_no_silent_flip(series):
    """Between neighbours, a verdict that comes or goes is marked unstable."""
    diagnoses = [diagnose(evidence) for evidence in series]
    assert prescribed(diagnoses[0]) != prescribed(diagnoses[-1])
    for neighbours in zip(diagnoses, diagnoses[1:]):
        for one, other in (neighbours, neighbours[::-1]):
            flipped = [v for v in one.prescribed if (v.source, *v.classes) not in prescribed(other)]
            assert all(verdict.unstable for verdict in flipped)


def test_the_papers_four_cases_get_its_four_verdicts():
    diagnosis = diagnose(four_cases(reference_classes=("A321", "A350")))
    by_source = {verdict.source: verdict for verdict in diagnosis.verdicts}
    assert prescribed(diagnosis) == FOUR and len(diagnosis.verdicts) == 4
    assert by_source["affinity"].value == pytest.approx(0.945, abs=0.01)
    assert by_source["contested"].value == pytest.approx(0.387, abs=0.001)
    assert by_source["heterogeneity"].value == pytest.approx(0.011, abs=0.001)
    assert by_source["collapsed"].toward == "other"
    assert by_source["affinity"].shown_by == by_source["heterogeneity"].shown_by == "size"
    gains = [verdict.map_gain for verdict in diagnosis.verdicts]
    assert gains == sorted(gains, reverse=True) and gains[0] == pytest.approx(0.1, abs=0.02)


@settings(max_examples=6)
@given(st.floats(0, 1), st.floats(0, 0.6), st.integers(0, 99))
def test_the_breakdown_sums_to_the_confusion_matrix(lost, contested, seed):
    diagnosis = diagnose(four_cases(lost, (contested, 0.1), seed=seed))
    matrix = diagnosis.measurements.outcomes.confusion.matrix
    assert sum(diagnosis.error_breakdown.values()) == matrix.sum() - matrix.trace()


def test_a_remedy_needs_observed_errors():
    assert diagnose(pair(share=0, size=SIZE)).verdicts == []


@pytest.mark.parametrize("gsd", [None, 1])
def test_a_coin_toss_pair_is_affinity_without_any_size(gsd):
    (verdict,) = diagnose(without_scale(pair(0.5, size=SIZE, gsd=gsd))).verdicts
    assert (verdict.source, verdict.shown_by, verdict.unstable) == ("affinity", "appearance", False)


def test_a_scarce_coin_toss_pair_is_told_neither_to_stop_nor_to_add_data():
    (verdict,) = diagnose(pair(0.5, train=12, size=SIZE)).verdicts
    assert verdict.source == "inconclusive" and verdict.command.startswith("a2e2 compare")


@pytest.mark.parametrize(("also", "source"), [("", "contested"), ("ab", "undertrained")])
def test_errors_on_the_training_objects_put_the_schedule_before_data(also, source):
    assert stable(pair(train=400, val=200, in_training_too=also)) == {(source, "a", "b")}


@pytest.mark.parametrize(("also", "expected"), [("abc", {("undertrained", *"abc")}), ("", set())])
def test_a_detector_that_gets_most_objects_wrong_gets_no_data_remedy(also, expected):
    kinds = [Kind(name, SIZE, 200, 100) for name in "abc"]
    everything = dict.fromkeys(zip("abc", "bca"), 0.9)
    diagnosis = diagnose(synthetic_evidence(kinds, everything, in_training_too=also))
    assert diagnosis.verdicts and prescribed(diagnosis) == expected


def test_a_slip_that_the_classifier_has_learned_is_mislabelled_and_never_add_data():
    evidence = synthetic_evidence(
        [Kind(name, SIZE, 200, 100) for name in "abc"], {("a", "b"): 0.2}, in_training_too="a"
    )
    views = evidence.objects
    slipped = (evidence.annotations.label == 0) & (views.logits.argmax(axis=1) == 1)
    views.features[slipped] = views.features[evidence.annotations.label == 1][: slipped.sum()]
    assert stable(evidence) == {("mislabelled", "a", "b")}
    assert prescribed(diagnose(detections_alone(evidence))) == set()


@pytest.mark.parametrize("seed", [2, 7, 8])
def test_right_labels_of_a_hardly_learned_pair_hold_no_verdict_back(seed):
    diagnosis = diagnose(one_cloud(0.9, 0.16, seed))
    assert sum(issue.score > 0.5 for issue in diagnosis.measurements.audit.issues) > 5
    assert prescribed(diagnosis) == {("contested", "a", "b")}


@pytest.mark.parametrize("seed", range(6))
def test_slips_between_look_alikes_are_not_told_to_add_data(seed):
    verdicts = diagnose(one_cloud(3, 0.1, seed, slipped=0.2)).verdicts
    assert verdicts and "contested" not in {verdict.source for verdict in verdicts}


@pytest.mark.parametrize("seed", range(8))
def test_a_class_that_is_stretched_toward_its_rival_gets_no_relabel(seed):
    verdicts = diagnose(one_cloud(1.5, 0.25, seed)).verdicts
    assert verdicts and "heterogeneity" not in {verdict.source for verdict in verdicts}


def test_objects_that_nobody_labelled_are_unlabelled():
    evidence = pair(share=0)
    evidence = replace(evidence, truth=replace(evidence.truth, box=evidence.truth.box.copy()))
    labels, truth = evidence.annotations, evidence.truth
    deleted = np.zeros(len(labels.label), bool)
    deleted[truth.row[truth.label == 2][::3]] = True
    # Moved out of the image, a label is as good as deleted, and no row changes.
    labels.corners[deleted] += 1e4
    truth.box[deleted[truth.row], :2] += 1e4
    (verdict,) = diagnose(with_scores(evidence, True, 0.95)).prescribed
    assert (verdict.source, verdict.classes) == ("unlabelled", ("c",)) and verdict.map_gain > 0.03


@pytest.mark.parametrize("by", ["size", "appearance"])
def test_a_relabel_shows_the_sub_type_in_which_the_errors_gather(by):
    kinds = [Kind("a", SIZE, 200, 100, (0.1, 0.05), True), Kind("b", (60, 50), 200, 100)]
    evidence = synthetic_evidence(kinds, {("a", "b"): 0.3})
    labels = evidence.annotations
    length = np.linalg.norm(labels.corners[:, 1] - labels.corners[:, 0], axis=1)
    short = (labels.label == 0) & (length < SIZE[0])
    if by == "appearance":
        evidence = without_scale(evidence)
        evidence.objects.features[short, -1] += 1
    (verdict,) = diagnose(evidence).prescribed
    assert (verdict.source, verdict.shown_by) == ("heterogeneity", by)
    assert short[verdict.sub_types[1]].mean() > 0.95 > 0.05 > short[verdict.sub_types[0]].mean()


@pytest.mark.parametrize("cv", [0.062, 0.075, 0.2])
def test_spread_in_size_alone_changes_no_verdict(cv):
    assert stable(pair(cv=(cv, 0.062))) == {("contested", "a", "b")}


def test_a_lost_class_stays_collapsed_when_one_object_goes_to_another_scarce_class():
    kinds = [Kind("rare", SIZE, 8, 60), Kind("few", SIZE, 10, 20)]
    kinds += [Kind(name, SIZE, 300, 100) for name in "abc"]
    for stray in (0, 1 / 60):
        evidence = synthetic_evidence(kinds, {("rare", "few"): stray})
        missed = (evidence.truth.label == 0) & (evidence.detections.label == 0)
        assert stable(with_scores(evidence, missed, 0.01)) == {("collapsed", "rare")}


@pytest.mark.parametrize(
    ("rejected_in", "source"),
    [(["val"], "collapsed"), (["train", "val"], "undertrained"), ([], "inconclusive")],
)
def test_a_missed_class_with_plenty_of_objects_goes_by_where_it_is_rejected(rejected_in, source):
    """A classifier that accepts every labelled box is not why the objects are missed."""
    evidence = synthetic_evidence([Kind(name, SIZE, 200, 100) for name in "abcdef"])
    labels = evidence.annotations
    missed = (labels.label == 0) & (np.random.default_rng(0).random(len(labels.label)) < 0.8)
    evidence.objects.logits[missed & np.isin(labels.split, rejected_in)[labels.image], -1] = 20
    (verdict,) = diagnose(with_scores(evidence, missed[evidence.truth.row], 0.01)).verdicts
    assert (verdict.source, verdict.classes) == (source, ("a",))


@pytest.mark.parametrize(("train", "expected"), [(8, {("collapsed", "a")}), (120, set())])
def test_a_scarce_class_that_is_often_missed_is_collapsed_only_with_few_objects(train, expected):
    kinds = [Kind("a", SIZE, train, 120), *(Kind(name, SIZE, 500, 100) for name in "bc")]
    evidence = synthetic_evidence(kinds)
    label = evidence.truth.label
    missed = (label == 0) & (np.random.default_rng(0).random(len(label)) < 0.42)
    assert prescribed(diagnose(with_scores(evidence, missed, 0.01))) == expected


def test_a_pair_that_is_told_apart_is_contested_though_the_other_classes_are_weak():
    kinds = [Kind("a", SIZE, 200, 100), Kind("b", (60, 50), 200, 100), Kind("c", SIZE, 200, 360)]
    evidence = synthetic_evidence(kinds, dict.fromkeys([("a", "b"), ("b", "a")], 0.15))
    evidence.detections.box[evidence.truth.label == 2, :2] += 1e4
    evidence = replace(evidence, truth=replace(evidence.truth, box=evidence.truth.box.copy()))
    evidence.truth.box[evidence.truth.label == 2, :2] -= 1e4
    (verdict,) = diagnose(evidence).prescribed
    assert (verdict.source, verdict.classes) == ("contested", ("a", "b"))
    assert ("detector_works", "unsure") in [(fact.name, fact.answer) for fact in verdict.facts]


def test_the_hundredth_training_object_changes_nothing_at_a_bc_of_086():
    for train in (99, 100):
        diagnosis = diagnose(pair(train=train, size=(42.7, 30)))
        assert diagnosis.pairs[0].bc == pytest.approx(0.86, abs=0.02)
        assert prescribed(diagnosis) == {("contested", "a", "b")}


def test_no_verdict_flips_on_one_training_object_unmarked():
    assert_no_silent_flip(pair(0.5, train, SIZE) for train in range(24, 38))


def test_no_verdict_flips_on_one_error_unmarked():
    kinds = [Kind("a", SIZE, 200, 60), Kind("b", (60, 50), 200, 60)]
    assert_no_silent_flip(synthetic_evidence(kinds, {("a", "b"): n / 60}) for n in range(2, 14))


def test_a_verdict_that_hangs_on_the_score_threshold_is_unstable():
    kinds = [Kind("rare", SIZE, 8, 60), *(Kind(name, SIZE, 300, 100) for name in "ab")]
    evidence = synthetic_evidence(kinds)
    (verdict,) = diagnose(with_scores(evidence, evidence.truth.label == 0, 0.2)).verdicts
    assert verdict.source == "collapsed"
    assert verdict.instability == ["it does not hold at a score threshold of 0.1"]


def test_the_first_step_is_a_stable_verdict_though_an_unstable_one_has_more_at_stake():
    diagnosis = diagnose(four_cases())
    first, *others = diagnosis.verdicts
    assert "do first? ARJ21:" in as_text(diagnosis)
    text = as_text(replace(diagnosis, verdicts=[replace(first, unstable=True), *others]))
    assert "do first? A220 – A350:" in text and "but that verdict is unstable" in text


def test_three_scenes_of_ten_lost_objects_settle_nothing():
    assert 0 < sum_score((np.repeat([0, 1, 2], 10), 0.5)) < THRESHOLDS.sure


def test_scenes_whose_objects_all_agree_raise_no_more_alarms_than_single_objects():
    rng, scene = np.random.default_rng(0), np.repeat(np.arange(12), 10)
    scores = np.array(
        [sum_score((scene, (rng.random(12) < 0.5)[scene] - 0.5)) for _ in range(3000)]
    )
    assert (scores > THRESHOLDS.sure).mean() < 0.08 and (scores > 3.09).mean() < 0.002


def test_25_errors_in_19_images_are_enough():
    evidence = synthetic_evidence([Kind("a", SIZE, 600, 240), Kind("b", (60, 50), 300, 110)])
    found = evidence.detections
    own = np.flatnonzero(found.label == 1)
    first = own[np.unique(found.image[own], return_index=True)[1][:19]]
    others = np.setdiff1d(own[np.isin(found.image[own], found.image[first])], first)
    found.label[[*first, *others[:6]]] = 0
    assert stable(evidence) == {("contested", "a", "b")}


def test_errors_in_two_scenes_are_not_enough():
    evidence = pair(share=0)
    found = evidence.detections
    in_two_scenes = np.isin(found.image, np.unique(found.image)[:2]) & (found.label < 2)
    found.label[in_two_scenes] = 1 - found.label[in_two_scenes]
    (verdict,) = diagnose(evidence).verdicts
    assert verdict.source == "inconclusive" and "validation objects" in verdict.remedy


def test_stray_errors_among_hundreds_of_pairs_raise_no_alarm():
    rng = np.random.default_rng(0)
    kinds = [Kind(f"type{n}", (40 + n % 5, 30), 200, 40) for n in range(37)]
    taken = {(a.name, b.name): rng.poisson(0.2) / 40 for a in kinds for b in kinds if a != b}
    assert diagnose(synthetic_evidence(kinds, taken)).prescribed == []


def test_detections_alone_settle_a_lost_class_but_not_without_the_training_labels():
    evidence = detections_alone(four_cases())
    assert ("collapsed", "ARJ21") in prescribed(diagnose(evidence))
    labels = replace(evidence.annotations, split=np.full_like(evidence.annotations.split, "val"))
    diagnosis = diagnose(replace(evidence, annotations=labels))
    assert ("collapsed", "ARJ21") not in prescribed(diagnosis)
    assert any("--train-labels" in note for note in diagnosis.notes)


@given(st.integers(0, 2**32 - 1))
def test_the_mean_placement_is_mann_and_whitneys_auc(seed):
    x, y = np.random.default_rng(seed).integers(6, size=(2, 15))
    assert placements(x, y[:9]).mean() == pytest.approx(mannwhitneyu(x, y[:9])[0] / (15 * 9))


@given(st.integers(0, 2**32 - 1))
def test_a_split_has_the_least_variance_within_its_groups(seed):
    x = np.sort(np.random.default_rng(seed).normal(size=25))
    least = min(k * x[:k].var() + (25 - k) * x[k:].var() for k in range(1, 25))
    assert (split_in_two(x[:, None], np.arange(25), 0).distance ** 2).sum() == pytest.approx(least)


def test_intervals_widen_when_objects_share_a_scene():
    evidence = four_cases()
    labels = evidence.annotations
    scene = np.arange(len(labels.split)) // 25
    scale = np.random.default_rng(0).normal(1, 0.05, 99)[scene[labels.image], None, None]
    patches = np.array([f"P{n // 25}__1024__{5000 * n}___0" for n in range(len(scene))])
    widths = []
    for names in (labels.image_names, patches):
        renamed = replace(labels, corners=labels.corners * scale, image_names=names)
        row = diagnose(Evidence(renamed)).classes[0]
        widths.append(np.ptp(row.intervals["size_mean"][0]))
    assert widths[1] > 2 * widths[0]


@pytest.mark.parametrize("also_in_training", [True, False])
def test_a_detector_that_misses_its_own_training_objects_is_undertrained(also_in_training):
    evidence = pair(share=0)
    missed = np.random.default_rng(0).random(len(evidence.annotations.label)) < 0.5
    evidence.objects.logits[missed & also_in_training, -1] = 20
    expected = {("undertrained", *"abc")} if also_in_training else set()
    assert stable(with_scores(evidence, missed[evidence.truth.row], 0.01)) == expected


def test_an_undertrained_detector_is_told_to_add_data_only_for_a_scarce_class():
    kinds = [Kind("rare", SIZE, 5, 40), *(Kind(name, SIZE, 50, 60) for name in "abcde")]
    evidence = synthetic_evidence(kinds)
    label = evidence.annotations.label
    chance = np.random.default_rng(0).random(len(label))
    missed = chance < np.array([1, 0.9, 0.4, 0.4, 0.4, 0.4])[label]
    evidence.objects.logits[missed & (label != 1) | (chance < 0.4), -1] = 20
    diagnosis = diagnose(with_scores(evidence, missed[evidence.truth.row], 0.01))
    assert prescribed(diagnosis) == {("undertrained", "rare", *"abcde"), ("collapsed", "rare")}

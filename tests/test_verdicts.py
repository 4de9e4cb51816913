from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2e2_mm import diagnose
from benchmarks.synthetic import Kind, synthetic_evidence
from tests.cases import four_cases, prescribed

FOUR = {
    ("collapsed", "ARJ21"),
    ("contested", "A220", "A350"),
    ("affinity", "Boeing787", "A330"),
    ("heterogeneity", "A330"),
}
BOTH_WAYS = {("a", "b"): 0.3, ("b", "a"): 0.3}


def twins(train=1000, **options):
    kinds = [Kind("a", (40, 30), train), Kind("b", (40, 30), train), Kind("c", (60, 50))]
    return synthetic_evidence(kinds, mi={("a", "b"): 0.04}, **options)


@pytest.mark.parametrize("references", [(), ("A321", "A350")])
def test_the_papers_values_give_its_four_verdicts(references):
    diagnosis = diagnose(four_cases(reference_classes=references))
    by_source = {verdict.source: verdict for verdict in diagnosis.verdicts}
    assert prescribed(diagnosis) == FOUR and len(diagnosis.verdicts) == 4
    assert by_source["affinity"].value == pytest.approx(0.945, abs=0.01)
    assert by_source["contested"].value == pytest.approx(0.387, abs=0.001)
    assert by_source["heterogeneity"].value == pytest.approx(0.011, abs=0.001)
    assert by_source["collapsed"].toward == "other"
    stakes = [verdict.errors_at_stake for verdict in diagnosis.verdicts]
    assert stakes == sorted(stakes, reverse=True)


@settings(max_examples=10)
@given(st.floats(0, 1), st.floats(0, 0.6), st.integers(0, 99))
def test_the_breakdown_sums_to_the_confusion_matrix(lost, contested, seed):
    diagnosis = diagnose(four_cases(lost, (contested, 0.1), seed=seed))
    matrix = diagnosis.measurements.outcomes.confusion.matrix
    assert sum(diagnosis.error_breakdown.values()) == matrix.sum() - matrix.trace()


def test_a_remedy_needs_observed_confusion():
    assert diagnose(twins()).verdicts == []
    assert diagnose(four_cases(lost=0, contested=(0, 0))).prescribed[0].source == "affinity"
    assert prescribed(diagnose(twins(taken=BOTH_WAYS))) == {("affinity", "a", "b")}


def test_scarce_twins_may_still_be_learnable():
    (verdict,) = diagnose(twins(train=30, taken=BOTH_WAYS)).verdicts
    assert verdict.source == "inconclusive" and "twice the data" in verdict.remedy


@pytest.mark.parametrize(("odd", "source"), [(12, "heterogeneity"), (32, "contested")])
def test_a_mixed_class_is_contested_only_if_size_gives_most_errors_away(odd, source):
    kinds = [Kind("other", (40, 36), cv=(0.2, 0.2)), Kind("A", (40, 36)), Kind("B", (70, 60))]
    evidence = synthetic_evidence(kinds)
    found = evidence.detections
    others = np.flatnonzero(found.label == 0)
    by_oddness = others[np.linalg.norm(found.box[others, 2:4] - (40, 36), axis=1).argsort()]
    found.label[[*by_oddness[: 40 - odd], *by_oddness[-odd:]]] = 1
    assert [verdict.source for verdict in diagnose(evidence).prescribed] == [source]


def test_errors_in_one_scene_are_not_enough():
    evidence = twins()
    found = evidence.detections
    in_two_scenes = np.isin(found.image, np.unique(found.image)[:2])
    flipped = np.where(in_two_scenes & (found.label < 2), 1 - found.label, found.label)
    evidence = replace(evidence, detections=replace(found, label=flipped))
    evidence = replace(evidence, settings=replace(evidence.settings, min_confusion=0.005))
    assert [verdict.source for verdict in diagnose(evidence).verdicts] == ["inconclusive"]


def test_stray_errors_among_hundreds_of_pairs_raise_no_alarm():
    rng = np.random.default_rng(0)
    kinds = [Kind(f"type{n}", (40 + n % 5, 30), 200, 40) for n in range(37)]
    taken = {(a.name, b.name): rng.poisson(0.2) / 40 for a in kinds for b in kinds if a != b}
    assert diagnose(synthetic_evidence(kinds, taken)).prescribed == []


def test_a_verdict_that_flips_with_the_prior_is_unstable():
    evidence = twins(taken=BOTH_WAYS)
    assert not diagnose(evidence).verdicts[0].unstable
    evidence.rois.variance[:, 1] *= 50
    assert diagnose(evidence).verdicts[0].instability == ["it flips under a ten times weaker prior"]


@pytest.mark.parametrize(("left", "source"), [(1, "contested"), (0.01, "inconclusive")])
def test_twins_are_contested_only_if_a_stronger_prior_agrees(left, source):
    evidence = twins(taken=BOTH_WAYS)
    evidence.rois.variance[:] *= 50
    evidence.rois.variance[:, 2] *= left
    assert [verdict.source for verdict in diagnose(evidence).verdicts] == [source]


def test_an_untrained_detector_gets_no_remedy():
    everything = {("a", "b"): 0.9, ("b", "c"): 0.9, ("c", "a"): 0.9}
    diagnosis = diagnose(twins(taken=everything))
    assert diagnosis.verdicts and diagnosis.prescribed == []
    assert "train for longer first" in diagnosis.notes[0]


def test_without_a_posterior_only_size_verdicts_are_given():
    diagnosis = diagnose(replace(four_cases(), fit=None, rois=None))
    assert prescribed(diagnosis) == {v for v in FOUR if v[0] in ("affinity", "heterogeneity")}
    assert any("There is no posterior" in note for note in diagnosis.notes)


def test_intervals_widen_when_objects_share_a_scene():
    evidence = four_cases()
    labels = evidence.annotations
    scene = np.arange(len(labels.split)) // 25
    corners = (
        labels.corners
        * np.random.default_rng(0).normal(1, 0.05, 99)[scene[labels.image], None, None]
    )
    patches = np.array([f"P{n // 25}__1024__{5000 * n}___0" for n in range(len(scene))])
    widths = []
    for names in (labels.image_names, patches):
        renamed = replace(labels, corners=corners, image_names=names)
        widths.append(
            np.ptp(
                diagnose(replace(evidence, annotations=renamed))
                .classes[0]
                .intervals["size_mean"][0]
            )
        )
    assert widths[1] > 2 * widths[0]

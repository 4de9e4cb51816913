"""The facts that the decision table asks about, each measured as a standard score."""

from __future__ import annotations

from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Sequence

import numpy as np

from a2e2_mm.diagnosis.rules import THRESHOLDS
from a2e2_mm.diagnosis.significance import count_score, effective_count, sum_score
from a2e2_mm.measure.average_precision import split_by_class
from a2e2_mm.measure.label_audit import WRONG_CLASS
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.recognition import placements
from a2e2_mm.measure.resampling import MIN_BLOCKS
from a2e2_mm.measure.sub_types import MIN_OBJECTS, Split


class Reading(NamedTuple):
    score: float  # Above zero, the answer leans to yes.
    measured: str


class LabelFacts:
    """What the labels alone can tell."""

    def __init__(self, measurements: Measurements) -> None:
        self.measurements, self.names = measurements, measurements.classes
        self.labels, self.train_count = measurements.evidence.annotations, measurements.train_count
        self.scene = measurements.bootstrap.block_of_image[self.labels.image]

    def trains_on_more_than(self, case: Sequence[int], threshold: float) -> Reading:
        if not self.train_count.any():
            return Reading(0, "the training labels are not known")
        counts = self.train_count[list(case)]
        measured = f"{' and '.join(map(str, counts))} training objects"
        return Reading(float(count_score(counts.min(), threshold)), measured)

    def scarce(self, case: Sequence[int]) -> Reading:
        median = float(np.median(self.train_count))
        score, measured = self.trains_on_more_than(case, THRESHOLDS.scarce_share * median)
        return Reading(-score, measured + f", and the median class has {median:.0f}" * bool(median))

    def sizes_overlap(self, a: int, b: int, threshold: float) -> Reading | None:
        """None where sizes cannot be judged."""
        shapes = self.measurements.trusted
        bc, fit = shapes.bc[:, a, b], shapes.gaussians
        thin = fit.count[[a, b]].min() < MIN_OBJECTS or fit.blocks[[a, b]].min() < MIN_BLOCKS
        if thin or self.measurements.sizes.unreliable_because or np.isnan(bc).any():
            return None
        return Reading(float((bc[0] - threshold) / (bc[1:].std() + 1e-3)), f"BC {bc[0]:.2f}")

    def same_size(self, a: int, b: int) -> Reading:
        overlap = self.sizes_overlap(a, b, THRESHOLDS.same_size_bc)
        return overlap or Reading(0, "their sizes cannot be judged")

    def sub_types(self, split: Split) -> Reading:
        """One cloud that is stretched toward a rival has a clear cut too, but no gap at it."""
        scene, smaller = self.scene[split.row], split.second == (split.second.mean() < 0.5)
        parted = sum_score((scene, (split.gap / THRESHOLDS.parted) ** 2 - split.offset**2))
        apart = sum_score((scene, (split.gap / THRESHOLDS.apart) ** 2 - split.distance**2))
        large = sum_score((scene, smaller - THRESHOLDS.sub_type_share))
        groups = f"groups of {(~split.second).sum()} and {split.second.sum()} objects"
        return Reading(
            min(parted, apart, large), f"{groups}, {split.separation:.1f} deviations apart"
        )


class Facts(LabelFacts):
    """What a detector's errors tell, when detections count from ``score_threshold``."""

    def __init__(self, measurements: Measurements, score_threshold: float) -> None:
        super().__init__(measurements)
        outcomes, seen, audit = measurements.outcomes, measurements.recognition, measurements.audit
        assert outcomes is not None and seen is not None and audit is not None
        self.seen, self.audit, self.background = seen, audit, len(self.names)
        matching, counted = outcomes.matching, ~outcomes.matching.truth.ignored
        found, chosen = matching.detections, matching.first_choice[counted]
        given = np.where(found.score >= score_threshold, found.label, self.background)
        # The evaluated objects: their rows in the annotations, their classes, and the class given.
        self.row, self.label = matching.truth.row[counted], matching.truth.label[counted]
        self.given = np.append(given, self.background)[chosen]
        self._right_at_any_score = np.append(found.label, -1)[chosen] == self.label
        self.members = split_by_class(self.label, len(self.names))

    def _share(self, objects: np.ndarray, counts: np.ndarray, share: float, what: str) -> Reading:
        """Is the mean of ``counts`` over these evaluated objects above ``share``?"""
        score = sum_score((self.scene[self.row[objects]], counts - share))
        return Reading(score, f"{counts.sum():.0f} of {len(objects)} objects are {what}")

    def _often(self, rows: np.ndarray) -> float:
        return float(count_score(effective_count(self.scene[rows]), THRESHOLDS.events))

    @cached_property
    def detector_works(self) -> Reading:
        everything, right = np.arange(len(self.row)), self._right_at_any_score
        return self._share(everything, right, THRESHOLDS.working_recall, "right at some score")

    def missed(self, case: Sequence[int], share: float) -> Reading:
        own = np.concatenate([self.members[label] for label in case])
        return self._share(own, self.given[own] == self.background, share, "missed")

    def lost(self, label: int) -> Reading:
        """What goes to a class of about as many training objects is that pair's matter."""
        own, count = self.members[label], self.train_count
        larger = -count_score(count[label], THRESHOLDS.scarce_share * count)
        weight = np.append(np.clip(larger / THRESHOLDS.sure, 0, 1), 1)
        what = "missed, or taken for a much larger class"
        return self._share(own, weight[self.given[own]], THRESHOLDS.most, what)

    def confused(self, a: int, b: int) -> Reading:
        """Errors are held against the smaller class, whose recall or precision they cost most."""
        errors, smaller = self._errors(a, b), min(self.members[a], self.members[b], key=len)
        allowed = self.measurements.evidence.settings.min_confusion / 2
        many = sum_score((self.scene[errors], 1), (self.scene[self.row[smaller]], -allowed))
        parts = (
            f"{np.sum(self.given[own] == rival)} of {len(own)} {self.names[label]}"
            for label, own, rival in ((a, self.members[a], b), (b, self.members[b], a))
        )
        measured = f"{' and '.join(parts)} are taken for the other"
        return Reading(min(many, self._often(errors)), measured)

    def _errors(self, a: int, b: int) -> np.ndarray:
        sides = (self.members[a], b), (self.members[b], a)
        return np.concatenate([self.row[own[self.given[own] == rival]] for own, rival in sides])

    def told_apart(self, a: int, b: int) -> Reading:
        seen = self.seen
        first, second = (own[seen.held_out[own]] for own in (seen.members[a], seen.members[b]))
        by_looks = Reading(0, "one of them has no held-out object")
        if len(first) and len(second):
            x, y = (seen.scores[own, a] - seen.scores[own, b] for own in (first, second))
            shares = placements(x, y), placements(-y, -x)
            auc = shares[0].mean()
            # The terms sum to the AUC less its threshold, and scatter as DeLong's do.
            terms = [(share - (auc + THRESHOLDS.auc) / 2) / len(share) for share in shares]
            scenes = [self.scene[seen.row[own]] for own in (first, second)]
            by_looks = Reading(sum_score(*zip(scenes, terms)), f"AUC {auc:.2f}")
        overlap = self.sizes_overlap(a, b, THRESHOLDS.other_size_bc)
        if overlap is None or -overlap.score < by_looks.score:
            return by_looks
        return Reading(-overlap.score, f"{by_looks.measured}, and {overlap.measured}")

    def pair_fails_in_training(self, a: int, b: int) -> Reading:
        seen, own = self.seen, np.append(self.seen.members[a], self.seen.members[b])
        wrong = seen.scores[own].argmax(axis=1) == a + b - seen.label[own]
        held_out = seen.held_out[own]
        return self._against_held_out(own, wrong, seen.row[own[held_out]], wrong[held_out])

    def misses_in_training(self, case: Sequence[int]) -> Reading:
        """A training object is judged on its labelled box, which spares it a bad proposal.

        So for a no, the classifier must also reject the labelled boxes of held-out objects.
        """
        seen = self.seen
        own = np.concatenate([seen.members[label] for label in case])
        evaluated = np.concatenate([self.members[label] for label in case])
        rejected, held_out = seen.is_background[own], own[seen.held_out[own]]
        missed = self.given[evaluated] == self.background
        score, measured = self._against_held_out(own, rejected, self.row[evaluated], missed)
        alike = self._against_held_out(
            own, rejected, seen.row[held_out], seen.is_background[held_out]
        )
        if score < 0 and score < alike.score:
            return Reading(min(alike.score, 0), f"on labelled boxes, {alike.measured}")
        return Reading(score, measured)

    def detector_fails_in_training(self) -> Reading:
        seen = self.seen
        wrong = seen.is_background | (seen.scores.argmax(axis=1) != seen.label)
        everything = np.arange(len(wrong))
        return self._against_held_out(everything, wrong, self.row, self.given != self.label)

    def _against_held_out(
        self, own: np.ndarray, wrong: np.ndarray, held_out: np.ndarray, wrong_there: np.ndarray
    ) -> Reading:
        training = self.seen.in_training[own]
        if not training.any() or not len(held_out):
            return Reading(0, "it takes training objects and held-out ones, seen by the model")
        wrong, scene = wrong[training], self.scene[self.seen.row[own[training]]]
        share = THRESHOLDS.training_error_share
        # Each side is centred on the error rate that it would have exactly at the threshold.
        rate = (wrong.sum() + wrong_there.sum()) / (share * len(wrong) + len(held_out))
        score = sum_score(
            (scene, (wrong - share * rate) / len(wrong)),
            (self.scene[held_out], share * (rate - wrong_there) / len(held_out)),
        )
        shares = f"{wrong.mean():.0%} of training objects and {wrong_there.mean():.0%}"
        return Reading(score, f"it is wrong on {shares} of evaluated ones")

    @cached_property
    def slips(self) -> dict[tuple[int, ...], list[tuple[int, bool]]]:
        """For each pair, the rows that are likelier than not to be of the other, and if surely."""
        slips: dict[tuple[int, ...], list[tuple[int, bool]]] = {}
        for issue in takewhile(lambda issue: issue.score > 0.5, self.audit.issues):
            if issue.kind == WRONG_CLASS and issue.row is not None:
                pair = int(self.labels.label[issue.row]), self.names.index(issue.suggested)
                slips.setdefault(tuple(sorted(pair)), []).append((issue.row, issue.sure))
        return slips

    def wrong_labels(self, a: int, b: int) -> Reading:
        """Only sure suspects can make it yes. Likely ones, of distinct classes, keep it from no."""
        rows, sure = np.array(self.slips.get((a, b), []), int).reshape(-1, 2).T
        distinct = self.audit.distinct[rows]
        evaluated = len(self.members[a]) + len(self.members[b])
        audited = len(self.seen.members[a]) + len(self.seen.members[b])
        explains = sum_score(
            (self.scene[rows], distinct * min(evaluated / max(audited, 1), 1)),
            (self.scene[self._errors(a, b)], -THRESHOLDS.slipped_share),
        )
        often = max(self._often(rows[sure > 0]), min(self._often(rows), 0))
        measured = f"{len(rows)} labels look like the other class, {sure.sum()} surely"
        if distinct.sum() < len(rows) / 2:
            measured += ", as right labels do where two classes overlap this much"
        return Reading(min(explains, often), measured)

    def missing_labels(self, label: int) -> Reading:
        missing, labelled = self.audit.missing, self.row[self.members[label]]
        images = missing.image[missing.suggested == label]
        evaluated = images[self.labels.split[images] != "train"]
        scene = self.measurements.bootstrap.block_of_image[evaluated]
        share = sum_score((scene, 1), (self.scene[labelled], -THRESHOLDS.unlabelled_share))
        found = f"{len(evaluated)} sure detections of {self.names[label]} lie on no label"
        score = min(share, float(count_score(len(evaluated), THRESHOLDS.events)))
        return Reading(score, f"{found}, beside {len(labelled)} labelled objects")

    def errors_gather(self, split: Split) -> tuple[Reading, bool]:
        """And whether it is in the second group. Only confusion counts: any odd group is missed."""
        _, objects, position = np.intersect1d(self.row, split.row, True, return_indices=True)
        given, second = self.given[objects], split.second[position]
        wrong = (given != self.label[objects]) & (given != self.background)
        in_second = wrong[second].sum() * (~second).sum() >= wrong[~second].sum() * second.sum()
        worse, rows = second == in_second, self.row[objects]
        weight = np.where(
            worse, 1 / max(worse.sum(), 1), -THRESHOLDS.error_ratio / max((~worse).sum(), 1)
        )
        score = min(sum_score((self.scene[rows], wrong * weight)), self._often(rows[wrong & worse]))
        counts = " and ".join(f"{wrong[group].sum()} of {group.sum()}" for group in (~worse, worse))
        return Reading(score, f"{counts} objects are taken for another class"), bool(in_second)

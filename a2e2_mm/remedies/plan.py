"""For each verdict, what acts on it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Mapping, Sequence

import numpy as np

from a2e2_mm.diagnosis.result import Diagnosis, Verdict
from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.names import class_index
from a2e2_mm.remedies import repeats
from a2e2_mm.remedies.predictions import Prediction, predictions_for
from a2e2_mm.remedies.size_split import fit_two_sizes
from a2e2_mm.remedies.treatment import SubType, Treatment, image_keys

UNCERTAIN_IMAGES = 50
AFFINITY_ADVICE = (
    "More of the same data will not help. What would: finer resolution, another band or view, or "
    "labels for a part that differs between them. If nobody can tell the crops apart, merge them."
)


@dataclass(frozen=True)
class Remedy:
    name: str  # Safe as a file name.
    source: str
    case: str
    action: str
    treatment: Treatment | None = None  # None where no config can act.
    epoch_growth: float = 1.0
    exposure: dict[str, float] = field(default_factory=dict)  # How often each class is shown.
    split: dict[str, float] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)

    @property
    def config(self) -> str:
        return f"{self.name}.py" if self.treatment else ""


class Planner:
    def __init__(self, diagnosis: Diagnosis, times: int, images: int | None) -> None:
        if not 2 <= times <= 1000 or (images is not None and images < 1):
            raise A2E2Error(f"times must be 2 to 1000 and images 1 or more, not {times}, {images}.")
        self.diagnosis, self.measurements = diagnosis, diagnosis.measurements
        self.annotations = annotations = diagnosis.measurements.evidence.annotations
        self.keys = image_keys(annotations.image_paths[annotations.split == "train"].tolist())
        # To repeat most of a small set would favour nothing.
        self.times, self.images = times, images or min(UNCERTAIN_IMAGES, len(self.keys) // 4 + 1)

    def remedies(self, split_at: Mapping[str, float], control: str | None) -> list[Remedy]:
        verdicts = self.diagnosis.prescribed
        stated = {self._known(name, "split_at"): size for name, size in split_at.items()}
        mixed = [v.classes[0] for v in verdicts if v.source == "heterogeneity"]
        control = control and self._known(control, "control_class")
        if unjudged := [name for name in stated if name not in (*mixed, control)]:
            raise A2E2Error(f"{unjudged[0]} has no heterogeneity verdict, so it is not split.")
        if control and (control in mixed or not mixed):
            raise A2E2Error("A control is a class of one type, split beside a mixed class.")

        remedies = []
        for verdict in verdicts:
            if verdict.source == "heterogeneity":
                remedies.append(self._split(verdict, stated, control))
            elif verdict.source == "affinity":
                remedies.append(Remedy("affinity", "affinity", verdict.case, AFFINITY_ADVICE))
            else:
                remedies.append(self._repeat([verdict], verdict.source))
        remedies = [
            replace(remedy, name=f"{number}_{remedy.name}_{_file_safe(remedy.case)}")
            for number, remedy in enumerate(remedies, 1)
        ]
        reducible = self.diagnosis.reducible
        return remedies + ([self._repeat(reducible, "combined")] if reducible else [])

    def _known(self, name: str, option: str) -> str:
        classes = self.annotations.classes
        return classes[class_index(name, classes, lambda _: option)]

    def _images_for(self, verdict: Verdict) -> np.ndarray:
        labels = [self.annotations.classes.index(name) for name in verdict.classes]
        if verdict.source == "collapsed":
            return repeats.images_of_class(self.annotations, labels[0])
        fit = self.measurements.evidence.fit
        assert fit is not None  # No pair is contested without one.
        return repeats.most_uncertain_images(fit.close_calls, labels, self.images)

    def _repeat(self, verdicts: Sequence[Verdict], source: str) -> Remedy:
        case = ", ".join(verdict.case for verdict in verdicts)
        images = np.unique(np.concatenate([self._images_for(verdict) for verdict in verdicts]))
        if not len(images):
            return Remedy(source, source, case, "No training image shows this. Label some first.")
        which = {"collapsed": "that hold it", "contested": "that are most uncertain"}
        exposure = repeats.exposure(self.annotations, images, self.times)
        return Remedy(
            name=source,
            source=source,
            case=case,
            action=(
                f"Show {len(images)} of the {len(self.keys)} training images {self.times} times an "
                f"epoch: those {which.get(source, 'of every collapsed and contested case')}."
            ),
            treatment=Treatment(repeats={self.keys[image]: self.times for image in images}),
            epoch_growth=1 + (self.times - 1) * len(images) / len(self.keys),
            exposure=dict(zip(self.annotations.classes, exposure.tolist())),
            predictions=predictions_for(verdicts, self.diagnosis.verdicts),
        )

    def _split(self, verdict: Verdict, stated: Mapping[str, float], control: str | None) -> Remedy:
        sizes, (name,), side = self.measurements.sizes, verdict.classes, verdict.side
        assert side is not None
        floor = self.diagnosis.geometry.noise_floor[side]
        mixture = fit_two_sizes(self._training_sizes(name, side), floor)
        thresholds = {name: stated.get(name, mixture.threshold)}
        misassigned = mixture.misassigned(thresholds[name])
        action = (
            f"Train those whose {sizes.axis_names[side]} is over {thresholds[name]:.1f} "
            f"{sizes.unit} as a class of their own, and score both as {name}. Size alone is "
            f"expected to put {misassigned:.0%} of them in the wrong one."
        )
        if control:
            median = float(np.median(self._training_sizes(control, side)))
            thresholds[control] = stated.get(control, median)
            action += f" As a control, split {control} at {thresholds[control]:.1f} {sizes.unit}."
        sub_types = [self._sub_type(parent, side, size) for parent, size in thresholds.items()]
        return Remedy(
            name="heterogeneity",
            source="heterogeneity",
            case=name,
            action=action,
            treatment=Treatment(sub_types=sub_types),
            split={"threshold": thresholds[name], "misassignment_rate": misassigned},
            predictions=predictions_for([verdict], self.diagnosis.verdicts, control),
        )

    def _training_sizes(self, name: str, side: int) -> np.ndarray:
        sizes = self.measurements.sizes
        members = (sizes.label == self.annotations.classes.index(name)) & ~sizes.outlier
        values = sizes.repaired[members & (self.annotations.split == "train")[sizes.image], side]
        if len(values) < 2:
            raise A2E2Error(f"{name} has too few measured training objects to be split.")
        return values

    def _sub_type(self, name: str, side: int, threshold: float) -> SubType:
        annotations, sizes = self.annotations, self.measurements.sizes
        values = self._training_sizes(name, side)
        if not values.min() <= threshold < values.max():
            span = f"{values.min():.1f} to {values.max():.1f} {sizes.unit}"
            raise A2E2Error(f"{threshold:g} does not split {name}, whose sizes run from {span}.")
        parent, large = annotations.classes.index(name), np.zeros(len(annotations.label), bool)
        large[sizes.row] = (sizes.label == parent) & (sizes.repaired[:, side] > threshold)
        in_training = (annotations.split == "train")[annotations.image]
        rows = np.flatnonzero(large[self.measurements.first_sighting] & in_training)
        images = annotations.image[rows]
        objects: dict[str, list[int]] = {}
        for image, position in zip(images, rows - np.searchsorted(annotations.image, images)):
            objects.setdefault(self.keys[image], []).append(int(position))
        return SubType(f"{name} (large)", parent, objects)


def _file_safe(case: str) -> str:
    """
    >>> _file_safe("A330/300 – <b>")
    'A330-300-b'
    """
    return re.sub(r"[^A-Za-z0-9]+", "-", case)[:60].strip("-")

"""For each verdict, what acts on it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence

import numpy as np

from a2e2_mm.diagnosis.result import Diagnosis, Verdict
from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.names import class_index
from a2e2_mm.remedies import repeats
from a2e2_mm.remedies.predictions import Prediction, Treated, predictions_for
from a2e2_mm.remedies.size_split import fit_two_sizes
from a2e2_mm.remedies.treatment import SubType, Treatment, image_keys

UNCERTAIN_IMAGES = 50
SCHEDULE_TIMES = 2
REVIEW = (
    "Correct the labels first, since no config can undo them. Review the suspected labels in the "
    "diagnosis's report, save your decisions, and pass that file to `a2e2 correct`. To review "
    "them in a labelling tool, export their images."
)
NEW_INFORMATION = (
    "More of the same data will not help, since they are alike in {}. What would: finer "
    "resolution, another band or view, or labels for a part that differs between them. If nobody "
    "can tell the crops apart, merge the classes."
)
NEW_LABELS = (
    "Label more of {}. Repeated images add no information: they only give these objects more "
    "weight. If that does not work, only new labels will help."
)


@dataclass(frozen=True)
class Remedy:
    name: str  # Safe as a file name.
    source: str
    case: str
    action: str
    treatment: Treatment | None = None  # What its config does to the training set.
    schedule_times: int = 1  # How much longer its config trains.
    command: str = ""  # The step that no config can take. DIR stands for the run's folder.
    epoch_growth: float = 1.0
    exposure: dict[str, float] = field(default_factory=dict)  # How often each class is shown.
    split: dict[str, float] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)

    @property
    def config(self) -> str:
        """The name of its file, or empty where no config can act."""
        return f"{self.name}.py" if self.treatment or self.schedule_times > 1 else ""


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
        unjudged = [name for name in stated if name not in (*mixed, control)]
        if control and (control in mixed or not mixed + unjudged):
            raise A2E2Error("A control is a class of one type, split beside a mixed class.")

        remedies = []
        undertrained = [verdict for verdict in verdicts if verdict.source == "undertrained"]
        for verdict in verdicts:
            source, case = verdict.source, verdict.case
            if source in ("mislabelled", "unlabelled"):
                export = "a2e2 report DIR --export cvat"
                remedies.append(Remedy(source, source, case, REVIEW, command=export))
            elif source == "affinity":
                advice = NEW_INFORMATION.format(verdict.shown_by)
                remedies.append(Remedy(source, source, case, advice))
            elif source == "heterogeneity":
                remedies.append(self._split(verdict.classes[0], stated, control, verdict))
            elif source != "undertrained":
                remedies.append(self._repeat([verdict], source))
            elif verdict is undertrained[0]:  # One longer training serves them all.
                remedies.append(self._lengthen(undertrained))
        remedies += [self._split(name, stated, control) for name in unjudged]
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
        if fit := self.measurements.evidence.fit:
            return repeats.most_uncertain_images(fit.close_calls, labels, self.images)
        return repeats.fullest_images(self.annotations, labels, self.images)

    def _repeat(self, verdicts: Sequence[Verdict], source: str) -> Remedy:
        case = ", ".join(verdict.case for verdict in verdicts)
        images = np.unique(np.concatenate([self._images_for(verdict) for verdict in verdicts]))
        if not len(images):
            action = "No training image shows this, so only new labels will help."
            return Remedy(source, source, case, action, command=verdicts[0].command)
        names = dict.fromkeys(name for verdict in verdicts for name in verdict.classes)
        why = NEW_LABELS.format(", ".join(names))
        if source == "combined":
            why = "This joins the repeats for all these cases."
        exposure = repeats.exposure(self.annotations, images, self.times)
        return Remedy(
            name=source,
            source=source,
            case=case,
            action=(
                f"{why} The config shows {len(images)} of the "
                f"{len(self.keys)} training images {self.times} times in each epoch."
            ),
            treatment=Treatment(repeats={self.keys[image]: self.times for image in images}),
            command=verdicts[0].command,
            epoch_growth=1 + (self.times - 1) * len(images) / len(self.keys),
            exposure=dict(zip(self.annotations.classes, exposure.tolist())),
            predictions=predictions_for(verdicts, self.diagnosis.verdicts),
        )

    def _lengthen(self, verdicts: Sequence[Verdict]) -> Remedy:
        return Remedy(
            name="undertrained",
            source="undertrained",
            case=", ".join(verdict.case for verdict in verdicts),
            action=(
                "Train twice as long before you add data, since the detector "
                "also fails on its own training objects. If they still fail, raise the resolution."
            ),
            schedule_times=SCHEDULE_TIMES,
            predictions=predictions_for(verdicts, self.diagnosis.verdicts),
        )

    def _split(
        self,
        name: str,
        stated: Mapping[str, float],
        control: str | None,
        verdict: Verdict | None = None,
    ) -> Remedy:
        """By size where the user states one or size shows the sub-types, else by their looks."""
        sizes, shown = self.measurements.sizes, verdict.side if verdict else None
        spread = self.diagnosis.classes[self.annotations.classes.index(name)].cv
        side = int(np.argmax(spread)) if shown is None else shown
        if name in stated or shown is not None:
            floor = self.diagnosis.geometry.noise_floor[side]
            mixture = fit_two_sizes(self._training_sizes(name, side), np.nan_to_num(floor))
            threshold = stated.get(name, mixture.threshold)
            split = {"threshold": threshold, "misassignment_rate": mixture.misassigned(threshold)}
            sub_types = [self._larger_than(name, side, threshold)]
            action = (
                f"Train those whose {sizes.axis_names[side]} is over {threshold:.1f} {sizes.unit} "
                f"as a class of their own, and score both as {name}. Size alone is expected to "
                f"put {split['misassignment_rate']:.0%} of them in the wrong one."
            )
        else:
            assert verdict and verdict.sub_types
            split, sub_types = {}, [self._sub_type(name, "sub-type", verdict.sub_types[1])]
            action = (
                f"Train the {sum(map(len, sub_types[0].objects.values()))} training objects that "
                f"look like its errors as a class of their own, and score both as {name}."
            )
        if control:
            size = stated.get(control, float(np.median(self._training_sizes(control, side))))
            sub_types.append(self._larger_than(control, side, size))
            action += f" As a control, split {control} at {size:.1f} {sizes.unit}."
        return Remedy(
            name="heterogeneity",
            source="heterogeneity",
            case=name,
            action=action,
            treatment=Treatment(sub_types=sub_types),
            split=split,
            predictions=predictions_for(
                [Treated("heterogeneity", (name,))], self.diagnosis.verdicts, control
            ),
        )

    def _training_sizes(self, name: str, side: int) -> np.ndarray:
        sizes = self.measurements.sizes
        members = (sizes.label == self.annotations.classes.index(name)) & ~sizes.outlier
        values = sizes.repaired[members & (self.annotations.split == "train")[sizes.image], side]
        if len(values) < 2:
            raise A2E2Error(f"{name} has too few measured training objects to be split.")
        return values

    def _larger_than(self, name: str, side: int, threshold: float) -> SubType:
        sizes = self.measurements.sizes
        values = self._training_sizes(name, side)
        if not values.min() <= threshold < values.max():
            span = f"{values.min():.1f} to {values.max():.1f} {sizes.unit}"
            raise A2E2Error(f"{threshold:g} does not split {name}, whose sizes run from {span}.")
        own = sizes.label == self.annotations.classes.index(name)
        return self._sub_type(name, "large", sizes.row[own & (sizes.repaired[:, side] > threshold)])

    def _sub_type(self, name: str, kind: str, members: Any) -> SubType:
        """The training objects among the rows ``members``, in every patch that shows them."""
        annotations, first = self.annotations, self.measurements.first_sighting
        parent = annotations.classes.index(name)
        wanted = np.isin(first, first[members]) & (annotations.label == parent)
        rows = np.flatnonzero(wanted & (annotations.split == "train")[annotations.image])
        images = annotations.image[rows]
        objects: dict[str, list[int]] = {}
        for image, position in zip(images, rows - np.searchsorted(annotations.image, images)):
            objects.setdefault(self.keys[image], []).append(int(position))
        return SubType(f"{name} ({kind})", parent, objects)


def _file_safe(case: str) -> str:
    """
    >>> _file_safe("A330/300 – <b>")
    'A330-300-b'
    """
    return re.sub(r"[^A-Za-z0-9]+", "-", case)[:60].strip("-")

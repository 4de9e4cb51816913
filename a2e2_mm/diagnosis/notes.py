"""What a reader must know before trusting a diagnosis."""

from __future__ import annotations

from typing import Iterator, Sequence

from a2e2_mm.diagnosis.result import Geometry
from a2e2_mm.measure.measurements import Measurements


def notes_on(measurements: Measurements, geometry: Geometry) -> Iterator[str]:
    evidence = measurements.evidence
    if evidence.fit and evidence.fit.running:
        yield "This is a running estimate from training's RoIs. The final verdicts use a real fit."
    if measurements.outcomes is None:
        yield "No detections were scored, so these are risks, not observed confusion."
    elif evidence.fit is None:
        yield (
            f"There is no posterior: {evidence.run.no_posterior}. `a2e2 diagnose` on a checkpoint "
            "with a supported head adds σ²_b, MI, the audit of the training labels, and the "
            "verdicts mislabelled and undertrained."
        )
    elif evidence.objects is None:
        yield (
            "This evidence holds no features of the labelled objects. Run `a2e2 diagnose` again "
            "for the audit of the training labels, and the verdicts mislabelled and undertrained."
        )
    if measurements.outcomes and not measurements.train_count.any():
        yield "The training labels are not known. With --train-labels, more cases can be settled."
    if evidence.truth is not None and len(rows := evidence.truth.row):
        first_images = evidence.annotations.image[measurements.first_sighting[rows]]
        if shared := (evidence.annotations.split[first_images] == "train").mean():
            yield (
                f"The splits overlap: {shared:.0%} of the evaluated objects are also training "
                "objects. Scores are too good, and confusion on new images will be higher."
            )
    if geometry.size_verdicts_withheld:
        yield f"Sizes cannot be judged: {geometry.size_verdicts_withheld}."
    yield (
        f"Sizes are {' and '.join(measurements.sizes.axis_names)} in "
        f"{'metres' if geometry.unit == 'm' else 'pixels, since no GSD is known'}. "
        f"{geometry.axes_reason[0].upper()}{geometry.axes_reason[1:]}."
    )
    unusual, turned = (
        [box["where"] for box in geometry.suspect_boxes if box["problem"] == problem]
        for problem in ("size outlier", "corner order")
    )
    not_finite = evidence.fit.non_finite_images if evidence.fit else ()
    for what, names in (
        ("Labels that were not read", geometry.unread_labels),
        ("Training images whose features are not finite, left out of the fit", not_finite),
        ("Images of unknown scale, left out of the sizes", geometry.unknown_scale_images),
        ("Boxes with no area, left out of the sizes", geometry.zero_area_boxes),
        ("Objects of unusual size, perhaps a sub-type, left out of the verdicts", unusual),
        ("Boxes whose corners start on another edge than their class's do", turned),
    ):
        if names:
            yield f"{what} ({len(names)}): {_first_few(names)}."
    if geometry.repeated_objects:
        yield f"{geometry.repeated_objects} objects repeat one of another image, and count once."


def _first_few(names: Sequence[str]) -> str:
    more = f"; and {len(names) - 3} more in diagnosis.json" if len(names) > 3 else ""
    return "; ".join(names[:3]) + more

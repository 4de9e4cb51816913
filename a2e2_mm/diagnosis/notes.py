"""What a reader must know before trusting a diagnosis."""

from __future__ import annotations

from typing import Iterator, Sequence

from a2e2_mm.diagnosis.result import Geometry
from a2e2_mm.measure.measurements import Measurements


def notes_on(measurements: Measurements, geometry: Geometry, trained: bool) -> Iterator[str]:
    evidence = measurements.evidence
    if evidence.fit and evidence.fit.running:
        yield "This is a running estimate from training's RoIs. The final verdicts use a real fit."
    if measurements.outcomes is None:
        yield "No detections were scored, so these are risks, not observed confusion."
    elif evidence.fit is None:
        yield (
            f"There is no posterior: {evidence.run.no_posterior}. So σ²_b and MI are missing, no "
            "class is called collapsed and no pair contested, and affinity rests on BC alone."
        )
    if measurements.outcomes is not None:
        counts = measurements.outcomes.confusion.matrix[:-1]
        if counts.any() and not trained:
            yield (
                f"Only {counts.trace()} of {counts.sum()} objects are right at the score "
                "threshold. That is too few for any remedy: train for longer first."
            )
    if evidence.truth is not None and len(rows := evidence.truth.row):
        first_images = evidence.annotations.image[measurements.first_sighting[rows]]
        if shared := (evidence.annotations.split[first_images] == "train").mean():
            yield (
                f"The splits overlap: {shared:.0%} of the evaluated objects are also training "
                "objects. Scores are too good, and confusion on new images will be higher."
            )
    if geometry.size_verdicts_withheld:
        yield f"No affinity or re-label remedy can be given: {geometry.size_verdicts_withheld}."
    yield (
        f"Sizes are {' and '.join(measurements.sizes.axis_names)} in "
        f"{'metres' if geometry.unit == 'm' else 'pixels, since no GSD is known'}. "
        f"{geometry.axes_reason[0].upper()}{geometry.axes_reason[1:]}."
    )
    suspects = [f"{box['where']} ({box['problem']})" for box in geometry.suspect_boxes]
    for what, names in (
        ("Images of unknown scale, left out of the sizes", geometry.unknown_scale_images),
        ("Boxes with no area, left out of the sizes", geometry.zero_area_boxes),
        ("Likely label errors, on which no verdict rests", suspects),
    ):
        if names:
            yield f"{what} ({len(names)}): {_first_few(names)}."
    if geometry.repeated_objects:
        yield f"Repeats in another patch or split, counted once: {geometry.repeated_objects}."


def _first_few(names: Sequence[str]) -> str:
    more = f"; and {len(names) - 3} more in diagnosis.json" if len(names) > 3 else ""
    return "; ".join(names[:3]) + more

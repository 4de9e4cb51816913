"""The tables, pictures and page of ``a2e2 predict``."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np

from a2e2_mm.evidence.archive import FORMAT_VERSION
from a2e2_mm.uncertainty.box_errors import BOX_PARTS
from a2e2_mm.uncertainty.picking import Pick
from a2e2_mm.uncertainty.records import ACTIONS
from a2e2_mm.uncertainty.scorecard import Scorecard
from a2e2_mm.uncertainty.survey import Survey
from a2e2_mm.views import detections
from a2e2_mm.views.canvas import GREY, PALETTE, figure_style, new_figure, save_figure
from a2e2_mm.views.csv_view import write_csv
from a2e2_mm.views.formatting import percent
from a2e2_mm.views.html import write_page
from a2e2_mm.views.json_view import strict, write_json
from a2e2_mm.views.terminal import table

ROWS_IN_PAGE, ROWS_IN_TEXT = 20_000, 10
PLAIN_FIELDS = (
    "calibrated_score total_entropy aleatoric_entropy epistemic_entropy epistemic_score risk"
)
BOX_FIELDS = ("box_aleatoric_std", "box_epistemic_std", "box_std", "box_margin")
PICK_COLUMNS = "rank image left top right bottom objects mostly_for reason"


def survey_text(survey: Survey) -> str:
    card, counts = survey.scorecard, survey.action_counts
    total = max(sum(counts.values()), 1)
    rows = [
        (
            name,
            str(count),
            *map(percent, (count / total, card.action_shares[name], card.wrong_shares[name])),
        )
        for name, count in counts.items()
    ]
    columns = ("action", "detections", "share", "share on validation", "wrong on validation")
    parts = [table(columns, rows), _calibration(survey)]
    if survey.picks:
        first = [(_place(survey, pick), pick.reason) for pick in survey.picks[:ROWS_IN_TEXT]]
        parts += [f"{_headline(survey)}. picks.csv lists them.", table(("pick", "why"), first)]
    elif survey.needs and not survey.budget:
        first = [(path, case) for _, path, *_, case, _ in list(_ranks(survey))[:ROWS_IN_TEXT]]
        parts.append(table(("label these first", "mostly for"), first))
    return "\n\n".join([*parts, *filter(None, [survey.export]), *_notes(survey)]) + "\n"


def write_survey(survey: Survey, folder: Path) -> None:
    box_columns = [f"{name[4:]}_{part}" for name in BOX_FIELDS for part in BOX_PARTS]
    header = ["image", "class", "score", "action", "runner_up", *BOX_PARTS, *PLAIN_FIELDS.split()]
    header += [*box_columns, *(f"{name}_m" for name in box_columns if "angle" not in name)]
    write_csv(folder / "detections.csv", header, _detections(survey))
    ranks = list(_ranks(survey))
    header = ["rank", "image", *ACTIONS, "priority", "mostly_for", "picture"]
    write_csv(folder / "images.csv", header, ranks)
    write_csv(folder / "picks.csv", PICK_COLUMNS.split(), _picks(survey))
    document = {
        "format_version": FORMAT_VERSION,
        "error_rate": survey.error_rate,
        "temperature": survey.temperature,
        "unreadable": list(survey.unreadable),
        "copies_left_out": survey.copies_left_out,
        "actions": survey.action_counts,
        "validation": survey.scorecard,
    }
    write_json(strict(document), folder / "calibration.json")
    _save_reliability(survey.scorecard, folder / "figures")
    write_page(
        "survey",
        folder,
        survey=survey,
        headline=_headline(survey),
        colours=detections.COLOURS,
        calibration=_calibration(survey),
        remarks=list(_notes(survey)),
        picks=[
            (rank, _place(survey, pick), round(pick.objects), pick.mostly_for, pick.reason)
            for rank, pick in enumerate(survey.picks[:ROWS_IN_PAGE], 1)
        ],
        ranks=[row[: 7 if survey.needs else 5] for row in ranks[:ROWS_IN_PAGE]],
        reliability=folder / "figures" / "reliability",
        pictures=[(caption, folder / picture) for caption, picture in _pictures(survey)],
    )


def _headline(survey: Survey) -> str:
    if survey.picks:
        kinds = sorted({"tile" if pick.window else "image" for pick in survey.picks})
        what = " and ".join(kind + "s" * (len(survey.picks) > 1) for kind in kinds)
        objects = sum(pick.objects for pick in survey.picks)
        return f"Label {len(survey.picks):,} {what}, with about {objects:,.0f} objects"
    counts, images = survey.action_counts, len(survey.images)
    return (
        f"{counts['defer']:,} of {sum(counts.values()):,} detections in {images:,} "
        f"image{'s' * (images > 1)} should not be trusted"
    )


def _place(survey: Survey, pick: Pick) -> str:
    path = survey.images[pick.image].path
    return f"{path} at x={pick.window[0]}, y={pick.window[1]}" if pick.window else path


def _pictures(survey: Survey) -> Iterator[tuple[str, str]]:
    for pick in survey.picks[: detections.IN_PAGE]:
        image = survey.images[pick.image]
        picture = detections.tile_picture(image, pick.window) if pick.window else image.picture
        yield f"{_place(survey, pick)}. {pick.reason}", picture
    for number in [] if survey.picks else survey.ranking[: detections.IN_PAGE]:
        yield survey.images[number].path, survey.images[number].picture


def _calibration(survey: Survey) -> str:
    card = survey.scorecard
    coverage = ", ".join(f"{part} {share:.0%}" for part, share in card.coverage.items())
    return (
        f"On {card.detections} validation detections, the calibration error is "
        f"{card.raw.calibration_error:.3f}, and {card.calibrated.calibration_error:.3f} with a "
        f"temperature ({survey.temperature:.2f}). The 90% intervals cover {coverage}."
    )


def _notes(survey: Survey) -> Iterator[str]:
    if survey.needs and survey.needs.left_out:
        pairs = ", ".join(survey.needs.left_out)
        yield f"No image is chosen for {pairs}, since more data cannot teach the difference."
    if survey.budget and (labelled := sum(len(image.labelled) > 0 for image in survey.images)):
        yield f"What is in the training or validation set is not picked. Such images: {labelled:,}."
    if survey.budget and sum(pick.objects for pick in survey.picks) < survey.budget / 2:
        yield "Much of the budget is left, since no other image holds new objects that would help."
    if survey.copies_left_out:
        yield (
            "Calibration leaves out validation images that are copies of training images, or "
            f"patches of the same scenes: {survey.copies_left_out:,}. They make your mAP too high."
        )
    unchecked = not survey.scorecard.action_shares["accept"]
    if unchecked and survey.action_counts["accept"]:
        yield "There are too few validation images to check the error rate of accepted detections."
    elif unchecked:
        yield (
            f"No threshold keeps errors within {survey.error_rate:.0%} on validation, so nothing "
            "is accepted. Unlabelled objects there count as errors. Try a higher --error-rate."
        )
    yield from list(survey.unreadable.values())[:ROWS_IN_TEXT]
    if len(survey.unreadable) > ROWS_IN_TEXT:
        yield f"calibration.json lists all {len(survey.unreadable):,} files that cannot be read."


def _ranks(survey: Survey) -> Iterator[list[Any]]:
    priorities = survey.priorities.round(3).tolist()
    for rank, number in enumerate(survey.ranking, 1):
        image, worth = survey.images[number], survey.worth[number]
        case = survey.needs.cases[worth.argmax()] if survey.needs and worth.any() else ""
        yield [rank, image.path, *image.action_counts, priorities[number], case, image.picture]


def _picks(survey: Survey) -> Iterator[list[Any]]:
    for rank, pick in enumerate(survey.picks, 1):
        image = survey.images[pick.image]
        window = pick.window or (0, 0, *image.size)
        yield [rank, image.path, *window, round(pick.objects, 1), pick.mostly_for, pick.reason]


def _detections(survey: Survey) -> Iterator[list[Any]]:
    names = (*survey.classes, "")  # With one class, the runner-up is -1.
    for image in survey.images:
        found = image.shown
        boxes = [getattr(found, name) for name in BOX_FIELDS]
        plain = [getattr(found, name) for name in PLAIN_FIELDS.split()]
        metres = (box[:, :4] * image.gsd for box in boxes)
        numbers = np.column_stack([found.score, found.box, *plain, *boxes, *metres]).round(5)
        cells = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
        for row, (score, *values) in enumerate(cells):
            label, rival = names[found.label[row]], names[found.runner_up[row]]
            yield [image.path, label, score, ACTIONS[found.action[row]], rival, *values]


def _save_reliability(card: Scorecard, folder: Path) -> None:
    folder.mkdir()
    with figure_style():
        figure, axes = new_figure(4.8, 4.2)
        axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=0.8)
        curves = {"as detected": card.raw, "with the temperature": card.calibrated}
        for (label, curve), colour, marker in zip(curves.items(), PALETTE, "os"):
            axes.plot(
                curve.score, curve.share_right, marker=marker, ms=4, color=colour, label=label
            )
        axes.set(xlabel="score", ylabel="share of detections that are right")
        axes.legend()
        save_figure(figure, folder / "reliability")

"""The tables, pictures and page of ``a2e2 predict``."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from a2e2_mm.evidence.archive import FORMAT_VERSION
from a2e2_mm.labels.annotations import rotated_corners
from a2e2_mm.uncertainty.box_errors import BOX_PARTS
from a2e2_mm.uncertainty.calibration import ACTIONS
from a2e2_mm.uncertainty.scorecard import Scorecard
from a2e2_mm.uncertainty.survey import Survey, SurveyedImage
from a2e2_mm.views.canvas import GREY, PALETTE, figure_style, label_font, new_figure, save_figure
from a2e2_mm.views.csv_view import write_csv
from a2e2_mm.views.html import file_uri, write_page
from a2e2_mm.views.json_view import strict, write_json
from a2e2_mm.views.terminal import table

COLOURS = {"accept": "#56b4e9", "widen": "#f0e442", "defer": "#ff6e28"}
PICTURE_SIDES = 800, 2000
PICTURES_IN_PAGE, RANKS_IN_PAGE, RANKS_IN_TEXT = 16, 200, 10
PLAIN_FIELDS = "calibrated_score total_entropy aleatoric_entropy epistemic_entropy epistemic_score"
BOX_FIELDS = ("box_aleatoric_std", "box_epistemic_std", "box_std", "box_margin")


def picture_name(number: int, path: Path) -> str:
    return f"pictures/{number + 1:04d}_{path.stem[:100]}.jpg"


def draw_detections(
    pixels: np.ndarray, image: SurveyedImage, classes: Sequence[str]
) -> Image.Image:
    """Boxes in their action's colour. A thin outer one shows the margins of those to widen."""
    picture = Image.fromarray(pixels)
    zoom = np.clip(max(picture.size), *PICTURE_SIDES) / max(picture.size)
    picture = picture.resize(
        (max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1))
    )
    pen, font = ImageDraw.Draw(picture), label_font(12)
    for row in np.argsort(image.score):
        action, box = ACTIONS[image.uncertainty.action[row]], image.box[row]
        corners = zoom * np.reshape(rotated_corners(*box), (4, 2))
        pen.line(corners[[0, 1, 2, 3, 0]].ravel().tolist(), COLOURS[action], width=2)
        if action == "widen":
            margin = image.uncertainty.box_margin[row]
            growth = np.r_[0, 0, np.hypot(margin[2:4], 2 * margin[:2].max()), 0]
            outer = zoom * np.array(rotated_corners(*(box + growth)))
            pen.polygon(outer.tolist(), outline=COLOURS[action])
        top = tuple(corners[corners[:, 1].argmin()].clip(14))
        name = " ".join(classes[image.label[row]].split())
        pen.text(top, name, COLOURS[action], font, "md", stroke_width=1, stroke_fill="black")
    return picture


def survey_text(survey: Survey) -> str:
    card, counts = survey.scorecard, survey.action_counts
    total = max(sum(counts.values()), 1)
    rows = [
        (
            name,
            str(count),
            *map(_percent, (count / total, card.action_shares[name], card.wrong_shares[name])),
        )
        for name, count in counts.items()
    ]
    columns = ("action", "detections", "share", "share on validation", "wrong on validation")
    parts = [table(columns, rows), _calibration(survey)]
    if survey.cases:
        ranks = [(path, case) for _, path, *_, case, _ in list(_ranks(survey))[:RANKS_IN_TEXT]]
        parts.append(table(("label these first", "mostly for"), ranks))
    return "\n\n".join([*parts, *_notes(survey)]) + "\n"


def write_survey(survey: Survey, folder: Path) -> None:
    box_columns = [f"{name[4:]}_{part}" for name in BOX_FIELDS for part in BOX_PARTS]
    header = ["image", "class", "score", "action", "runner_up", *BOX_PARTS, *PLAIN_FIELDS.split()]
    header += [*box_columns, *(f"{name}_m" for name in box_columns if "angle" not in name)]
    write_csv(folder / "detections.csv", header, _detections(survey))
    ranks = list(_ranks(survey))
    write_csv(
        folder / "images.csv",
        ["rank", "image", *ACTIONS, "priority", "mostly_for", "picture"],
        ranks,
    )
    settings = {name: getattr(survey, name) for name in ("error_rate", "temperature", "unreadable")}
    document = {"format_version": FORMAT_VERSION, **settings, "actions": survey.action_counts}
    write_json(strict({**document, "validation": survey.scorecard}), folder / "calibration.json")
    _save_reliability(survey.scorecard, folder / "figures")
    shown = (survey.images[index] for index in survey.ranking[:PICTURES_IN_PAGE])
    write_page(
        "survey",
        folder,
        survey=survey,
        percent=_percent,
        colours=COLOURS,
        calibration=_calibration(survey),
        notes=list(_notes(survey)),
        ranks=ranks[:RANKS_IN_PAGE],
        reliability=file_uri(folder / "figures" / "reliability.png"),
        pictures=[(image.path, file_uri(folder / image.picture)) for image in shown],
    )


def _percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.0%}"


def _calibration(survey: Survey) -> str:
    card = survey.scorecard
    coverage = ", ".join(f"{part} {share:.0%}" for part, share in card.coverage.items())
    return (
        f"On {card.detections} validation detections, the calibration error is "
        f"{card.raw.calibration_error:.3f}, and {card.calibrated.calibration_error:.3f} with a "
        f"temperature ({survey.temperature:.2f}). The 90% intervals cover {coverage}."
    )


def _notes(survey: Survey) -> Iterator[str]:
    if survey.cases == []:
        yield "The diagnosis has no collapsed or contested case, so images are ranked by deferrals."
    if not survey.scorecard.action_shares["accept"]:
        yield (
            f"No threshold keeps errors within {survey.error_rate:.0%} on validation, so little "
            "can be accepted. Unlabelled objects there count as errors. Try a higher --error-rate."
        )
    if survey.unreadable:
        yield f"Files that are no images: {len(survey.unreadable)}, such as {survey.unreadable[0]}."


def _ranks(survey: Survey) -> Iterator[list[Any]]:
    for rank, index in enumerate(survey.ranking, 1):
        image, priority = survey.images[index], survey.priorities[index]
        case = survey.cases[priority.argmax()] if survey.cases and priority.any() else ""
        counts = image.action_counts
        yield [rank, image.path, *counts, round(priority.sum(), 3), case, image.picture]


def _detections(survey: Survey) -> Iterator[list[Any]]:
    for image in survey.images:
        uncertainty = image.uncertainty
        boxes = [getattr(uncertainty, name) for name in BOX_FIELDS]
        plain = [getattr(uncertainty, name) for name in PLAIN_FIELDS.split()]
        numbers = np.column_stack(
            [image.box, *plain, *boxes, *(b[:, :4] * image.gsd for b in boxes)]
        )
        for row, values in enumerate(numbers.round(5).tolist()):
            rival = (*survey.classes, "")[uncertainty.runner_up[row]]
            what = survey.classes[image.label[row]], round(float(image.score[row]), 5)
            yield [image.path, *what, ACTIONS[uncertainty.action[row]], rival, *map(strict, values)]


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

"""``a2e2 predict``: each detection's uncertainty on unlabelled images, and which to label next."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np

from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.labels.annotations import LabelledImage, collect
from a2e2_mm.labels.export import TOOLS
from a2e2_mm.labels.gsd import image_gsds
from a2e2_mm.labels.images import image_files
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from a2e2_mm.plugin.runtime.stack import require_stack
from a2e2_mm.settings import GsdSource, PathLike
from a2e2_mm.staging import claim, staged
from a2e2_mm.uncertainty import picking
from a2e2_mm.uncertainty.needs import Needs
from a2e2_mm.uncertainty.scorecard import scorecard
from a2e2_mm.uncertainty.survey import Survey
from a2e2_mm.views.survey import write_survey


@quiet_upstream()
def predict_images(
    config: PathLike,
    checkpoint: PathLike,
    images: PathLike | Iterable[PathLike],
    work_dir: PathLike,
    *,
    diagnosis: PathLike | None = None,
    objects: int | None = None,
    export: str | None = None,
    gsd: GsdSource = None,
    say: Callable[[str], None] = print,
    **options: Any,
) -> Survey:
    """``images`` are files or folders, and ``options`` are those of ``UncertainDetector``.

    Args:
        objects: Pick images or tiles that hold about this many objects, for ``diagnosis``.
        export: A labelling tool to write the picks for. Without ``objects``, it gets every image.
    """
    if objects is not None and (diagnosis is None or objects < 1):
        raise A2E2Error("--objects takes a number from 1, and a --diagnosis to pick for.")
    if export not in (None, *TOOLS):
        raise A2E2Error(f"export must be one of {', '.join(TOOLS)}, not {export!r}.")
    folder = Path(work_dir)
    claim(folder, "calibration.json")
    listed = [images] if isinstance(images, (str, os.PathLike)) else images
    paths = image_files(map(Path, listed), leave_out=folder)
    gsds = image_gsds(collect(LabelledImage(path.stem, "", []) for path in paths), gsd)
    needs = _needs(Path(diagnosis)) if diagnosis else None
    require_stack(rotated=False)

    from a2e2_mm.plugin.surveying import Surveyor
    from a2e2_mm.plugin.uncertain_detector import UncertainDetector

    detector = UncertainDetector(
        config, checkpoint, folder, diagnosis=diagnosis, say=say, **options
    )
    if needs and needs.classes != detector.classes:
        raise A2E2Error(
            f"The diagnosis in {diagnosis} is of other classes than the detector's: "
            f"{', '.join(needs.classes)}. Diagnose this checkpoint first."
        )
    held_out, calibration = detector.held_out, detector.calibration
    card = scorecard(held_out, calibration.error_rate)
    with staged(folder) as scratch:
        surveyor = Surveyor(detector, scratch)
        surveyed = surveyor.survey(dict(zip(paths, gsds)))
        candidates = [
            candidate
            for number, image in enumerate(surveyed if needs or export else [])
            for candidate in image.candidates(number, detector.tiling, held_out.objects_per_score)
        ]
        worth = np.zeros((len(surveyed), len(detector.classes)))
        if needs:
            np.maximum.at(worth, [c.image for c in candidates], picking.worth(candidates, needs))
        new = [c for c in candidates if surveyed[c.image].is_new(c.window)]
        picks = picking.pick(new, needs, objects) if needs and objects else []
        survey = Survey(
            classes=detector.classes,
            images=surveyed,
            unreadable=surveyor.unreadable,
            needs=needs,
            worth=worth,
            budget=objects,
            picks=picks,
            error_rate=calibration.error_rate,
            temperature=calibration.temperature,
            scorecard=card,
            copies_left_out=held_out.left_out,
        )
        surveyor.draw_picked_tiles(survey)
        if export and (chosen := picks if objects else candidates):
            places = [(place.image, place.window) for place in chosen]
            # People label in an export, so none is ever replaced.
            names = (f"export-{number}" if number > 1 else "export" for number in count(1))
            name = next(name for name in names if not (folder / name).exists())
            with staged(folder) as apart:
                how = surveyor.export(survey, places, export, apart / name)
            survey = replace(survey, export=f"The pre-labels are in {folder / name}. {how}")
        write_survey(survey, scratch)
    return survey


def _needs(run: Path) -> Needs:
    diagnosis = diagnose(Evidence.load(run))
    if diagnosis.measurements.evidence.detections is None:
        raise A2E2Error(f"The diagnosis in {run} has no detections. Make one with `a2e2 diagnose`.")
    return Needs.of(diagnosis, Forecast.load(run if run.is_dir() else run.parent))

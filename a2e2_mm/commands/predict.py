"""``a2e2 predict``: each detection's uncertainty on unlabelled images, and which to label next."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np

from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.labels.annotations import LabelledImage, collect
from a2e2_mm.labels.gsd import image_gsds
from a2e2_mm.labels.images import image_files
from a2e2_mm.labels.names import class_index
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from a2e2_mm.plugin.runtime.stack import require_stack
from a2e2_mm.settings import GsdSource, PathLike
from a2e2_mm.staging import claim, staged
from a2e2_mm.uncertainty.ranking import image_worth, priorities
from a2e2_mm.uncertainty.records import rows_of
from a2e2_mm.uncertainty.scorecard import scorecard
from a2e2_mm.uncertainty.survey import Survey, SurveyedImage
from a2e2_mm.views.survey import draw_detections, picture_name, write_survey


@quiet_upstream()
def predict_images(
    config: PathLike,
    checkpoint: PathLike,
    images: PathLike | Iterable[PathLike],
    work_dir: PathLike,
    *,
    diagnosis: PathLike | None = None,
    gsd: GsdSource = None,
    say: Callable[[str], None] = print,
    **options: Any,
) -> Survey:
    """``images`` are files or folders, and ``options`` are those of ``UncertainDetector``."""
    folder = Path(work_dir)
    claim(folder, "calibration.json")
    listed = [images] if isinstance(images, (str, os.PathLike)) else images
    paths = image_files(map(Path, listed), leave_out=folder)
    gsds = image_gsds(collect(LabelledImage(path.stem, "", []) for path in paths), gsd)
    verdicts = diagnose(Evidence.load(Path(diagnosis))).reducible if diagnosis else []
    require_stack(rotated=False)

    from a2e2_mm.plugin.runtime.progress import progress
    from a2e2_mm.plugin.uncertain_detector import UncertainDetector, read_image

    detector = UncertainDetector(
        config, checkpoint, folder, diagnosis=diagnosis, say=say, **options
    )
    classes, calibration = detector.classes, detector.calibration
    cases = [
        [class_index(n, classes, lambda _: str(diagnosis)) for n in v.classes] for v in verdicts
    ]
    card = scorecard(detector.held_out, calibration.error_rate)
    surveyed, worth, unreadable = [], [], []
    with staged(folder) as scratch:
        (scratch / "pictures").mkdir()
        for number, path in enumerate(progress(paths, "Detecting")):
            try:
                pixels = read_image(path)
            except A2E2Error:
                unreadable.append(str(path))
                continue
            _, found, uncertainty = detector.examine(pixels)
            worth.append(image_worth(found, cases))
            kept = found.score >= detector.score_threshold
            found, uncertainty = rows_of(found, kept), rows_of(uncertainty, kept)
            columns = found.box, found.label, found.score, uncertainty
            image = SurveyedImage(str(path), picture_name(number, path), gsds[number], *columns)
            picture = draw_detections(pixels[..., ::-1], image, classes)
            picture.save(scratch / image.picture, quality=88)
            surveyed.append(image)
        if not surveyed:
            raise A2E2Error(f"No image could be read. The first is {unreadable[0]}.")
        survey = Survey(
            classes=classes,
            images=surveyed,
            unreadable=unreadable,
            cases=[verdict.case for verdict in verdicts] if diagnosis else None,
            priorities=priorities(np.array(worth), [v.errors_at_stake for v in verdicts]),
            error_rate=calibration.error_rate,
            temperature=calibration.temperature,
            scorecard=card,
        )
        write_survey(survey, scratch)
    return survey

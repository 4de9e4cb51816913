"""The part of ``a2e2 predict`` that opens images: detecting, drawing and exporting."""

from __future__ import annotations

import tempfile
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Optional, Tuple

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Box, LabelledImage, collect
from a2e2_mm.labels.export import export_labels
from a2e2_mm.labels.patches import scenes_of
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.plugin.data.scene import Scene, UnreadableImage, as_rgb
from a2e2_mm.plugin.runtime.progress import progress
from a2e2_mm.plugin.uncertain_detector import UncertainDetector
from a2e2_mm.uncertainty.copies import KnownImages
from a2e2_mm.uncertainty.survey import Survey, SurveyedImage
from a2e2_mm.views import detections

Place = Tuple[int, Optional[Tuple[int, ...]]]  # An image's number, and a tile of it or None.


class Surveyor:
    def __init__(self, detector: UncertainDetector, folder: Path) -> None:
        self._detector, self._folder = detector, folder
        self.unreadable: dict[str, str] = {}
        self._known = KnownImages(detector.held_out.signatures)
        self._scenes = scenes_of(detector.annotations.image_names)
        (folder / detections.FOLDER).mkdir()

    def survey(self, gsds: Mapping[Path, float]) -> list[SurveyedImage]:
        """Detect on each image and draw it. A file that cannot be read costs only itself."""
        detector, saved = self._detector, self._detector.saved_rows()
        rows = [(path, row) for path in gsds for row in range(self._rows_in(path))]
        surveyed: list[SurveyedImage] = []
        for path, own in groupby(progress(rows, "Detecting"), itemgetter(0)):
            try:
                scene = detector.open(path)
                found = detector.assess(scene, (row for _, row in own), saved)
                pixels, signature = scene.overview(detections.SIDES[1]), scene.signature()
            except UnreadableImage as error:
                self.unreadable[str(path)] = str(error)
                continue
            picture = detections.picture_name(len(surveyed), path)
            threshold, labelled = detector.score_threshold, self._labelled(scene, signature)
            image = SurveyedImage(
                str(path), picture, gsds[path], scene.size, found, threshold, signature, labelled
            )
            self._draw(pixels, (0, 0, *scene.size), image, picture)
            surveyed.append(image)
        if not surveyed:
            raise A2E2Error(f"No image could be read. {next(iter(self.unreadable.values()))}")
        saved.delete_unused()
        return surveyed

    def draw_picked_tiles(self, survey: Survey) -> None:
        shown = [pick for pick in survey.picks[: detections.IN_PAGE] if pick.window]
        for scene, image, window in self._opened(survey, ((p.image, p.window) for p in shown)):
            self._draw(scene.read(window), window, image, detections.tile_picture(image, window))

    def export(self, survey: Survey, places: Iterable[Place], tool: str, folder: Path) -> str:
        """Write the places with their pre-labels, and say how to open them."""
        labelled: list[LabelledImage] = []
        with tempfile.TemporaryDirectory(dir=self._folder) as made:
            for scene, image, window in self._opened(survey, places):
                name, found = Path(image.path).stem, image.pre_labels(window)
                left, top, right, bottom = window
                if (right - left, bottom - top) != scene.size:
                    name = f"{name}__{max(right - left, bottom - top)}__{left}___{top}"
                corners = (to_corners(found.bboxes) - (left, top)).reshape(-1, 8).tolist()
                boxes = [
                    Box(survey.classes[label], points, 0, line)
                    for line, (label, points) in enumerate(zip(found.label, corners), 1)
                ]
                path = scene.for_training(window, Path(made) / str(len(labelled)))
                labelled.append(LabelledImage(name, "", boxes, image.gsd, str(path)))
            annotations = collect(labelled, survey.classes)
            return export_labels(annotations, range(len(labelled)), tool, folder)

    def _rows_in(self, path: Path) -> int:
        try:
            return len(self._detector.tiling.windows(Scene(path).size))
        except UnreadableImage as error:
            self.unreadable[str(path)] = str(error)
            return 0

    def _labelled(self, scene: Scene, signature: np.ndarray) -> np.ndarray:
        """(K, 4) all of a copy or of a validation scene, or else a scene's training patches."""
        assert scene.path is not None
        scenes, annotations = self._scenes, self._detector.annotations
        (name,) = scenes_of(np.array([scene.path.stem])).names
        parts = np.flatnonzero(np.isin(scenes.of_image, np.flatnonzero(scenes.names == name)))
        parts = parts[annotations.image_names[parts] != name]  # An equal name alone proves nothing.
        if "val" in annotations.split[parts] or self._known.hold(signature[None])[0]:
            return np.array([[0, 0, *scene.size]])
        parts = parts if name == scene.path.stem else parts[:0]
        corner = scenes.offset[parts]
        return np.hstack([corner, corner + self._detector.tiling.tile]) / scenes.rate[parts, None]

    def _opened(
        self, survey: Survey, places: Iterable[Place]
    ) -> Iterator[tuple[Scene, SurveyedImage, tuple[int, ...]]]:
        """In an order that decodes each scene once."""
        for number, own in groupby(sorted(places), itemgetter(0)):
            image = survey.images[number]
            scene = self._detector.open(image.path)
            yield from ((scene, image, window or (0, 0, *scene.size)) for _, window in own)

    def _draw(
        self, pixels: np.ndarray, window: tuple[int, ...], image: SurveyedImage, name: str
    ) -> None:
        picture = detections.draw(as_rgb(pixels), window, image.shown, self._detector.classes)
        picture.save(self._folder / name, quality=88)

"""Check accepted decisions against the label files, and make the corrected files' bytes."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np
import shapely

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import MAX_COORDINATE, Box, LabelledImage
from a2e2_mm.labels.changes import Change
from a2e2_mm.labels.decisions import Decision
from a2e2_mm.labels.finding import FORMATS, find_labels, walk
from a2e2_mm.labels.formats import yolo
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.names import as_spelled_in
from a2e2_mm.labels.shapes import in_order_of, is_upright_box

SAME_CORNER = 1.0  # Pixels. A spreadsheet may round, and so do some of MMRotate's readers.
SAME_BOX_IOU = 0.9
COPIED_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml", ".names", ".labels")


@dataclass
class Source:
    """A folder of label files, or one file that holds every image, and what is accepted in it."""

    path: Path
    format: str
    decisions: dict[Path, list[Decision]] = field(default_factory=lambda: defaultdict(list))

    def unchanged_files(self) -> Iterator[tuple[Path, bytes]]:
        """What a complete copy of the folder holds, images aside."""
        for folder, names in walk(self.path) if self.path.is_dir() else ():
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if path.suffix.lower() in COPIED_SUFFIXES:
                    yield path, path.read_bytes()
        if self.format == "yolo":
            # The copy lies away from the data YAML and the images, so it must say both itself.
            labels = yolo.Folder(str(self.path))
            yield from ((Path(file), b"") for file in labels.background_files(str(self.path)))
            if labels.names:
                listed = (labels.names.get(n, str(n)) for n in range(max(labels.names) + 1))
                if not (listing := self.path / "classes.txt").exists():
                    yield listing, "".join(f"{name}\n" for name in listed).encode()

    def corrected_files(self) -> Iterator[tuple[Path, bytes]]:
        reader: Any = FORMATS[self.format].open(str(self.path), None)
        for path, decisions in self.decisions.items():
            yield path, reader.edit(str(path), _changes(list(reader.read(str(path))), decisions))


def sources_of(decisions: Sequence[Decision]) -> list[Source]:
    sources: dict[Path, Source] = {}
    by_file: dict[Path, Source] = {}
    for decision in decisions:
        path = Path(os.path.abspath(decision.label_file))  # noqa: PTH100  Links stay as named.
        if path not in by_file:
            source = _source(path, decision, sources.get(path.parent))
            by_file[path] = sources.setdefault(source.path, source)
        by_file[path].decisions[path].append(decision)
    return list(sources.values())


def _source(path: Path, decision: Decision, known: Source | None) -> Source:
    if path.is_file():
        own = find_labels([path]).sets[0].format
        if FORMATS[own].one_file:
            return Source(path, own)
    if known is None and path.parent.is_dir():
        # The folder shows the format, which an empty file does not.
        sets = (it for it in find_labels([path.parent]).sets if Path(it.folder) == path.parent)
        formats = [it.format for it in sets if not FORMATS[it.format].one_file]
        name = next((it for it in formats if FORMATS[it].suffix == path.suffix.lower()), None)
        known = Source(path.parent, name) if name else None
    if known is None or not (path.is_file() or known.format == "yolo"):
        raise A2E2Error(
            f"{decision.place}: there is no label file at {path}. If the labels have moved, "
            "change the column label_file."
        )
    return known


def _changes(images: list[LabelledImage], decisions: list[Decision]) -> list[Change]:
    """One change for each label, which may get both a class and corners."""
    by_name: dict[str, list[LabelledImage]] = defaultdict(list)
    for image in images:
        by_name[image.name].append(image)
    spellings = {box[0] for image in images for box in image.boxes}
    changes: dict[object, Change] = {}
    for decision in decisions:
        if not all(abs(value) < MAX_COORDINATE for value in decision.corners) or not _area(
            decision
        ):
            raise A2E2Error(f"{decision.place}: the corners make no box.")
        name = as_spelled_in(" ".join(decision.suggested.split()), spellings)
        image = images[0] if len(images) == 1 else _image(by_name, decision)
        boxes = [Box(*box) for box in image.boxes]
        if decision.kind == "missing":
            _require_absent(boxes, name, decision)
            changes[image.name, name, tuple(decision.corners)] = Change(
                image.name, None, name, decision.corners
            )
            continue
        old = _label(boxes, decision)
        key = (image.name, boxes.index(old))
        change = earlier = changes.get(key, Change(image.name, old, old.name, None))
        if decision.kind == "loose":
            # The order of the corners tells body from wing, so it stays that of the old box.
            change = change._replace(corners=in_order_of(decision.corners, old.corners))
        else:
            change = change._replace(name=name)
        if earlier.name not in (old.name, change.name) or earlier.corners not in (
            None,
            change.corners,
        ):
            raise A2E2Error(f"{decision.place}: an earlier row corrects this label in another way.")
        changes[key] = change
    return list(changes.values())


def _image(by_name: dict[str, list[LabelledImage]], decision: Decision) -> LabelledImage:
    name = decision.image if decision.image in by_name else image_name(decision.image)
    images = by_name.get(name) or by_name.get(as_spelled_in(name, by_name), [])
    if len(images) != 1 and decision.line:
        # The line still finds it, where a spreadsheet has turned a long name into 1.2E+15.
        among = images or [image for alike in by_name.values() for image in alike]
        images = [image for image in among if any(box[3] == decision.line for box in image.boxes)]
    if len(images) != 1:
        raise A2E2Error(
            f"{decision.place}: {decision.label_file} has {len(images)} images named {name!r}."
        )
    return images[0]


def _label(boxes: list[Box], decision: Decision) -> Box:
    """The label that the row speaks of, if it is still there and as it was."""
    alike = [box for box in boxes if as_spelled_in(decision.label, [box.name]) == box.name]
    overlap = _iou(alike, decision.corners)
    for box, iou in zip(alike, overlap):
        if box.line == decision.line and iou > 0 and iou == overlap.max():
            shift = np.abs(np.subtract(in_order_of(decision.corners, box.corners), box.corners))
            # A detector of upright boxes knows a polygon only by its bounds.
            as_bounds = is_upright_box(decision.corners) and not is_upright_box(box.corners)
            if decision.kind == "loose" or shift.max() <= SAME_CORNER or as_bounds:
                return box
    there = [box.name for box in boxes if box.line == decision.line]
    now = f"a {there[0]!r} that does not match the row" if there else "no label"
    raise A2E2Error(
        f"{decision.place}: {decision.label_file} has {now} at line {decision.line}, so it has "
        f"changed since the review found a {decision.label!r} there. Diagnose again, or reject "
        "this row. Nothing was written."
    )


def _require_absent(boxes: list[Box], name: str, decision: Decision) -> None:
    if (_iou([box for box in boxes if box.name == name], decision.corners) > SAME_BOX_IOU).any():
        raise A2E2Error(
            f"{decision.place}: {decision.label_file} already has this {name!r}, so it has changed "
            "since the review. Diagnose again, or reject this row. Nothing was written."
        )


def _hulls(corners: Any) -> Any:
    return shapely.convex_hull(shapely.multipoints(np.reshape(corners, (-1, 4, 2))))


def _area(decision: Decision) -> float:
    return float(shapely.area(_hulls(decision.corners))[0])


def _iou(boxes: list[Box], corners: Sequence[float]) -> np.ndarray:
    """Of each box with ``corners``, which have an area."""
    if not boxes:
        return np.zeros(0)
    hulls, (hull,) = _hulls([box.corners for box in boxes]), _hulls(corners)
    shared = shapely.area(shapely.intersection(hulls, hull))
    return shared / (shapely.area(hulls) + hull.area - shared)

"""Matching, prices and ``evaluate``, on random input."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from a2e2_mm.commands.evaluate import evaluate_detections
from a2e2_mm.evidence.records import Detections, Truth
from a2e2_mm.measure.losses import Prices
from a2e2_mm.measure.matching import match_boxes
from a2e2_mm.views.json_view import as_document, write_json
from benchmarks import peer_tide
from benchmarks.boxes import random_scenes, write_dota
from benchmarks.speed.clocks import Row, medians

IMAGES, CLASSES = 5000, 10
NAMES = [f"class{label}" for label in range(CLASSES)]


def matching() -> Iterator[Row]:
    """hotcoco uses every core. With RAYON_NUM_THREADS=1 it has one, as we do."""
    scenes = random_scenes(IMAGES, 20, 60, CLASSES)
    loaded = peer_tide.load(*peer_tide.as_coco(*scenes, CLASSES))
    tenth = random_scenes(IMAGES // 10, 20, 60, CLASSES)
    ours, theirs, small = medians(
        lambda: _price(*scenes), lambda: peer_tide.tide(*loaded), lambda: _price(*tenth)
    )
    work = "Matching, AP and prices, 5,000 images"
    yield Row(work, ours, "hotcoco's evaluation and TIDE", theirs)
    yield Row(work, ours, "ours on 500 images", small)

    large, small = (_one_scene(objects) for objects in (100_000, 10_000))
    ours, theirs = medians(lambda: _price(*large), lambda: _price(*small))
    yield Row("The same, 100,000 objects in one scene", ours, "ours on 10,000", theirs)
    with tempfile.TemporaryDirectory() as folder:
        yield _from_files(*scenes, Path(folder))


def _price(detections: Detections, truth: Truth) -> Any:
    prices = Prices(match_boxes(detections, truth, CLASSES, ap_rule="coco"))
    return prices.by_kind(NAMES), prices.by_shape()


def _one_scene(objects: int) -> tuple[Detections, Truth]:
    """Images of 20 objects, laid side by side in a square."""
    scenes = random_scenes(objects // 20, 20, 60, CLASSES)
    for boxes in scenes:
        boxes.box[:, :2] += 1024 * np.column_stack(divmod(boxes.image, int((objects / 20) ** 0.5)))
        boxes.image[:] = 0
    return scenes


def _from_files(detections: Detections, truth: Truth, folder: Path) -> Row:
    """Each side reads its own format for oriented boxes: DOTA's text, and COCO's JSON."""
    write_dota(detections, truth, NAMES, folder)
    files = [str(folder / name) for name in ("labels.json", "results.json")]
    for file, content in zip(files, peer_tide.as_coco(detections, truth, CLASSES)):
        Path(file).write_text(json.dumps(content), encoding="utf-8")

    def evaluate() -> None:
        diagnosis = evaluate_detections(folder / "labels", folder / "Task1", ap_rule="coco")
        write_json(as_document(diagnosis), folder / "diagnosis.json")

    ours, theirs = medians(evaluate, lambda: peer_tide.tide(*peer_tide.load(*files)))
    work = "evaluate, from files to diagnosis.json, 5,000 images"
    return Row(work, ours, "hotcoco's loading, evaluation and TIDE", theirs)

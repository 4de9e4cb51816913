"""Small inputs that several test files build on."""

import numpy as np

from a2e2_mm.evidence.records import Detections, Evidence, Run, Truth
from a2e2_mm.labels.annotations import Box, LabelledImage, collect, rotated_corners
from benchmarks.synthetic import Kind, synthetic_evidence

# The paper's values. The counts, and the gap between A330's two lengths, are ours.
PAPER_KINDS = [
    Kind("Boeing737", (37, 35)),
    Kind("Boeing747", (72, 66)),
    Kind("Boeing777", (78, 58)),
    Kind("Boeing787", (58.8, 59.6)),
    Kind("A220", (33, 31)),
    Kind("A321", (44, 35)),
    Kind("A330", (61.3, 60.3), cv=(0.073, 0.062), two_lengths=True),
    Kind("A350", (67, 72)),
    Kind("ARJ21", (33, 24), train=60, val=20),
    Kind("other", (27, 24)),
]


def four_cases(lost=1.0, contested=(0.2, 0.2), mi=0.387, kinds=PAPER_KINDS, **options):
    taken = {("A220", "A350"): contested[0], ("A350", "A220"): contested[1]}
    taken.update({("A330", "Boeing787"): 0.2, ("Boeing787", "A330"): 0.2, ("ARJ21", "other"): lost})
    mis = {("A220", "A350"): mi, ("A330", "Boeing787"): 0.047, ("other", "ARJ21"): 0.084}
    return synthetic_evidence(kinds, taken, mis, in_training_too=("A330", "Boeing787"), **options)


def prescribed(diagnosis):
    return {(verdict.source, *verdict.classes) for verdict in diagnosis.prescribed}


def dota_line(name, x, y, width, height, angle=0.3, difficulty=0):
    corners = " ".join(f"{value:.2f}" for value in rotated_corners(x, y, width, height, angle))
    return f"{corners} {name} {difficulty}\n"


def write_fleet(folder, sizes, images=30, scale=lambda image: 1, header=lambda image: "", seed=0):
    """Each image holds three of each class in ``sizes``, with 4% noise on their sides."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for image in range(images):
        lines = [header(image)]
        for row, (name, size) in enumerate(sizes.items()):
            for column in range(3):
                sides = np.multiply(size, scale(image)) * rng.normal(1, 0.04, 2)
                lines.append(dota_line(name, 200 * column, 200 * row, *sides, rng.uniform(0, 6.3)))
        (folder / f"image{image}.txt").write_text("".join(lines), encoding="utf-8")
    return folder


def scored(objects, found, classes=("A330", "Boeing787"), diff_thr=100):
    """One image. An object is (label, x, difficulty) and a detection is (label, x, score)."""
    boxes = [Box(classes[label], rotated_corners(x, 0, 60, 50, 0), d, 1) for label, x, d in objects]
    labels = collect([LabelledImage("apron", "", boxes, split="val")], classes, diff_thr)

    def columns(rows):
        box = np.array([(x, 0, 60, 50, 0) for _, x, _ in rows], float).reshape(-1, 5)
        return np.zeros(len(rows), int), np.array([row[0] for row in rows], int), box

    truth = Truth(*columns(objects), labels.ignored, np.arange(len(objects)))
    scores = np.array([row[2] for row in found], float)
    detections = Detections(*columns(found), scores, np.full(len(found), -1))
    return Evidence(labels, run=Run("val"), truth=truth, detections=detections)

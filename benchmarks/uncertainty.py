"""Each detection's uncertainty against planted label noise, unseen types and misclassifications."""

from __future__ import annotations

import argparse
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from a2e2_mm import UncertainDetector
from a2e2_mm.demo.drawing import PAINTS, Airfield, Airframe, Fleet, draw_airfield
from a2e2_mm.evidence.records import Boxes
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.measure.confusion import match
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.plugin.data.datasets import as_boxes
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from a2e2_mm.uncertainty.box_errors import BOX_PARTS
from a2e2_mm.uncertainty.scorecard import cross_fitted, scorecard
from benchmarks.detectors import CACHE, cached, drawn_config, train
from benchmarks.known_causes.families import DEVELOPMENT, HELD_OUT, Family
from benchmarks.known_causes.trials import trial
from benchmarks.tables import print_table

FOLDER = CACHE / "uncertainty"
NOISES = (0.02, 0.05, 0.08, 0.11)
SIDES = 32, 28


def planted_noise() -> None:
    """Four looks, each labelled with its own noise on width and height."""
    rows, coverages = [], []
    for count in (25, 250):
        frames = [Airframe(*SIDES, paint, "black", None, n) for paint, n in zip(PAINTS, NOISES)]
        fleets = tuple(Fleet(f.fuselage_paint, (f,), count, 300) for f in frames)
        folder = FOLDER / f"noise{count}"
        airfield = Airfield(fleets, size_noise=0, label_noise_px=0)  # No noise but the planted.
        config = drawn_config(airfield, folder / "data", 1500, seed=0)
        held_out = UncertainDetector(*train(config, folder), folder, say=lambda _: None).held_out
        judged, uncertainty = cross_fitted(held_out, 0.05)
        for label, noise in enumerate(NOISES):
            own = judged.right & (judged.label == label)
            parts = uncertainty.box_aleatoric_std, uncertainty.box_epistemic_std
            rows.append(
                (count, noise, *(np.mean(p[own, 2:4] / judged.box[own, 2:4]) for p in parts))
            )
        coverages.append((count, *scorecard(held_out, 0.05).coverage.values()))
    print_table(("objects of each class", "planted noise", "aleatoric", "epistemic"), rows)
    print_table(("objects of each class", *BOX_PARTS), coverages)


def with_unseen_types(airfield: Airfield) -> Airfield:
    """One in new colours, and one that is the first class with a longer wing and a new tail."""
    frames = [frame for fleet in airfield.fleets for frame in fleet.airframes]
    used = {(frame.fuselage_paint, frame.wing_paint) for frame in frames}
    look = next(pair for pair in permutations(PAINTS, 2) if pair not in used)
    tail = next(p for p in PAINTS if p not in (frames[0].fuselage_paint, frames[0].wing_paint))
    near = replace(frames[0], wing=frames[0].wing * 1.15, tail_paint=tail)
    unseen = Fleet("new look", (Airframe(*SIDES, *look),), 0, 50), Fleet("variant", (near,), 0, 50)
    known = (replace(fleet, train_count=0, val_count=40) for fleet in airfield.fleets)
    return replace(airfield, fleets=(*known, *unseen))


def aurocs(family: Family, seed: int) -> dict[str, list[float]]:
    """For each score: the two unseen types against known ones, then wrong classes against right."""
    base = CACHE / "known_causes" / trial(family, seed).name / "base"
    folder, airfield = FOLDER / base.parent.name, with_unseen_types(family.draw(seed)[0])
    detector = UncertainDetector(
        base / "config.py", next(base.glob("*.pth")), folder, say=lambda _: None
    )
    draw_airfield(airfield, folder, seed + 3000)
    scores, true, given = _best_detections(detector, folder / "val", airfield.classes)
    known = len(airfield.classes) - 2
    tasks = [(true == known, true < known), (true == known + 1, true < known)]
    tasks.append(((true != given) & (true < known), true == given))
    return {
        name: [mannwhitneyu(s[a], s[b]).statistic / (a.sum() * b.sum()) for a, b in tasks]
        for name, s in scores.items()
    }


def _best_detections(detector: Any, folder: Path, classes: Sequence[str]) -> tuple[Any, ...]:
    labels, columns = read_labels([folder], classes=classes), []
    for image, name in enumerate(labels.image_names):
        _, found, uncertainty = detector.examine(folder / "images" / f"{name}.png")
        true, box = (
            labels.label[labels.image == image],
            as_boxes(labels.corners[labels.image == image], 5),
        )
        pairs = overlaps(
            Boxes(0 * found.label, found.label, found.box), Boxes(0 * true, true, box), 0.5
        )
        best = match(pairs, found.score, np.zeros(len(true), bool), detector.score_threshold)
        scores = {
            "maximum softmax": -found.score,
            "total entropy": uncertainty.total_entropy,
            "BALD": uncertainty.epistemic_entropy,
            "box leverage": detector.calibration.laplace.leverage(found.features),
            "novelty": detector.calibration.laplace.novelty(found.features),
            "epistemic_score": uncertainty.epistemic_score,
        }
        of_best = (column[best[best >= 0]] for column in (found.label, *scores.values()))
        columns.append((true[best >= 0], *of_best))
    true, given, *values = map(np.concatenate, zip(*columns))
    return dict(zip(scores, values)), true, given


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="only the AUROCs, on those")
    development = parser.parse_args().development
    families, seed = (DEVELOPMENT[1:], 0) if development else (HELD_OUT[2:], 1)
    results = [cached(FOLDER / f"{f.name}.json", lambda f=f: aurocs(f, seed)) for f in families]
    rows = [(name, *np.mean([result[name] for result in results], axis=0)) for name in results[0]]
    print(f"Mean AUROC over {len(results)} detectors")
    print_table(("score", "unseen look", "unseen variant", "misclassified"), rows)
    if not development:
        planted_noise()


if __name__ == "__main__":
    main()

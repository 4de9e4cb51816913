"""How well each score finds wrong detections, a class left out, and another sensor's images."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Iterator

import numpy as np
from scipy.stats import mannwhitneyu

from a2e2_mm import UncertainDetector
from a2e2_mm.evidence import archive
from a2e2_mm.measure.boxes import from_corners
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from a2e2_mm.uncertainty.calibration import Calibration
from a2e2_mm.uncertainty.records import ACTIONS, HELD_OUT_FILE, HeldOut, Judged, joined, rows_of
from a2e2_mm.uncertainty.scorecard import judge
from benchmarks.detectors import CACHE
from benchmarks.real.labels import Labels, classes_in, read_split, share_of, write_split
from benchmarks.real.training import trained
from benchmarks.tables import print_table

FOLDER = CACHE / "uncertainty"
ITERATIONS, TRAINING_IMAGES, FOREIGN_IMAGES = 400, 80, 30
STEP = {"simd": 1, "nwpu": 1, "sonar": 2}  # Of the validation images that are used.
RUN = {"simd": 1, "nwpu": 1, "sonar": 12}  # So many neighbouring images stay in one half.
LEFT_OUT = {
    "nwpu": {"basketball-court", "ship"},  # The default score was chosen on this set alone.
    "sonar": {"can", "propeller"},
    "simd": set(),  # Its folder holds a larger detector, trained on every class.
}
LEFT_OUT_LABEL, FOREIGN_LABEL = -1, -2


def without(labels: Labels, names: set[str]) -> Labels:
    return {image: own for image, own in labels.items() if not names & {o.name for o in own}}


def calibrated(data: Path, name: str) -> tuple[UncertainDetector, Labels]:
    """The set's detector, calibrated on half of the validation images, and the other images."""
    folder = FOLDER / name
    train, val = (read_split(data, name, split) for split in ("train", "val"))
    val = dict(list(val.items())[:: STEP[name]])
    half = {image: val[image] for n, image in enumerate(val) if n // RUN[name] % 2}
    labels = {"val": without(half, LEFT_OUT[name])}
    write_split(labels["val"], folder / "val")
    files = data / name / "oriented_rcnn_r18.py", data / name / "oriented_rcnn_r18.pth"
    if LEFT_OUT[name]:
        classes = [c for c in classes_in(train, val) if c not in LEFT_OUT[name]]
        train = without(train, LEFT_OUT[name])
        labels["train"] = share_of(train, TRAINING_IMAGES / len(train))
        files = trained(folder, data / name, labels, classes, ITERATIONS, seed=0)
    options = {
        "val_dataloader.dataset.ann_file": str(folder.resolve() / "val"),
        "custom_hooks": [
            dict(type="A2E2Hook", max_fit_images=2 * TRAINING_IMAGES if LEFT_OUT[name] else 60)
        ],
    }
    detector = UncertainDetector(*files, folder, cfg_options=options, say=lambda _: None)
    return detector, {image: val[image] for image in val if image not in labels["val"]}


def detections(data: Path, name: str) -> tuple[HeldOut, Judged]:
    """What was calibrated on, and the detections on the other images and on the other sets."""
    folder = FOLDER / name
    if not (folder / "tested.npz").exists():
        detector, rest = calibrated(data, name)
        parts = list(_detect(detector, data / name, rest))
        for other in sorted(LEFT_OUT.keys() - {name}):
            foreign = read_split(data, other, "val")
            for part in _detect(
                detector, data / other, share_of(foreign, FOREIGN_IMAGES / len(foreign))
            ):
                part.true_label[:] = FOREIGN_LABEL
                parts.append(part)
        archive.save(joined(parts), folder / "tested.npz")
    return HeldOut.load(folder / HELD_OUT_FILE), archive.load(folder / "tested.npz", Judged)


def _detect(detector: UncertainDetector, data_set: Path, labels: Labels) -> Iterator[Judged]:
    index = {name: number for number, name in enumerate(detector.classes)}
    for scene_number, (image, objects) in enumerate(labels.items()):
        scene = detector.open(data_set / "val" / "images" / f"{image}.jpg")
        _, found = detector.detect(scene.read((0, 0, *scene.size)))
        label = np.array([index.get(o.name, LEFT_OUT_LABEL) for o in objects], int)
        box = from_corners(np.reshape([o.corners for o in objects], (-1, 4, 2)), 5)
        found = rows_of(found, found.score >= detector.score_threshold)
        yield judge(found, label, box, np.zeros(len(box), bool), scene_number, 0.5)


def auroc(score: np.ndarray, flagged: np.ndarray, usual: np.ndarray) -> float:
    return mannwhitneyu(score[flagged], score[usual]).statistic / (flagged.sum() * usual.sum())


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds simd/, nwpu/ and sonar/")
    parser.add_argument("--sets", nargs="+", choices=LEFT_OUT, default=LEFT_OUT)
    options = parser.parse_args()
    aurocs, shares = [], []
    for name in options.sets:
        held_out, tested = detections(options.data, name)
        found = Calibration(held_out.regressor, held_out.judged, 0.05).uncertainty(tested)
        scores = -tested.score, found.total_entropy, found.epistemic_score, found.risk
        cases = {
            "wrong": ~tested.right & (tested.true_label >= 0),
            "class left out": tested.true_label == LEFT_OUT_LABEL,
            "other sensor": tested.true_label == FOREIGN_LABEL,
        }
        cases = {case: rows for case, rows in cases.items() if rows.any()}
        for case, rows in cases.items():
            aurocs.append((name, case, rows.sum(), *(auroc(s, rows, tested.right) for s in scores)))
        for case, rows in {"right": tested.right, **cases}.items():
            counts = np.bincount(found.action[rows], minlength=len(ACTIONS))
            shares.append((name, case, *counts))
    print("AUROC against right detections")
    names = "maximum softmax", "entropy", "epistemic_score", "risk"
    print_table(("set", "detections", "count", *names), aurocs)
    print_table(("set", "detections", *ACTIONS), shares)


if __name__ == "__main__":
    main()

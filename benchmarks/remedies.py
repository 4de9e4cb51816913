"""Our remedy against none and against ClassBalancedDataset, and how often chance confirms it."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from a2e2_mm import Evidence, compare_runs, diagnose, diagnose_checkpoint, write_remedies
from a2e2_mm.demo.drawing import Airfield, Airframe, Fleet
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.detectors import CACHE, drawn_config, train
from benchmarks.tables import print_table

FOLDER = CACHE / "remedies"
ITERATIONS = 700
SEEDS, TUNING_SEED, UNTREATED_SEEDS = (0, 1, 2), 5, range(6, 12)
THRESHOLDS = (0.1, 0.3, 1.0)
# Few aircraft to an image, as on real aprons. Otherwise every image would hold every class.
LONG_TAIL = Airfield(
    fleets=(
        Fleet("Heron", (Airframe(34, 31, "white", "blue"),), 300, 80),
        Fleet("Egret", (Airframe(29, 26.5, "white", "blue"),), 4, 50),
        Fleet("Condor", (Airframe(33, 35, "yellow", "black"),), 300, 80),
        Fleet("Kiwi", (Airframe(28, 30, "yellow", "black", "red"),), 5, 50),
        Fleet("Swift", (Airframe(31, 23, "red", "white"),), 25, 70),
        Fleet("Martin", (Airframe(27, 25.5, "red", "white"),), 25, 70),
        Fleet("Gull", (Airframe(36, 26, "black", "white"),), 260, 60),
        Fleet("Tern", (Airframe(27, 26, "green", "white"),), 260, 60),
        Fleet("Skua", (Airframe(30, 30, "blue", "yellow"),), 260, 60),
    ),
    most_per_image=6,
)


def run(config: Any, name: str, seed: int) -> Path:
    """Train and diagnose, once."""
    folder = FOLDER / f"{name}-{seed}"
    if not (folder / "evidence.npz").exists():
        config.randomness.seed, config.custom_hooks = seed, []
        diagnose_checkpoint(*train(config, folder), folder, gsd=1, say=lambda _: None)
    return folder


def untreated(seed: int) -> Path:
    return run(_config(), "untreated", seed)


def treated(seed: int, **options: int) -> Path:
    """By the verdicts of the untreated run of the same seed."""
    name = "".join(["treated", *(f"-{key}{value}" for key, value in options.items())])
    written = FOLDER / f"{name}-configs-{seed}"
    write_remedies(untreated(seed), written, equal_length=True, **options)
    return run(Config.fromfile(str(written / "combined.py")), name, seed)


def balanced(seed: int, threshold: float) -> Path:
    config = _config()
    dataset = dict(copy.deepcopy(config.train_dataloader.dataset), type="A2E2Dataset")
    wrapper = dict(type="ClassBalancedDataset", oversample_thr=threshold, dataset=dataset)
    config.train_dataloader.dataset = wrapper
    config.train_dataloader.sampler = dict(type="A2E2UntreatedLength")
    return run(config, f"balanced{threshold}", seed)


def _config() -> Any:
    return drawn_config(LONG_TAIL, FOLDER / "data", ITERATIONS, seed=0)


def scores(folder: Path) -> tuple[float, float]:
    diagnosis = diagnose(Evidence.load(folder))
    return diagnosis.metrics["dota/mAP"], float(np.mean([row.recall for row in diagnosis.classes]))


@quiet_upstream()
def main() -> None:
    tuning = {limit: scores(balanced(TUNING_SEED, limit))[0] for limit in THRESHOLDS}
    threshold = max(tuning, key=tuning.__getitem__)
    print_table(("ClassBalancedDataset threshold", "mAP on the tuning seed"), tuning.items())
    arms = {
        "no remedy": [untreated(seed) for seed in SEEDS],
        f"ClassBalancedDataset at {threshold}": [balanced(seed, threshold) for seed in SEEDS],
        "a2e2 remedy, combined": [treated(seed) for seed in SEEDS],
    }
    rows = []
    for name, folders in arms.items():
        maps, recalls = np.array([scores(folder) for folder in folders]).T
        iterations = {Evidence.load(folder).run.iterations for folder in folders}
        each = ", ".join(f"{value:.3f}" for value in maps)
        rows.append((name, *iterations, maps.mean(), each, np.ptp(maps), recalls.mean()))
    print_table(("training", "iterations", "mAP", "each seed", "range", "mean recall"), rows)

    file = FOLDER / "treated-configs-0/predictions.json"
    pairs = zip(UNTREATED_SEEDS, UNTREATED_SEEDS[1:])
    comparisons = {
        "untreated, another seed": [
            compare_runs(untreated(a), untreated(b), predictions=file) for a, b in pairs
        ],
        "treated": [compare_runs(untreated(seed), treated(seed)) for seed in SEEDS],
    }
    rows = []
    for name, group in comparisons.items():
        cases = [case.outcome for comparison in group for case in comparison.cases]
        moves = [o.outcome for c in group for o in c.observations if o.predicted in ("up", "down")]
        counts = (f"{outcomes.count('confirmed')}/{len(outcomes)}" for outcomes in (cases, moves))
        rows.append((name, len(group), *counts))
    print_table(("AFTER", "pairs of runs", "cases confirmed", "single moves confirmed"), rows)


if __name__ == "__main__":
    main()

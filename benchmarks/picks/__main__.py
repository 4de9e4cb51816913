"""Train on each method's picks, and print the mAP gained. It resumes."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.picks.trial import PARTS, Trial
from benchmarks.tables import print_table

METHODS = ("random", "entropy", "ours")


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds sonar/ and nwpu/")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    rows, gains = [], []
    for trial in (Trial(options.data, data_set) for data_set in PARTS):
        control = trial.result("none", 0)["map"]
        for seed in range(options.seeds):
            results = [trial.result(method, seed) for method in METHODS]
            gains.append([result["map"] - control for result in results])
            cells = (
                f"{gain:+.3f} ({result['objects']} in {result['images']})"
                for gain, result in zip(gains[-1], results)
            )
            rows.append((trial.data_set, seed, control, *cells))
    rows.append(("mean", "", "", *(f"{gain:+.3f}" for gain in np.mean(gains, axis=0))))
    print("mAP gained (objects added, in so many images)")
    print_table(("set", "seed", "mAP with no picks", *METHODS), rows)


if __name__ == "__main__":
    main()

"""A fit on a fifth of 5,000 drawn images, against the fit on all of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from a2e2_mm import Diagnosis, Evidence, diagnose, diagnose_checkpoint
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.detectors import CACHE, drawn_config, train
from benchmarks.tables import print_table

FOLDER = CACHE / "subsample"
IMAGES = 5000


def fitted_on(images: int) -> Diagnosis:
    # The demo's classes, with the common ones eighteen times as common.
    fleets = [
        replace(f, train_count=f.train_count * (18 if f.train_count > 100 else 4))
        for f in AIRFIELD.fleets
    ]
    fleets[0] = replace(fleets[0], train_count=4 * IMAGES - sum(f.train_count for f in fleets[1:]))
    airfield = replace(AIRFIELD, fleets=tuple(fleets), most_per_image=4)
    folder = FOLDER / str(images)
    if not (folder / "evidence.npz").exists():
        files = train(drawn_config(airfield, FOLDER / "data", IMAGES // 4, seed=0), FOLDER)
        diagnose_checkpoint(*files, folder, gsd=FOLDER / "data/gsd.csv", max_fit_images=images)
    return diagnose(Evidence.load(folder))


@quiet_upstream()
def main() -> None:
    full, fifth = fitted_on(IMAGES), fitted_on(IMAGES // 5)
    confused = [pair.errors > 0 for pair in full.pairs]
    variance = np.divide(*([row.bias_variance for row in run.classes] for run in (fifth, full)))
    mi = np.divide(*([pair.mi for pair in run.pairs] for run in (fifth, full)))
    ratios = {"σ²_b": variance, "MI of confused pairs": mi[confused], "MI of all pairs": mi}
    errors = {name: np.abs(values - 1) for name, values in ratios.items()}
    rows = [(name, f"{np.nanmedian(e):.1%}", f"{np.nanmax(e):.1%}") for name, e in errors.items()]
    print_table(("quantity", "median difference", "largest"), rows)
    for run in (full, fifth):
        images = run.measurements.evidence.fit.images_fitted
        print(f"{images} images:", "; ".join(f"{v.case} {v.source}" for v in run.verdicts))


if __name__ == "__main__":
    main()

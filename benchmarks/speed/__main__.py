"""Print the speed table. Each part is cached once it is measured."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any, Callable, Iterable

import torch

from a2e2_mm.plugin.runtime.loading import load_config, quiet_upstream
from benchmarks.detectors import cached
from benchmarks.speed import arrays, commands, curvature, overheads
from benchmarks.speed.clocks import FOLDER, Row
from benchmarks.tables import print_table


def parts(options: argparse.Namespace) -> dict[str, Callable[[], Iterable[Row]]]:
    def demo() -> Any:
        return load_config(overheads.demo_files()[0])

    def r50() -> Any:
        return overheads.with_images(overheads.r50_config(options.r50_side), *options.r50_images)

    def simd() -> Any:
        config = load_config(options.simd[0], {"load_from": str(options.simd[1])})
        return overheads.with_images(config, *options.simd_images)

    on_simd = {
        "training-simd": lambda: overheads.training("SIMD", simd()),
        "diagnose-simd": lambda: overheads.offline("SIMD", simd(), options.simd[1]),
    }
    trained_r50 = FOLDER / "training-R50-plain/epoch_12.pth"
    return {
        **(on_simd if options.simd else {}),
        "training-r50": lambda: overheads.training("R50", r50()),
        "diagnose-r50": lambda: overheads.offline("R50", r50(), trained_r50),
        "diagnose-demo": lambda: overheads.offline("demo", demo(), overheads.demo_files()[1]),
        "process": overheads.whole_process,
        "matching": arrays.matching,
        "curvature": curvature.curvature,
        "geometry": commands.geometry,
        "report": commands.report,
    }


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simd", nargs=2, type=Path, metavar=("CONFIG", "CHECKPOINT"))
    parser.add_argument("--only", nargs="+", metavar="PART")
    images = dict(nargs=2, type=int, metavar=("TRAIN", "VAL"))
    parser.add_argument("--simd-images", default=(16, 4), **images)
    parser.add_argument("--r50-images", default=(2, 1), **images)
    parser.add_argument("--r50-side", default=1024, type=int, metavar="PIXELS")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads spin, and that would count as CPU time.
    torch.set_num_threads(1)
    rows = []
    for name, measure in parts(options).items():
        if name in (options.only or [name]):
            rows += cached(FOLDER / f"{name}.json", lambda measure=measure: list(measure()))
    print_table(("work", "seconds", "peer", "seconds", "ratio"), ((*r, r[1] / r[3]) for r in rows))


if __name__ == "__main__":
    main()

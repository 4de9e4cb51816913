"""Print the speed table. Run it on an idle machine. Each part is cached once it is measured."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Callable, Iterable

from a2e2_mm.plugin.runtime.loading import load_config, quiet_upstream
from benchmarks.detectors import cached
from benchmarks.speed import arrays, commands, overheads
from benchmarks.speed.clocks import FOLDER, Row
from benchmarks.tables import print_table


def parts(simd: list[Path] | None) -> dict[str, Callable[[], Iterable[Row]]]:
    def on_demo() -> Iterable[Row]:
        config, checkpoint = overheads.demo_files()
        yield from overheads.training("demo", load_config(config))
        yield from overheads.offline("demo", load_config(config), checkpoint)

    def on_r50() -> Iterable[Row]:
        yield from overheads.training("R50", overheads.r50_config())
        checkpoint = FOLDER / "training-R50/epoch_12.pth"
        yield from overheads.offline("R50", overheads.r50_config(), checkpoint)

    def on_simd(config: Path, checkpoint: Path) -> Iterable[Row]:
        def twelfth() -> Any:
            return overheads.with_images(load_config(config, {"load_from": str(checkpoint)}), 31, 8)

        yield from overheads.training("SIMD", twelfth())
        yield from overheads.offline("SIMD", twelfth(), checkpoint)

    return {
        "demo": on_demo,
        **({"simd": lambda: on_simd(*simd)} if simd else {}),
        "r50": on_r50,
        "process": overheads.whole_process,
        "matching": arrays.matching,
        "curvature": arrays.curvature,
        "geometry": commands.geometry,
        "report": commands.report,
    }


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simd", nargs=2, type=Path, metavar=("CONFIG", "CHECKPOINT"))
    parser.add_argument("--only", nargs="+", metavar="PART")
    options = parser.parse_args()
    rows = []
    for name, measure in parts(options.simd).items():
        if name in (options.only or [name]):
            rows += cached(FOLDER / f"{name}.json", lambda measure=measure: list(measure()))
    print_table(("work", "seconds", "peer", "seconds", "ratio"), ((*r, r[1] / r[3]) for r in rows))


if __name__ == "__main__":
    main()

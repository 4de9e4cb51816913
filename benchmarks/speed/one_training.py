"""Train on the config that is named, and leave the CPU time in its work directory.

The clock starts once MMRotate is imported, so a run with the hook also pays for importing ours.
"""

from __future__ import annotations

import json
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from mmengine.config import Config
from mmengine.runner import Runner
from mmrotate.utils import register_all_modules

import a2e2_mm  # noqa: F401  Registers the hook and the metric, and imports neither.
from benchmarks.speed.clocks import stopwatch

PARTS = (
    "a2e2_mm.plugin.examination.Examination.fit",
    "a2e2_mm.plugin.publisher.write_directory",
)


def main(path: str) -> None:
    register_all_modules()
    config = Config.fromfile(path)
    start = time.process_time()
    with stopwatch(*PARTS) if config.custom_hooks else nullcontext({}) as parts:
        Runner.from_cfg(config).train()
    times = {"total": time.process_time() - start, **{k: sum(v) for k, v in parts.items()}}
    (Path(config.work_dir) / "times.json").write_text(json.dumps(times))


if __name__ == "__main__":
    main(sys.argv[1])

"""Our share of a training, of a validation and of ``tools/diagnose.py``."""

from __future__ import annotations

import copy
import shutil
import statistics
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import torch
from mmengine.runner import Runner

from a2e2_mm import diagnose_checkpoint, run_demo
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from benchmarks.detectors import cached
from benchmarks.speed.clocks import FOLDER, REPEATS, Row, python, seconds, stopwatch

DEMO = FOLDER / "demo"
HOOK = "a2e2_mm.plugin.hook.A2E2Hook"
STAGES = "before_train before_train_epoch after_train_iter before_val_epoch after_val after_train"
OF_VALIDATION = (
    "a2e2_mm.plugin.model.recorder.Recorder.record",
    "a2e2_mm.plugin.evaluator.A2E2Evaluator._diagnose",
    "a2e2_mm.plugin.publisher.write_directory",
)


def demo_files() -> tuple[Path, Path]:
    if not (DEMO / "diagnosis.json").exists():
        run_demo(DEMO, say=lambda _: None)
    return DEMO / "config.py", DEMO / "epoch_32.pth"


def with_images(config: Any, train: int, val: int) -> Any:
    for split, count in (("train", train), ("val", val)):
        config[f"{split}_dataloader"].dataset.indices = count
    return config


def r50_config() -> Any:
    """At its full size, on the demo's images scaled up to 1,024 px, with untrained weights."""
    config = load_config("configs/dota.py", {"model.backbone.init_cfg": None})
    dataset = dict(
        data_root=str(demo_files()[0].parent / "data"), metainfo=dict(classes=AIRFIELD.classes)
    )
    config.model.roi_head.bbox_head.num_classes = len(AIRFIELD.classes)
    for split in ("train", "val"):
        config[f"{split}_dataloader"].update(num_workers=0, persistent_workers=False)
        config[f"{split}_dataloader"].dataset.update(dataset)
    return with_images(config, 2, 1)


def training(name: str, config: Any) -> Iterator[Row]:
    """The peer is the same run less the time inside our code."""
    config.merge_from_dict(dict(train_cfg=dict(max_epochs=12, val_interval=1), log_level="ERROR"))
    config.custom_hooks, config.work_dir = [dict(type="A2E2Hook")], str(FOLDER / f"training-{name}")
    config.val_evaluator.type = "SerialDOTAMetric"  # The quickest peer: no processes to spawn.
    config.default_hooks.checkpoint.interval = 12
    runs, passes = [], []
    for repeat in range(REPEATS):
        total, times = cached(FOLDER / f"training-{name}-{repeat}.json", lambda: _train(config))
        (report,), whole = times.pop("write_directory"), np.array(times.pop("run"))
        runs.append((total, total - sum(map(sum, times.values())), report))
        whole -= np.add(times["before_val_epoch"], times["after_val"])
        ours = np.reshape(times["record"], (12, -1)).sum(axis=1) + times["_diagnose"]
        passes += zip(whole[:-1], (whole - ours)[:-1])
    total, bare, report = sorted(runs, key=lambda run: run[0] / run[1])[len(runs) // 2]
    yield Row(f"{name}: 12 epochs with the hook", total, "without", bare)
    yield Row(f"{name}: the same, the one report aside", total - report, "without", bare)
    whole, bare = sorted(passes, key=lambda times: times[0] / times[1])[len(passes) // 2]
    yield Row(f"{name}: a validation pass, fit aside", whole, "without", bare)


def _train(config: Any) -> tuple[float, dict[str, list[float]]]:
    stages = [f"{HOOK}.{stage}" for stage in STAGES.split()]
    with stopwatch(*stages, *OF_VALIDATION, "mmengine.runner.ValLoop.run") as times:
        return seconds(Runner.from_cfg(copy.deepcopy(config)).train), times


def offline(name: str, config: Any, checkpoint: Path) -> Iterator[Row]:
    folder = FOLDER / f"offline-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    config.custom_hooks = []
    config.dump(str(folder / "config.py"))
    weights = shutil.copy(checkpoint, folder / "weights.pth")  # Away from any saved posterior.
    passes = (
        "a2e2_mm.plugin.examination.Examination.fit",
        "a2e2_mm.plugin.evaluation_pass.evaluation_pass",
        "a2e2_mm.plugin.evaluator.A2E2Evaluator.conclude",
    )
    runs = []
    for _ in range(REPEATS):
        shutil.rmtree(folder / "out", ignore_errors=True)
        with stopwatch(*passes, OF_VALIDATION[-1]) as times:
            diagnose_checkpoint(folder / "config.py", weights, folder / "out", say=lambda _: None)
        (report,) = times.pop("write_directory")
        runs.append((sum(map(sum, times.values())) - report, _bare_passes(config, weights), report))
    ours, bare, report = map(statistics.median, zip(*runs))
    yield Row(
        f"{name}: `diagnose`, less start-up and {report:.1f} s of report", ours, "bare passes", bare
    )


@torch.no_grad()
def _bare_passes(config: Any, checkpoint: Path) -> float:
    model, _ = load_model(config, checkpoint, trusted=False)
    train, val = (Runner.build_dataloader(config[f"{s}_dataloader"], 0) for s in ("train", "val"))
    losses = seconds(
        lambda: [model(**model.data_preprocessor(b, True), mode="loss") for b in train]
    )
    return losses + seconds(lambda: [model.val_step(batch) for batch in val])


def whole_process() -> Iterator[Row]:
    import mmrotate

    tools, (config, checkpoint) = Path(mmrotate.__file__).parent / ".mim/tools", demo_files()
    stock, out = load_config(config), FOLDER / "upstream"
    stock.custom_hooks, stock.custom_imports, stock.test_evaluator.type = [], None, "DOTAMetric"
    out.mkdir(exist_ok=True)
    stock.dump(str(out / "config.py"))
    runs = [
        (
            python("tools/diagnose.py", config, checkpoint, "--work-dir", FOLDER / "process")[0],
            python(
                tools / "test.py",
                out / "config.py",
                checkpoint,
                "--work-dir",
                out,
                "--out",
                out / "r.pkl",
            )[0]
            + python(
                tools / "analysis_tools/confusion_matrix.py", out / "config.py", out / "r.pkl", out
            )[0],
            python("-c", "from a2e2_mm.plugin.runtime.stack import *; require_stack(rotated=True)")[
                0
            ],
        )
        for _ in range(REPEATS)
    ]
    ours, theirs, start_up = map(statistics.median, zip(*runs))
    work = f"demo: `tools/diagnose.py`, whole process, of which {start_up:.1f} s imports the stack"
    yield Row(work, ours, "`test.py` and `confusion_matrix.py`", theirs)

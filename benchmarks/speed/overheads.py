"""Our share of a training, of a validation and of ``tools/diagnose.py``."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, Iterator

import torch
from mmengine.runner import Runner

from a2e2_mm import Evidence, Settings, diagnose, run_demo
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.runtime.checkpoint import read_checkpoint
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from benchmarks.speed.clocks import FOLDER, REPEATS, Row, medians, python

DEMO = FOLDER / "demo"
EPOCHS = 12


def demo_files() -> tuple[Path, Path]:
    if not (DEMO / "diagnosis.json").exists():
        run_demo(DEMO, say=lambda _: None)
    return DEMO / "config.py", DEMO / "epoch_32.pth"


def with_images(config: Any, train: int, val: int) -> Any:
    for split, count in (("train", train), ("val", val)):
        config[f"{split}_dataloader"].dataset.indices = count
    return config


def r50_config(side: int) -> Any:
    """The stock model with untrained weights, on the demo's images scaled to ``side`` pixels."""
    config = load_config("configs/dota.py", {"model.backbone.init_cfg": None})
    dataset = dict(
        data_root=str(demo_files()[0].parent / "data"), metainfo=dict(classes=AIRFIELD.classes)
    )
    config.model.roi_head.bbox_head.num_classes = len(AIRFIELD.classes)
    for split in ("train", "val"):
        config[f"{split}_dataloader"].update(num_workers=0, persistent_workers=False)
        config[f"{split}_dataloader"].dataset.update(dataset)
        for step in config[f"{split}_dataloader"].dataset.pipeline:
            if "scale" in step:
                step.scale = side, side
    return config


def training(name: str, config: Any) -> Iterator[Row]:
    """With and without the hook, at once and on one core, so that both meet the same machine."""
    config.merge_from_dict(dict(train_cfg=dict(max_epochs=EPOCHS, val_interval=1)))
    config.val_evaluator.type = "SerialDOTAMetric"  # The quickest peer: no processes to spawn.
    config.default_hooks.checkpoint.interval, config.randomness = EPOCHS, dict(seed=0)
    folders, core = [FOLDER / f"training-{name}-{side}" for side in ("hook", "plain")], _one_core()
    processes = []
    for folder, hooks in zip(folders, ([dict(type="A2E2Hook")], [])):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        config.custom_hooks, config.work_dir = hooks, str(folder)
        config.dump(str(folder / "c.py"))
        command = [*core, sys.executable, "-m", "benchmarks.speed.one_training", folder / "c.py"]
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    if any([process.wait() for process in processes]):  # noqa: C419  Wait for both.
        raise RuntimeError(f"A training of {name} failed.")
    ours, theirs = (read_checkpoint(f / f"epoch_{EPOCHS}.pth", False)[0] for f in folders)
    assert all(torch.equal(ours[key], theirs[key]) for key in theirs), "The weights differ."
    assert Evidence.load(folders[0]).fit is not None, "The hook did not do its work."
    hooked, plain = (json.loads((folder / "times.json").read_text()) for folder in folders)
    peer = "the same training without the hook", plain["total"]
    yield Row(f"{name}: {EPOCHS} epochs with the hook", hooked["total"], *peer)
    yield Row(f"{name}: of that, the final fit", hooked["fit"], *peer)
    yield Row(f"{name}: of that, the one report", hooked["write_directory"], *peer)


def _one_core() -> list[str]:
    return ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


def offline(name: str, config: Any, checkpoint: Path) -> Iterator[Row]:
    """From a config and a loaded model to a diagnosis, against the model's own share of that."""
    model, _ = load_model(config, checkpoint, trusted=False)
    ours, bare = medians(
        lambda: diagnose(collect_evidence(config, model, Settings())[0]),
        lambda: _bare_passes(config, model),
        repeats=3,
    )
    yield Row(f"{name}: `diagnose`, start-up and report aside", ours, "the bare passes", bare)


@torch.no_grad()
def _bare_passes(config: Any, model: Any) -> None:
    """The RoI head's loss on the training images, with no RPN loss, and then validation."""
    for batch in Runner.build_dataloader(config.train_dataloader, seed=0):
        data = model.data_preprocessor(batch, True)
        maps, samples = model.extract_feat(data["inputs"]), data["data_samples"]
        proposals = model.rpn_head.predict_by_feat(
            *model.rpn_head(maps),
            batch_img_metas=[sample.metainfo for sample in samples],
            cfg=model.train_cfg.rpn_proposal,
        )
        model.roi_head.loss(maps, proposals, samples)
    for batch in Runner.build_dataloader(config.val_dataloader, seed=0):
        model.val_step(batch)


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

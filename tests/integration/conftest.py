import gc
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

from a2e2_mm import run_demo
from a2e2_mm.demo.airfield import AIRFIELD
from a2e2_mm.demo.drawing import draw_airfield
from a2e2_mm.plugin.runtime.stack import require_stack

require_stack(rotated=True)
gc.freeze()  # MMEngine collects garbage for each dataset, which is half of a small test's time.

HOOK = dict(custom_imports=dict(imports=["a2e2_mm"]), custom_hooks=[dict(type="A2E2Hook")])


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Five training and three validation images, for tests that need no skill of the model."""
    folder = tmp_path_factory.mktemp("data")
    fleets = tuple(replace(fleet, train_count=9, val_count=5) for fleet in AIRFIELD.fleets)
    draw_airfield(replace(AIRFIELD, fleets=fleets), folder, seed=0)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """The folder of a whole `a2e2 demo`, or the one that A2E2_DEMO names. Tests only read it."""
    if "A2E2_DEMO" in os.environ:
        return Path(os.environ["A2E2_DEMO"])
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "demo"  # One for all workers.
    with FileLock(f"{folder}.lock"):
        if not (folder / "diagnosis.json").exists():
            run_demo(folder)
    return folder


@pytest.fixture
def config(data, tmp_path):
    """Two epochs of the demo's detector, with the hook."""
    from a2e2_mm.demo.training import airfield_config

    config = airfield_config(data, AIRFIELD.classes, epochs=2)
    config.merge_from_dict({**HOOK, "work_dir": str(tmp_path / "run"), "train_cfg.val_interval": 1})
    config.val_evaluator.type = config.test_evaluator.type = "SerialDOTAMetric"
    return config


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing them takes most of a small test's time."""
    monkeypatch.setattr("a2e2_mm.views.figures._Painter.figures", lambda self: [])
    monkeypatch.setattr("a2e2_mm.views.tensorboard.write", lambda *arguments: None)


def runner_for(config):
    from mmengine.runner import Runner

    config = config.copy()
    config.experiment_name = f"test{os.urandom(4).hex()}"  # MMEngine's singletons go by this name.
    return Runner.from_cfg(config)


def upstream_tool(name):
    import mmrotate

    return Path(mmrotate.__file__).parent / ".mim" / "tools" / name


def python(*arguments, executable=sys.executable, **options):
    command = [str(part) for part in (executable, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def events_in(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (place,) = {path.parent for path in folder.rglob("events.out.tfevents.*")}
    return EventAccumulator(str(place), dict(tensors=0, images=0, scalars=0)).Reload()


def dumped(config, path):
    config.dump(str(path))
    return path

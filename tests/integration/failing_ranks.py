"""Run under torchrun: one training for each step of the hook, in which one rank fails that step."""

import gc
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import torch
from mmengine import Config
from mmengine.runner import Runner

from a2e2_mm.plugin.runtime.checkpoint import read_checkpoint
from a2e2_mm.plugin.runtime.ranks import finish_rank

# Two epochs take a running estimate and then a real fit. A training that is stopped after the
# first takes its final diagnosis outside the runner's loops.
FAULTS = [
    ("whole", 1, "examination.build_dataset"),
    ("whole", 1, "examination.Examination.examine"),
    ("whole", 1, "hook._wrap_evaluator"),
    ("whole", 0, "running.RunningEstimate.restart"),
    ("whole", 1, "model.curvature.CurvatureTap.add"),
    ("whole", 1, "running.running_posterior"),
    ("whole", 1, "running.RunningEstimate.stop"),
    ("whole", 1, "examination.fit_posterior"),
    ("whole", 1, "examination.Recorder"),
    ("whole", 1, "evaluator.A2E2Evaluator.begin"),
    ("whole", 1, "model.recorder.Recorder.record"),
    ("whole", 1, "evaluator.scored"),
    ("whole", 0, "examination.assemble"),
    ("whole", 1, "publisher.Publisher.publish"),
    ("whole", 0, "publisher.diagnose"),
    ("stopped", 1, "hook.collect_evidence"),
    ("stopped", 1, "collection._detect"),
]
STOP = dict(type="EarlyStoppingHook", monitor="dota/mAP", stopping_threshold=-1)


def train(config, folder, kind, hooked):
    """The last checkpoint's weights, the log, and whether a real fit was diagnosed."""
    config = config.copy()
    config.work_dir, config.experiment_name = str(folder), folder.name
    config.custom_hooks = [STOP] * (kind == "stopped") + [dict(type="A2E2Hook")] * hooked
    with mock.patch("a2e2_mm.plugin.publisher.write_directory") as written:
        Runner.from_cfg(config).train()
    torch.distributed.barrier()
    last = folder / ("epoch_1.pth" if kind == "stopped" else "epoch_2.pth")
    log = "".join(path.read_text() for path in folder.rglob("*.log"))
    return read_checkpoint(last, trusted=True)[0], log, written.called


def main(config_file, folder):
    torch.distributed.init_process_group("gloo")  # MMEngine's own launcher assumes a GPU.
    rank, config = torch.distributed.get_rank(), Config.fromfile(config_file)
    config.merge_from_dict(
        {
            "launcher": "pytorch",
            "log_level": "ERROR",
            "model_wrapper_cfg": dict(type="MMDistributedDataParallel", device_ids=None),
            "default_hooks.checkpoint.interval": 1,
            "train_dataloader.dataset.indices": 2,
            "val_dataloader.dataset.indices": 2,
        }
    )
    # These take most of the time of so small a training.
    gc.freeze()
    mock.patch("a2e2_mm.plugin.examination.config_source").start().return_value = None
    mock.patch.object(Runner, "_log_env").start()
    mock.patch.object(Config, "pretty_text", "").start()
    mock.patch("a2e2_mm.views.tensorboard.write").start()
    plain = {kind: train(config, folder / kind, kind, False)[0] for kind in ("whole", "stopped")}
    outcomes = {}
    for kind, failing, step in [*((kind, None, "sound") for kind in plain), *FAULTS]:
        name = f"{kind} {step}"
        fault = mock.patch(f"a2e2_mm.plugin.{step}", side_effect=MemoryError("planted"))
        with fault if rank == failing else nullcontext():
            weights, log, diagnosed = train(config, folder / name, kind, True)
        same = all(torch.equal(weights[key], value) for key, value in plain[kind].items())
        outcomes[name] = same, "a2e2:" in log and ("planted" in log or failing is None), diagnosed
    if rank == 0:
        (folder / "outcomes.json").write_text(json.dumps(outcomes))
    finish_rank()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

"""Real gloo processes on a CPU."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from a2e2_mm import Evidence, diagnose_checkpoint
from tests.conftest import ROOT
from tests.integration.conftest import dumped, python

# MMEngine's own launcher assumes a GPU.
TRAIN = """
import sys, torch
from mmengine import Config
from mmengine.runner import Runner
from a2e2_mm.plugin.runtime.ranks import finish_rank
from a2e2_mm.plugin.model.roi_tap import RoiTap
torch.distributed.init_process_group("gloo")
if sys.argv[2] == "failing" and torch.distributed.get_rank() == 1:
    RoiTap.take = lambda *arguments: 1 / 0
config = Config.fromfile(sys.argv[1])
config.launcher = "pytorch"
config.model_wrapper_cfg = dict(type="MMDistributedDataParallel", device_ids=None)
Runner.from_cfg(config).train()
finish_rank()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments):
    place = ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    return python("-m", "torch.distributed.run", "--nproc_per_node=2", *place, *arguments)


def srun(*arguments):
    """Two tasks with the environment that Slurm gives them."""
    slurm = dict(
        os.environ, SLURM_NTASKS="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port())
    )
    with ThreadPoolExecutor(2) as pool:
        outputs = pool.map(
            lambda rank: python(*arguments, env=dict(slurm, SLURM_PROCID=rank)), "01"
        )
        return "".join(outputs)


@pytest.fixture
def seven_images(demo, config, tmp_path):
    """Uneven shards, and no object on any image of the second rank."""
    for split in ("train", "val"):
        shutil.copytree(demo / "data" / split, tmp_path / "data" / split)
        for number, path in enumerate(sorted(tmp_path.glob(f"data/{split}/annfiles/*"))):
            if number >= 7:
                path.unlink()
            elif number % 2:
                path.write_text("")
        dataset = config[f"{split}_dataloader"].dataset
        dataset.update(type="A2E2Dataset", data_root=str(tmp_path / "data"), filter_cfg=None)
    return config


@pytest.mark.parametrize(
    ("launch", "launcher", "batch"), [(torchrun, "pytorch", 1), (srun, "slurm", 3)]
)
def test_one_and_two_ranks_agree(demo, seven_images, tmp_path, launch, launcher, batch, no_figures):
    files = dumped(seven_images, tmp_path / "c.py"), demo / "epoch_32.pth"
    one = diagnose_checkpoint(*files, tmp_path / "one").measurements.evidence
    options = ["--launcher", launcher, "--cfg-options", f"val_dataloader.batch_size={batch}"]
    output = launch(ROOT / "tools/diagnose.py", *files, "--work-dir", tmp_path / "two", *options)
    assert output.count("The report is") == 1
    two = Evidence.load(tmp_path / "two")
    assert two.run.metrics == pytest.approx(one.run.metrics)
    assert np.array_equal(two.detections.label, one.detections.label)
    assert two.fit.bias_curvature == pytest.approx(one.fit.bias_curvature, rel=1e-3, abs=1e-4)
    assert two.rois.variance.astype(float) == pytest.approx(
        one.rois.variance.astype(float), rel=1e-2
    )


@pytest.mark.parametrize("rank_1", ["sound", "failing"])
def test_the_hook_on_two_ranks_hangs_on_no_failure(config, tmp_path, rank_1):
    (tmp_path / "train.py").write_text(TRAIN)
    output = torchrun(tmp_path / "train.py", dumped(config, tmp_path / "c.py"), rank_1)
    assert (tmp_path / "run/epoch_2.pth").exists()
    assert ("Rank 1 failed" in output) == (rank_1 == "failing")
    assert (tmp_path / "run/diagnosis.json").exists() == (rank_1 == "sound")

"""Real gloo processes on a CPU."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from a2e2_mm import Evidence, diagnose_checkpoint
from tests.conftest import ROOT
from tests.integration.conftest import dumped, python
from tests.integration.failing_ranks import FAULTS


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


def test_no_failure_of_one_rank_ends_or_changes_a_training(demo, config, tmp_path):
    config.load_from = str(demo / "epoch_32.pth")
    script = ROOT / "tests/integration/failing_ranks.py"
    torchrun(script, dumped(config, tmp_path / "c.py"), tmp_path)
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    assert len(outcomes) == len(FAULTS) + 2
    for name, (same_weights, logged, diagnosed) in outcomes.items():
        assert same_weights, name
        assert logged == (not name.endswith("sound")), name
        assert diagnosed or not name.endswith(("sound", "posterior", "CurvatureTap.add")), name

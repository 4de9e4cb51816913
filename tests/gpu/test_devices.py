"""CUDA, AMP and NCCL. The same tests run on the CPU, with bfloat16 and gloo, where they can."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from a2e2_mm import Evidence, Settings
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.plugin.model.fitting import find_classifier, running_posterior
from tests.conftest import ROOT
from tests.integration.conftest import dumped, runner_for
from tests.integration.stock import DENSE, evidence_of, rotated, untrained
from tests.integration.test_detectors import assert_complete, assert_the_hook_changes_no_weight

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(params=["two-stage", "one-stage"])
def either(request, config, data, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if request.param == "two-stage":
        return config
    dense = rotated(DENSE["retinanet"], tmp_path, data)
    dense.model.bbox_head.update(stacked_convs=1, feat_channels=32)
    dense.train_dataloader.dataset.indices = 3  # So that two ranks get uneven shares.
    return dense


def assert_alike(ours, reference, rel):
    assert ours.run.no_posterior is None
    assert np.array_equal(ours.objects.row, reference.objects.row)
    assert np.array_equal(ours.fit.fitted_images, reference.fit.fitted_images)
    assert ours.fit.image_curvature == pytest.approx(reference.fit.image_curvature, rel=rel)
    assert ours.fit.weight_variance == pytest.approx(reference.fit.weight_variance, rel=rel)


def one_training_step(config, model):
    from mmengine.runner import Runner

    batch = next(iter(Runner.build_dataloader(config.train_dataloader, seed=0)))
    model(**model.data_preprocessor(batch, True), mode="loss")


@needs_gpu
def test_the_fit_on_a_gpu_is_that_on_the_cpu(either):
    # Near ties among the proposals may fall differently, and then other RoIs are sampled.
    assert_alike(*(evidence_of(either, untrained(either, d)) for d in ("cuda", "cpu")), rel=0.05)


@needs_gpu
def test_the_running_estimate_never_waits_for_the_gpu(either):
    model = untrained(either, "cuda")
    with closing(find_classifier(model).curvature_tap()) as tap:
        one_training_step(either, model)
        torch.cuda.set_sync_debug_mode("error")
        try:
            tap.add_latest()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert tap.weight.is_cuda and tap.weight.sum() > 0


@on_each_device
def test_half_precision_neither_overflows_nor_spoils_the_sums(device, either):
    model = untrained(either, device)
    classifier, half = find_classifier(model), torch.half if device == "cuda" else torch.bfloat16

    def in_half(module, inputs):
        return (inputs[0].clamp(min=feature).to(half),)

    # Only the classifier's input is in half precision, since mmcv's CPU ops have no such kernel.
    layer = classifier.layers[0]
    layer.register_forward_pre_hook(in_half)
    layer.forward = lambda z, forward=layer.forward: forward(z.float() * 0)
    sums = []
    with closing(classifier.curvature_tap()) as tap:
        for feature in (1024.0, torch.inf):  # noqa: B007
            one_training_step(either, model)
            with torch.autocast(device):
                tap.add_latest()
            sums.append(tap.weight.clone())
    assert torch.equal(*sums) and sums[0].max() > 1024**2 / 1e4
    assert np.isfinite(running_posterior(tap, 1.0, Settings()).weight_samples).all()


@needs_gpu
def test_training_and_validation_under_amp(either, no_figures):
    either.merge_from_dict({"optim_wrapper.type": "AmpOptimWrapper", "val_cfg.fp16": True})
    either.train_cfg.max_epochs = 2
    runner = runner_for(either)
    runner.train()
    evidence = Evidence.load(ROOT / runner.work_dir)
    assert evidence.run.no_posterior is None and np.isfinite(evidence.rois.variance).all()
    assert np.isfinite(evidence.objects.features).all()


@needs_gpu
@pytest.mark.parametrize(
    "name",
    [
        *(DENSE[name] for name in ("rtmdet", "fcos", "s2anet")),
        "roi_trans/roi-trans-le90_r50_fpn_1x_dota",
        "redet/redet-le90_re50_refpn_1x_dota",
    ],
)
def test_stock_detectors_train_with_the_hook(name, data, tmp_path, no_figures):
    config = rotated(name, tmp_path, data)
    config.train_cfg.max_epochs = 2  # One running estimate, and one fit.
    runner_for(config).train()
    assert_complete(Evidence.load(tmp_path), stages=1 + ("roi_head" in config.model))
    assert not any("a2e2: There is no" in log.read_text() for log in tmp_path.glob("*/*.log"))


@needs_gpu
@pytest.mark.parametrize("either", ["one-stage"], indirect=True)
def test_a_deterministic_training_gets_the_same_weights(either, no_figures, monkeypatch):
    """RoIAlign's gradient has no fixed order on a GPU, so two-stage trainings never repeat."""
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    either.merge_from_dict({"randomness.deterministic": True, "train_cfg.max_epochs": 2})
    folder = Path(either.work_dir)
    try:
        assert_the_hook_changes_no_weight(either)
    finally:
        torch.use_deterministic_algorithms(False)
    assert_complete(Evidence.load(folder))


@needs_gpu
def test_a_diagnosis_leaves_the_gpus_random_numbers_alone(either):
    model = untrained(either, "cuda")
    before = torch.cuda.get_rng_state()
    assert_complete(evidence_of(either, model))
    assert torch.equal(before, torch.cuda.get_rng_state())


@pytest.mark.parametrize(
    ("device", "ranks", "either"),
    [
        ("cpu", 2, "two-stage"),
        *(
            pytest.param("cuda", min(torch.cuda.device_count(), 2), kind, marks=needs_gpu)
            for kind in ("two-stage", "one-stage")
        ),
    ],
    indirect=["either"],
)
def test_ranks_give_the_result_of_one_process_to_the_main_rank(device, ranks, either, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        group = dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]))
    command = [sys.executable, "-m", "tests.gpu.ranks", dumped(either, tmp_path / "c.py"), device]
    environments = (
        dict(os.environ, **group, WORLD_SIZE=str(ranks), RANK=str(r)) for r in range(ranks)
    )
    processes = [subprocess.Popen(command, cwd=ROOT, env=env) for env in environments]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    alone = evidence_of(either, untrained(either, device))
    assert_alike(Evidence.load(tmp_path / "evidence0.npz"), alone, rel=1e-3)
    main, *others = (Posterior.load(tmp_path / f"posterior{rank}.npz") for rank in range(ranks))
    for other in others:
        assert np.array_equal(other.weight_samples, main.weight_samples) and other.objects is None
    assert not (tmp_path / "evidence1.npz").exists()

import numpy as np
import pytest
import torch
from mmrotate.evaluation import DOTAMetric, eval_rbbox_map

from a2e2_mm import Settings
from a2e2_mm.measure.average_precision import average_precision
from a2e2_mm.measure.collapsed import bias_variance
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.curvature import Curvature
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from a2e2_mm.plugin.serial_metric import SerialDOTAMetric
from benchmarks.boxes import as_upstream, random_scenes


def test_curvature_is_the_diagonal_of_autograds_hessian():
    torch.manual_seed(0)
    z, weights, labels = (
        torch.randn(700, 6).double(),
        torch.rand(700).double(),
        torch.randint(4, (700,)),
    )
    layer = torch.randn(4, 6).double(), torch.randn(4).double()

    def loss(weight, bias):
        return weights @ torch.nn.functional.cross_entropy(
            z @ weight.T + bias, labels, reduction="none"
        )

    (of_weight, _), (_, of_bias) = torch.autograd.functional.hessian(loss, layer)
    curvature = Curvature(1, 4, 6)
    curvature.add(0, z.float(), (z @ layer[0].T + layer[1]).float(), weights.float())
    assert torch.allclose(
        curvature.weight.flatten(), of_weight.reshape(24, 24).diagonal(), rtol=1e-5
    )
    assert torch.allclose(curvature.bias[0], of_bias, rtol=1e-5)


def test_zero_weights_give_the_textbook_bias_variance():
    curvature = Curvature(1, 2, 8)
    curvature.add(0, torch.ones(100, 8), torch.zeros(100, 2), torch.ones(100))
    assert bias_variance(curvature.bias[:, 0, :1].numpy()) == pytest.approx(1 / 26)


def test_half_precision_neither_overflows_nor_grows():
    curvature, features = Curvature(1, 38, 64), torch.full((1000, 64), 300.0).half()
    with torch.autocast("cpu"):
        for _ in range(100):
            curvature.add(0, features, torch.zeros(1000, 38).half(), torch.ones(1000))
        curvature.add(0, features * torch.inf, torch.zeros(1000, 38).half(), torch.ones(1000))
    assert curvature.weight.numpy() == pytest.approx(1e5 * 300**2 * 37 / 38**2, rel=1e-4)
    assert curvature.weight.shape == (1, 38, 64)


def test_ap_is_mmrotates():
    detections, truth = random_scenes(images=30, objects=8, found=25, classes=3)
    truth.ignored[::7] = True
    pairs, results = overlaps(detections, truth, 0.5), as_upstream(detections, truth, 3)
    for eleven_point in (True, False):
        _, theirs = eval_rbbox_map(*results, use_07_metric=eleven_point, logger="silent", nproc=1)
        ours = average_precision(detections, truth, pairs, 3, eleven_point, np.ones((1, 30)))
        assert ours[0] == pytest.approx([row["ap"] for row in theirs], abs=1e-6)
        assert ours.min() > 0.1


def test_the_serial_metric_is_mmrotates():
    by_class, annotations = as_upstream(
        *random_scenes(images=10, objects=8, found=25, classes=3), 3
    )
    results = []
    for number, (boxes, truth) in enumerate(zip(by_class, annotations)):
        rows, labels = np.vstack(boxes), np.repeat(range(3), list(map(len, boxes)))
        found = dict(img_id=number, bboxes=rows[:, :5], scores=rows[:, 5], labels=labels)
        results.append((truth, dict(found, pred_bbox_scores=boxes)))
    ours, theirs = SerialDOTAMetric(), DOTAMetric()
    ours.dataset_meta = theirs.dataset_meta = dict(classes=("a", "b", "c"))
    assert ours.compute_metrics(results) == theirs.compute_metrics(results)


def test_logit_variances_are_those_of_the_stored_samples(demo):
    config = load_config(demo / "config.py")
    examination = Examination(config, Settings(num_samples=1024, max_fit_images=4), None, print)
    examination.examine(load_model(config, demo / "epoch_32.pth", trusted=False)[0])
    examination.fit()
    z = np.random.default_rng(0).exponential(size=128)
    (a, b), (c, d) = examination.posterior.variance_map, examination.posterior.sample_map
    assert (np.tensordot(z, c, 1) + d).var(axis=0) == pytest.approx(
        (np.tensordot(z**2, a, 1) + b)[0], rel=0.2
    )

from contextlib import closing

import numpy as np
import pytest
import torch
from mmengine.runner import Runner
from mmrotate.evaluation import DOTAMetric, eval_rbbox_map

from a2e2_mm import Settings
from a2e2_mm.evidence.posterior import bias_variance
from a2e2_mm.measure.average_precision import class_ap
from a2e2_mm.measure.matching import match_boxes
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.curvature import focal_curvature, softmax_curvature
from a2e2_mm.plugin.model.fitting import find_classifier
from a2e2_mm.plugin.model.objects import principal_directions
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from a2e2_mm.plugin.serial_metric import SerialDOTAMetric
from benchmarks.boxes import as_upstream, random_scenes
from tests.integration.stock import DENSE, rotated, untrained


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
    weight, bias = softmax_curvature(z, z @ layer[0].T + layer[1], weights.float())
    assert torch.allclose(weight.flatten(), of_weight.reshape(24, 24).diagonal(), rtol=1e-5)
    assert torch.allclose(bias, of_bias, rtol=1e-5)


def test_zero_weights_give_the_textbook_bias_variance():
    _, bias = softmax_curvature(torch.ones(100, 8), torch.zeros(100, 2), torch.ones(100))
    assert bias_variance(bias[:1, :1].numpy()) == pytest.approx(1 / 26)


def test_half_precision_does_not_overflow():
    features, logits = torch.full((1000, 64), 300.0).half(), torch.zeros(1000, 38).half()
    with torch.autocast("cpu"):
        weight, _ = softmax_curvature(features, logits, torch.ones(1000))
    assert weight.numpy() == pytest.approx(1000 * 300**2 * 37 / 38**2, rel=1e-4)


def expected_loss(loss, logits):
    """Upstream's own loss, averaged over the labels for which these logits are the best ones."""
    flat = logits.reshape(-1, 1)

    def of(label):
        labels = torch.full((len(flat),), label)
        quality = "Quality" in type(loss).__name__
        target = (labels, torch.ones_like(flat[:, 0])) if quality else labels
        return loss(flat, target, reduction_override="none").reshape(-1, 1)

    positive, negative = of(0), of(1)
    pull, push = (
        torch.autograd.grad(x.sum(), flat, retain_graph=True)[0] for x in (positive, negative)
    )
    q = push / (push - pull)
    return (q * positive + (1 - q) * negative).sum()


@pytest.mark.parametrize("name", ["retinanet", "rtmdet"])
def test_dense_curvature_is_the_diagonal_of_autograds_hessian(name, data, tmp_path):
    """One shares a 3 × 3 kernel of nine anchors among levels. The other has a 1 × 1 for each."""
    model = untrained(rotated(DENSE[name], tmp_path, data))
    head, classifier = model.bbox_head, find_classifier(model)
    for parameter in (p for layer in classifier.layers for p in layer.parameters()):
        parameter.data.normal_(std=0.05 if parameter.dim() > 1 else 2)
    maps = [30 * torch.randn(2, head.in_channels, 3, 2) for _ in classifier.strides]
    with closing(classifier.curvature_tap()) as tap:
        head(maps)
        tap.add_images(slice(None), torch.zeros(0, dtype=int), 1.0)

    classes, shift = (
        head.num_classes,
        torch.zeros(head.num_classes, dtype=float, requires_grad=True),
    )
    levels = head.double()([level.double() for level in maps])[0]
    logits = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, classes) for level in levels])
    loss = expected_loss(head.loss_cls, logits + shift)

    def second_derivative(parameter, at):
        (gradient,) = torch.autograd.grad(loss, parameter, create_graph=True)
        return (
            torch.autograd.grad(gradient.flatten()[at], parameter, retain_graph=True)[0]
            .flatten()[at]
            .item()
        )

    of_shift = [second_derivative(shift, at) for at in range(classes)]
    assert tap.bias[0].diagonal().tolist() == pytest.approx([*of_shift, 0], rel=1e-4)
    for layer, ours in zip(
        classifier.layers, tap.weight[:, :-1].reshape(len(classifier.layers), -1)
    ):
        chosen = torch.randperm(len(ours))[:8].tolist()
        theirs = [second_derivative(layer.weight, at) for at in chosen]
        assert ours[chosen].tolist() == pytest.approx(theirs, rel=1e-4) and max(theirs) > 0


@pytest.mark.parametrize("name", ["retinanet", "rtmdet"])
def test_a_dense_rois_features_and_group_give_its_logits(name, data, tmp_path):
    config = rotated(DENSE[name], tmp_path, data)
    model = untrained(config)
    classifier = find_classifier(model)
    for layer in classifier.layers:
        layer.bias.data.zero_()
    with closing(classifier.prediction_tap()) as tap, torch.no_grad():
        samples = model.val_step(next(iter(Runner.build_dataloader(config.val_dataloader, 0))))
        rois = tap.take(samples)[1]
    logits = torch.einsum("rcd,rd->rc", classifier.weights()[rois.group], rois.features)
    assert torch.allclose(logits, rois.logits, atol=1e-4 * rois.logits.abs().max().item())


def test_the_focal_curvature_without_focus_is_the_logistic_one_and_is_never_negative():
    logits = torch.linspace(-100, 100, 2001)
    p = logits.double().sigmoid()
    assert focal_curvature(logits, 0, None)[0].numpy() == pytest.approx(p * (1 - p), abs=1e-6)
    assert all((focal_curvature(logits, gamma, 0.25)[0] >= 0).all() for gamma in (0.5, 2, 5))


def test_principal_directions_hold_features_of_a_lower_rank_whole():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(900, 100)) @ rng.normal(size=(100, 600))).astype(np.float32)
    kept = features @ principal_directions(features[:400])
    assert kept @ kept[0] == pytest.approx(features @ features[0], abs=30)


def test_ap_is_mmrotates():
    detections, truth = random_scenes(images=30, objects=8, found=25, classes=3)
    truth.ignored[::7] = True
    results = as_upstream(detections, truth, 3)
    for eleven_point in (True, False):
        _, theirs = eval_rbbox_map(*results, use_07_metric=eleven_point, logger="silent", nproc=1)
        rule = "11-point" if eleven_point else "area"
        ours = class_ap(match_boxes(detections, truth, 3, ap_rule=rule))[0]
        assert ours == pytest.approx([row["ap"] for row in theirs], abs=1e-6)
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
        np.tensordot(z**2, a, 1) + b, rel=0.2
    )

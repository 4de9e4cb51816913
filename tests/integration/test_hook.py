import inspect
import json
from dataclasses import fields
from pathlib import Path

import pytest
import torch

from a2e2_mm import A2E2Error, A2E2Hook, Evidence, Settings
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.fitting import fingerprint
from a2e2_mm.plugin.runtime.checkpoint import read_checkpoint
from a2e2_mm.plugin.runtime.loading import load_model
from tests.integration.conftest import HOOK, dumped, events_in, python, runner_for, upstream_tool
from tests.integration.test_checkpoints import with_class_renamed

EMA = dict(type="EMAHook", momentum=0.3, update_buffers=True)


def log_of(config):
    return "".join(path.read_text() for path in Path(config.work_dir).rglob("*.log"))


def assert_posterior_is_of(checkpoint, config):
    folder = Path(config.work_dir)
    model, _ = load_model(config, folder / checkpoint, trusted=False)
    labels = Examination(config, Settings(), None, print).annotations
    assert Posterior.load(folder / "posterior.npz").fingerprint == fingerprint(
        model, labels, Settings()
    )
    assert "a2e2:" not in log_of(config)


@pytest.mark.parametrize("interval", [None, 1])
def test_training_is_bit_identical_with_and_without_the_hook(
    demo, config, tmp_path, interval, no_figures
):
    config.load_from = str(demo / "epoch_32.pth")
    config.default_hooks.checkpoint.save_best = "auto"
    results = []
    for hooks in ([], [dict(type="A2E2Hook", interval=interval)]):
        config.custom_hooks, config.work_dir = hooks, str(tmp_path / f"hooks{len(hooks)}")
        runner = runner_for(config)
        final = runner.train().state_dict()
        (best,) = Path(config.work_dir).glob("best_*.pth")
        scores = runner.message_hub.get_scalar("val/dota/mAP").data[0].tolist()
        results.append((best.name, scores, final, read_checkpoint(best, trusted=False)[0]))
    plain, hooked = results
    assert plain[:2] == hooked[:2] and min(plain[1]) > 0
    for ours, theirs in zip(plain[2:], hooked[2:]):
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert_posterior_is_of("epoch_2.pth", config)


def test_two_lines_in_a_stock_config_give_curves_picture_and_table(config, tmp_path):
    for line in HOOK:
        config.pop(line)
    config.val_evaluator.type = "DOTAMetric"
    stock = dumped(config, tmp_path / "stock.py")
    lines = "custom_imports = dict(imports=['a2e2_mm'])\ncustom_hooks = [dict(type='A2E2Hook')]\n"
    stock.write_text(stock.read_text() + lines)
    output = python(upstream_tool("train.py"), stock, cwd=tmp_path)
    events = events_in(tmp_path / "run")
    document = json.loads((tmp_path / "run/diagnosis.json").read_text("utf-8"))
    running = [(event.step, event.value) for event in events.Scalars("a2e2/is_running_estimate")]
    assert running == [(1, 1), (2, 0)]
    last = events.Scalars("a2e2/bias_variance/Heron")[-1]
    assert last.value == pytest.approx(document["classes"][0]["bias_variance"])
    assert [event.step for event in events.Images("a2e2/quadrants")] == [2]
    assert len(events.Tensors("a2e2/verdicts/text_summary")) == 2
    assert sum(tag.startswith("a2e2/bc/") for tag in events.Tags()["scalars"]) == 20
    logged = [line for line in output.splitlines() if "Epoch(val)" in line][-1]
    assert logged.index("dota/mAP") < logged.index("a2e2/collapsed")


def test_the_configs_own_tensorboard_backend_is_used(config):
    config.visualizer.vis_backends = [dict(type="TensorboardVisBackend")]
    runner_for(config).train()
    events = events_in(Path(config.work_dir))
    ours = "collapsed mislabelled unlabelled undertrained bias_variance/Kiwi label_issues/val/loose"
    for tag in ("dota/mAP", *(f"a2e2/{name}" for name in ours.split())):
        assert [event.step for event in events.Scalars(tag)] == [1, 2]
    assert [event.step for event in events.Scalars("a2e2/label_issues/train/missing")] == [2]
    document = json.loads((Path(config.work_dir) / "diagnosis.json").read_text("utf-8"))
    assert len(document["losses"]) == 6
    for loss in document["losses"]:
        logged = events.Scalars(f"a2e2/map_gain/{loss['kind']}")[-1]
        assert logged.value == pytest.approx(loss["map_gain"])


@pytest.mark.parametrize("validated", [True, False])
def test_the_fit_is_of_the_averaged_weights(config, validated, no_figures):
    config.custom_hooks.insert(0, EMA)
    if not validated:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    runner_for(config).train()
    assert_posterior_is_of("epoch_2.pth", config)
    assert (Evidence.load(Path(config.work_dir)).detections is not None) == validated


def test_a_loop_by_iteration_logs_by_iteration(config):
    config.train_cfg = dict(type="IterBasedTrainLoop", max_iters=5, val_interval=2)
    config.train_dataloader.sampler = dict(type="InfiniteSampler")
    config.param_scheduler, config.log_processor.by_epoch = None, False
    config.default_hooks.checkpoint.update(by_epoch=False, interval=5)
    config.custom_hooks = [dict(type="A2E2Hook", interval=4)]
    runner_for(config).train()
    running = events_in(Path(config.work_dir)).Scalars("a2e2/is_running_estimate")
    assert [(event.step, event.value) for event in running] == [(2, 1), (4, 0), (5, 0)]
    assert_posterior_is_of("iter_5.pth", config)


def test_a_resumed_training_ends_in_a_fit_of_its_final_weights(config, no_figures):
    config.default_hooks.checkpoint.update(interval=1, save_optimizer=True)
    runner_for(config).train()
    config.resume, config.train_cfg.max_epochs = True, 3
    runner_for(config).train()
    assert_posterior_is_of("epoch_3.pth", config)


def test_early_stopping_still_ends_in_a_real_fit(config, no_figures):
    config.custom_hooks.append(
        dict(type="EarlyStoppingHook", monitor="dota/mAP", stopping_threshold=-1)
    )
    config.default_hooks.checkpoint.interval = 1
    runner_for(config).train()
    assert_posterior_is_of("epoch_1.pth", config)


@pytest.mark.parametrize("loop", ["val", "test"])
def test_the_val_and_test_loops_diagnose_a_loaded_checkpoint(demo, config, loop, no_figures):
    config.load_from = str(demo / "epoch_32.pth")
    metrics = getattr(runner_for(config), loop)()
    evidence = Evidence.load(Path(config.work_dir))
    assert list(metrics)[:2] == ["dota/mAP", "dota/AP50"] and "a2e2/collapsed" in metrics
    assert (evidence.run.split, evidence.run.step) == (loop, 32)
    assert evidence.run.metrics["dota/mAP"] == metrics["dota/mAP"] > 0.3
    assert len(evidence.rois.logits) > 0


@pytest.mark.parametrize("hooked", [True, False])
def test_the_evaluator_can_be_named_in_a_config(demo, config, hooked, no_figures):
    config.load_from, config.custom_hooks = str(demo / "epoch_32.pth"), config.custom_hooks * hooked
    config.val_evaluator = dict(type="A2E2Evaluator", metrics=config.val_evaluator, gsd=0.5)
    assert next(iter(runner_for(config).val())) == "dota/mAP"
    evidence = Evidence.load(Path(config.work_dir))
    assert evidence.settings.gsd == 0.5 and (evidence.fit is not None) == hooked


def test_a_failure_is_logged_and_training_goes_on(config, monkeypatch, no_figures):
    monkeypatch.setattr("a2e2_mm.plugin.publisher.diagnose", lambda *arguments: 1 / 0)
    runner_for(config).train()
    assert (Path(config.work_dir) / "epoch_2.pth").exists()
    assert "ZeroDivisionError" in log_of(config) and "the run goes on" in log_of(config)


def test_the_evidence_is_saved_before_a_view_fails_and_beside_the_users_own_report(
    demo, config, monkeypatch
):
    (folder := Path(config.work_dir)).mkdir()
    (folder / "report.html").write_text("mine")
    monkeypatch.setattr("a2e2_mm.views.terminal.as_text", lambda *arguments: 1 / 0)
    config.load_from = str(demo / "epoch_32.pth")
    metrics = runner_for(config).val()
    assert Evidence.load(folder / "a2e2").run.metrics == metrics
    assert (folder / "a2e2/posterior.npz").exists()
    assert (folder / "report.html").read_text() == "mine"


def test_the_hooks_arguments_are_the_settings():
    named = list(inspect.signature(A2E2Hook).parameters)[1:-1]
    assert named == [field.name for field in fields(Settings)]
    assert Settings(**A2E2Hook().options) == Settings()
    with pytest.raises(A2E2Error, match="There is no setting 'gds'"):
        A2E2Hook(gds=0.5)


def test_an_unlabelled_test_set_gets_one_line_and_no_fit(demo, config, tmp_path, capsys):
    config.load_from = str(demo / "epoch_32.pth")
    dataset = config.test_dataloader.dataset
    dataset.update(ann_file="", data_root=None, pipeline=[dataset.pipeline[i] for i in (0, 1, -1)])
    dataset.data_prefix.img_path = f"{config.train_dataloader.dataset.data_root}/val/images"
    config.test_evaluator.update(format_only=True, outfile_prefix=str(tmp_path / "found"))
    assert runner_for(config).test() == {}
    (line,) = (line for line in log_of(config).splitlines() if "a2e2:" in line)
    assert "There is no diagnosis" in line and "The test split has no labels" in line
    assert "Fitting" not in capsys.readouterr().err and (tmp_path / "found.bbox.json").exists()
    assert not (Path(config.work_dir) / "diagnosis.json").exists()


def test_curves_reach_mlflow_and_the_local_backend(config, data, tmp_path, monkeypatch, no_figures):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    with_class_renamed(config, data, tmp_path, "A(3)+")
    config.visualizer.update(name="with-mlflow", vis_backends=[dict(type="LocalVisBackend")])
    config.visualizer.vis_backends.append(dict(type="MLflowVisBackend", artifact_suffix=".none"))
    runner_for(config).train()
    document = json.loads((tmp_path / "run/diagnosis.json").read_text("utf-8"))
    run, tag = mlflow.last_active_run().info.run_id, "a2e2/bias_variance/A_28_3_29__2b_"
    curve = mlflow.MlflowClient().get_metric_history(run, tag)
    assert [point.step for point in curve] == [1, 2]
    assert curve[-1].value == pytest.approx(document["classes"][0]["bias_variance"])
    assert next(tmp_path.rglob("scalars.json")).read_text().count(tag) == 2

"""The demo, and every command that follows it."""

import json
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DATASETS

import a2e2_mm
from a2e2_mm import Evidence, diagnose
from a2e2_mm.cli import main
from a2e2_mm.demo.airfield import PLANTED
from a2e2_mm.plugin.runtime.loading import load_config
from a2e2_mm.remedies.config_text import literal
from tests.cases import prescribed
from tests.conftest import ROOT
from tests.integration.conftest import python, runner_for, upstream_tool

FOUR = {(source, *classes) for source, classes in PLANTED.items()}


def test_the_demo_names_its_four_causes_and_nothing_else(demo):
    diagnosis = diagnose(Evidence.load(demo))
    assert prescribed(diagnosis) == FOUR
    assert np.mean([row.ap for row in diagnosis.classes]) == pytest.approx(
        diagnosis.metrics["dota/mAP"]
    )
    assert (demo / "report.html").read_text("utf-8").count("data:image/jpeg") > 40


def test_diagnose_reuses_the_posterior_and_writes_only_to_its_work_dir(demo, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in demo.rglob("*")}
    files = demo / "config.py", demo / "epoch_32.pth"
    output = python(ROOT / "tools/diagnose.py", *files, "--work-dir", "out", cwd=tmp_path)
    assert output.startswith("Reusing the posterior") and "OneDL" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert {path: path.stat().st_mtime_ns for path in demo.rglob("*")} == before
    assert Evidence.load(tmp_path / "out").run.metrics == Evidence.load(demo).run.metrics


def test_the_other_stack_gives_the_same_verdicts(demo, tmp_path):
    other = ROOT / ".venv"
    if sys.version_info >= (3, 10) or not (other / "installed").exists():
        pytest.skip("`make test-classic` runs this, once `make test` has built .venv")
    files = ROOT / "configs/demo.py", shutil.copy(demo / "epoch_32.pth", tmp_path)
    options = ["--work-dir", tmp_path, "--gsd", demo / "data/gsd.csv", "--cfg-options"]
    options += [f"{s}_dataloader.dataset.data_root={demo / 'data'}" for s in ("train", "val")]
    python("-m", "a2e2_mm", "diagnose", *files, *options, executable=other / "bin/python")
    theirs = Evidence.load(tmp_path)
    assert prescribed(diagnose(theirs)) == FOUR
    assert theirs.run.metrics == pytest.approx(Evidence.load(demo).run.metrics, abs=0.01)


@pytest.fixture(scope="module")
def remedies(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("remedies")
    written = a2e2_mm.write_remedies(demo, folder, equal_length=True, control_class="Condor")
    return {remedy.source: (remedy, folder / f"{remedy.name}.py") for remedy in written}


@pytest.mark.parametrize("source", ["collapsed", "contested", "combined"])
def test_an_epoch_holds_the_objects_that_were_counted(demo, remedies, source):
    remedy, path = remedies[source]
    dataset = DATASETS.build(load_config(path).train_dataloader.dataset)
    infos = map(dataset.get_data_info, range(len(dataset)))
    shown = Counter(instance["bbox_label"] for info in infos for instance in info["instances"])
    for label, row in enumerate(diagnose(Evidence.load(demo)).classes):
        assert shown[label] / row.train_count == pytest.approx(remedy.exposure[row.name])


def test_a_split_trains_on_sub_types_and_is_scored_on_their_parents(
    demo, remedies, tmp_path, no_figures
):
    config = load_config(remedies["heterogeneity"][1], {"train_cfg.max_epochs": 2})
    config.work_dir, config.load_from = str(tmp_path), str(demo / "epoch_32.pth")
    dataset = DATASETS.build(config.train_dataloader.dataset)
    labels = torch.cat(
        [dataset[n]["data_samples"].gt_instances.labels for n in range(len(dataset))]
    )
    assert labels.bincount()[[6, 8, 4, 9]].tolist() == pytest.approx([110, 110, 120, 120], abs=20)
    runner_for(config).train()
    comparison = a2e2_mm.compare_runs(demo, tmp_path)
    assert [case.classes for case in comparison.cases] == [("Gull",)]
    assert comparison.observations[0].after > 0.3


def test_diagnose_remedy_train_and_compare(demo, remedies, tmp_path):
    shorter = ["train_cfg.max_epochs=4", f"load_from={demo / 'epoch_32.pth'}"]
    after = tmp_path / "after"
    python(
        upstream_tool("train.py"),
        remedies["collapsed"][1],
        "--work-dir",
        after,
        "--cfg-options",
        *shorter,
    )
    main(["compare", str(demo), str(after), "--work-dir", str(tmp_path / "out")])
    recall = json.loads((tmp_path / "out/comparison.json").read_text("utf-8"))["observations"][0]
    assert (recall["classes"], recall["quantity"]) == (["Kiwi"], "recall")
    assert recall["after"] > recall["before"]
    assert Evidence.load(after).run.iterations * 8 == Evidence.load(demo).run.iterations


def test_names_stay_text_in_generated_configs(tmp_path):
    names = (
        "<script>",
        "=1+1",
        "{{ fileDirname }}",
        "{{_base_.x}}",
        "{{$HOME:x}}",
        "'\"\\\n",
        "波音",
    )
    (tmp_path / "c.py").write_text(f"classes = {literal(names)}\nclip = {literal(float('inf'))}")
    assert dict(Config.fromfile(str(tmp_path / "c.py"))) == dict(classes=names, clip=float("inf"))

"""A run's config, through its record in evidence, to remedies that train."""

import shutil
from collections import Counter

import pytest
from mmengine.config import Config, ConfigDict
from mmengine.registry import DATASETS

from a2e2_mm import A2E2Error, Evidence
from a2e2_mm.demo.run import demo_config
from a2e2_mm.evidence.records import Run
from a2e2_mm.plugin.inheritance import config_source, inherit
from a2e2_mm.plugin.runtime.loading import load_config
from a2e2_mm.remedies.configs import config_files
from a2e2_mm.remedies.plan import Remedy
from a2e2_mm.remedies.treatment import SubType, Treatment
from a2e2_mm.views.json_view import strict, write_json
from tests.cases import scored
from tests.conftest import ROOT
from tests.integration.conftest import runner_for

REPEAT = Remedy("repeat", "collapsed", "", "", Treatment({"train1.png": 4}))
RELABEL = Remedy(
    "relabel", "heterogeneity", "", "", Treatment({}, [SubType("large", 6, {"train0.png": [0]})])
)
LAZY = """
from mmdet.engine.hooks import NumClassCheckHook
from mmengine.config import read_base
from mmrotate.datasets import DOTADataset
with read_base():
    from .plain import *
train_dataloader["dataset"]["type"] = DOTADataset
custom_hooks = [dict(type=NumClassCheckHook)]
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Two images of each split in data/, remedies of format 1 for them, and config.py."""
    shutil.unpack_archive(ROOT / "tests/format_1/remedies.zip", tmp_path)
    shutil.copy(tmp_path / "remedy/untreated.py", tmp_path / "config.py")
    with (tmp_path / "config.py").open("a") as file:
        file.write("custom_hooks = []\nrandomness = dict(seed=1)\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def remedy_config(home, remedy, options=(), name="config.py", equal_length=False):
    source = config_source(load_config(home / name, dict(options)))
    evidence = Evidence(scored([], []).annotations, run=Run(config=source))
    (home / "new").mkdir(exist_ok=True)
    for file, content in config_files(evidence, source, [remedy], equal_length).items():
        if isinstance(content, str):
            (home / "new" / file).write_text(content)
        else:
            write_json(strict(content), home / "new" / file)
    return home / "new" / remedy.config


def trained(path, **options):
    """With no diagnosis, which other tests cover."""
    config = load_config(path, {"train_cfg.max_epochs": 1, "work_dir": "run", **options})
    config.custom_hooks = [hook for hook in config.custom_hooks if hook["type"] != "A2E2Hook"]
    object.__setattr__(config, "_format_python_code", False)  # yapf takes longer than the training.
    runner = runner_for(config)
    runner.train()
    return runner


def labels_of(dataset):
    samples = (dataset[index]["data_samples"] for index in range(len(dataset)))
    return Counter(label for sample in samples for label in sample.gt_instances.labels.tolist())


@pytest.mark.parametrize(
    ("name", "labels"),
    [("1_heterogeneity_Gull", {8: 1, 5: 1}), ("2_collapsed_Kiwi", {6: 1, 5: 10})],
)
def test_remedies_of_format_1_still_train(home, name, labels):
    runner = trained(home / f"remedy/{name}.py")
    assert runner.iter == 1 and labels_of(runner.train_dataloader.dataset) == labels


def test_options_are_carried_and_secrets_are_not(home):
    with (home / "config.py").open("a") as file:
        file.write("wandb = dict(api_key='in-the-file')\n")
    options = {
        "train_cfg.max_epochs": 7,
        "train_dataloader.dataset.pipeline.3.prob": 0.25,
        "val_dataloader.dataset.pipeline.1.scale_factor": (2.0, 2.0),
        "model.backbone.style": "caffe",
        "visualizer.login": "typed-in",
        "load_from": "https://host/a.pth?signature=typed-in",
    }
    config = load_config(remedy_config(home, REPEAT, options))
    written = "".join(path.read_text() for path in (home / "new").iterdir())
    assert "in-the-file" not in written and "typed-in" not in written
    assert config.wandb.api_key == "in-the-file" and config.train_cfg.max_epochs == 7
    assert config.train_dataloader.dataset.dataset.pipeline[3].prob == 0.25
    assert config.val_dataloader.dataset.pipeline[1].scale_factor == (2.0, 2.0)
    assert config.model.backbone.style == "caffe" and config.load_from is None


def test_a_config_that_code_has_changed_is_inherited_exactly(tmp_path):
    config, base = demo_config(tmp_path, epochs=3), ConfigDict()
    source = config_source(config)
    inherit(
        base,
        path=source.path,
        hashes=source.hashes,
        changes=source.changed_values,
        checkpoint=None,
        settings={"gsd": config.custom_hooks[0].gsd},
    )
    wanted = {key: value for key, value in config.to_dict().items() if key != "resume"}
    assert source.path and not source.withheld
    assert {key: base.to_dict()[key] for key in wanted} == wanted


def test_a_remedy_says_if_its_config_or_a_base_has_changed_or_gone(home, capsys):
    (home / "child.py").write_text("_base_ = 'config.py'\n")
    path = remedy_config(home, REPEAT, name="child.py")
    with path.open("a") as file:
        file.write("train_dataloader = dict(batch_size=3)\n")
    loader = load_config(path).train_dataloader
    assert (loader.batch_size, loader.dataset.type) == (3, "A2E2TreatedDataset")
    assert "has changed" not in capsys.readouterr().err
    with (home / "config.py").open("a") as file:
        file.write("log_level = 'ERROR'\n")
    assert load_config(path).log_level == "ERROR"
    assert "config.py has changed" in capsys.readouterr().err
    (home / "child.py").unlink()
    with pytest.raises(A2E2Error, match=r"child\.py has gone"):
        load_config(path)


def test_a_lazy_config_is_relabelled_beside_a_class_check_and_with_no_detections(home):
    shutil.copy(home / "config.py", home / "plain.py")
    (home / "lazy.py").write_text(LAZY)
    path = remedy_config(home, RELABEL, name="lazy.py")
    runner = trained(path, **{"model.test_cfg.rcnn.score_thr": 1.0})
    assert runner.model.roi_head.bbox_head.num_classes == 9
    assert runner.message_hub.get_scalar("val/dota/mAP").current() == 0


@pytest.mark.parametrize(
    ("remedy", "labels"), [(REPEAT, {6: 1, 5: 4}), (RELABEL, {8: 1, 5: 1})], ids=["repeat", "split"]
)
def test_a_switch_of_pipeline_and_a_class_aware_sampler_work(home, remedy, labels):
    steps = Config.fromfile(str(home / "config.py")).train_dataloader.dataset.pipeline
    steps[-1]["meta_keys"] = (*steps[-1]["meta_keys"], "flip")
    switch = dict(type="mmdet.PipelineSwitchHook", switch_epoch=0, switch_pipeline=steps)
    sampler = dict(_delete_=True, type="mmdet.ClassAwareSampler")
    options = {"custom_hooks": [switch], "train_dataloader.sampler": sampler}
    loader = trained(remedy_config(home, remedy, options, equal_length=True)).train_dataloader
    assert "flip" in loader.dataset[0]["data_samples"] and labels_of(loader.dataset) == labels
    drawn = [label for index in loader.sampler for label in loader.dataset.get_cat_ids(index)]
    assert sorted(drawn) == sorted(labels)


def test_a_longer_schedule_keeps_its_shape(home):
    steps = [
        dict(type="LinearLR", by_epoch=False, begin=0, end=500),
        dict(type="MultiStepLR", begin=0, end=12, milestones=[8, 11], gamma=0.1),
    ]
    options = {"param_scheduler": steps, "train_cfg.max_epochs": 12}
    longer = Remedy("longer", "undertrained", "", "", schedule_times=2)
    config = load_config(remedy_config(home, longer, options))
    warm_up, decay = config.param_scheduler
    assert (config.train_cfg.max_epochs, warm_up.end, decay.end) == (24, 1000, 24)
    assert (decay.milestones, decay.gamma) == ([16, 22], 0.1)


def test_a_remedy_for_labels_that_have_changed_is_refused(home):
    described = load_config(remedy_config(home, RELABEL)).train_dataloader.dataset
    labels = home / "data/train/annfiles/train0.txt"
    labels.write_text(labels.read_text().replace("Gull", "Tern"))
    with pytest.raises(A2E2Error, match="have changed"):
        DATASETS.build(described)

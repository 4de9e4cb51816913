"""Ordinary set-ups work, or get one message with the cause."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from a2e2_mm import A2E2Error, Evidence, diagnose_checkpoint
from a2e2_mm.plugin.data.datasets import build_dataset, distinct_items
from a2e2_mm.plugin.runtime import stack
from a2e2_mm.plugin.runtime.checkpoint import load_weights, read_checkpoint
from a2e2_mm.plugin.runtime.loading import load_config
from tests.integration.conftest import dumped, runner_for


@pytest.mark.parametrize("name", ["old.py", "child.py"])
def test_a_config_of_mmrotate_0_is_told_what_works_for_it(tmp_path, name):
    (tmp_path / "old.py").write_text("model = dict(type='ReDet')\ndata = dict(samples_per_gpu=2)\n")
    (tmp_path / "child.py").write_text("_base_ = 'old.py'\n")
    with pytest.raises(A2E2Error, match=r"MMRotate 0\.x.*a2e2 geometry.*a2e2 evaluate"):
        load_config(tmp_path / name)


def test_an_old_stack_is_told_its_age_and_not_that_mmengine_is_missing(monkeypatch):
    monkeypatch.setattr(stack, "find_spec", lambda name: name != "mmengine")
    monkeypatch.setattr("mmcv.__version__", "1.7.2")
    with pytest.raises(A2E2Error, match=r"(?s)mmcv is 1\.7\.2.*a2e2 evaluate"):
        stack.require_stack(rotated=True)
    monkeypatch.setattr("torch.__version__", "1.8.0+cu102")
    with pytest.raises(A2E2Error, match=r"torch is 1\.8\.0\+cu102, and 1\.10 or later"):
        stack.require_stack(rotated=True)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_torch_without_weights_only_loads_checkpoints(demo, monkeypatch, trusted):
    load = torch.load

    def before_1_13(file, map_location, pickle_module, **for_the_unpickler):
        assert not for_the_unpickler
        return load(file, map_location, pickle_module, weights_only=False)

    monkeypatch.setattr("torch.load", before_1_13)
    assert read_checkpoint(demo / "epoch_32.pth", trusted)[1]["epoch"] == 32


@pytest.mark.parametrize("saved_in_training", [True, False])
def test_redets_convolutions_load_with_or_without_their_derived_buffers(saved_in_training):
    steerable = pytest.importorskip("e2cnn.nn")
    from e2cnn.gspaces import Rot2dOnR2

    field = steerable.FieldType(space := Rot2dOnR2(4), [space.regular_repr])
    trained, fresh = (torch.nn.Sequential(steerable.R2Conv(field, field, 3)) for _ in range(2))
    torch.nn.init.normal_(trained[0].bias)
    load_weights(fresh.eval(), trained.train(saved_in_training).state_dict())
    image = steerable.GeometricTensor(torch.rand(1, 4, 5, 5), field)
    assert torch.equal(fresh(image).tensor, trained.eval()(image).tensor)


def test_a_checkpoint_comes_from_a_url_whose_token_is_not_stored(
    demo, config, tmp_path, no_figures, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=str(demo))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, path = f"http://127.0.0.1:{server.server_port}", dumped(config, tmp_path / "c.py")
        try:
            diagnose_checkpoint(path, f"{url}/epoch_32.pth?token=abc", tmp_path, posterior=False)
            with pytest.raises(A2E2Error, match=r"absent\.pth does not download.*404"):
                diagnose_checkpoint(path, f"{url}/absent.pth", tmp_path)
        finally:
            server.shutdown()
    run = Evidence.load(tmp_path).run
    assert run.checkpoint == f"{url}/epoch_32.pth" and run.metrics["dota/mAP"] > 0.3


def test_a_mixing_wrapper_loads_each_image_of_concatenated_sets(config):
    train = config.train_dataloader.dataset
    *loading, flip, pack = train.pipeline
    members = [
        dict(type="RepeatDataset", times=2, dataset=dict(train, pipeline=loading)),
        dict(config.val_dataloader.dataset, pipeline=loading),
    ]
    config.train_dataloader.dataset = dict(
        type="mmdet.MultiImageMixDataset",
        dataset=dict(type="ConcatDataset", datasets=members),
        pipeline=[flip, pack],
    )
    items = distinct_items(build_dataset(config, "train"))
    assert len(items) == 8
    assert all(item.source[item.index]["data_samples"].img_path == item.path for item in items)


@pytest.mark.parametrize(
    "lines",
    [
        "from a2e2_mm import A2E2Hook\ncustom_hooks = [dict(type=A2E2Hook, gsd=0.5)]",
        "custom_hooks = [dict(type='a2e2_mm.A2E2Hook', gsd=0.5)]",
    ],
)
def test_a_lazy_import_config_is_hooked_and_diagnosed(demo, config, tmp_path, lines, no_figures):
    for name in ("custom_imports", "custom_hooks"):
        config.pop(name)
    config.load_from = str(demo / "epoch_32.pth")
    imported = "DOTADataset|ConvertBoxType|OrientedRPNHead"
    text = re.sub(f"'({imported})'", r"\1", config.pretty_text)
    header = (
        "from mmrotate.datasets import DOTADataset\n"
        "from mmrotate.datasets.transforms import ConvertBoxType\n"
        "from mmrotate.evaluation import DOTAMetric\n"
        "from mmrotate.models import OrientedRPNHead\n"
    )
    (path := tmp_path / "lazy.py").write_text(f"{header}{text}\n{lines}\n")
    runner_for(type(config).fromfile(str(path))).val()
    hooked = Evidence.load(Path(config.work_dir))
    path.write_text(path.read_text().replace("'SerialDOTAMetric'", "DOTAMetric"))
    diagnose_checkpoint(path, config.load_from, tmp_path / "out", posterior=False)
    offline = Evidence.load(tmp_path / "out")
    assert hooked.settings.gsd == offline.settings.gsd == 0.5 and hooked.fit is not None
    assert hooked.run.metrics == offline.run.metrics

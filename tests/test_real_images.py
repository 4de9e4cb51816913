import json
import sys
from dataclasses import replace

import pytest

from a2e2_mm import Evidence, diagnose
from tests.conftest import ROOT
from tests.integration.conftest import python, upstream_tool
from tests.integration.test_saved_detections import assert_evaluate_agrees_with
from tests.test_losses import assert_run_is_priced_as_by_hotcoco


def assert_sonars_plants_are_named(evidence):
    each_image = dict.fromkeys(evidence.annotations.image_names.tolist(), 1.0)
    for gsd in (None, 1.0, each_image):
        settings = replace(evidence.settings, gsd=gsd)
        verdicts = diagnose(replace(evidence, settings=settings)).prescribed
        named = {(verdict.source, *sorted(verdict.classes)) for verdict in verdicts}
        assert {case for case in named if case[0] not in ("contested", "collapsed")} == {
            ("affinity", "tire", "tire-b"),
            ("mislabelled", "bottle", "chain"),
        }


@pytest.mark.skipif(sys.version_info < (3, 10), reason="the configs need img_suffix")
@pytest.mark.parametrize(
    ("name", "labels", "stock_map", "fitted"),
    [("simd", "val/annfiles", 0.4361, 20), ("sonar", "planted/val", 0.6863, 1000)],
)
def test_a_real_checkpoint_gives_its_stock_map(shared, tmp_path, name, labels, stock_map, fitted):
    files, run = (
        (shared / name / f"oriented_rcnn_r18.{end}" for end in ("py", "pth")),
        tmp_path / "run",
    )
    python(ROOT / "tools/diagnose.py", *files, "--work-dir", run, "--max-fit-images", fitted)
    document = json.loads((run / "diagnosis.json").read_text("utf-8"))
    assert document["metrics"]["dota/mAP"] == pytest.approx(stock_map, abs=5e-4)
    if name == "simd":  # Upright boxes of unknown scale say nothing about sizes.
        assert not any("size" in (v["shown_by"] or "") for v in document["verdicts"])
        sources = {verdict["source"] for verdict in document["verdicts"]}
        assert "unlabelled" in sources and "mislabelled" not in sources
    else:
        assert_sonars_plants_are_named(Evidence.load(run))
    assert_run_is_priced_as_by_hotcoco(run)
    assert_evaluate_agrees_with(run, shared / name / labels, tmp_path)


def test_train_py_takes_a_step_on_fair1m(shared, tmp_path):
    dataset = dict(data_root=shared / "fair1m-mini", ann_file="labelXml/", indices=1)
    dataset.update({"data_prefix.img_path": "images/", "pipeline.3.scale": "(320,320)"})
    options = [f"train_dataloader.dataset.{key}={value}" for key, value in dataset.items()]
    options += [f"val_{part}=None" for part in ("cfg", "dataloader", "evaluator")]
    options += ["model.backbone.init_cfg=None", "train_cfg.max_epochs=1"]
    python(
        upstream_tool("train.py"),
        ROOT / "configs/fair1m.py",
        "--work-dir",
        tmp_path,
        "--cfg-options",
        *options,
    )
    document = json.loads((tmp_path / "diagnosis.json").read_text("utf-8"))
    assert (tmp_path / "epoch_1.pth").exists() and len(document["classes"]) == 37

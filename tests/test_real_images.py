import json
import sys

import pytest

from tests.conftest import ROOT
from tests.integration.conftest import python, upstream_tool


@pytest.mark.skipif(sys.version_info < (3, 10), reason="the config needs img_suffix")
def test_simd_gives_its_stock_map_and_no_size_remedy(shared, tmp_path):
    files = shared / "simd/oriented_rcnn_r18.py", shared / "simd/oriented_rcnn_r18.pth"
    output = python(
        ROOT / "tools/diagnose.py", *files, "--work-dir", tmp_path, "--max-fit-images", 100
    )
    document = json.loads((tmp_path / "diagnosis.json").read_text("utf-8"))
    assert document["metrics"]["dota/mAP"] == pytest.approx(0.4361, abs=5e-4)
    assert "No affinity or re-label remedy can be given: the boxes are upright" in output
    names, matrix = document["confusion"]["labels"], document["confusion"]["matrix"]
    remedies = [verdict for verdict in document["verdicts"] if verdict["source"] != "inconclusive"]
    assert remedies
    for verdict in remedies:
        a, b = (names.index(verdict["classes"][end]) for end in (0, -1))
        assert verdict["source"] == ("collapsed" if a == b else "contested")
        assert matrix[a][a] <= sum(matrix[a]) / 2 if a == b else matrix[a][b] + matrix[b][a] >= 5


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

import json
import math
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from a2e2_mm import A2E2Error, Evidence, diagnose, diagnose_labels, rediagnose, write_remedies
from a2e2_mm.cli import main
from a2e2_mm.evidence import archive
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.views.directory import write_directory
from tests.cases import four_cases, prescribed, scored, write_fleet

KEYS = {
    "classes": "name count train_count size_mean cv excess_cv bias_variance retention precision "
    "recall ap",
    "pairs": "a b bc mi mi_sampled total_entropy aleatoric_entropy tier errors",
    "verdicts": "source classes metric value toward remedy",
}
# A limit on file size fails a write just as a full disk does, or with its signal, kills.
FAILING_WRITE = """
import resource, signal, sys
from a2e2_mm import rediagnose
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
rediagnose(sys.argv[1], min_confusion=0.5)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_directory(diagnose(four_cases()), folder)
    return folder


def test_the_result_is_strict_json_with_the_promised_keys(run):
    document = json.loads((run / "diagnosis.json").read_text("utf-8"), parse_constant=pytest.fail)
    assert document["format_version"] == 2 and document["metrics"] == {"dota/mAP": 0.5}
    assert {"unit", "axes", "noise_floor"} <= set(document["geometry"])
    for table, keys in KEYS.items():
        assert all(set(keys.split()) <= set(row) for row in document[table])
    assert document["classes"][8]["precision"] is None
    assert "never predicted" in document["classes"][8]["reasons"]["precision"]
    checks = {check["name"]: check["value"] for check in document["paper_checks"]["correlations"]}
    assert checks["σ²_b against 1/n"] == pytest.approx(1) and len(checks) == 6
    assert len(document["paper_checks"]["modality"]) == 20


def test_report_redoes_verdicts_with_other_settings(run, tmp_path, capsys):
    assert prescribed(diagnose(Evidence.load(run))) == prescribed(diagnose(four_cases()))
    main(["report", str(run), "--min-confusion", "0.5", "--work-dir", str(tmp_path)])
    assert "collapsed toward other" in capsys.readouterr().out
    assert Evidence.load(tmp_path).settings.min_confusion == 0.5
    assert all(
        len(verdict.classes) == 1 for verdict in diagnose(Evidence.load(tmp_path)).prescribed
    )
    with pytest.raises(A2E2Error, match="takes the model"):
        rediagnose(run, prior_precision=1)


@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_leaves_earlier_results_whole(run, handler):
    before = {path: path.read_bytes() for path in run.glob("[!.]*") if path.is_file()}
    done = subprocess.run([sys.executable, "-c", FAILING_WRITE, run, handler], capture_output=True)
    assert (
        done.returncode == -signal.SIGXFSZ if handler == "SIG_DFL" else b"too large" in done.stderr
    )
    assert {path: path.read_bytes() for path in before} == before


def test_evidence_is_saved_before_any_view_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("jinja2.Template.render", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_directory(diagnose(scored([(0, 0, 0)], [(0, 0, 0.9)])), tmp_path)
    assert Evidence.load(tmp_path).detections.score == [0.9]


def test_the_secrets_in_evidence_of_format_1_are_not_written_again(tmp_path):
    storage = dict(backend="s3", secret_key="SECRET", id="SECRET")
    config = dict(
        model=dict(init_cfg=dict(checkpoint="https://me:SECRET@host/a.pth"), clip=-math.inf),
        train_dataloader=dict(dataset=dict(ann_file="train/", backend_args=storage)),
        visualizer=dict(vis_backends=[dict(type="Wandb", init_kwargs=dict(api_key="SECRET"))]),
        custom_hooks=[dict(type="Notify", url="https://host/SECRET", password=24680, every=2)],
        load_from="https://host/a.pth?signature=SECRET",
        anything=["SECRET"],
    )
    with np.load(Path(__file__).with_name("format_1") / "evidence.npz") as old:
        arrays = dict(old)
    header = json.loads(arrays["header"].tobytes())
    header["fields"]["run"]["fields"].update(
        config={"value": repr(config)}, checkpoint={"value": config["load_from"]}
    )
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "evidence.npz", **arrays)

    write_remedies(tmp_path, tmp_path / "remedy")
    rediagnose(tmp_path)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"SECRET" not in written
    kept = Evidence.load(tmp_path).run.config.changed_values
    assert kept["custom_hooks"] == [dict(type="Notify", every=2)]
    assert kept["model"] == dict(init_cfg={}, clip=-math.inf)
    assert "'ann_file': 'train/'" in (tmp_path / "remedy/untreated.py").read_text()


def test_stored_evidence_holds_no_pickle(run):
    with np.load(run / "evidence.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays.files)


@pytest.mark.parametrize("kind", [Evidence, Posterior])
def test_a_truncated_or_foreign_file_gets_a_clear_message(run, tmp_path, kind):
    (tmp_path / "short.npz").write_bytes((run / "evidence.npz").read_bytes()[:5000])
    np.savez(tmp_path / "foreign.npz", header=np.array([{}], object))
    zipfile.ZipFile(tmp_path / "empty.npz", "w").close()
    for path in tmp_path.iterdir():
        with pytest.raises(A2E2Error, match="is cut short, or is no"):
            kind.load(path)


def test_a_newer_format_asks_for_an_upgrade(run, monkeypatch):
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(A2E2Error, match="from a newer a2e2_mm"):
        Evidence.load(run)


def test_one_class_gives_a_report_with_no_pairs(tmp_path):
    diagnosis = diagnose_labels(write_fleet(tmp_path / "labels", {"A330": (60, 50)}), tmp_path)
    assert diagnosis.pairs == [] and "A330" in (tmp_path / "report.html").read_text("utf-8")


def test_labels_alone_never_replace_a_models_diagnosis(run, tmp_path):
    with pytest.raises(A2E2Error, match="holds a model's diagnosis"):
        diagnose_labels(write_fleet(tmp_path, {"A330": (60, 50)}), run)


def test_files_of_format_1_still_open():
    folder = Path(__file__).with_name("format_1")
    evidence, posterior = Evidence.load(folder), Posterior.load(folder / "posterior.npz")
    pair = diagnose(evidence).pairs[0]  # The released version gives these numbers.
    assert (pair.a, pair.b, pair.errors) == ("a", "b", 24)
    assert pair.bc == pytest.approx(0.994562, abs=1e-6)
    assert posterior.variance_map[0].shape == (4, 3)

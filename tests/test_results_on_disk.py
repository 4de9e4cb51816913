import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from a2e2_mm import A2E2Error, Evidence, diagnose, diagnose_labels, rediagnose
from a2e2_mm.cli import main
from a2e2_mm.evidence import archive
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.views.directory import write_directory
from tests.cases import four_cases, prescribed, write_fleet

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
    assert prescribed(diagnose(Evidence.load(tmp_path))) == {("collapsed", "ARJ21")}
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
    assert prescribed(diagnose(evidence)) == {("affinity", "a", "b")}
    assert posterior.variance_map[0].shape == (4, 3, 3)

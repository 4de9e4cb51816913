"""We replace and delete only what we wrote and can make again."""

import io
import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from a2e2_mm import A2E2Error, Evidence, Settings
from a2e2_mm.console import as_command
from a2e2_mm.evidence.moved import with_images_in
from a2e2_mm.staging import MANIFEST_FILE, claim, staged
from a2e2_mm.views.directory import save_evidence
from tests.cases import scored

OURS = {"diagnosis.json": '{"format_version": 1}', "report.html": "1", "figures/confusion.pdf": "1"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files):
    with staged(folder) as scratch:
        put(scratch, files)


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST_FILE)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_result_replaces_the_whole_of_its_earlier_self_and_nothing_else(tmp_path):
    write(tmp_path, OURS)
    write(tmp_path, {"cache.bin": "ours"})
    put(tmp_path, {"figures/mine.pdf": "mine"})
    claim(tmp_path, "diagnosis.json")
    new = {"diagnosis.json": "{}", "report.html": "2"}
    write(tmp_path, new)
    assert held(tmp_path) == {**new, "figures/mine.pdf": "mine", "cache.bin": "ours"}


@pytest.mark.parametrize(
    "name", ["report.html", "classes.csv", "figures/confusion.pdf", "diagnosis.json"]
)
def test_a_users_own_file_is_refused_early_or_else_kept(tmp_path, name):
    put(tmp_path, {name: "mine"})
    with pytest.raises(A2E2Error, match=f"{name}, which a2e2 did not write"):
        claim(tmp_path, "diagnosis.json")
    write(tmp_path, {**OURS, name: "ours"})
    assert held(tmp_path)[f"earlier/1/{name}"] == "mine"


def test_edits_to_our_files_are_kept_whether_replaced_or_stale(tmp_path, capsys):
    write(tmp_path, OURS)
    edits = {"report.html": "edited", "figures/confusion.pdf": "annotated"}
    put(tmp_path, edits)
    write(tmp_path, {"diagnosis.json": "{}", "report.html": "2"})
    assert held(tmp_path / "earlier/1") == edits and "earlier" in capsys.readouterr().err
    assert not (tmp_path / "figures/confusion.pdf").exists()


def test_a_folder_of_the_released_version_is_written_again_with_nothing_lost(tmp_path):
    put(tmp_path, {**OURS, "notes.txt": "mine"})
    claim(tmp_path, "diagnosis.json")
    with pytest.raises(A2E2Error, match=r"holds diagnosis\.json and its report"):
        claim(tmp_path, "remedies.json")
    for text in "23":
        write(tmp_path, dict.fromkeys(OURS, text))
    earlier = {f"earlier/1/{name}": text for name, text in OURS.items()}
    assert held(tmp_path) == {**dict.fromkeys(OURS, "3"), **earlier, "notes.txt": "mine"}


def test_a_manifest_reaches_no_file_outside_its_folder(tmp_path):
    put(tmp_path, {"mine.txt": "1"})
    write(tmp_path / "run", OURS)
    listed = json.loads((tmp_path / "run" / MANIFEST_FILE).read_text())
    listed["../mine.txt"] = listed[str(tmp_path / "mine.txt")] = listed["report.html"]
    put(tmp_path / "run", {MANIFEST_FILE: json.dumps(listed)})
    write(tmp_path / "run", OURS)
    assert (tmp_path / "mine.txt").exists()


def test_ctrl_c_or_a_kill_leaves_no_partial_folder_for_good(tmp_path, capsys):
    put(tmp_path, {".a2e2-partial-99999999-killed/a": "", ".a2e2-partial-released/a": ""})
    with pytest.raises(SystemExit, match="130"), as_command(), staged(tmp_path) as scratch:
        put(scratch, OURS)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir()) and "Interrupted" in capsys.readouterr().err


def test_any_text_prints_under_cp1252(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with as_command():
        print("σ²_b – 波音", end="", flush=True)
    assert sys.stdout.buffer.getvalue().decode("cp1252") == r"\u03c3²_b – \u6ce2\u97f3"


def model(score, gsd=None):
    return replace(scored([(0, 0, 0)], [(0, 0, score)]), settings=Settings(gsd=gsd))


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (model(0.5), model(0.9), True),
        (model(0.5, {"apron": 0.3}), model(0.5, 1.0), True),
        (model(0.5), model(0.5, 1.0), False),
        (model(0.5, {"apron": 0.3}), model(0.5, {"apron": 0.3}), False),
    ],
    ids=["another model", "another GSD", "a first GSD", "the same"],
)
def test_a_diagnosis_that_cannot_be_made_again_is_kept_whole(tmp_path, first, second, kept):
    save_evidence(first, tmp_path)
    write(tmp_path, OURS)
    put(tmp_path, {"tensorboard/events": "1"})
    save_evidence(second, tmp_path)
    assert (tmp_path / "earlier").exists() == kept and (tmp_path / "tensorboard/events").exists()
    if kept:
        for folder, evidence in ((tmp_path / "earlier/1", first), (tmp_path, second)):
            stored = Evidence.load(folder)
            assert stored.settings == evidence.settings
            assert stored.detections.score == evidence.detections.score
        assert (tmp_path / "earlier/1/report.html").exists()
        assert not (tmp_path / "report.html").exists()


def with_two_images(root):
    put(root, {f"{split}/images/1.png": split for split in ("train", "val")})
    columns = dict(
        image_names=["1", "1"],
        split=["train", "val"],
        image_paths=[str(root / split / "images/1.png") for split in ("train", "val")],
    )
    arrays = {name: np.array(values) for name, values in columns.items()}
    return replace(scored([], []).annotations, **arrays)


def test_a_run_moved_with_its_data_finds_its_images(tmp_path):
    save_evidence(Evidence(with_two_images(tmp_path / "old/data")), tmp_path / "old/runs/a")
    shutil.move(tmp_path / "old", tmp_path / "new")
    found = Evidence.load(tmp_path / "new/runs/a").annotations.image_paths.tolist()
    assert found == [str(tmp_path / f"new/data/{split}/images/1.png") for split in ("train", "val")]


def test_images_named_alike_in_two_splits_are_not_mixed_up(tmp_path):
    labels = with_two_images(tmp_path / "old")
    shutil.move(tmp_path / "old", tmp_path / "new")
    train, val = (str(tmp_path / f"new/{split}/images/1.png") for split in ("train", "val"))
    assert with_images_in(labels, tmp_path / "new").image_paths.tolist() == [train, val]
    only_val = with_images_in(labels, tmp_path / "new/val").image_paths.tolist()
    assert only_val == [labels.image_paths[0], val]
    with pytest.raises(A2E2Error, match="holds none of this run's images"):
        with_images_in(labels, tmp_path / "absent")

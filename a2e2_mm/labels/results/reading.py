"""Tell the format of the saved detections at a path, and read them."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Iterable

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.finding import NOT_LABELS
from a2e2_mm.labels.results import json_file, pickles, text_files
from a2e2_mm.labels.results.saved import SavedDetections
from a2e2_mm.labels.text import MAX_FILE_BYTES, read_text, stem

WHOLE_FILES = {".json": json_file.read, ".pkl": pickles.read, ".pickle": pickles.read}
FORMATS = "Task1_CLASS.txt files or their zip, out.pkl, a JSON list, or Ultralytics' text files"


def read_results(path: Path) -> SavedDetections:
    """``path`` is a file of results, or the folder that a tool wrote them into."""
    if not path.exists():
        raise A2E2Error(f"{path} does not exist.")
    if path.is_file() and path.suffix.lower() == ".zip":
        return _read_zip(path)
    files = [path] if path.is_file() else sorted(path.glob("[!.]*"))
    texts = [str(file) for file in files if _is_text(file.name)]
    if tasks := _task_files(texts):
        return text_files.read_tasks(str(path), ((file, read_text(file)) for file in tasks))
    whole = [file for file in files if file.suffix.lower() in WHOLE_FILES]
    if len(whole) > 1:
        raise A2E2Error(f"{path} holds both {whole[0].name} and {whole[1].name}. Name one file.")
    if whole:
        return WHOLE_FILES[whole[0].suffix.lower()](str(whole[0]))
    if (path / "labels").is_dir():
        return read_results(path / "labels")
    if texts:
        return text_files.read_yolo(str(path), ((file, read_text(file)) for file in texts))
    raise A2E2Error(f"{path} holds no saved detections. They can be {FORMATS}.")


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt") and not NOT_LABELS.match(name)


def _task_files(texts: Iterable[str]) -> list[str]:
    """Those of DOTA's oriented task, or else those of its upright one."""
    tasks = {
        text: task[1] for text in texts if (task := text_files.TASK_FILE.fullmatch(stem(text)))
    }
    return [text for text, task in tasks.items() if task == min(tasks.values())]


def _read_zip(path: Path) -> SavedDetections:
    try:
        with zipfile.ZipFile(path) as archive:
            tasks = _task_files(sorted(n for n in archive.namelist() if _is_text(Path(n).name)))
            if not tasks:
                raise A2E2Error(f"{path} holds no Task1_CLASS.txt file.")
            if sum(archive.getinfo(name).file_size for name in tasks) > MAX_FILE_BYTES:
                raise A2E2Error(f"{path}: its files are larger than the limit of 1 GiB.")
            texts = [(f"{path}/{name}", archive.read(name).decode("utf-8-sig")) for name in tasks]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, UnicodeDecodeError) as error:
        raise A2E2Error(f"{path} cannot be read: {error}.") from None
    return text_files.read_tasks(str(path), texts)

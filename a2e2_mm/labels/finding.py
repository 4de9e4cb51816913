"""Find the label files under a path, tell their format, and name those that are not read."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import LabelledImage
from a2e2_mm.labels.changes import Change
from a2e2_mm.labels.formats import coco, cvat, dota, labelme, xml, yolo
from a2e2_mm.labels.formats.lines import holds_coordinates
from a2e2_mm.labels.text import read_bytes


class Format(NamedTuple):
    suffix: str
    recognises: Callable[[Any], bool]  # From a text file's first lines, or another file's bytes.
    open: Callable[[str, Path | None], Any]  # From a folder and its images: `read` and `edit`.
    each_box: tuple[bytes, ...]  # What a file holds once for each box, for a quick count.
    one_file: bool = False  # One file holds every image.


class _XmlLayout(NamedTuple):
    name: str

    def read(self, path: str) -> Iterator[LabelledImage]:
        return xml.read(path)

    def edit(self, path: str, changes: Sequence[Change]) -> bytes:
        return xml.edit(path, changes, self.name)


def _always(reader: Any) -> Callable[[str, Path | None], Any]:
    return lambda folder, image_folder: reader


# The first format that recognises a file has it.
FORMATS = {
    "yolo": Format(".txt", yolo.recognises, yolo.Folder, ()),
    "dota": Format(".txt", dota.recognises, _always(dota), ()),
    "cvat": Format(".xml", cvat.recognises, _always(cvat), (b"<box ", b"<polygon "), True),
    **{
        name: Format(".xml", it.recognises, _always(_XmlLayout(name)), (f"</{it.item}>".encode(),))
        for name, it in xml.LAYOUTS.items()
    },
    "labelme": Format(".json", labelme.recognises, _always(labelme), (b'"points"',)),
    "coco": Format(".json", coco.recognises, _always(coco), (b'"category_id"',), True),
}
LAST_RESORT = {".txt": "dota", ".xml": "rolabelimg", ".json": "coco"}
OTHER_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".geojson", ".kml", ".shp", ".mat", ".zip")
NOT_LABELS = re.compile(
    r"\.|(readme.*|licen[cs]e.*|classes|labelmap|notes|gsd.*)\.\w+$|.*\.aux\.xml$", re.IGNORECASE
)
EMPTY = "empty"  # Stands for the format of a folder of text files that hold nothing.


@dataclass
class LabelSet:
    """The files of one format in one folder."""

    format: str
    folder: str
    files: list[str]
    whole_folder: bool


@dataclass
class Found:
    sets: list[LabelSet] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


def find_labels(paths: Iterable[str | Path], label_format: str | None = None) -> Found:
    """Label files, and folders of them at any depth. A file named twice is found once."""
    if label_format is not None and label_format not in FORMATS:
        raise A2E2Error(f"The format must be one of {', '.join(FORMATS)}, not {label_format!r}.")
    found, seen = Found(), set()
    for path in map(Path, paths):
        under = _find(path, label_format)
        found.unread += under.unread
        for labels in under.sets:
            folder = os.path.realpath(labels.folder)
            keys = [(folder, file.rpartition(os.sep)[2]) for file in labels.files]
            labels.files = [file for file, key in zip(labels.files, keys) if key not in seen]
            seen.update(keys)
            found.sets += [labels] if labels.files else []
    return found


def _find(path: Path, label_format: str | None) -> Found:
    if not path.exists():
        raise A2E2Error(f"{path} does not exist.")
    groups = _candidates(path)
    by_format: dict[tuple[str | None, str], list[str]] = defaultdict(list)
    for (folder, suffix), files in groups.items():
        for name, file in zip(_formats_of(suffix, files), files):
            by_format[name, folder].append(file)
    text_formats = [name for name, _ in by_format if name in ("yolo", "dota")]
    found = Found()
    for (name, folder), files in by_format.items():
        name = next(iter(text_formats), EMPTY) if name == EMPTY else name
        if name in FORMATS and label_format in (None, name):
            found.sets.append(LabelSet(name, folder, files, path.is_dir()))
        elif name in FORMATS:
            what = files[0] if len(files) == 1 else f"{len(files)} files in {folder}"
            found.unread.append(f"{what}: the format is {name}, and {label_format} was asked for")
        else:
            found.unread += [f"{file}: its format is not known" for file in files if _may_be(file)]
    if found.sets:
        return found
    # The reader's own error says what is wrong with files that nothing recognises.
    sets = [
        LabelSet(name, folder, files, path.is_dir())
        for (folder, suffix), files in groups.items()
        if (name := label_format or LAST_RESORT.get(suffix)) and FORMATS[name].suffix == suffix
    ]
    if not sets:
        example = f" Not read: {found.unread[0]}." if found.unread else ""
        raise A2E2Error(f"{path} holds no label files in {', '.join(FORMATS)} format.{example}")
    return Found(sets, found.unread)


def _candidates(path: Path) -> dict[tuple[str, str], list[str]]:
    """Files that could be labels, by folder and suffix."""
    groups = defaultdict(list)
    if path.is_file():
        groups[str(path.parent), path.suffix.lower()].append(str(path))
    for folder, names in walk(path) if path.is_dir() else ():
        for name in names:
            suffix = name[name.rfind(".") :].lower()
            if (suffix in LAST_RESORT or suffix in OTHER_SUFFIXES) and not NOT_LABELS.match(name):
                groups[folder, suffix].append(f"{folder}{os.sep}{name}")
    return groups


def walk(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder that is not hidden, with its files. Links are followed, each folder once."""

    def refuse(error: OSError) -> None:
        raise A2E2Error(f"{error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        is_new = os.path.realpath(folder) not in visited
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(s for s in subfolders if is_new and not s.startswith((".", "__")))
        if is_new:
            yield folder, sorted(names)


def _formats_of(suffix: str, files: list[str]) -> list[str | None]:
    def recognised(sample: Any) -> str | None:
        known = (name for name, it in FORMATS.items() if it.suffix == suffix)
        return next((name for name in known if FORMATS[name].recognises(sample)), None)

    if suffix == ".txt":
        # The text files of one folder share a format, and the first that shows it decides.
        shared: str | None = EMPTY
        for lines in filter(None, map(_first_lines, files)):
            if shared := recognised(lines):
                break
        return [shared] * len(files)
    names = [recognised(read_bytes(file)) if suffix in LAST_RESORT else None for file in files]
    # A file with no object looks like plain Pascal VOC, whichever layout its folder has.
    layout = next((name for name in names if name in ("mar20", "gaofen")), "rolabelimg")
    return [layout if name == "rolabelimg" else name for name in names]


def _first_lines(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123
        return [line for line in file.read(20_000).splitlines()[:50] if line.strip()][:20]


def _may_be(path: str) -> bool:
    """Whether a file of no known format may hold labels. Lists of images do not."""
    return not path.lower().endswith(".txt") or holds_coordinates("\n".join(_first_lines(path)))

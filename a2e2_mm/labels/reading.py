"""Find the label files under a path, tell their format, and read them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations, LabelledImage, collect
from a2e2_mm.labels.formats import coco, dota, xml, yolo
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.text import read_text


class Format(NamedTuple):
    suffix: str
    recognises: Callable[[str], bool]
    read: Callable[[Sequence[str]], Iterable[LabelledImage]]  # The files of one folder.


def _each(read: Callable[[str], Iterable[LabelledImage]]) -> Callable[..., Iterable[LabelledImage]]:
    return lambda paths: chain.from_iterable(map(read, paths))


# The first format that recognises a file has it.
FORMATS = {
    "yolo": Format(".txt", yolo.recognises, yolo.read_all),
    "dota": Format(".txt", dota.recognises, _each(dota.read)),
    **{name: Format(".xml", it.recognises, _each(it.read)) for name, it in xml.LAYOUTS.items()},
    "coco": Format(".json", coco.recognises, _each(coco.read)),
}
SUFFIXES = {known.suffix for known in FORMATS.values()}
NOT_LABELS = re.compile(
    r"\.|(readme.*|licen[cs]e.*|classes|notes|gsd.*)\.(txt|json)$", re.IGNORECASE
)


def read_labels(
    paths: Iterable[str | Path],
    label_format: str | None = None,
    classes: Sequence[str] | None = None,
) -> Annotations:
    """Read label files, and folders of them at any depth. A file named twice is read once."""
    return collect(labelled_images(paths, label_format), classes)


def labelled_images(
    paths: Iterable[str | Path], label_format: str | None
) -> Iterator[LabelledImage]:
    if label_format is not None and label_format not in FORMATS:
        raise A2E2Error(f"The format must be one of {', '.join(FORMATS)}, not {label_format!r}.")
    batches: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in paths:
        for name, folder, files in _find(Path(path), label_format):
            batch = batches[name, os.path.realpath(folder)]
            batch.update((file.rpartition(os.sep)[2], file) for file in files)
    for (name, _), batch in batches.items():
        yield from FORMATS[name].read(list(batch.values()))


def _find(path: Path, label_format: str | None) -> list[tuple[str, str, list[str]]]:
    """The format, folder and files of each set of labels under ``path``."""
    if not path.exists():
        raise A2E2Error(f"{path} does not exist.")
    groups = _candidates(path)
    named = [
        (_format_of(suffix, files), folder, files) for (folder, suffix), files in groups.items()
    ]
    found = [(name, folder, files) for name, folder, files in named if name]
    if label_format is not None:
        found = [group for group in found if group[0] == label_format]
    if not found:
        # The reader's own error says what is wrong with files that nothing recognises.
        found = [
            (name, folder, files)
            for (folder, suffix), files in groups.items()
            if (name := label_format or {".txt": "dota", ".xml": "gaofen"}.get(suffix, "coco"))
            and FORMATS[name].suffix == suffix
        ]
    if not found:
        raise A2E2Error(f"{path} holds no label files. The formats are {', '.join(FORMATS)}.")
    folders = {name: folder for name, folder, _ in found}
    if len(folders) > 1:
        listing = "; ".join(f"{name} in {folder}" for name, folder in folders.items())
        raise A2E2Error(f"{path} holds several formats: {listing}. Name one folder, or a format.")
    return found


def _candidates(path: Path) -> dict[tuple[str, str], list[str]]:
    """Files that could be labels, by folder and suffix."""
    groups = defaultdict(list)
    if path.is_file():
        groups[str(path.parent), path.suffix.lower()].append(str(path))
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        for name in sorted(names):
            suffix = name[name.rfind(".") :].lower()
            if suffix in SUFFIXES and not NOT_LABELS.match(name):
                groups[folder, suffix].append(f"{folder}{os.sep}{name}")
    return groups


def _format_of(suffix: str, files: list[str]) -> str | None:
    """The files of one folder share a format, and the first that shows it decides."""
    telling = (file for file in files if suffix != ".txt" or read_text(file).strip())
    for file in telling:
        for name, known in FORMATS.items():
            if known.suffix == suffix and known.recognises(file):
                return name
    return None


def listed_images(images: Iterable[LabelledImage], list_file: str) -> Iterator[LabelledImage]:
    """Those named in a text file, one on each line, as in MAR20's and DIOR's ImageSets."""
    waiting = {image_name(line.strip()) for line in read_text(list_file).splitlines()} - {""}
    for image in images:
        if image.name in waiting:
            waiting.remove(image.name)
            yield image
    if waiting:
        raise A2E2Error(
            f"{list_file} lists {len(waiting)} images with no labels, such as {min(waiting)}."
        )

"""Each image's ground sample distance, from a number, a table or other label files."""

from __future__ import annotations

import math
import unicodedata
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Tuple

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.patches import scenes_of
from a2e2_mm.labels.reading import labelled_images
from a2e2_mm.labels.text import UNKNOWN_GSD, gsd_value, is_gsd, read_json, read_text, split_line
from a2e2_mm.settings import GsdSource

Entry = Tuple[str, float, str]  # Image, GSD and where it stands.
GSD_WORDS = ("gsd", "resolution", "per_pixel", "per pixel", "m/px")
IMAGE_WORDS = ("image", "img", "file", "name", "scene")


def is_one_number(source: GsdSource) -> bool:
    return not isinstance(source, Mapping) and is_gsd(str(source))


def read_gsd(source: GsdSource, annotations: Annotations) -> float | dict[str, float] | None:
    """A number or a table that needs no file, so that evidence can carry it."""
    if source is None:
        return None
    if is_one_number(source):
        return gsd_value(source, "gsd")
    table = _table(_entries(source))
    if not any(key in table for keys in _keys(annotations) for key in keys):
        what = "The GSD table" if isinstance(source, Mapping) else f"The GSD table {source}"
        raise A2E2Error(
            f"{what} matches no image. It has {list(table)[:3]}, and the images are named like "
            f"{annotations.image_names[:3].tolist()}."
        )
    return table


def image_gsds(annotations: Annotations, source: GsdSource) -> np.ndarray:
    """A number is every image's GSD. A table overrides the label files for the images in it."""
    given = read_gsd(source, annotations)
    if not isinstance(given, dict):
        return annotations.gsd if given is None else np.full_like(annotations.gsd, given)
    images = zip(_keys(annotations), annotations.gsd)
    return np.array([given.get(own, given.get(scene, gsd)) for (own, scene), gsd in images])


def _keys(annotations: Annotations) -> Iterator[tuple[str, str]]:
    """A patch takes its scene's value, unless it has its own."""
    scenes = scenes_of(annotations.image_names)
    names = annotations.image_names.tolist(), scenes.names[scenes.of_image].tolist()
    return zip(map(_key, names[0]), map(_key, names[1]))


def _key(name: str) -> str:
    """Spreadsheets drop leading zeros, and file systems differ on case and accents."""
    key = unicodedata.normalize("NFC", image_name(name.strip())).casefold()
    return key.lstrip("0") if key.isdigit() else key


def _table(entries: Iterable[Entry]) -> dict[str, float]:
    table: dict[str, float] = {}
    for name, gsd, place in entries:
        earlier = table.setdefault(_key(name), gsd)
        if math.isnan(earlier):
            table[_key(name)] = gsd
        elif not math.isnan(gsd) and not math.isclose(earlier, gsd):
            raise A2E2Error(f"{place}: {name} has two GSDs, {earlier:g} and {gsd:g}.")
    return table


def _entries(source: Any) -> Iterable[Entry]:
    if isinstance(source, Mapping):
        return (_entry(name, value, f"GSD of {name}") for name, value in source.items())
    path = Path(source).expanduser()
    if not path.exists():
        raise A2E2Error(f"The GSD {source} is neither a number nor a file or folder.")
    if path.is_dir():
        return (
            (image.name, image.gsd, image.label_file) for image in labelled_images([path], None)
        )
    return _json_entries(str(path)) if path.suffix.lower() == ".json" else _csv_entries(str(path))


def _columns(titles: list[str]) -> tuple[int, int] | None:
    """The image's and the GSD's column, if these are column titles."""

    def find(words: tuple[str, ...], other: int | None) -> int | None:
        hits = (i for word in words for i, title in enumerate(titles) if word in title.lower())
        return next((i for i in hits if i != other), None)

    value = find(GSD_WORDS, None)
    name = find(IMAGE_WORDS, value)
    return None if value is None or name is None else (name, value)


def _entry(name: object, value: object, place: str, title: str = "") -> Entry:
    return str(name), gsd_value(value, place, title), place


def _json_entries(path: str) -> Iterator[Entry]:
    content = read_json(path)
    if isinstance(content, dict):
        yield from (_entry(name, value, f"{path}, {name}") for name, value in content.items())
        return
    for position, record in enumerate(content if isinstance(content, list) else [content], 1):
        columns = _columns(list(record)) if isinstance(record, dict) else None
        if columns is None:
            raise A2E2Error(f'{path}, entry {position}: expected {{"image": ..., "gsd": ...}}.')
        (_, name), (title, value) = (list(record.items())[column] for column in columns)
        yield _entry(name, value, f"{path}, entry {position}", title)


def _holds_value(row: list[str]) -> bool:
    values = (cell for cell in row if is_gsd(cell) or cell.lower() in UNKNOWN_GSD[1:])
    return len(row) > 1 and any(values)


def _csv_entries(path: str) -> Iterator[Entry]:
    lines = read_text(path).splitlines()
    # Semicolons win a tie with commas, which are then decimal commas.
    readings = ([split_line(line, separator) for line in lines] for separator in ";\t|, ")
    rows = max(readings, key=lambda rows: sum(map(_holds_value, rows)))
    titles: list[str] = []
    started = False
    for line_number, row in enumerate(rows, 1):
        if not any(row) or row[0].startswith("#"):
            continue
        if not started and not _holds_value(row) and (_columns(row) or not _columns(titles)):
            titles = row
            continue
        started, place = True, f"{path}, line {line_number}"
        columns = _columns(titles)
        name, value = columns or (0, 1)
        if len(row) <= max(name, value):
            raise A2E2Error(f"{place}: expected an image and its GSD.")
        if any(row[len(titles) if columns else 2 :]):
            raise A2E2Error(
                f"{place}: there are more columns than an image and its GSD. Title those two "
                "'image' and 'gsd', and use semicolons if the numbers have decimal commas."
            )
        if row[name]:
            title = titles[value] if value < len(titles) else ""
            yield _entry(row[name], row[value], place, title)

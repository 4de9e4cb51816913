"""DOTA text, raw or split: ``x1 y1 ... x4 y4 class [difficulty]``, under optional headers."""

from __future__ import annotations

import math
import re
from typing import Iterator, Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Box, LabelledImage
from a2e2_mm.labels.changes import Change, written
from a2e2_mm.labels.formats.lines import edited, fields_of, holds_coordinates, is_box_line
from a2e2_mm.labels.text import gsd_value, is_number, number, read_bytes, read_text, stem

HEADER = re.compile(r"\W*(gsd|imagesource|acquisition dates?)\s*:(.*?)[\s;,\"]*$", re.IGNORECASE)
LAYOUT = "The layout expected is 'x1 y1 x2 y2 x3 y3 x4 y4 class [difficulty]', in pixels."


def recognises(lines: Sequence[str]) -> bool:
    return any(HEADER.match(line) or sum(map(is_number, fields_of(line, 9))) >= 6 for line in lines)


def read(path: str) -> Iterator[LabelledImage]:
    boxes: list[tuple[str, list[float], int, int]] = []
    gsd, titles = math.nan, []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            # Nearly every line is this clean, and there may be millions.
            *corners, name, difficulty = line.split()
            if len(corners) == 8 and len(difficulty) == 1 and name[-1] not in ',;"':
                boxes.append((name, [*map(float, corners)], int(difficulty), line_number))
                continue
        except ValueError:
            pass
        place = f"{path}, line {line_number}"
        if header := HEADER.match(line):
            gsd = gsd_value(header[2], place) if header[1].lower() == "gsd" else gsd
        elif is_box_line(fields := fields_of(line, 9), first=not boxes):
            boxes.append(_box(fields, place, line_number))  # type: ignore[arg-type]
        elif not line.lstrip().startswith("#") and holds_coordinates(line):
            titles.append(place)
    if titles and not boxes:
        raise A2E2Error(f"{titles[0]}: this is no box. {LAYOUT}")
    yield LabelledImage(stem(path), path, boxes, gsd)


def _box(fields: list[str], place: str, line_number: int) -> Box:
    if len(fields) < 9:
        raise A2E2Error(f"{place}: the line is short, with {len(fields)} fields. {LAYOUT}")
    try:
        corners = [number(field, place) for field in fields[:8]]
    except A2E2Error as error:
        raise A2E2Error(f"{error} {LAYOUT}") from None
    words = fields[8:]
    difficulty = int(words.pop()[0]) if _ends_in_difficulty(words) else 0
    if len(words) > 1 and is_number(words[0]):
        raise A2E2Error(f"{place}: there are more than eight numbers before the class. {LAYOUT}")
    return Box(" ".join(words), corners, difficulty, line_number)


def _ends_in_difficulty(words: list[str]) -> bool:
    """A difficulty is one digit, so "Boeing 737" keeps its number."""
    return len(words) > 1 and bool(re.fullmatch(r"\d([.,]0*)?", words[-1]))


def edit(path: str, changes: Sequence[Change]) -> bytes:
    (image,) = read(path)
    return edited(read_bytes(path).decode(), changes, [box[-1] for box in image.boxes], _fields)


def _fields(change: Change, old: list[str]) -> list[str]:
    corners = old[:8] if change.corners is None else [*map(written, change.corners)]
    # A name such as "Type 2" needs a difficulty after it, or it would lose its digit.
    needs_one = not old or _ends_in_difficulty(change.name.split())
    difficulty = old[-1:] if _ends_in_difficulty(old[8:]) else ["0"] * needs_one
    return [*corners, change.name, *difficulty]

"""DOTA text, raw or split: ``x1 y1 ... x4 y4 class [difficulty]``, under optional headers."""

from __future__ import annotations

import math
import re
from typing import Iterator

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Box, LabelledImage
from a2e2_mm.labels.text import gsd_value, is_number, number, read_text, split_fields, stem

HEADER = re.compile(r"\W*(gsd|imagesource|acquisition dates?)\s*:(.*?)[\s;,\"]*$", re.IGNORECASE)


def recognises(path: str) -> bool:
    lines = read_text(path).splitlines()[:20]
    return any(HEADER.match(line) or _numbers_in(split_fields(line, 9)) >= 6 for line in lines)


def read(path: str) -> Iterator[LabelledImage]:
    boxes: list[tuple[str, list[float], int, int]] = []
    gsd = math.nan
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
            continue
        fields = line.split() if line.count(" ") >= 8 and _is_plain(line) else split_fields(line, 9)
        if is_box_line(fields, first=not boxes):
            boxes.append(_box(fields, place, line_number))  # type: ignore[arg-type]
    yield LabelledImage(stem(path), path, boxes, gsd)


def is_box_line(fields: list[str], first: bool) -> bool:
    """Empty rows and comments are not boxes, nor is a title above the first box."""
    if not any(fields) or fields[0].startswith("#"):
        return False
    return not first or is_number(fields[0]) or _numbers_in(fields) >= 4


def _is_plain(line: str) -> bool:
    return not any(mark in line for mark in ',;|"')


def _numbers_in(fields: list[str]) -> int:
    return sum(map(is_number, fields))


def _box(fields: list[str], place: str, line_number: int) -> Box:
    fields = [field for field in fields if field]
    if len(fields) < 9:
        expected = "eight coordinates and a class"
        raise A2E2Error(f"{place}: the line is short. It has {len(fields)} fields, not {expected}.")
    corners = [number(field, place) for field in fields[:8]]
    words, difficulty = fields[8:], 0
    # A difficulty is one digit, so "Boeing 737" keeps its number.
    if len(words) > 1 and re.fullmatch(r"\d([.,]0*)?", words[-1]):
        difficulty = int(words.pop()[0])
    if len(words) > 1 and is_number(words[0]):
        raise A2E2Error(f"{place}: there are more than eight coordinates before the class.")
    return Box(" ".join(words), corners, difficulty, line_number)

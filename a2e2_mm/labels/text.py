"""Files, fields and numbers, with errors that say where."""

from __future__ import annotations

import csv
import json
import math
import os
import re
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Iterator

from a2e2_mm.errors import A2E2Error

MAX_FILE_BYTES = 2**30
GSD_RANGE = (1e-9, 1e5)  # Metres: from an electron microscope to beyond any satellite.
UNKNOWN_GSD = ("", "null", "none", "nan", "na", "n/a", "unknown", "-")
METRES_IN = {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
WITH_UNIT = re.compile(rf"(-?[\d.,]+(?:e[-+]?\d+)?)\s*({'|'.join(METRES_IN)})(?:/p\w+)?")


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Path objects are slow in bulk.
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise A2E2Error(f"{path}: the file is larger than the limit of 1 GiB.")
        return file.read()


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise A2E2Error(f"{path}, line {line}: the text is not UTF-8. Save it as UTF-8.") from None


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise A2E2Error(f"{path}, line {error.lineno}: broken JSON: {error.msg}.") from None


@dataclass
class JsonPlace:
    path: str
    position: int = 0  # Of the annotation that is being read, from 1.

    def __str__(self) -> str:
        return f"{self.path}, annotation {self.position}" if self.position else self.path


@contextmanager
def json_layout(path: str, layout: str) -> Iterator[JsonPlace]:
    """Turn a missing key or a value of the wrong type into an error that says where."""
    place = JsonPlace(path)
    try:
        yield place
    except A2E2Error:
        raise
    except KeyError as error:
        raise A2E2Error(f"{place}: the key or id {error} is not in the file.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise A2E2Error(f"{place}: this is not {layout}'s layout: {error}.") from None


def json_name(value: object) -> str:
    """A class name, for use under ``json_layout``."""
    if value is None or not re.fullmatch(r"[^\0-\x1f]+", name := str(value).strip()):
        raise ValueError(f"{value!r} is no class name")
    return name


def stem(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] or name


def split_line(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A NUL byte or a huge field: the caller says what the line lacks.
        return [line]
    return [cell.strip() for cell in cells]


def split_fields(line: str, least: int) -> list[str]:
    """The fields of a line, by the first separator that gives ``least`` of them.

    Commas come last, since they may be decimal commas.

    >>> split_fields("P1; 0,5", 2), split_fields("P1, 0.5", 2), split_fields("P1 0,5", 2)
    (['P1', '0,5'], ['P1', '0.5'], ['P1', '0,5'])
    """
    splits = []
    for separator in ";\t| ,":
        fields = split_line(line, separator)
        if len(fields) >= least and not (separator == " " and fields[0].endswith(",")):
            return fields
        splits.append(fields)
    return max(splits, key=len)


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def number(text: str, place: str) -> float:
    if not is_number(text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise A2E2Error(f"{place}: {text.strip()!r} is not a finite number.")
    return value


def is_gsd(text: str) -> bool:
    return is_number(text) or bool(WITH_UNIT.fullmatch(text.lower()))


def gsd_value(value: object, place: str, title: str = "") -> float:
    """Metres per pixel. Zero and null mean unknown, which is NaN.

    The unit is the value's own, or else the one that its column's ``title`` names.

    >>> gsd_value("0,5", "here"), gsd_value("50 cm/px", "here")
    (0.5, 0.5)
    """
    text = str(value).strip().lower()
    if text in UNKNOWN_GSD:
        return math.nan
    unit = next((word for word in re.findall("[a-z]+", title.lower()) if word in METRES_IN), "m")
    amount, unit = stated.groups() if (stated := WITH_UNIT.fullmatch(text)) else (text, unit)
    gsd = number(amount, place) * METRES_IN[unit]
    if gsd < 0:
        raise A2E2Error(f"{place}: a GSD cannot be negative, and this one is {text}.")
    if gsd and not GSD_RANGE[0] <= gsd <= GSD_RANGE[1]:
        raise A2E2Error(f"{place}: a GSD is from 1e-9 to 100,000 metres per pixel, not {text}.")
    return gsd or math.nan

"""The decisions of a label review, from the CSV that the report saves or a spreadsheet's copy."""

from __future__ import annotations

import csv
import io
import re
from typing import NamedTuple

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.text import number, read_text, split_line

CORNERS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
COLUMNS = ("image", "label_file", "line", "kind", "label", "suggested", *CORNERS, "decision")
KINDS = ("wrong-class", "loose", "missing")
ANSWERS = {"accept": True, "accepted": True, "reject": False, "rejected": False, "": False}
FORMULA_GUARD = re.compile(r"^'(?=[=+\-@\t\r])")  # The report puts it before such a cell.


class Decision(NamedTuple):
    """An accepted row."""

    place: str
    split: str
    image: str
    label_file: str
    line: int  # 0 for a missing label.
    kind: str
    label: str
    suggested: str
    corners: list[float]


def accepted_decisions(path: str) -> list[Decision]:
    text = read_text(path)
    title_line, separator = _find_titles(path, text)
    lines = io.StringIO(text, newline="").readlines()[title_line:]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    accepted = []
    try:
        titles = [*map(_title, next(rows))]
        for cells in rows:
            place = f"{path}, line {title_line + rows.line_num}"
            if any(cell.strip() for cell in cells[len(titles) :]):
                raise A2E2Error(f"{place}: there are more cells than column titles.")
            row = dict.fromkeys((*COLUMNS, "split"), "")
            row.update(zip(titles, (FORMULA_GUARD.sub("", cell.strip()) for cell in cells)))
            if (answer := row["decision"].lower()) not in ANSWERS:
                raise A2E2Error(f"{place}: a decision is accept, reject or empty, not {answer!r}.")
            if ANSWERS[answer]:
                accepted.append(_decision(row, place))
    except csv.Error as error:
        raise A2E2Error(f"{path}, line {title_line + rows.line_num}: {error}.") from None
    return accepted


def _title(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_titles(path: str, text: str) -> tuple[int, str]:
    """The index of the line of column titles, and its separator."""
    lacking = list(COLUMNS)
    for index, line in zip(range(20), io.StringIO(text, newline="")):
        for separator in ",;\t|":
            titles = {*map(_title, split_line(line.rstrip("\r\n"), separator))}
            lacking = min(lacking, [name for name in COLUMNS if name not in titles], key=len)
            if not lacking:
                return index, separator
    raise A2E2Error(
        f"{path} has no column {', '.join(lacking)}. It must have the columns of label_issues.csv, "
        "and `decision` with accept or reject."
    )


def _decision(row: dict[str, str], place: str) -> Decision:
    kind = _title(row["kind"]).replace("_", "-")
    if kind not in KINDS:
        raise A2E2Error(f"{place}: a kind is {', '.join(KINDS)}, not {row['kind']!r}.")
    needed = {"wrong-class": ["line", "label", "suggested"], "loose": ["line", "label"]}
    for name in ("label_file", *needed.get(kind, ["suggested"]), *CORNERS):
        if not row[name]:
            raise A2E2Error(f"{place}: {name} is empty, and a row of kind {kind} needs it.")
    line = 0 if kind == "missing" else number(row["line"], f"{place}, column line")
    if line != int(line):
        raise A2E2Error(f"{place}: the line {row['line']!r} is not a whole number.")
    return Decision(
        place=place,
        line=int(line),
        kind=kind,
        corners=[number(row[name], f"{place}, column {name}") for name in CORNERS],
        **{name: row[name] for name in ("split", "image", "label_file", "label", "suggested")},
    )

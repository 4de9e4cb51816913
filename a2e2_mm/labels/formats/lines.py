"""What the text formats share: one box on each line, among titles and comments."""

from __future__ import annotations

import re
from typing import Callable, Sequence

from a2e2_mm.labels.changes import Change, line_end
from a2e2_mm.labels.text import is_number, split_fields

NUMBER_FIELD = re.compile(r"(?<![\w.])\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])")
MARGINS = re.compile(r"([\s\ufeff]*)(.*?)(\s*)", re.DOTALL)


def fields_of(line: str, least: int) -> list[str]:
    is_plain = not any(mark in line for mark in ',;|"')
    return line.split() if is_plain else [field for field in split_fields(line, least) if field]


def is_box_line(fields: list[str], first: bool) -> bool:
    """Empty rows and comments are not boxes, nor is a title above the first box."""
    if not any(fields) or fields[0].startswith("#"):
        return False
    return not first or is_number(fields[0]) or sum(map(is_number, fields)) >= 4


def holds_coordinates(text: str) -> bool:
    """Whether this may be labels of some layout, and not a list of names or a note."""
    return any(len(NUMBER_FIELD.findall(line)) >= 4 for line in text.splitlines()[:200])


def edited(
    text: str,
    changes: Sequence[Change],
    box_lines: Sequence[int],
    new_fields: Callable[[Change, list[str]], list[str]],
) -> bytes:
    """``new_fields`` makes a line's fields from its old ones, of which an added line has none."""
    lines = text.splitlines(keepends=True)
    added = ""
    for change in changes:
        # An added line takes its separator from the file's first box.
        like = change.old.line if change.old else next(iter(box_lines), None)
        margins = MARGINS.fullmatch(lines[like - 1] if like else "")
        assert margins is not None
        before, line, after = margins.groups()
        old = fields_of(line, 5)
        new = new_fields(change, old if change.old else [])
        separator = _separator(line, old)
        if separator != "," and re.search(r"\d,\d", line) and separator != ", ":
            new = [field.replace(".", ",") if is_number(field) else field for field in new]
        joined = separator.join(_quoted(field, separator) for field in new)
        if change.old:
            lines[change.old.line - 1] = before + joined + after
        else:
            added += joined + line_end(text)
    unended = added and text.lstrip("\ufeff") and not text.endswith(("\n", "\r"))
    return ("".join(lines) + (line_end(text) if unended else "") + added).encode()


def _separator(line: str, fields: list[str]) -> str:
    between = fields and re.match(rf'"?{re.escape(fields[0])}"?([\s,;|]+)', line)
    return between[1] if between else " "


def _quoted(field: str, separator: str) -> str:
    needs_quotes = '"' in field or (separator.strip() and separator.strip() in field)
    return '"' + field.replace('"', '""') + '"' if needs_quotes else field

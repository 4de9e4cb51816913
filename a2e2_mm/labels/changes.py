"""A change to one label, and how it goes into a file whose other bytes stay as they are."""

from __future__ import annotations

import json
import re
from typing import Any, Iterable, NamedTuple, Sequence, Tuple

from a2e2_mm.labels.annotations import Box

Splice = Tuple[int, int, str]  # Start, end, and the text that replaces what lies between.
GAP = re.compile(r"[\s,:]*")
DECODER = json.JSONDecoder()


class Change(NamedTuple):
    image: str
    old: Box | None  # None adds a box.
    name: str
    corners: Sequence[float] | None  # None keeps the old box's.


def spliced(text: str, splices: Iterable[Splice]) -> str:
    parts, done = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]


def line_end(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def space_before(text: str, position: int) -> str:
    """The line break and indent in front of an item, which a new one beside it repeats."""
    start = position
    while start and text[start - 1].isspace():
        start -= 1
    return text[start:position]


def written(value: float, decimals: int = 2) -> str:
    """A number with no trailing zeros.

    >>> written(35.0), written(35.184), written(-0.001)
    ('35', '35.18', '0')
    """
    return f"{round(value, decimals) + 0:.{decimals}f}".rstrip("0").rstrip(".")


class JsonPart(NamedTuple):
    """A value's place in a JSON text, which is known to be valid."""

    text: str
    start: int
    end: int

    @classmethod
    def whole(cls, text: str) -> JsonPart:
        return cls(text, text.index("{"), text.rindex("}") + 1)

    def members(self) -> dict[Any, JsonPart]:
        """An object's values by key, or an array's by number, from 1."""
        members: dict[Any, JsonPart] = {}
        position = self._skip(self.start + 1)
        while position < self.end - 1:
            key: Any = len(members) + 1
            if self.text[self.start] == "{":
                key, position = DECODER.raw_decode(self.text, position)
                position = self._skip(position)
            end = DECODER.raw_decode(self.text, position)[1]
            members[key], position = JsonPart(self.text, position, end), self._skip(end)
        return members

    def update(self, values: dict[str, Any]) -> list[Splice]:
        """Set keys of an object that is not empty."""
        members = self.members()
        last = max(member.end for member in members.values())
        return [
            (members[key].start, members[key].end, _dumped(value))
            if key in members
            else (last, last, f", {_dumped(key)}: {_dumped(value)}")
            for key, value in values.items()
        ]

    def extend(self, values: Sequence[Any]) -> Splice:
        """Add items to the end of an array."""
        items = list(self.members().values())
        if not items:
            return self.start + 1, self.start + 1, ", ".join(map(_dumped, values))
        gap, end = "," + space_before(self.text, items[-1].start), items[-1].end
        return end, end, "".join(gap + _dumped(value) for value in values)

    def _skip(self, position: int) -> int:
        return GAP.match(self.text, position).end()  # type: ignore[union-attr]


def _dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

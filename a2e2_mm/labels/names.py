"""Class names as people type them: other letter case, or another separator between words."""

from __future__ import annotations

import difflib
import re
import unicodedata
from typing import Callable, Iterable, Mapping, Sequence

from a2e2_mm.errors import A2E2Error


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())


def as_classes(classes: str | Sequence[str]) -> tuple[str, ...]:
    """A lone string is one class, not a class for each letter."""
    return (classes,) if isinstance(classes, str) else tuple(map(str, classes))


def as_spelled_in(name: str, names: Iterable[str]) -> str:
    """The one of ``names`` that ``name`` means, or else ``name`` itself.

    >>> as_spelled_in("dry cargo", ["tug", "Dry-Cargo"]), as_spelled_in("7", ["007"])
    ('Dry-Cargo', '007')
    """

    def key(text: str) -> str:
        return text.lstrip("0") if text.isdigit() else _folded(text)  # Spreadsheets drop zeros.

    alike = [other for other in names if key(other) == key(name)]
    return alike[0] if alike and name not in alike else name


def class_index(name: str, classes: Sequence[str], place: Callable[[str], str]) -> int:
    """The class that ``name`` means. ``place`` says where a name stands, for the error.

    >>> class_index("boeing_737", ["A330", "Boeing 737"], str)
    1
    """
    if name in classes:
        return classes.index(name)
    folded = [_folded(known) for known in classes]
    if folded.count(_folded(name)) == 1:
        return folded.index(_folded(name))
    nearest = difflib.get_close_matches(_folded(name), folded, n=1, cutoff=0)
    hint = f" The nearest name is {classes[folded.index(nearest[0])]!r}." if nearest else ""
    raise A2E2Error(f"{place(name)}: unknown class {name!r}.{hint}")


def class_indices(
    uses: Mapping[str, int], classes: Sequence[str] | None, place: Callable[[str], str]
) -> tuple[tuple[str, ...], list[int]]:
    """The classes, and the index of each spelling in ``uses``, which counts its objects."""
    if classes is not None:
        classes = as_classes(classes)
        return classes, [class_index(name, classes, place) for name in uses]
    commonest = {_folded(name): name for name in sorted(uses, key=lambda n: (uses[n], n))}
    found = tuple(sorted(commonest.values()))
    index = {_folded(name): position for position, name in enumerate(found)}
    return found, [index[_folded(name)] for name in uses]

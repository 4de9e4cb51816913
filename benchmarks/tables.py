"""Results as Markdown, as the docs hold them."""

from __future__ import annotations

from typing import Any, Iterable, Sequence


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (columns, ["---"] * len(columns), *rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)

"""Progress of a long pass: a bar on a terminal, and a line now and then in a log file."""

from __future__ import annotations

import time
from typing import Any, Iterator

from mmengine.dist import is_main_process
from rich.console import Console
from rich.progress import track

SECONDS_BETWEEN_LINES = 20


def progress(batches: Any, what: str) -> Iterator[Any]:
    console = Console(stderr=True, quiet=not is_main_process())
    if console.is_terminal:
        yield from track(batches, what, console=console, transient=True)
        return
    due = 0.0
    for done, batch in enumerate(batches):
        if time.monotonic() >= due:
            console.print(f"{what}: {done}/{len(batches)}", highlight=False)
            due = time.monotonic() + SECONDS_BETWEEN_LINES
        yield batch

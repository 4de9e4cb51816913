"""Write results so that a kill or a full disk leaves the earlier ones whole."""

from __future__ import annotations

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from a2e2_mm.errors import A2E2Error

RESULTS = ("diagnosis.json", "remedies.json", "comparison.json", "calibration.json")


def claim(folder: Path, result: str) -> None:
    """Every command writes a report.html, so one folder cannot hold two kinds of result."""
    for other in RESULTS:
        if other != result and (folder / other).exists():
            raise A2E2Error(f"{folder} holds {other} and its report. Choose another --work-dir.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` only once all of them are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".a2e2-partial-", dir=folder) as scratch:
        yield Path(scratch)
        written = [path for path in sorted(Path(scratch).rglob("*")) if path.is_file()]
        targets = [folder / path.relative_to(scratch) for path in written]
        for path, target in zip(written, targets):
            target.parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path, target in zip(written, targets):
            path.replace(target)

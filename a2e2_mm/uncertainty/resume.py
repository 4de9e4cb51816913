"""Detections kept on disk, one row of tiles at a time, so that a stopped run goes on from there."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Callable

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence import archive
from a2e2_mm.uncertainty.records import Assessed

FOLDER = ".detections"


class SavedRows:
    """``made_by`` stands for everything besides the image that the detections depend on."""

    def __init__(self, work_dir: Path, made_by: object) -> None:
        self._folder, self._made_by = work_dir / FOLDER, made_by
        self._used: set[Path] = set()

    def row(self, image: Path, number: int, detect: Callable[[], Assessed]) -> Assessed:
        state = image.stat()
        key = self._made_by, os.fspath(image.resolve()), state.st_size, state.st_mtime_ns, number
        path = self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.npz"
        self._used.add(path)
        with suppress(A2E2Error):  # It is not there, or was cut short.
            return archive.load(path, Assessed)
        found = detect()
        self._folder.mkdir(parents=True, exist_ok=True)
        archive.save(found, path)
        return found

    def delete_used(self) -> None:
        for path in self._used:
            path.unlink(missing_ok=True)

    def delete_unused(self) -> None:
        for path in set(self._folder.glob("*.npz")) - self._used:
            path.unlink(missing_ok=True)

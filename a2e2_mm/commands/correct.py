"""``a2e2 correct``: a copy of the label files, with the corrections that a review accepted."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.correcting import Source, sources_of
from a2e2_mm.labels.decisions import accepted_decisions
from a2e2_mm.settings import PathLike
from a2e2_mm.staging import staged

RESULT = "corrected labels"


@dataclass(frozen=True)
class Correction:
    counts: dict[str, int]  # The accepted rows of each kind.
    copies: dict[Path, Path]  # Each label folder or file that was touched, and its copy.
    cfg_options: dict[str, str]  # What makes a config use the copies.

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {kind}" for kind, count in self.counts.items())
        lines = [f"Applied {sum(self.counts.values())} corrections ({counts})."]
        lines += [f"The corrected copy of {old} is {new}" for old, new in self.copies.items()]
        if self.cfg_options:
            options = shlex.join(f"{key}={path}" for key, path in self.cfg_options.items())
            lines += ["If the config's ann_file names just that original, train on the copy with"]
            lines += [f"  --cfg-options {options}"]
        lines += [
            "In a config with dataset wrappers or more label folders, put each copy's path in the "
            "place of its original's. The originals are unchanged."
        ]
        return "\n".join(lines)


def correct_labels(decisions: PathLike, work_dir: PathLike = "work_dirs/correct") -> Correction:
    """Apply the accepted rows of the CSV ``decisions`` to a copy of the labels in ``work_dir``."""
    accepted = accepted_decisions(os.fspath(decisions))
    if not accepted:
        raise A2E2Error(f"No row of {decisions} has the decision accept, so nothing was written.")
    sources, folder = sources_of(accepted), Path(work_dir).resolve()
    root = Path(os.path.commonpath([source.path.parent for source in sources]))
    copies = {source.path: folder / source.path.relative_to(root) for source in sources}
    _require_apart(folder, copies)
    corrected = [file for source in sources for file in source.corrected_files()]
    with staged(folder, RESULT) as scratch:
        unchanged = (file for source in sources for file in source.unchanged_files())
        for files in (unchanged, corrected):
            for path, content in files:
                target = scratch / path.relative_to(root)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
    counts = Counter(decision.kind for decision in accepted)
    return Correction(dict(counts), copies, dict(_cfg_options(sources, copies)))


def _require_apart(folder: Path, copies: dict[Path, Path]) -> None:
    for original in (path.resolve() for path in copies):
        inside = (original in (copy, *copy.parents) for copy in map(Path.resolve, copies.values()))
        # Writing replaces an earlier copy, which is then itself the original.
        if any(inside) or folder in (original, *original.parents):
            raise A2E2Error(
                f"{folder} overlaps the labels in {original}, which must stay as they are. "
                "Choose another --work-dir."
            )


def _cfg_options(sources: list[Source], copies: dict[Path, Path]) -> Iterator[tuple[str, str]]:
    """For each split whose labels lie in one place. Several need the config's own structure."""
    for split in ("train", "val", "test"):
        touched = [
            source
            for source in sources
            if any(row.split.lower() == split for rows in source.decisions.values() for row in rows)
        ]
        if len(touched) == 1:
            copy = str(copies[touched[0].path])
            yield f"{split}_dataloader.dataset.ann_file", copy
            if touched[0].format == "coco" and split != "train":
                yield f"{split}_evaluator.ann_file", copy

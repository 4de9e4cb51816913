"""The one way to write results. It replaces and deletes only files that are as we wrote them.

A manifest in each folder holds the hash of every file written there. Any other file that is in
the way moves to ``earlier/N``. New files move into place only once all of them are written, so a
kill or a full disk leaves the earlier ones whole.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Dict, Iterable, Iterator, NamedTuple

from a2e2_mm.console import warn
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.archive import is_archive

MANIFEST_FILE = ".a2e2-manifest.json"
PARTIAL = ".a2e2-partial-"
LONG_WORK = (".npz", "forecast.json")  # These never go just because a later write lacks them.
# Each kind of result by its main file, and the names of its other files beside report.html.
RESULTS = {
    "diagnosis.json": r"(classes|pairs|verdicts|confusion|suspect_boxes|losses|errors|objects"
    r"|label_issues)\.csv|figures/(quadrants|sizes|densities|excess_cv|bc_against_mi|confusion"
    r"|losses|learning_curves)\.(png|pdf)",
    "remedies.json": r"(predictions|untreated_gsd)\.json|untreated\.py"
    r"|(combined|\d+_(collapsed|contested|heterogeneity|undertrained)_[\w-]*)\.(py|json)",
    "comparison.json": r"comparison\.csv",
    "calibration.json": r"(detections|images|picks)\.csv|pictures/\d+.*\.jpg",
}


class Entry(NamedTuple):
    sha256: str | None  # None in a folder with no manifest, where an edit cannot be ruled out.
    result: str | None  # The file goes when this result is written again without it.


Manifest = Dict[str, Entry]


def claim(folder: Path, result: str) -> None:
    """Refuse, before the long work, a folder in which ``result`` would displace something else."""
    manifest = _read_manifest(folder)
    # Every command writes a report.html, so one folder cannot hold two kinds of result.
    taken = [f"{name} and its report" for name in RESULTS if name != result and name in manifest]
    if foreign := [name for name in _files_like(folder, result) if name not in manifest]:
        taken.append(f"{', '.join(foreign[:5])}, which a2e2 did not write")
    if taken:
        raise A2E2Error(f"{folder} holds {taken[0]}. Choose another --work-dir.")


@contextmanager
def staged(folder: Path, result: str | None = None) -> Iterator[Path]:
    """A scratch folder whose files then move into ``folder``.

    They take the place of all the files of an earlier ``result``, which by default is the one of
    ``RESULTS`` that is among them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(f"{PARTIAL}*"):
        if not _is_being_written(leftover):
            shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{PARTIAL}{os.getpid()}-", dir=folder) as scratch:
        yield Path(scratch)
        _move_in(Path(scratch), folder, result)


def edited_files(folder: Path) -> list[str]:
    """Those of ours that may have been changed since we wrote them."""
    manifest = _read_manifest(folder)
    return [name for name in manifest if not _is_as_written(folder / name, manifest[name])]


def set_aside(folder: Path, why: str, also: Iterable[str] = (), but: Iterable[str] = ()) -> None:
    """Move our files together to ``earlier/N``, where they still work as a result folder."""
    manifest = _read_manifest(folder)
    names = {name for name in (*manifest, *also) if (folder / name).is_file()}.difference(but)
    place = _keep(folder, names, why)
    _write_manifest({name: manifest[name] for name in manifest if name in names}, place)
    _write_manifest({name: manifest[name] for name in manifest if name not in names}, folder)


def _move_in(scratch: Path, folder: Path, result: str | None) -> None:
    names = [path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()]
    result = result or next((name for name in RESULTS if name in names), None)
    old = _read_manifest(folder)
    new = {n: Entry(_sha256(scratch / n), None if n.endswith(LONG_WORK) else result) for n in names}
    stale = [name for name in old if name not in new and result and old[name].result == result]
    in_the_way = [
        name
        for name in (*new, *stale)
        if (folder / name).is_file()
        and not _is_as_written(folder / name, old.get(name), new.get(name))
    ]
    _write_manifest({**{n: old[n] for n in old if n not in stale}, **new}, scratch)
    for name in (MANIFEST_FILE, *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (scratch / name).open("rb+") as file:
            os.fsync(file.fileno())

    if in_the_way:
        _keep(folder, in_the_way, f"{min(in_the_way)} may hold work of your own")
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    for name in (MANIFEST_FILE, *names):
        (scratch / name).replace(folder / name)


def _keep(folder: Path, names: Iterable[str], why: str) -> Path:
    place = next(path for n in count(1) if not (path := folder / "earlier" / str(n)).exists())
    place.mkdir(parents=True)
    for name in names:
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(folder / name), place / name)
    warn(f"The earlier files are kept in {place}, because {why}.")
    return place


def _is_as_written(path: Path, *entries: Entry | None) -> bool:
    # Our archives say whose they are, also when they have been copied without a manifest.
    return is_archive(path) or _sha256(path) in [entry.sha256 for entry in entries if entry]


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _read_manifest(folder: Path) -> Manifest:
    """Version 0.1.0 wrote none. Its results are known by their names."""
    try:
        listed = json.loads((folder / MANIFEST_FILE).read_bytes())
        manifest = {name: Entry(*entry) for name, entry in dict(listed).items()}
    except (OSError, TypeError, ValueError):
        found = [result for result in RESULTS if _is_our_json(folder / result)]
        return {name: Entry(None, each) for each in found for name in _files_like(folder, each)}
    inside = (name for name in manifest if not Path(name).anchor and ".." not in Path(name).parts)
    return {name: manifest[name] for name in inside if (folder / name).is_file()}


def _write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST_FILE).write_text(json.dumps(manifest, sort_keys=True), "ascii")


def _is_our_json(path: Path) -> bool:
    return path.is_file() and b'"format_version"' in path.read_bytes()


def _files_like(folder: Path, result: str) -> list[str]:
    pattern = rf"{re.escape(result)}|report\.html|{RESULTS.get(result, '')}"
    paths = (path for place in ("*", "figures/*", "pictures/*") for path in folder.glob(place))
    names = (path.relative_to(folder).as_posix() for path in paths)
    return sorted(name for name in names if re.fullmatch(pattern, name))


def _is_being_written(partial: Path) -> bool:
    owner = re.match(rf"{PARTIAL}(\d+)-", partial.name)
    if owner and os.name == "posix":
        with suppress(ProcessLookupError, OverflowError):
            os.getpgid(int(owner[1]))
            return True
    return bool(owner) and partial.name.startswith(f"{PARTIAL}{os.getpid()}-")

"""The text of each remedy's config. It inherits the user's own config as it loads."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping, Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.config_source import REMEDY_KEY, ConfigSource, file_hash
from a2e2_mm.evidence.moved import places_near
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.remedies.config_text import Beside, call_text, literal
from a2e2_mm.remedies.plan import Remedy
from a2e2_mm.remedies.predictions import as_records
from a2e2_mm.settings import Settings

UNTREATED_FILE = "untreated.py"
GSD_FILE = "untreated_gsd.json"
CONFIG = """\
# {comment}
_base_ = {base}
from a2e2_mm.plugin.inheritance import {function}

{body}

# Your own changes go below, as in any config that has a base.
"""


def usable_source(evidence: Evidence, run_dir: Path) -> ConfigSource:
    """The run's config, at its new place if it was moved together with the run."""
    source = evidence.run.config
    if source is None or not (source.path or source.changed_values):
        raise A2E2Error(f"{run_dir} names no config to inherit from. Run `a2e2 diagnose` for one.")
    if source.path and not Path(source.path).is_file():
        for place in places_near(run_dir, Path(source.path)):
            if file_hash(place) == source.hashes[source.path]:
                hashes = {str(place): source.hashes[source.path]}
                return replace(source, path=str(place), hashes=hashes)
    return source


def cautions(source: ConfigSource) -> list[str]:
    """How a training from these configs may differ from the diagnosed one."""
    notes = [
        f"{path} has changed since the diagnosed run. The remedies inherit it as it is now."
        for path, digest in source.hashes.items()
        if file_hash(path) not in (digest, None)
    ]
    if source.path and not Path(source.path).is_file():
        notes.append(f"{source.path} has gone. Correct its path in {UNTREATED_FILE} to train.")
    if source.withheld:
        notes.append(
            f"The run's values of {', '.join(source.withheld)} were not stored, since they may be "
            "secret. If the training needs them, pass them with --cfg-options."
        )
    return notes


def config_files(
    evidence: Evidence, source: ConfigSource, remedies: Sequence[Remedy], equal_length: bool
) -> dict[str, Any]:
    """Each config's text and each table's content, by file name.

    Tables stay out of the configs, since MMEngine reformats a config, slowly, for every log.
    """
    defaults, files = vars(Settings()), {}
    settings = {k: value for k, value in vars(evidence.settings).items() if value != defaults[k]}
    if isinstance(evidence.settings.gsd, Mapping):
        files[GSD_FILE], settings["gsd"] = settings["gsd"], Beside(GSD_FILE)
    inherit = call_text(
        "inherit",
        path=source.path,
        hashes=source.hashes,
        changes=source.changed_values,
        checkpoint=evidence.run.checkpoint,
        settings=settings,
    )
    comment = "The diagnosed run, with the hook and no remedy."
    files[UNTREATED_FILE] = CONFIG.format(
        comment=comment, base=[], function="inherit", body=inherit
    )
    for remedy in remedies:
        if remedy.config:
            files[remedy.config] = _remedy_text(remedy, equal_length)
        if remedy.treatment:
            files[f"{remedy.name}.json"] = remedy.treatment
    return files


def _remedy_text(remedy: Remedy, equal_length: bool) -> str:
    if remedy.treatment:
        table = Beside(f"{remedy.name}.json")
        call = call_text("treat", treatment=table, equal_length=equal_length)
    else:
        call = call_text("lengthen", times=remedy.schedule_times)
    record = {"name": remedy.name, "predictions": as_records(remedy.predictions)}
    return CONFIG.format(
        comment=f"A remedy for {remedy.source}. report.html says what it does.",
        base=repr(UNTREATED_FILE),
        function=call.partition("(")[0],
        body=f"{call}\n{REMEDY_KEY} = {literal(record)}",
    )

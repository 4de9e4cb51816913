"""Frozen dataclasses of arrays, stored as NumPy archives with no pickle."""

from __future__ import annotations

import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from a2e2_mm.errors import A2E2Error

FORMAT_VERSION = 2
Record = TypeVar("Record")


def save(record: Any, path: Path) -> None:
    """Arrays are stored under dotted names, and every other field in a JSON ``header``."""
    tree, arrays = flattened(record)
    header = json.dumps({"format_version": FORMAT_VERSION, **tree})
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def is_archive(path: Path) -> bool:
    if path.suffix != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as file:
        return "header.npy" in file.namelist() and b'{"format_version"' in file.read("header.npy")


def flattened(record: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays: dict[str, Any] = {}

    def flatten(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"array": name}
        if is_dataclass(value):
            prefix = f"{name}." if name else ""
            parts = {
                f.name: flatten(getattr(value, f.name), prefix + f.name) for f in fields(value)
            }
            return {"record": type(value).__name__, "fields": parts}
        return {"tuple" if isinstance(value, tuple) else "value": value}

    return flatten(record, ""), arrays


def load(path: Path, kind: type[Record], *parts: type) -> Record:
    """Read a ``kind``, whose fields may be records of the types in ``parts``."""
    what = kind.__name__.lower()
    if not path.is_file():
        raise A2E2Error(f"There is no {what} file at {path}.")
    known = {record.__name__: record for record in (kind, *parts)}

    def rebuild(node: dict[str, Any]) -> Any:
        if "record" in node:
            values = {name: rebuild(field) for name, field in node["fields"].items()}
            make = known[node["record"]]
            # A record that has changed since then says how to bring its old fields up to date.
            return getattr(make, f"from_format_{version}", make)(**values)
        if "array" in node:
            return arrays[node["array"]]
        return tuple(node["tuple"]) if "tuple" in node else node["value"]

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["header"].tobytes())
            version = header["format_version"]
            if version <= FORMAT_VERSION and isinstance(record := rebuild(header), kind):
                return record
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        version = 0
    if version > FORMAT_VERSION:
        raise A2E2Error(f"{path} has format {version}, from a newer a2e2_mm. Upgrade to read it.")
    raise A2E2Error(f"{path} is cut short, or is no {what} file of a2e2_mm. Make it again.")

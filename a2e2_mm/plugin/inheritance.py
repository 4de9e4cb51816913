"""From a run's config to its record in evidence, and from that to the configs of its remedies.

The configs that ``a2e2 remedy`` writes call ``inherit``, ``treat`` and ``lengthen`` as they load,
on their ``_base_``. They need no copy of the user's config, and it may use either syntax.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np
from mmengine.config import Config, ConfigDict

from a2e2_mm.console import warn
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.config_source import OF_THE_LAUNCH, REMEDY_KEY, ConfigSource, file_hash
from a2e2_mm.remedies.treatment import Treatment

# A detector writes these into its config as it is built.
WRITTEN_BY_THE_MODEL = re.compile(r"model\.\w+_head\.(train|test)_cfg")
SCHEDULE_KEYS = (
    *("max_epochs", "max_iters", "val_interval", "val_begin", "interval"),
    *("begin", "end", "milestones", "step_size", "T_max", "total_steps", "periods"),
)


def config_source(config: Config) -> ConfigSource:
    """Its file, and whatever ``--cfg-options`` or code changed. Call it as the run starts."""
    values = _plain(config.to_dict())
    remedy = values.get(REMEDY_KEY)
    try:
        path = os.path.abspath(config.filename)  # noqa: PTH100  A link is kept as the user gave it.
        in_file = Config.fromfile(path)
    except Exception:  # It was made in code, or its file no longer loads.
        return ConfigSource.of(values, remedy=remedy)
    # MMEngine starts the text of the file, and that of each base, with a line that is its path.
    bases = [line for line in (in_file.text or "").splitlines() if re.fullmatch(r"/.*\.\w+", line)]
    hashes = {name: digest for name in (path, *bases) if (digest := file_hash(name))}
    written = _plain(in_file.to_dict())
    changes = dict(_differences(written, {**written, **values}))
    return ConfigSource.of(changes, path=path, hashes=hashes, remedy=remedy)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, type):  # Registries find a class by this name too.
        return f"{value.__module__}.{value.__name__}"
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if repr(old) == repr(new) or WRITTEN_BY_THE_MODEL.fullmatch(key):
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from _differences(*pair, f"{key}.{index}")
    elif isinstance(old, dict) and isinstance(new, dict) and _differ_by_key(old, new):
        for name in new:
            yield from _differences(old.get(name, ...), new[name], f"{key}.{name}".lstrip("."))
    else:
        yield key, new


def _differ_by_key(old: dict[Any, Any], new: dict[Any, Any]) -> bool:
    return old.keys() <= new.keys() and all(str(name).isidentifier() for name in new)


def inherit(
    base: ConfigDict,
    *,
    path: str | None,
    hashes: Mapping[str, str],
    changes: Mapping[str, Any],
    checkpoint: str | None,
    settings: Mapping[str, Any],
) -> None:
    """Fill ``base`` with the diagnosed run's config, as a new training that ends in a diagnosis."""
    if path is not None:
        if not Path(path).is_file():
            raise A2E2Error(f"{path} has gone. Correct the path in untreated.py.")
        for name in (name for name in hashes if file_hash(name) not in (hashes[name], None)):
            warn(f"{name} has changed since the diagnosed run, and this training follows it.")
        base.update(_plain(Config.fromfile(path).to_dict()))
    for key, value in changes.items():
        _assign(base, key, value)

    loaded = base.get("load_from")
    if base.get("resume") or (loaded and checkpoint and _same_file(loaded, checkpoint)):
        base.load_from = None
    for key in (*OF_THE_LAUNCH, "resume", REMEDY_KEY):
        base.pop(key, None)
    imports = (base.get("custom_imports") or {}).get("imports") or []
    imports = [imports] if isinstance(imports, str) else imports
    base.custom_imports = {"imports": list(dict.fromkeys([*imports, "a2e2_mm"]))}
    base.custom_hooks = [*_hooks_but(base, "A2E2Hook"), {"type": "A2E2Hook", **settings}]


def _same_file(one: str, other: str) -> bool:
    return Path(one).resolve() == Path(other).resolve()


def _assign(node: Any, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    try:
        for name in parents:
            node = node[int(name)] if isinstance(node, list) else node[name]
        value = ConfigDict(value=value).value
        node[int(last) if isinstance(node, list) else last] = value
    except (LookupError, TypeError, ValueError):
        raise A2E2Error(f"untreated.py changes {key}, which the config no longer has.") from None


def _hooks_but(base: ConfigDict, name: str) -> list[Any]:
    return [hook for hook in base.get("custom_hooks") or () if name not in str(hook.get("type"))]


def treat(base: ConfigDict, treatment: str, *, equal_length: bool) -> None:
    """Train on the dataset as the file ``treatment`` repeats or re-labels it."""
    loader = base.train_dataloader
    loader.dataset = dict(type="A2E2TreatedDataset", dataset=loader.dataset, treatment=treatment)
    changes = Treatment.load(treatment)
    if changes.repeats and equal_length and "max_iters" not in base.train_cfg:
        own = None if loader.sampler["type"].endswith("DefaultSampler") else loader.sampler
        loader.sampler = dict(type="A2E2UntreatedLength", sampler=own)
    if parents := [sub_type.parent for sub_type in changes.sub_types]:
        _add_classes(base.model, len(parents))
        # The head now has more classes than validation, which is what this hook forbids.
        base.custom_hooks = _hooks_but(base, "NumClassCheckHook")
        for key in ("val_evaluator", "test_evaluator"):
            if metrics := base.get(key):
                own = metrics if "metrics" in metrics else {"metrics": metrics}
                every = [*own.get("parents", ()), *parents]
                base[key] = {**own, "type": "A2E2Evaluator", "parents": every}


def _add_classes(node: Any, added: int) -> None:
    """To every count of object classes, and to the loss weights that go by class."""
    if isinstance(node, dict) and "num_classes" in node:
        end = node["num_classes"]  # The background's weight, if there is one, stays last.
        node["num_classes"] += added
        if weights := (node.get("loss_cls") or {}).get("class_weight"):
            node["loss_cls"]["class_weight"] = [*weights[:end], *[1.0] * added, *weights[end:]]
    if isinstance(node, (dict, list)):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if key not in ("backbone", "rpn_head", "semantic_head"):
                _add_classes(child, added)


def lengthen(base: ConfigDict, times: int) -> None:
    """Stretch the whole schedule, so that warm-up, decay and switches keep their places in it."""
    schedulers = base.get("param_scheduler") or []
    parts = [base.train_cfg, base.get("default_hooks", {}).get("checkpoint") or {}]
    parts += schedulers if isinstance(schedulers, (list, tuple)) else [schedulers]
    for part in parts:
        _stretch(part, SCHEDULE_KEYS, times)
    for hook in base.custom_hooks:
        _stretch(hook, ("switch_epoch", "num_last_epochs"), times)
    if intervals := base.train_cfg.get("dynamic_intervals"):
        base.train_cfg.dynamic_intervals = [(at * times, every) for at, every in intervals]


def _stretch(part: dict[str, Any], keys: tuple[str, ...], times: int) -> None:
    for key in keys:
        if isinstance(value := part.get(key), (list, tuple)):
            part[key] = [item * times for item in value]
        elif value and value > 0:
            part[key] = value * times

"""A config and its checkpoint, loaded for our commands with an early, clear error for each slip."""

from __future__ import annotations

import argparse
import logging
import os
import re
import warnings
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.config_source import without_credentials
from a2e2_mm.plugin.runtime.stack import WITHOUT_A_MODEL, require_stack


def parse_overrides(pairs: Sequence[str]) -> dict[str, Any]:
    """``KEY=VALUE`` words, read as MMRotate's ``--cfg-options`` reads them."""
    if not pairs:
        return {}
    require_stack(rotated=False)
    from mmengine.config import DictAction

    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise A2E2Error(f"--cfg-options takes KEY=VALUE, not {malformed[0]!r}.")
    parsed = argparse.Namespace()
    DictAction([], "overrides")(None, parsed, list(pairs))
    return parsed.overrides


def load_config(path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Any:
    """Also checks the stack, so call it before importing any other part of the plugin."""
    if not Path(path).is_file():
        raise A2E2Error(f"There is no config at {path}.")
    text = Path(path).read_text(errors="replace")
    old = A2E2Error(
        f"{path} is a config of MMRotate 0.x or MMDetection 2.x, and running a model takes "
        f"MMRotate 1.x or MMDetection 3.x. {WITHOUT_A_MODEL}"
    )
    if re.search(r"^data\s*=\s*dict\(", text, re.MULTILINE) and "_dataloader" not in text:
        raise old
    require_stack(rotated="mmrotate::" in text)
    from mmengine.config import Config
    from mmengine.registry import init_default_scope

    with explained(f"{path} does not load"):
        config = Config.fromfile(os.fspath(path))
        config.merge_from_dict(dict(overrides or {}))
    if "data" in config and not any(key.endswith("_dataloader") for key in config):
        raise old
    if "model" not in config:
        raise A2E2Error(f"{path} has no model. Is it a whole config?")
    # A lazy-import config has no scope, since it imports its types.
    scope = config.get("default_scope") or ("mmrotate" if find_spec("mmrotate") else "mmdet")
    require_stack(rotated=scope == "mmrotate")
    init_default_scope(scope)
    return config


@contextmanager
def explained(problem: str, advice: str = "") -> Iterator[None]:
    """Turn upstream's failure to build a part of a config into one message."""
    try:
        yield
    except A2E2Error:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}{advice}"
        if unknown := re.search(r"([\w.]+) is not in the .+ registry", cause):
            cause = (
                f"no type named {unknown[1]} is registered. Check its spelling, or name the module "
                "that defines it in the config: custom_imports = dict(imports=['my_module'])."
            )
        raise A2E2Error(f"{problem}: {cause}") from error


def is_url(checkpoint: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(checkpoint)


def checkpoint_name(checkpoint: str | os.PathLike[str]) -> str:
    """Its full path, or its URL without a password or a token."""
    name = os.fspath(checkpoint)
    return without_credentials(name) if is_url(name) else str(Path(name).resolve())


def hook_options(config: Any) -> dict[str, Any]:
    hooks = [h for h in config.get("custom_hooks") or () if "A2E2Hook" in str(h.get("type"))]
    own = ("type", "interval", "priority", "_scope_")
    return {key: value for hook in hooks for key, value in hook.items() if key not in own}


def load_model(
    config: Any, checkpoint: str | os.PathLike[str], trusted: bool
) -> tuple[Any, dict[str, Any]]:
    """The model, ready to predict on the best device, and the checkpoint's metadata."""
    from mmengine.device import get_device
    from mmengine.model import revert_sync_batchnorm
    from mmengine.registry import MODELS

    from a2e2_mm.plugin.runtime.checkpoint import load_weights, read_checkpoint

    weights, meta = read_checkpoint(checkpoint, trusted)
    if "data_preprocessor" in config:
        config.model.setdefault("data_preprocessor", config.data_preprocessor)
    with explained("The config's model does not build"):
        model = revert_sync_batchnorm(MODELS.build(config.model))
    load_weights(model, weights)
    model.dataset_meta = meta.get("dataset_meta") or meta  # Where `init_detector` keeps it too.
    return model.to(get_device()).eval(), meta


@contextmanager
def quiet_upstream() -> Iterator[None]:
    """Keep upstream's deprecation notices out of our commands' output. Its errors still show."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(torch|mm\w+)(\.|$)")
            yield
    finally:
        logging.disable(before)

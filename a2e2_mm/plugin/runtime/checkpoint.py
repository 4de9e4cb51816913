"""Load a checkpoint's weights without running any code that it holds."""

from __future__ import annotations

import inspect
import os
import pickle
import re
import zipfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Sequence

import torch
from mmengine.fileio import get_local_path

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.names import as_classes
from a2e2_mm.plugin.runtime.loading import checkpoint_name, is_url

TENSOR_PARTS = re.compile(
    r"collections\.OrderedDict|torch\.(Size|\w+Storage)"
    r"|torch\._utils\._rebuild_(tensor|tensor_v2|parameter)"
)


class _Inert(dict):
    """Stands in for every other class and function, such as MMEngine's log history."""

    def __new__(cls, *args: Any, **kwargs: Any) -> _Inert:
        return super().__new__(cls)

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    __init__ = __setstate__ = __call__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _TensorsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = TENSOR_PARTS.fullmatch(f"{module}.{name}")
        return _Sealed(super().find_class(module, name)) if allowed else _Inert


class _Sealed:
    """An allowed constructor that the file can call but cannot alter."""

    def __init__(self, constructor: Any) -> None:
        self.constructor = constructor

    def __call__(self, *args: Any) -> Any:
        return self.constructor(*args)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("it tries to alter a constructor")


# torch's own weights_only refuses ordinary MMEngine checkpoints, and differs between versions.
_TENSORS_ONLY = SimpleNamespace(
    __name__="pickle",
    Unpickler=_TensorsOnly,
    load=lambda file, **options: _TensorsOnly(file, **options).load(),
)


def read_checkpoint(
    source: str | os.PathLike[str], trusted: bool
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The weights and the metadata, from a file or a URL."""
    if not is_url(source):
        return _read(Path(source), checkpoint_name(source), trusted)
    with ExitStack() as download:
        try:
            path = download.enter_context(get_local_path(str(source)))
        except Exception as error:
            raise A2E2Error(f"{checkpoint_name(source)} does not download: {error}") from error
        return _read(Path(path), checkpoint_name(source), trusted)


def _read(path: Path, name: str, trusted: bool) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    if not path.is_file():
        raise A2E2Error(f"There is no checkpoint at {name}.")
    options: dict[str, Any] = {"pickle_module": pickle if trusted else _TENSORS_ONLY}
    if "weights_only" in inspect.signature(torch.load).parameters:  # From torch 1.13 on.
        options["weights_only"] = False
    try:
        if _is_torchscript(path):
            raise ValueError("it is a TorchScript program")
        content = torch.load(path, "cpu", **options)
        weights = content.get("state_dict", content)
        weights = {re.sub(r"^module\.", "", key): value for key, value in weights.items()}
        if not weights or not all(isinstance(value, torch.Tensor) for value in weights.values()):
            raise ValueError("its weights are not plain tensors")
    except Exception as error:
        hint = "" if trusted else " If it is whole and you trust it, pass --trust-checkpoint."
        raise A2E2Error(f"{name} cannot be read as a checkpoint: {error}.{hint}") from error
    return weights, content.get("meta") or {}


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("constants.pkl") for name in archive.namelist())


def check_classes(meta: dict[str, Any], classes: Sequence[str]) -> None:
    """A checkpoint may have more classes than are scored: a re-labelled one has its sub-types."""
    stored = {key.lower(): value for key, value in (meta.get("dataset_meta") or meta).items()}
    trained = as_classes(stored.get("classes") or classes)
    if trained[: len(classes)] != tuple(classes):
        raise A2E2Error(
            f"The checkpoint was trained on the classes {list(trained)}, but the config has "
            f"{list(classes)}. They must be the same, in the same order."
        )


def load_weights(model: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """Every weight must be there. MMEngine would only warn, and run a half-random model."""
    # e2cnn's convolutions, as in ReDet, derive buffers from their weights on leaving training mode.
    steerable = [module for module in model.modules() if hasattr(module, "expand_parameters")]
    for module in steerable:
        module.train()
    expected = model.state_dict()
    for name, value in expected.items():
        if name in weights and weights[name].shape != value.shape:
            hint = " They differ in their classes." if re.search("cls|reg", name) else ""
            raise A2E2Error(
                f"{name} is {list(weights[name].shape)} in the checkpoint but "
                f"{list(value.shape)} in the config's model.{hint}"
            )
    missing = [name for name in expected if name not in weights and "num_batches" not in name]
    if missing:
        raise A2E2Error(
            f"The checkpoint lacks {len(missing)} of the model's weights, such as {missing[0]}. "
            "Is it from this config?"
        )
    model.load_state_dict(weights, strict=False)
    for module in steerable:
        module.eval()

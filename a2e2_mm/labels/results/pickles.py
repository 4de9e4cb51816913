"""The ``out.pkl`` of MMRotate's and MMDetection's ``test.py``, read without running any of it.

A pickle names the functions that rebuild its objects. None of them is imported or called here:
each call is only recorded, and arrays and tensors are then made from the recorded bytes.
"""

from __future__ import annotations

import io
import math
import pickle
from functools import lru_cache
from typing import Any

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.results.saved import SavedDetections, check_count
from a2e2_mm.labels.text import read_bytes

STORAGES = dict(Float="f4", Double="f8", Half="f2", BFloat16="u2", Long="i8", Int="i4")
PICKLES_BEFORE_STORAGE = 3  # torch.save's magic number, protocol and system.
MALFORMED = (
    *(pickle.UnpicklingError, EOFError, MemoryError, OverflowError, RecursionError),
    *(AttributeError, LookupError, TypeError, ValueError),
)


class _Call(dict):
    """Stands for an object: the name of what would make it, the arguments, and its state."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


@lru_cache(maxsize=256)
def _recorder(name: str) -> type:
    return type("Call", (_Call,), {"name": name})


class _Recording(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _recorder(name)

    def persistent_load(self, key: Any) -> Any:
        return key


def read(path: str) -> SavedDetections:
    content = read_bytes(path)
    try:
        results = _Recording(io.BytesIO(content)).load()
        read_all = _read_samples if isinstance(results[0], dict) else _read_lists
        return read_all(path, results)
    except A2E2Error:
        raise
    except MALFORMED:
        raise A2E2Error(
            f"{path} is cut short, or is not the list of results that `test.py --out` writes."
        ) from None


def _read_samples(path: str, samples: list[dict[str, Any]]) -> SavedDetections:
    """MMRotate 1.x: one dictionary for each image. Its own tool also keeps the ground truth."""
    found = [sample["pred_instances"] for sample in samples]
    scores = [_array(instances["scores"]) for instances in found]
    counts = list(map(len, scores))
    check_count(sum(counts), path)
    found = [instances for instances, count in zip(found, counts) if count] or found[:1]
    box = np.concatenate([_array(instances["bboxes"]) for instances in found])
    label = np.concatenate([_array(instances["labels"]) for instances in found])
    if box.shape[1] not in (4, 5, 8) or not len(box) == len(label) == sum(counts):
        raise ValueError
    true = [sample.get("gt_instances", {}).get("labels") for sample in samples]
    return SavedDetections(
        source=path,
        ap_rule="coco" if box.shape[1] == 4 else "11-point",
        images=[image_name(sample["img_path"]) for sample in samples],
        image=np.repeat(range(len(samples)), counts),
        label=label.astype(int),
        box=box.astype(np.float32),
        score=np.concatenate(scores),
        every_image=True,
        true_labels=None if any(t is None for t in true) else [_array(t) for t in true],
    )


def _read_lists(path: str, results: list[Any]) -> SavedDetections:
    """MMRotate 0.x: for each image and class, rows of a box and a score. Masks may follow."""
    results = [result[0] if isinstance(result, tuple) else result for result in results]
    cells = [
        (image, label, rows)
        for image, by_class in enumerate(results)
        for label, rows in enumerate(map(_array, by_class))
        if rows.size
    ]
    if not cells:
        raise A2E2Error(f"There is no detection in {path}.")
    images, labels, tables = zip(*cells)
    counts = list(map(len, tables))
    check_count(sum(counts), path)
    table = np.concatenate(tables)
    if table.shape[1] not in (5, 6, 9):
        raise ValueError
    return SavedDetections(
        source=path,
        ap_rule="coco" if table.shape[1] == 5 else "11-point",
        images=range(len(results)),
        image=np.repeat(images, counts),
        label=np.repeat(labels, counts),
        box=table[:, :-1].astype(np.float32),
        score=table[:, -1],
        every_image=True,
        by_order=True,
    )


def _array(call: _Call) -> np.ndarray:
    """The numbers of a NumPy array, a torch tensor, or one of MMDetection's box objects."""
    if call.name.endswith("Boxes"):
        return _array(call.state["tensor"])
    if call.name == "_rebuild_tensor_v2":
        storage, offset, shape, steps = call.arguments[:4]
        values = _storage(_bytes(storage.arguments[0]))[offset:]
        if math.prod(shape) > len(values):
            raise ValueError
        strides = [step * values.itemsize for step in steps]
        return np.ndarray(shape, values.dtype, values, strides=strides)
    if call.name == "_frombuffer":  # Protocol 5.
        data, kind, shape, order = call.arguments[:4]
    else:
        _, shape, kind, by_column, data = call.state
        order = "F" if by_column else "C"
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    if dtype.kind not in "fiu":
        raise ValueError
    return np.frombuffer(_bytes(data), dtype).reshape(shape, order=order)


def _storage(saved: bytes) -> np.ndarray:
    """A tensor's storage is a file of ``torch.save``: a few pickles, and then the raw numbers."""
    file = io.BufferedReader(io.BytesIO(saved))
    for _ in range(PICKLES_BEFORE_STORAGE):
        _Recording(file).load()
    _, kind, _, _, count = _Recording(file).load()[:5]
    dtype = np.dtype(STORAGES[kind.name[: -len("Storage")]])
    values = np.frombuffer(saved, dtype, count, len(saved) - count * dtype.itemsize)
    # A bfloat16 is the upper half of a float32.
    return (values.astype(np.uint32) << 16).view(np.float32) if dtype == "u2" else values


def _bytes(value: Any) -> bytes:
    """Protocol 2, which MMEngine and MMCV write, stores bytes as a call that encodes a text."""
    if isinstance(value, _Call):
        return value.arguments[0].encode("latin-1") if value.arguments else b""
    return bytes(memoryview(value))

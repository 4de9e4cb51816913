"""Load training images through their own pipeline, each under a seed of its own.

Padding changes features, so only images of one padded shape share a batch. A result then depends
on neither order, batch size nor the number of ranks.
"""

from __future__ import annotations

import copy
import zlib
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generator, Iterator, NamedTuple, Sequence

import numpy as np
import torch
from mmengine.config import ConfigDict
from torch.utils.data import DataLoader

from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.images import image_name
from a2e2_mm.plugin.data.datasets import Item
from a2e2_mm.plugin.model.tracking import GroundTruth, tracked_truth, tracking
from a2e2_mm.plugin.runtime.isolation import seed_everything
from a2e2_mm.plugin.runtime.progress import progress

WAITING_BATCHES = 4  # Of images that wait on the device for others of their shape.
_TORCH_STATE = frozenset(vars(torch.nn.Module()))


class TrainingImage(NamedTuple):
    image: int  # In the annotations.
    scale: float  # The number of training images that it stands for.
    seed: int
    inputs: torch.Tensor  # (1, channels, height, width) on the device
    sample: Any
    truth: GroundTruth


@dataclass(frozen=True)
class TrainingSet:
    """``items`` are the training images, which come first in ``annotations``."""

    items: Sequence[Item]
    annotations: Annotations
    seed: int
    workers: int
    batch_size: int

    def batches(
        self, model: Any, images: np.ndarray, scales: np.ndarray
    ) -> Generator[list[TrainingImage], None, None]:
        """Call it within ``undisturbed``."""
        waiting: dict[Any, list[TrainingImage]] = defaultdict(list)
        with tracking([self.items[image] for image in images]):
            loader = DataLoader(
                self, None, sampler=images.tolist(), num_workers=self.workers, collate_fn=tuple
            )
            for at, (data, truth) in enumerate(progress(loader, "Fitting on training images")):
                seed = self._seed_of(images[at])
                with state_kept(model.data_preprocessor):
                    # These move boxes unseen, and some keep state and hold collectives.
                    vars(model.data_preprocessor)["batch_augments"] = None
                    data = model.data_preprocessor({k: [v] for k, v in data.items()}, True)
                inputs, (sample,) = data["inputs"], data["data_samples"]
                image = TrainingImage(
                    int(images[at]), float(scales[at]), seed, inputs, sample, truth
                )
                waiting[inputs.shape].append(image)
                fullest = max(waiting, key=lambda shape: len(waiting[shape]))
                crowded = sum(map(len, waiting.values())) >= WAITING_BATCHES * self.batch_size
                if crowded or len(waiting[fullest]) == self.batch_size:
                    yield waiting.pop(fullest)
        yield from waiting.values()

    def __getitem__(self, image: int) -> tuple[dict[str, Any], GroundTruth]:
        seed_everything(self._seed_of(image))
        item = self.items[image]
        data = item.source[item.index]
        return data, tracked_truth(data["data_samples"], item, self.annotations, image)

    def _seed_of(self, image: int) -> int:
        return zlib.crc32(image_name(self.items[image].path).encode(), self.seed)


@contextmanager
def state_kept(root: torch.nn.Module) -> Iterator[None]:
    """Lend ``root``'s modules copies of their buffers and attributes, and then discard the copies.

    A loss may keep state: Dynamic R-CNN's moves its own thresholds.
    """
    modules = list(root.modules())
    originals = [dict(vars(module)) for module in modules]
    shared = {id(part): part for part in (*modules, *root.parameters(), np.random.mtrand._rand)}
    try:
        for module, original in zip(modules, originals):
            for name in (*original.keys() - _TORCH_STATE, "_buffers"):
                if not isinstance(original[name], (ConfigDict, int, float, str)):
                    vars(module)[name] = copy.deepcopy(original[name], shared)
        yield
    finally:
        for module, original in zip(modules, originals):
            vars(module).clear()
            vars(module).update(original)

"""A training set with a remedy applied as it loads. ``a2e2 remedy`` writes the configs for it."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from typing import Any, Iterator

import numpy as np
from mmengine.dataset import DefaultSampler
from mmengine.registry import DATA_SAMPLERS, DATASETS

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.names import as_classes
from a2e2_mm.plugin.data.datasets import absolute, distinct_items
from a2e2_mm.remedies.treatment import SubType, Treatment, image_keys


class A2E2TreatedDataset:
    """``treatment`` is the JSON file beside a remedy's config.

    To hooks and samplers, it acts as the dataset inside it.
    """

    def __init__(self, dataset: dict[str, Any], treatment: str) -> None:
        changes = Treatment.load(treatment)
        self.dataset = DATASETS.build(dataset)
        self.dataset.full_init()
        self._relabel = _Relabel()
        copies = defaultdict(list)
        for index in range(len(self.dataset)):
            copies[absolute(self.dataset.get_data_info(index)["img_path"])].append(index)
        self._paths = dict(zip(image_keys(list(copies)), copies))

        # An image that another wrapper already repeats is only topped up.
        usual = min(map(len, copies.values()))
        self.indices = list(range(len(self.dataset)))
        for key, times in changes.repeats.items():
            own = copies[self._path(key)]
            self.indices += itertools.islice(itertools.cycle(own), max(times * usual - len(own), 0))

        self.metainfo = dict(self.dataset.metainfo)
        if changes.sub_types:
            self._split(changes.sub_types)

    def _path(self, key: str) -> str:
        if key not in self._paths:
            raise A2E2Error(f"The remedy names {key}, which is no training image. Diagnose again.")
        return self._paths[key]

    def _split(self, sub_types: list[SubType]) -> None:
        classes = as_classes(self.metainfo["classes"])
        items = {item.path: item for item in distinct_items(self.dataset)}
        for label, sub_type in enumerate(sub_types, len(classes)):
            for key, positions in sub_type.objects.items():
                item = items[self._path(key)]
                found = [
                    i["bbox_label"] for i in item.labels.get_data_info(item.index)["instances"]
                ]
                if any(at >= len(found) or found[at] != sub_type.parent for at in positions):
                    raise A2E2Error(f"The labels of {key} have changed. Diagnose again.")
                self._relabel.labels[item.path].update(dict.fromkeys(positions, label))
        for labels in {id(item.labels): item.labels for item in items.values()}.values():
            labels.pipeline.transforms.insert(0, self._relabel)
        names = (*classes, *(sub_type.name for sub_type in sub_types))
        self.metainfo.update(classes=names, palette="random")

    def full_init(self) -> None:
        """MMEngine's wrappers call this. It has been done."""

    def get_data_info(self, index: int) -> dict[str, Any]:
        return self.dataset.get_data_info(self.indices[index])

    def get_cat_ids(self, index: int) -> list[int]:
        info = self.get_data_info(index)
        if absolute(info["img_path"]) not in self._relabel.labels:
            return self.dataset.get_cat_ids(self.indices[index])
        return [instance["bbox_label"] for instance in self._relabel(info)["instances"]]

    @property
    def pipeline(self) -> Any:
        return self.dataset.pipeline

    @pipeline.setter
    def pipeline(self, pipeline: Any) -> None:
        if self._relabel in getattr(getattr(self, "pipeline", None), "transforms", ()):
            pipeline.transforms.insert(0, self._relabel)
        self.dataset.pipeline = pipeline

    def __getattr__(self, name: str) -> Any:
        # Pickle looks for private names on an object that has no dataset yet.
        if name.startswith("_") or name == "dataset":
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class _Relabel:
    """The first step of a pipeline."""

    def __init__(self) -> None:
        self.labels: dict[str, dict[int, int]] = defaultdict(dict)

    def __call__(self, info: dict[str, Any]) -> dict[str, Any]:
        for position, label in self.labels.get(absolute(info["img_path"]), {}).items():
            info["instances"][position]["bbox_label"] = label
        return info


class A2E2UntreatedLength(DefaultSampler):
    """Ends each epoch of a treated set where the untreated one would, so the schedule is equal."""

    def __init__(
        self, dataset: A2E2TreatedDataset, seed: int | None = None, sampler: Any = None
    ) -> None:
        """``sampler`` is the config's own, where that does more than shuffle."""
        super().__init__(dataset, seed=seed)
        given = dict(dataset=dataset, seed=self.seed)
        self.own = sampler and DATA_SAMPLERS.build(sampler, default_args=given)
        self.num_samples = math.ceil(len(dataset.dataset) / self.world_size)

    def __iter__(self) -> Iterator[int]:
        if not self.own:
            return self._shuffled()
        self.own.set_epoch(self.epoch)
        return itertools.islice(self.own, self.num_samples)

    def _shuffled(self) -> Iterator[int]:
        # Epochs read on through one shuffle after another, so that no image is passed over.
        length, size = self.num_samples * self.world_size, len(self.dataset)
        laps, at = np.divmod(
            np.arange(length)[self.rank :: self.world_size] + self.epoch * length, size
        )
        for lap in np.unique(laps):
            order = np.random.default_rng([self.seed, lap]).permutation(size)
            yield from order[at[laps == lap]].tolist()

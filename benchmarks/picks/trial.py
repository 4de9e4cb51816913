"""One round of picking and training. The set's own validation images only ever score it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Iterable

import numpy as np
from mmengine.config import Config
from mmengine.runner import Runner

from a2e2_mm import diagnose_checkpoint, predict_images
from benchmarks.detectors import CACHE, cached, train
from benchmarks.real.labels import Labels, classes_in, read_split, write_split
from benchmarks.real.training import trained

FIRST_ITERATIONS, FURTHER_ITERATIONS = 500, 300
# Training images to start from, to diagnose on, and to pick from.
PARTS = {"sonar": (64, 120, 300), "nwpu": (28, 80, 250)}
TEST_STEP = {"sonar": 3, "nwpu": 1}


@dataclass(frozen=True)
class Trial:
    data: Path
    data_set: str

    @property
    def folder(self) -> Path:
        return CACHE / "picks" / self.data_set

    @cached_property
    def parts(self) -> list[Labels]:
        labels = read_split(self.data, self.data_set, "train")
        order = np.random.default_rng(0).permutation(sorted(labels))
        parts = np.split(order, np.cumsum(PARTS[self.data_set]))[:3]
        return [{image: labels[image] for image in part.tolist()} for part in parts]

    @property
    def budget(self) -> int:
        """As many objects again as the start has."""
        return sum(map(len, self.parts[0].values()))

    @cached_property
    def start(self) -> tuple[Path, Path]:
        """The config and the checkpoint of the detector that picks."""
        test = read_split(self.data, self.data_set, "val")
        labels = {
            "train": self.parts[0],
            "val": dict(list(test.items())[:: TEST_STEP[self.data_set]]),
        }
        images = self.data / self.data_set
        return trained(self.folder / "start", images, labels, classes_in(test), FIRST_ITERATIONS, 0)

    def result(self, method: str, seed: int) -> dict[str, float]:
        """Train on from the start with the picks of ``method``: none, random, entropy or ours."""
        folder = self.folder / f"{method}-{seed}"

        def measure() -> dict[str, float]:
            added = self._within_budget(self._order(method, seed))
            write_split({**self.parts[0], **added}, folder / "train")
            config = Config.fromfile(str(self.start[0]))
            config.update(load_from=str(self.start[1]), randomness=dict(seed=seed))
            config.train_dataloader.dataset.ann_file = str(folder.resolve() / "train")
            config.model.backbone.frozen_stages = 3
            config.train_cfg.max_iters = FURTHER_ITERATIONS
            config.val_evaluator.type = "SerialDOTAMetric"
            config.load_from = str(train(config, folder)[1])
            config.update(work_dir=str(folder / "test"), log_level="ERROR")
            score = float(Runner.from_cfg(config).val()["dota/mAP"])
            return dict(map=score, images=len(added), objects=sum(map(len, added.values())))

        return cached(folder / "result.json", measure)

    def _order(self, method: str, seed: int) -> list[str]:
        if method == "none":
            return []
        if method == "random":
            return np.random.default_rng(seed).permutation(list(self.parts[2])).tolist()
        return cached(self.folder / "orders.json", self._model_orders)[method]

    def _within_budget(self, order: Iterable[str]) -> Labels:
        """Go down the list with the true counts, and pass over an image that no longer fits."""
        added, left = {}, self.budget
        for image in order:
            if left and len(objects := self.parts[2][image]) <= left:
                added[image], left = objects, left - len(objects)
        return added

    def _model_orders(self) -> dict[str, list[str]]:
        images = self.data.resolve() / self.data_set / "train" / "images"
        write_split(self.parts[1], self.folder / "diagnosed")
        options = {
            "val_dataloader.dataset.ann_file": str(self.folder.resolve() / "diagnosed"),
            "val_dataloader.dataset.data_prefix.img_path": str(images),
        }
        diagnosis, shared = self.folder / "diagnosis", dict(cfg_options=options, say=lambda _: None)
        if not (diagnosis / "diagnosis.json").exists():
            diagnose_checkpoint(*self.start, diagnosis, **shared)
        survey = predict_images(
            *self.start,
            [images / f"{image}.jpg" for image in self.parts[2]],
            self.folder / "predict",
            diagnosis=diagnosis,
            objects=3 * self.budget,  # Picks come best first, so the list need only be long enough.
            **shared,
        )
        entropy = {
            Path(image.path).stem: found.total_entropy @ found.score / (found.score.sum() or 1)
            for image in survey.images
            for found in [image.found]
        }
        return {
            "ours": [Path(survey.images[pick.image].path).stem for pick in survey.picks],
            "entropy": sorted(entropy, key=entropy.__getitem__, reverse=True),
        }

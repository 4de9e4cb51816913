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
from benchmarks.detectors import CACHE, cached
from benchmarks.real.labels import Labels, classes_in, read_split, write_split
from benchmarks.real.training import trained

ITERATIONS = 500
# Training images to start from, to diagnose on, and to pick from.
PARTS = {"sonar": (64, 160, 400), "nwpu": (28, 80, 335)}
TEST_STEP = {"sonar": 2, "nwpu": 1}  # Neighbouring sonar frames are nearly the same.


@dataclass(frozen=True)
class Trial:
    data: Path
    data_set: str
    seed: int

    @property
    def folder(self) -> Path:
        return CACHE / "picks" / f"{self.data_set}-{self.seed}"

    @cached_property
    def parts(self) -> list[Labels]:
        labels = read_split(self.data, self.data_set, "train")
        order = np.random.default_rng(self.seed).permutation(sorted(labels))
        parts = np.split(order, np.cumsum(PARTS[self.data_set]))[:3]
        return [{image: labels[image] for image in part.tolist()} for part in parts]

    @property
    def budget(self) -> int:
        """As many objects again as the start has."""
        return sum(map(len, self.parts[0].values()))

    def result(self, method: str) -> dict[str, float]:
        """``method`` is start, random, entropy or ours."""

        def measure() -> dict[str, float]:
            added = self._within_budget(self._order(method))
            config = Config.fromfile(str((files := self._trained(method, added))[0]))
            config.val_evaluator.type = "SerialDOTAMetric"
            config.update(load_from=str(files[1]), work_dir=str(files[0].parent), log_level="ERROR")
            objects = sum(map(len, added.values()))
            score = Runner.from_cfg(config).val()["dota/mAP"]
            return dict(map=float(score), images=len(added), objects=objects)

        return cached(self.folder / f"{method}.json", measure)

    def _order(self, method: str) -> list[str]:
        if method in ("start", "random"):
            return list(self.parts[2]) if method == "random" else []
        return cached(self.folder / "orders.json", self._model_orders)[method]

    def _within_budget(self, order: Iterable[str]) -> Labels:
        """Go down the list with the true counts, and pass over an image that no longer fits."""
        added, left = {}, self.budget
        for image in order:
            if left and len(objects := self.parts[2][image]) <= left:
                added[image], left = objects, left - len(objects)
        return added

    def _trained(self, method: str, added: Labels) -> tuple[Path, Path]:
        test = read_split(self.data, self.data_set, "val")
        labels = {
            "train": {**self.parts[0], **added},
            "val": dict(list(test.items())[:: TEST_STEP[self.data_set]]),
        }
        images = self.data / self.data_set
        return trained(
            self.folder / method, images, labels, classes_in(test), ITERATIONS, self.seed
        )

    def _model_orders(self) -> dict[str, list[str]]:
        images = self.data.resolve() / self.data_set / "train" / "images"
        write_split(self.parts[1], self.folder / "diagnosed")
        options = {
            "val_dataloader.dataset.ann_file": str(self.folder.resolve() / "diagnosed"),
            "val_dataloader.dataset.data_prefix.img_path": str(images),
        }
        files, diagnosis = self._trained("start", {}), self.folder / "diagnosis"
        shared = dict(cfg_options=options, say=lambda _: None)
        diagnose_checkpoint(*files, diagnosis, **shared)
        survey = predict_images(
            *files,
            [images / f"{image}.jpg" for image in self.parts[2]],
            self.folder / "predict",
            diagnosis=diagnosis,
            objects=3
            * self.budget,  # Picks come best first, so the list only has to be long enough.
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

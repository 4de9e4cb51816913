"""What is planted in each real set, and the trainings that show what each remedy does."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a2e2_mm import Evidence, Settings
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.runtime.loading import load_config, load_model
from benchmarks.detectors import CACHE
from benchmarks.real.labels import SPLITS, Labels, classes_in, deal_again, read_split, share_of
from benchmarks.real.training import trained

FOLDER = CACHE / "verdicts"
SEEDS = (0, 1)
DIAGNOSED = "medium"
SLIP_RATE = 0.2
STARVED_OBJECTS = 4
FROZEN = {"model.backbone.frozen_stages": 3, "optim_wrapper.optimizer.lr": 1.2e-3}


@dataclass(frozen=True)
class Experiment:
    """A set with its plants, which are the same in training and in validation."""

    name: str
    data_set: str
    frozen_backbone: bool = True  # It halves a training's time.
    deal: int = 0  # Above 0, the seed by which the images are dealt into the two splits again.
    twins: str | None = None  # A coin toss gives this class a second name.
    starved: str | None = None  # Only the full share has more than a few objects of it.
    merged: tuple[str, str] | None = None  # These two share one label.
    slipped: tuple[str, str] | None = None  # A fifth of the first has the second's name.

    def folder_of_sets(self, data: Path) -> Path:
        if not self.deal:
            return data
        folder = FOLDER / f"deal-{self.deal}"
        deal_again(data, self.data_set, self.deal, folder)
        return folder

    def planted_name(self, name: str, toss: float) -> str:
        if name == self.twins and toss < 0.5:
            return f"{name}-b"
        if self.merged and name in self.merged:
            return "+".join(self.merged)
        if self.slipped and name == self.slipped[0] and toss < SLIP_RATE:
            return self.slipped[1]
        return name


DEVELOPMENT = (
    Experiment(
        "nwpu-planted",
        "nwpu",
        twins="airplane",
        starved="ship",
        merged=("baseball-diamond", "basketball-court"),
        slipped=("storage-tank", "vehicle"),
    ),
    Experiment("simd", "simd"),
    Experiment("sonar-frozen", "sonar"),
    Experiment(
        "sonar-1",
        "sonar",
        deal=1,
        twins="bottle",
        starved="propeller",
        merged=("can", "hook"),
        slipped=("tire", "drink-carton"),
    ),
    Experiment("simd-1", "simd", deal=1),
    Experiment(
        "nwpu-1",
        "nwpu",
        deal=1,
        twins="storage-tank",
        starved="harbor",
        merged=("ground-track-field", "ship"),
        slipped=("airplane", "tennis-court"),
    ),
    Experiment("nwpu-2", "nwpu", deal=2),
    Experiment("sonar-2", "sonar", frozen_backbone=False, deal=2),
    Experiment(
        "sonar-3",
        "sonar",
        deal=3,
        twins="drink-carton",
        starved="valve",
        merged=("chain", "propeller"),
        slipped=("bottle", "hook"),
    ),
    Experiment(
        "simd-2",
        "simd",
        frozen_backbone=False,
        deal=2,
        twins="boat",
        starved="airliner",
        merged=("chartered", "stairtruck"),
        slipped=("car", "trainer"),
    ),
    Experiment("simd-3", "simd", deal=3),
)
# Each set with plants and without. No rule or threshold may be chosen by looking at these.
HELD_OUT = (
    Experiment(
        "nwpu-4",
        "nwpu",
        deal=4,
        twins="baseball-diamond",
        starved="airplane",
        merged=("bridge", "harbor"),
        slipped=("tennis-court", "ship"),
    ),
    Experiment("nwpu-5", "nwpu", deal=5),
    Experiment(
        "sonar-4",
        "sonar",
        frozen_backbone=False,
        deal=4,
        twins="can",
        starved="chain",
        merged=("shampoo-bottle", "valve"),
        slipped=("drink-carton", "propeller"),
    ),
    Experiment("sonar-5", "sonar", deal=5),
    Experiment(
        "simd-4",
        "simd",
        deal=4,
        twins="car",
        starved="trainer",
        merged=("bus", "propeller"),
        slipped=("airliner", "boat"),
    ),
    Experiment("simd-5", "simd", frozen_backbone=False, deal=5),
)


class Schedule(NamedTuple):
    share: float  # Of the training images.
    iterations: int


# Four times the images get twice the iterations. "long" gets those without the images.
SCHEDULES = {
    "small": Schedule(1 / 16, 600),
    "medium": Schedule(1 / 4, 1200),
    "full": Schedule(1, 2400),
    "long": Schedule(1 / 4, 2400),
}


class Training(NamedTuple):
    experiment: Experiment
    schedule: str
    seed: int

    @property
    def folder(self) -> Path:
        return FOLDER / f"{self.experiment.name}-{self.schedule}-{self.seed}"

    def files(self, data: Path) -> tuple[Path, Path]:
        """The config and the checkpoint, trained on first use."""
        experiment, (share, iterations) = self.experiment, SCHEDULES[self.schedule]
        data = experiment.folder_of_sets(data)
        labels = {split: _planted(experiment, data, split) for split in SPLITS}
        classes = classes_in(*labels.values())
        labels["train"] = share_of(labels["train"], share)
        if experiment.starved and share < 1:
            labels["train"] = _starve(labels["train"], experiment.starved)
        images = data / experiment.data_set
        overrides = FROZEN if experiment.frozen_backbone else {}
        return trained(self.folder, images, labels, classes, iterations, self.seed, overrides)

    def evidence(self, data: Path) -> Evidence:
        """Collected on first use. Only the trainings that are diagnosed need a posterior."""
        path = self.folder / "evidence.npz"
        if not path.exists():
            config_file, checkpoint = self.files(data)
            config = load_config(config_file)
            model, _ = load_model(config, checkpoint, trusted=False)
            settings = Settings(posterior=self.schedule == DIAGNOSED)
            evidence, _ = collect_evidence(config, model, settings)
            evidence.save(path)
        return Evidence.load(path)


TRAININGS = [
    Training(experiment, schedule, seed)
    for experiment in DEVELOPMENT + HELD_OUT
    for seed in SEEDS
    for schedule in SCHEDULES
    if schedule == DIAGNOSED or seed == SEEDS[0]
]


def _planted(experiment: Experiment, data: Path, split: str) -> Labels:
    rng = np.random.default_rng(SPLITS.index(split))
    return {
        image: [o._replace(name=experiment.planted_name(o.name, rng.random())) for o in objects]
        for image, objects in read_split(data, experiment.data_set, split).items()
    }


def _starve(labels: Labels, name: str) -> Labels:
    """Keep whole images of the class, those with fewest of it first, until it has a few objects."""
    counts = {image: Counter(o.name for o in objects)[name] for image, objects in labels.items()}
    order = sorted(counts, key=counts.__getitem__)
    before = np.cumsum([0, *(counts[image] for image in order)])
    return {
        image: labels[image] for image, so_far in zip(order, before) if so_far < STARVED_OBJECTS
    }

"""The families of data sets. Rules are developed on the first group and scored on the second."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Callable

import numpy as np

from a2e2_mm.demo.drawing import Airfield
from benchmarks.known_causes.cases import Cause, Planter

MIXED_GSD = (0.85, 0.85, 0.85, 0.85, 1.28)  # The paper's mix: four to one, 1.51 times apart.


@dataclass(frozen=True)
class Family:
    name: str
    plant: Callable[[Planter], object]
    iterations: int = 700
    label_noise: float = 0.035
    gsds: tuple[float, ...] = (1.0,)
    gsd_given: bool = True
    references: int = 0  # So many of the first classes, which are healthy, are named as such.

    def draw(self, seed: int) -> tuple[Airfield, list[Cause]]:
        planter = Planter(np.random.default_rng([zlib.crc32(self.name.encode()), seed]))
        self.plant(planter)
        airfield = Airfield(tuple(planter.fleets), self.gsds, label_noise=self.label_noise)
        return airfield, planter.causes


# fmt: off
DEVELOPMENT = (
    Family("dev-healthy", lambda p: (
        p.healthy(3), p.rare_but_distinct(30), p.one_size_by_look(150, plain=True))),
    Family("dev-four", lambda p: (
        p.healthy(2), p.starved(5), p.scarce_by_size(30, 0.88, 1.1), p.twins((200, 200)),
        p.mixed(220, 0.75)), references=2),
    Family("dev-weak", lambda p: (
        p.healthy(2), p.mixed_twin(400), p.scarce_by_size(40, 0.93, 0.93), p.starved(6)),
        label_noise=0.055),
    Family("dev-other", lambda p: (
        p.healthy(4), p.catch_all(240), p.one_size_by_look(20, plain=False),
        p.partial_twins(200), p.starved(4)), iterations=800, gsds=(0.9, 1.0, 1.1)),
    Family("dev-unknown-scale", lambda p: (
        p.healthy(2), p.twins((160, 160), expected="withheld"), p.starved(5),
        p.mixed(160, 0.75, expected="withheld")), gsds=MIXED_GSD, gsd_given=False),
    Family("dev-many", lambda p: (
        p.healthy(6, (60, 120)), p.scarce_by_size(25, 0.85, 1.0), p.scarce_by_size(70, 0.88, 1.1),
        p.twins((240, 130), 0.975), p.mixed(180, 0.85), p.mixed_but_harmless(120)),
        iterations=900, gsd_given=False),
    Family("dev-short", lambda p: (
        p.healthy(2), p.scarce_by_size(100, 0.88, 1.1), p.twins((150, 150), 0.975),
        p.one_size_by_look(30, plain=False), p.starved(6)), iterations=450, label_noise=0.02),
)

HELD_OUT = (
    Family("healthy-5", lambda p: (p.healthy(4), p.rare_but_distinct(25)), iterations=600),
    Family("healthy-12", lambda p: (
        p.healthy(8, (70, 160)), p.one_size_by_look(130, plain=True), p.rare_but_distinct(35),
        p.mixed_but_harmless(140)), iterations=800, gsds=(0.9, 1.1)),
    Family("four", lambda p: (
        p.healthy(1), p.starved(6), p.scarce_by_size(30, 0.93, 0.93), p.twins((220, 180)),
        p.mixed(200, 0.78))),
    Family("four-references", lambda p: (
        p.healthy(3), p.starved(4), p.scarce_by_size(45, 0.87, 1.1), p.partial_twins(180),
        p.mixed(240, 0.82)), iterations=800, label_noise=0.045, references=3),
    Family("paper-weak", lambda p: (
        p.healthy(2, (200, 300)), p.mixed_twin(450), p.starved(7),
        p.scarce_by_size(60, 0.86, 1.12)), iterations=800, label_noise=0.055, references=2),
    Family("paper-weak-no-references", lambda p: (
        p.healthy(2), p.mixed_twin(380), p.twins((200, 200), 0.975), p.starved(5)),
        label_noise=0.05),
    Family("catch-all", lambda p: (
        p.healthy(5), p.catch_all(280), p.starved(5), p.scarce_by_size(25, 0.88, 1.05),
        p.twins((170, 170))), iterations=800),
    Family("gsd-mix", lambda p: (
        p.healthy(1), p.twins((180, 180)), p.mixed(200, 0.75), p.starved(5),
        p.one_size_by_look(25, plain=False)), iterations=800, gsds=MIXED_GSD),
    Family("gsd-mix-not-given", lambda p: (
        p.healthy(2), p.twins((180, 140), expected="withheld"), p.starved(4), p.starved(7),
        p.mixed(180, 0.8, expected="withheld")), iterations=800, gsds=MIXED_GSD, gsd_given=False),
    Family("one-gsd-not-given", lambda p: (
        p.healthy(1), p.twins((260, 140), 0.98), p.mixed(200, 0.8),
        p.scarce_by_size(35, 0.87, 1.08), p.starved(6)), gsd_given=False),
    Family("short-schedule", lambda p: (
        p.healthy(1), p.scarce_by_size(90, 0.87, 1.12), p.twins((160, 160)), p.mixed(170, 0.72),
        p.one_size_by_look(22, plain=False)), iterations=500, label_noise=0.02),
    Family("long-schedule", lambda p: (
        p.twins((150, 150)), p.scarce_by_size(20, 0.9, 1.05), p.starved(3), p.mixed(160, 0.8)),
        iterations=1200),
    Family("twenty", lambda p: (
        p.healthy(5, (60, 120)), p.catch_all(200), p.starved(5), p.scarce_by_size(30, 0.92, 0.92),
        p.scarce_by_size(55, 0.86, 1.1), p.twins((150, 150)), p.partial_twins(160),
        p.mixed(160, 0.78), p.one_size_by_look(100, plain=True)),
        iterations=1200, label_noise=0.04),
)
# fmt: on

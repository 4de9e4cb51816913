"""The cases that a family is built from: what each plants, and so which answer is right."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from a2e2_mm.demo.drawing import PAINTS, Airframe, Fleet


@dataclass(frozen=True)
class Cause:
    """Something planted. ``truth.py`` decides whether it took hold."""

    source: str
    classes: tuple[str, ...]
    case: str
    # "named": the verdict must be given. "optional": it, or no remedy, is right.
    # "withheld": the data cannot support it, so only `inconclusive` or nothing is right.
    expected: str = "named"


class Planter:
    """Adds classes to a data set. Unless a case says otherwise, each has a look of its own."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        looks = list(permutations(PAINTS, 2))
        self.looks = [looks[i] for i in rng.permutation(len(looks))]
        self.fleets: list[Fleet] = []
        self.causes: list[Cause] = []

    def healthy(self, classes: int, count: tuple[int, int] = (90, 220)) -> None:
        """Nothing wrong. A class learned this well often has the highest σ²_b."""
        for _ in range(classes):
            self._add([self._airframe()], int(self.rng.integers(*count)))

    def rare_but_distinct(self, count: int) -> None:
        """Expected to be learned well. Should it collapse all the same, saying so is right."""
        name = self._add([self._airframe()], count)
        self.causes.append(Cause("collapsed", (name,), "rare but distinct", "optional"))

    def starved(self, count: int) -> None:
        """A smaller copy of a common type. The very rarest also have a tail of their own."""
        common = self._airframe(large=True)
        self._add([common], 220)
        rare = self._add(
            [self._scaled(self._with_cue(common) if count < 5 else common, 0.85)], count
        )
        self.causes.append(Cause("collapsed", (rare,), "starved"))

    def scarce_by_size(self, count: int, body: float, wing: float) -> None:
        """Two types with one look, which their size or shape could tell apart."""
        first = self._airframe(large=True)
        first = replace(first, wing=first.wing * 0.92)
        second = replace(first, body=first.body * body, wing=first.wing * wing)
        pair = self._add([first], count), self._add([second], count)
        self.causes.append(Cause("contested", pair, "scarce, differing in size"))

    def one_size_by_look(self, count: int, plain: bool) -> None:
        """One size. A plain difference is learned, and a small cue on few objects is not yet."""
        first = self._airframe()
        second = self._airframe() if plain else self._with_cue(first)
        second = replace(second, body=first.body, wing=first.wing)
        pair = self._add([first], count), self._add([second], count)
        case = "one size, told apart by look" if plain else "one size, too scarce to be learned"
        self.causes.append(Cause("contested", pair, case, "optional"))

    def twins(self, counts: tuple[int, int], ratio: float = 1.0, expected: str = "named") -> None:
        """One look and nearly one size. A ratio of 0.975 gives about the paper's BC."""
        first = self._airframe()
        pair = self._add([first], counts[0]), self._add([self._scaled(first, ratio)], counts[1])
        self.causes.append(Cause("affinity", pair, "twins", expected))

    def partial_twins(self, count: int) -> None:
        """One size, and two in five of each class look the same, so a fifth must be confused."""
        shared = self._airframe()
        own = [replace(self._airframe(), body=shared.body, wing=shared.wing) for _ in range(2)]
        pair = tuple(self._add([look] * 3 + [shared] * 2, count) for look in own)
        self.causes.append(Cause("affinity", pair, "partial twins"))

    def mixed(self, count: int, ratio: float, expected: str = "named") -> None:
        """One label for two types of different length. The shorter is another class's double."""
        long = self._airframe(large=True)
        short = replace(self._airframe(), body=long.body * ratio, wing=long.wing)
        name = self._add([long, short], count)
        self._add([short], count * 3 // 4)
        self.causes.append(Cause("heterogeneity", (name,), "mixed", expected))

    def mixed_but_harmless(self, count: int) -> None:
        """Two lengths under one label, with a look that no other class has."""
        long = self._airframe(large=True)
        name = self._add([long, replace(long, body=long.body * 0.8)], count)
        self.causes.append(Cause("heterogeneity", (name,), "mixed but harmless", "optional"))

    def mixed_twin(self, count: int) -> None:
        """Two causes on one class, as weak as the paper's A330: lengths 8% apart, and a twin."""
        twin = self._airframe()
        name = self._add([replace(twin, body=twin.body * k) for k in (0.96, 1.04)], count)
        self.causes.append(Cause("heterogeneity", (name,), "mixed twin"))
        self.causes.append(Cause("affinity", (name, self._add([twin], count)), "mixed twin"))

    def catch_all(self, count: int) -> None:
        """An "other" class: four types of its own, and doubles of the first three classes."""
        doubles = [fleet.airframes[0] for fleet in self.fleets[:3]]
        name = self._add(doubles + [self._airframe() for _ in range(4)], count, "other")
        self.causes.append(Cause("heterogeneity", (name,), "catch-all"))

    def _add(self, airframes: list[Airframe], count: int, name: str | None = None) -> str:
        name = name or f"type{len(self.fleets):02d}"
        self.fleets.append(Fleet(name, tuple(airframes), count, int(np.clip(count // 2, 40, 120))))
        return name

    def _airframe(self, large: bool = False) -> Airframe:
        body = self.rng.uniform(32 if large else 24, 37)
        return Airframe(body, body * self.rng.uniform(0.8, 1.05), *self.looks.pop())

    def _with_cue(self, airframe: Airframe) -> Airframe:
        unused = sorted(set(PAINTS) - {airframe.fuselage_paint, airframe.wing_paint})
        return replace(airframe, tail_paint=str(self.rng.choice(unused)))

    @staticmethod
    def _scaled(airframe: Airframe, ratio: float) -> Airframe:
        return replace(airframe, body=airframe.body * ratio, wing=airframe.wing * ratio)

"""Every choice that a user can make about a diagnosis, shared by the hook and the commands."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Mapping, Union

from a2e2_mm.errors import A2E2Error

Axes = Literal["body-wing", "long-short"]
PathLike = Union[str, "os.PathLike[str]"]
GsdSource = Union[float, PathLike, Mapping[str, float], None]

# These shape the posterior and the evidence, so changing one takes the model.
MODEL_SETTINGS = ("posterior", "prior_precision", "num_samples", "max_fit_images", "seed")


@dataclass(frozen=True)
class Settings:
    """See docs/reference.md for what each one does."""

    gsd: GsdSource = None
    reference_classes: tuple[str, ...] = ()
    axes: Axes | None = None
    score_threshold: float = 0.3
    iou_threshold: float = 0.5
    min_confusion: float = 0.05
    max_pair_tags: int = 20
    posterior: bool = True
    prior_precision: float | None = None
    num_samples: int = 16
    max_fit_images: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        names = self.reference_classes or ()
        names = (names,) if isinstance(names, str) else tuple(map(str, names))
        object.__setattr__(self, "reference_classes", names)
        if isinstance(self.gsd, os.PathLike):
            object.__setattr__(self, "gsd", os.fspath(self.gsd))

        known_axes = self.axes in (None, "body-wing", "long-short")
        self._require("axes", known_axes, "'body-wing' or 'long-short'")
        for name in ("score_threshold", "iou_threshold", "min_confusion"):
            share = getattr(self, name)
            self._require(name, isinstance(share, Real) and 0 < float(share) < 1, "between 0 and 1")
        for name, least, most in (
            ("num_samples", 2, 1024),
            ("max_fit_images", 1, 10**9),
            ("max_pair_tags", 0, 10**9),
            ("seed", 0, 2**32 - 1),
        ):
            count = getattr(self, name)
            valid = isinstance(count, Integral) and least <= int(count) <= most
            self._require(name, valid, f"a whole number from {least} to {most}")
        prior = self.prior_precision
        valid = prior is None or (isinstance(prior, Real) and 0 < prior < float("inf"))
        self._require("prior_precision", valid, "above 0")

    def _require(self, name: str, holds: bool, allowed: str) -> None:
        if not holds:
            raise A2E2Error(f"{name} must be {allowed}, not {getattr(self, name)!r}.")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Settings:
        known = [field.name for field in fields(cls)]
        for name in options:
            if name not in known:
                raise A2E2Error(f"There is no setting {name!r}. Choose from {', '.join(known)}.")
        return cls(**options)

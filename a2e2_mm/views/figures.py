"""The paper's figures, drawn from the user's data."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from a2e2_mm.diagnosis.paper_checks import density
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views.canvas import (
    GREY,
    ORANGE,
    PALETTE,
    PURPLE,
    figure_style,
    new_figure,
    save_figure,
)

FIGURES = ("quadrants", "sizes", "densities", "excess_cv", "bc_against_mi", "confusion")
WIDTH = 10.5  # Inches.
MAX_CLASSES_SHOWN = 20
MAX_DENSITIES = 7
MAX_POINTS = 150  # Of each class, in a scatter.
MAX_NAME = 22
PAIR_LOOKS = {
    None: dict(color=GREY, marker="o"),
    "affinity": dict(color=ORANGE, marker="s"),
    "contested": dict(color=PURPLE, marker="D"),
}


def save_figures(diagnosis: Diagnosis, folder: Path) -> list[str]:
    """Write each figure that the evidence allows as PNG and PDF, and return their names."""
    folder.mkdir()
    names = []
    with figure_style():
        for name, figure in _Painter(diagnosis).figures():
            save_figure(figure, folder / name)
            names.append(name)
    return names


class _Painter:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis, self.measurements = diagnosis, diagnosis.measurements
        classes = self.measurements.classes
        self.names = [n if len(n) <= MAX_NAME else n[: MAX_NAME - 1] + "…" for n in classes]
        judged = [classes.index(name) for v in diagnosis.verdicts for name in v.classes]
        by_count = np.argsort([-row.count for row in diagnosis.classes], kind="stable").tolist()
        self.by_interest = list(dict.fromkeys([*judged, *by_count]))
        self.shown = sorted(self.by_interest[:MAX_CLASSES_SHOWN])
        self.shown_names = [self.names[label] for label in self.shown]
        self.axis_names = self.measurements.sizes.axis_names

    def figures(self) -> Iterator[tuple[str, Figure]]:
        yield "quadrants", self.quadrants()
        if len(self.measurements.sizes.label):
            yield "sizes", self.sizes()
            yield "densities", self.densities()
        if np.isfinite(self.diagnosis.geometry.noise_floor).all():
            yield "excess_cv", self.excess_cv()
        if any(np.isfinite(pair.bc + pair.mi) for pair in self.diagnosis.pairs):
            yield "bc_against_mi", self.bc_against_mi()
        if self.measurements.outcomes:
            yield "confusion", self.confusion(self.measurements.outcomes.confusion.matrix)

    def _say_if_partial(self, figure: Figure, limit: int = MAX_CLASSES_SHOWN) -> None:
        if limit < len(self.names):
            which = "those with verdicts, then the largest"
            figure.suptitle(f"{limit} of {len(self.names)} classes: {which}", color=GREY)

    def quadrants(self) -> Figure:
        height = 5.5 + 0.22 * len(self.shown)
        figure, panels = new_figure(WIDTH, height, 2, 2, width_ratios=(1, 1.25))
        (mixed, alike), (starved, disputed) = panels
        self._say_if_partial(figure)
        shapes = self.measurements.labelled
        rows = np.arange(len(self.shown))

        self._class_axis(mixed, "Heterogeneity: size spread over the noise floor (excess CV)")
        excess = shapes.dispersion.excess[0, self.shown]
        for side, (shift, colour) in enumerate(((-0.19, ORANGE), (0.19, "#f4b183"))):
            mixed.barh(
                rows + shift, excess[:, side], 0.38, color=colour, label=self.axis_names[side]
            )
        mixed.axvline(0, color="black", linewidth=0.6)
        mixed.legend()
        self._triangle(alike, "Affinity: size overlap (BC)", shapes.bc[0], "Oranges", 1)

        title = "Collapsed: how unsettled the class's bias is (σ²_b)"
        if biases := self.measurements.biases:
            self._class_axis(starved, title)
            starved.barh(rows, biases.variance[0, self.shown], 0.7, color=PURPLE)
        else:
            self._absent(starved, title)
        title = "Contested: disagreement (MI, nats)"
        if contest := self.measurements.contest:
            self._triangle(disputed, title, contest.mi[0], "Purples", None)
            a, b = np.nonzero(np.triu((contest.tier != "valid")[np.ix_(self.shown, self.shown)], 1))
            if len(a):
                disputed.plot(
                    b + 0.33, a - 0.33, ".", color=ORANGE, label="a class that never wins"
                )
                disputed.legend(loc="lower left")
        else:
            self._absent(disputed, title)
        return figure

    def _class_axis(self, axes: Any, title: str) -> None:
        axes.set_title(title)
        axes.set_yticks(range(len(self.shown)), self.shown_names)
        axes.set_ylim(len(self.shown) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4))

    @staticmethod
    def _absent(axes: Any, title: str) -> None:
        axes.set_title(title)
        axes.set_axis_off()
        axes.text(0.5, 0.5, "not measured: it needs a posterior", ha="center", color=GREY)

    def _triangle(
        self, axes: Any, title: str, values: Any, colours: str, top: float | None
    ) -> None:
        values = values[np.ix_(self.shown, self.shown)].copy()
        values[np.tril_indices(len(values))] = np.nan
        top = top or max(np.nan_to_num(values).max(), 1e-3)
        image = axes.imshow(values, cmap=colours, vmin=0, vmax=top, aspect="auto")
        axes.figure.colorbar(image, ax=axes, shrink=0.7, ticks=MaxNLocator(4))
        self._class_axis(axes, title)
        axes.set_xticks(
            range(len(values)), self.shown_names, rotation=60, ha="right", rotation_mode="anchor"
        )
        for a, b in np.argwhere(values >= top / 4) if len(values) <= 12 else ():
            colour = "white" if values[a, b] > 0.6 * top else "black"
            axes.text(b, a, f"{values[a, b]:.2f}", ha="center", va="center", color=colour, size=8)

    def sizes(self) -> Figure:
        figure, axes = new_figure(WIDTH, 6)
        self._say_if_partial(figure)
        sizes, gaussians = self.measurements.sizes, self.measurements.labelled.gaussians
        for rank, label in enumerate(self.by_interest[:MAX_CLASSES_SHOWN]):
            colour, turn = PALETTE[rank % len(PALETTE)], rank // len(PALETTE)
            points = sizes.sides[sizes.label == label]
            if not len(points):
                continue
            x, y = points[:: len(points) // MAX_POINTS + 1].T
            axes.plot(
                x, y, "os^"[turn], color=colour, ms=2.5, mew=0, alpha=0.55, label=self.names[label]
            )
            if np.isfinite(covariance := gaussians.covariance[0, label]).all():
                variances, directions = np.linalg.eigh(covariance)
                width, height = 4 * np.sqrt(np.abs(variances))
                angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
                outline = dict(
                    angle=angle, fill=False, color=colour, linestyle=("-", "--", ":")[turn]
                )
                axes.add_patch(Ellipse(gaussians.mean[0, label], width, height, **outline))
        axes.set_xlabel(f"{self.axis_names[0]} ({sizes.unit})")
        axes.set_ylabel(f"{self.axis_names[1]} ({sizes.unit})")
        legend = figure.legend(*_entries(axes), loc="center right", markerscale=3)
        _make_room(figure, legend)
        return figure

    def excess_cv(self) -> Figure:
        height = 1.3 + 0.24 * len(self.shown)
        figure, panels = new_figure(WIDTH, height, 1, 2, sharex=True, sharey=True)
        self._say_if_partial(figure)
        for side, axes in enumerate(panels):
            floor = self.diagnosis.geometry.noise_floor[side]
            self._class_axis(axes, f"{self.axis_names[side]}: CV less the floor of {floor:.3f}")
            rows = [self.diagnosis.classes[label] for label in self.shown]
            bounds = np.array(
                [r.intervals.get("excess_cv", np.full((2, 2), np.nan))[side] for r in rows]
            )
            axes.axvline(0, color=GREY, linewidth=0.8)
            axes.hlines(range(len(rows)), *bounds.T, color=ORANGE)
            axes.plot(
                [row.excess_cv[side] for row in rows], range(len(rows)), "o", color=ORANGE, ms=4
            )
        return figure

    def densities(self) -> Figure:
        figure, panels = new_figure(WIDTH, 3.4, 1, 2)
        self._say_if_partial(figure, MAX_DENSITIES)
        sizes = self.measurements.sizes
        labels = [label for label in self.by_interest if self.diagnosis.classes[label].count]
        for side, axes in enumerate(panels):
            for label, colour in zip(labels[:MAX_DENSITIES], PALETTE):
                grid, curve = density(sizes.sides[sizes.label == label, side])
                axes.plot(grid, curve / curve.max(), color=colour, label=self.names[label])
            axes.set(xlabel=f"{self.axis_names[side]} ({sizes.unit})", yticks=[])
        panels[0].set_ylabel("density, scaled to its peak")
        _make_room(figure, figure.legend(*_entries(panels[0]), loc="center right"))
        return figure

    def bc_against_mi(self) -> Figure:
        figure, axes = new_figure(WIDTH, 4.5)
        pairs = self.diagnosis.pairs
        source = {verdict.classes: verdict.source for verdict in self.diagnosis.prescribed}
        most = max(1, *(pair.errors for pair in pairs))
        for kind, look in PAIR_LOOKS.items():
            points = [
                (p.bc, p.mi, 8 + 220 * p.errors / most)
                for p in pairs
                if source.get((p.a, p.b)) == kind
            ]
            if points:
                axes.scatter(*zip(*points), alpha=0.6, lw=0, label=kind or "other pairs", **look)
        named: list[tuple[float, float]] = []
        line_height = 0.05 * np.nanmax([pair.mi for pair in pairs])
        for pair in sorted(pairs, key=lambda pair: -pair.errors)[:8]:
            crowded = any(
                abs(pair.bc - x) < 0.3 and abs(pair.mi - y) < line_height for x, y in named
            )
            if pair.errors and np.isfinite(pair.bc + pair.mi) and not crowded:
                named.append((pair.bc, pair.mi))
                a, b = (
                    self.names[self.measurements.classes.index(name)] for name in (pair.a, pair.b)
                )
                side = "right" if pair.bc > 0.6 else "left"
                place = dict(xytext=(0, 9), textcoords="offset points", ha=side, size=8)
                axes.annotate(f"{a} – {b}", (pair.bc, pair.mi), **place)
        axes.set(xlabel="size overlap (BC)", ylabel="disagreement (MI, nats)", xlim=(-0.04, 1.04))
        axes.margins(y=0.12)
        key = dict(loc="center right", title="area: errors", labelspacing=1.3)
        _make_room(figure, figure.legend(*_entries(axes), **key))
        return figure

    def confusion(self, matrix: np.ndarray) -> Figure:
        side = float(np.clip(3.5 + 0.33 * len(matrix), 5, 13))
        figure, axes = new_figure(side + 0.6, side)
        shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, ax=axes, shrink=0.5, label="share of the row")
        size, ticks = min(9, 480 / len(matrix)), range(len(matrix))
        axes.set_yticks(ticks, [*self.names, "background"], size=size)
        axes.set_xticks(ticks, [*self.names, "missed"], rotation=90, size=size)
        axes.set(xlabel="taken for", ylabel="true class")
        for a, b in np.argwhere((matrix > 0) & ((shares >= 0.05) | (len(matrix) <= 21))):
            colour = "white" if shares[a, b] > 0.55 else "black"
            style = dict(ha="center", va="center", color=colour, size=min(8, 330 / len(matrix)))
            axes.text(b, a, matrix[a, b], in_layout=False, **style)
        return figure


def _entries(axes: Any) -> tuple[list[Any], list[str]]:
    """Matplotlib's own lookup would drop a class whose name starts with an underscore."""
    artists = [
        a for a in (*axes.lines, *axes.collections) if not a.get_label().startswith("_child")
    ]
    return artists, [f" {artist.get_label()}" for artist in artists]


def _make_room(figure: Figure, legend: Any) -> None:
    longest = max((len(text.get_text()) for text in legend.get_texts()), default=0)
    figure.get_layout_engine().set(rect=(0, 0, 0.94 - 0.0075 * longest, 1))

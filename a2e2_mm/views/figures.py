"""The losses and the paper's figures, drawn from the user's data."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from a2e2_mm.diagnosis.forecast import Forecast, Outlook
from a2e2_mm.diagnosis.paper_checks import density
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views.canvas import (
    GREY,
    ORANGE,
    PALETTE,
    PURPLE,
    figure_style,
    inches_for,
    placed_figure,
    save_figure,
    short_name,
)

FIGURES = {
    "losses": "The mAP that fixing each kind of error would gain. Each is an upper bound, and "
    "they do not add up.",
    "learning_curves": "The forecast for the mAP, with its 90% interval, and for the AP of the "
    "classes that would gain most.",
    "quadrants": "The paper's four sources. On the left is each class, and on the right each pair. "
    "More data cannot reduce the orange ones (excess CV and BC), and can reduce the purple ones "
    "(σ²_b and MI).",
    "sizes": "The sizes of each class, with an ellipse at two standard deviations. Size cannot "
    "separate classes whose ellipses lie on each other.",
    "densities": "The distribution of each side. Two peaks suggest two types in one class.",
    "excess_cv": "The excess CV of each class, with 95% intervals. A value above zero is "
    "consistent with several types in the class. A value at or below zero shows nothing.",
    "bc_against_mi": "Each pair of classes by BC and MI. The area of a mark shows the pair's "
    "errors. Pairs of one size lie to the right, and pairs that need more data lie high.",
    "confusion": "The confusion matrix. A darker cell holds a larger share of its row.",
}
WIDTH = 10.5  # Inches, as is every place in a figure.
MAX_CLASSES_SHOWN = 20
MAX_DENSITIES = 7
MAX_POINTS = 150  # Of each class, in a scatter.
PAIR_LOOKS = {
    "other pairs": dict(color=GREY, marker="o"),
    "affinity": dict(color=ORANGE, marker="s"),
    "contested": dict(color=PURPLE, marker="D"),
    "mislabelled": dict(color=PALETTE[2], marker="^"),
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
        self.names = list(map(short_name, classes))
        judged = [classes.index(name) for v in diagnosis.verdicts for name in v.classes]
        by_count = np.argsort([-row.count for row in diagnosis.classes], kind="stable").tolist()
        self.by_interest = list(dict.fromkeys([*judged, *by_count]))
        self.shown = sorted(self.by_interest[:MAX_CLASSES_SHOWN])
        self.shown_names = [self.names[label] for label in self.shown]
        self.margin = 0.25 + inches_for(self.names)
        self.axis_names = self.measurements.sizes.axis_names

    def figures(self) -> Iterator[tuple[str, Figure]]:
        if self.diagnosis.losses:
            yield "losses", self.losses()
        if self.diagnosis.forecast:
            yield "learning_curves", self.learning_curves(self.diagnosis.forecast)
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
            text = f"{limit} of {len(self.names)} classes: those with verdicts, then the largest"
            figure.text(0.005, 1 - 0.04 / figure.get_figheight(), text, va="top", color=GREY)

    def losses(self) -> Figure:
        losses = self.diagnosis.losses
        figure, (axes,) = placed_figure(6, 2.2, (1.4, 0.45, 5.4, 2.1))
        bars = axes.barh(range(len(losses)), [loss.map_gain for loss in losses], color=PALETTE[0])
        axes.bar_label(bars, fmt="%.3f", padding=3)
        _name_rows(axes, [loss.kind for loss in losses])
        _name_axes(axes, "mAP gained by fixing it")
        return figure

    def learning_curves(self, forecast: Forecast) -> Figure:
        right = WIDTH - 0.6 - self.margin
        places = (0.8, 0.5, right / 2, 3.2), (right / 2 + 0.8, 0.5, right, 3.2)
        figure, (whole, each) = placed_figure(WIDTH, 3.4, *places)

        def curve(outlook: Outlook) -> np.ndarray:
            """Times the data, the value, and the ends of its interval."""
            points = [(1, 0, 0, 0), *((g.times, g.ap_gain, *g.interval) for g in outlook.gains)]
            return np.add(points, (0, *[outlook.ap] * 3)).T

        times, value, low, high = curve(forecast.total)
        whole.fill_between(times, low, high, color=PALETTE[0], alpha=0.15, lw=0)
        whole.plot(times, value, "o-", color=PALETTE[0], ms=4)
        gaining = sorted(forecast.classes, key=lambda o: -np.nan_to_num(o.gains[-1].ap_gain))
        for outlook, colour in zip(gaining, PALETTE):
            name = short_name(outlook.classes[0])
            each.plot(*curve(outlook)[:2], "o-", color=colour, ms=3, label=name)
        _name_axes(whole, "times the training data", "mAP")
        _name_axes(each, "times the training data", "AP")
        _legend(figure, each.lines)
        return figure

    def quadrants(self) -> Figure:
        tall, slant = 1.8 + 0.11 * len(self.shown), 0.15 + 0.87 * self.margin
        row = slant + tall + 0.35
        columns = (self.margin, 4.4), (4.7 + self.margin, WIDTH - 0.85)
        panels = [(x, y + slant, right, y + slant + tall) for y in (row, 0) for x, right in columns]
        figure, (mixed, alike, starved, disputed) = placed_figure(WIDTH, 2 * row + 0.15, *panels)
        self._say_if_partial(figure)
        shapes, rows = self.measurements.labelled, np.arange(len(self.shown))

        mixed.set_title("Heterogeneity: excess CV")
        _name_rows(mixed, self.shown_names)
        excess = np.array([self.diagnosis.classes[label].excess_cv for label in self.shown])
        for side, (shift, colour) in enumerate(((-0.19, ORANGE), (0.19, "#f4b183"))):
            look = dict(color=colour, label=self.axis_names[side])
            mixed.barh(rows + shift, excess[:, side], 0.38, **look)
        mixed.axvline(0, color="black", linewidth=0.6)
        mixed.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncol=2)
        alike.set_title("Affinity: overlap in size (BC)")
        self._triangle(alike, shapes.bc[0], "Oranges", 1)

        starved.set_title("Collapsed: variance of the class's bias (σ²_b)")
        if self.measurements.biases:
            _name_rows(starved, self.shown_names)
            variance = [self.diagnosis.classes[label].bias_variance for label in self.shown]
            starved.barh(rows, variance, 0.7, color=PURPLE)
        else:
            _say_not_measured(starved)
        disputed.set_title("Contested: mutual information (MI, nats)")
        if contest := self.measurements.contest:
            self._triangle(disputed, contest.mi[0], "Purples", None)
            a, b = np.nonzero(np.triu((contest.tier != "valid")[np.ix_(self.shown, self.shown)], 1))
            if len(a):
                label = "one class is never predicted"
                disputed.plot(b + 0.33, a - 0.33, ".", color=ORANGE, label=label)
                disputed.legend(loc="lower left")
        else:
            _say_not_measured(disputed)
        return figure

    def _triangle(self, axes: Any, values: Any, colours: str, top: float | None) -> None:
        values = values[np.ix_(self.shown, self.shown)].copy()
        values[np.tril_indices(len(values))] = np.nan
        top = top or max(np.nan_to_num(values).max(), 1e-3)
        image = axes.imshow(
            values, cmap=colours, vmin=0, vmax=top, aspect="auto", interpolation="none"
        )
        _, bottom, _, height = axes.get_position().bounds
        scale = axes.figure.add_axes((1 - 0.7 / WIDTH, bottom, 0.12 / WIDTH, height))
        axes.figure.colorbar(image, scale, ticks=MaxNLocator(3))
        _name_rows(axes, self.shown_names)
        _name_columns(axes, self.shown_names, rotation=60)
        for a, b in np.argwhere(values >= top / 4) if len(values) <= 12 else ():
            colour = "white" if values[a, b] > 0.6 * top else "black"
            axes.text(b, a, f"{values[a, b]:.2f}", ha="center", va="center", color=colour, size=8)

    def sizes(self) -> Figure:
        figure, (axes,) = placed_figure(WIDTH, 6, (0.8, 0.5, WIDTH - 0.6 - self.margin, 5.75))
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
        _name_axes(axes, *(f"{name} ({sizes.unit})" for name in self.axis_names))
        _legend(figure, axes.lines, markerscale=3)
        return figure

    def excess_cv(self) -> Figure:
        height, middle = 0.85 + 0.24 * len(self.shown), (WIDTH + self.margin) / 2
        columns = (self.margin, middle - 0.3), (middle + 0.1, WIDTH - 0.2)
        places = ((left, 0.35, right, height - 0.5) for left, right in columns)
        figure, panels = placed_figure(WIDTH, height, *places)
        panels[1].sharex(panels[0])
        self._say_if_partial(figure)
        rows = [self.diagnosis.classes[label] for label in self.shown]
        bounds = np.array([r.intervals.get("excess_cv", np.full((2, 2), np.nan)) for r in rows])
        for side, axes in enumerate(panels):
            floor = self.diagnosis.geometry.noise_floor[side]
            axes.set_title(f"{self.axis_names[side]}: CV minus the noise floor of {floor:.3f}")
            axes.axvline(0, color=GREY, linewidth=0.8)
            axes.hlines(range(len(rows)), *bounds[:, side].T, color=ORANGE)
            excess = [row.excess_cv[side] for row in rows]
            axes.plot(excess, range(len(rows)), "o", color=ORANGE, ms=4)
            _name_rows(axes, [""] * len(rows) if side else self.shown_names)
        return figure

    def densities(self) -> Figure:
        right = WIDTH - 0.6 - self.margin
        places = (0.4, 0.5, right / 2, 3.15), (right / 2 + 0.4, 0.5, right, 3.15)
        figure, panels = placed_figure(WIDTH, 3.4, *places)
        self._say_if_partial(figure, MAX_DENSITIES)
        sizes = self.measurements.sizes
        labels = [label for label in self.by_interest if self.diagnosis.classes[label].count]
        for side, axes in enumerate(panels):
            for label, colour in zip(labels[:MAX_DENSITIES], PALETTE):
                grid, curve = density(sizes.sides[sizes.label == label, side])
                axes.plot(grid, curve / curve.max(), color=colour, label=self.names[label])
            _name_axes(axes, f"{self.axis_names[side]} ({sizes.unit})")
            axes.set_yticks([])
        panels[0].set_ylabel("density, scaled to its peak")
        _legend(figure, panels[0].lines)
        return figure

    def bc_against_mi(self) -> Figure:
        figure, (axes,) = placed_figure(WIDTH, 4.5, (0.8, 0.5, WIDTH - 1.6, 4.4))
        pairs = self.diagnosis.pairs
        sources = {v.classes: v.source for v in self.diagnosis.verdicts if v.source in PAIR_LOOKS}
        most = max(1, *(pair.errors for pair in pairs))
        for kind, look in PAIR_LOOKS.items():
            points = [
                (p.bc, p.mi, 8 + 220 * p.errors / most)
                for p in pairs
                if sources.get((p.a, p.b), "other pairs") == kind
            ]
            if points:
                axes.scatter(*zip(*points), alpha=0.6, lw=0, label=kind, **look)
        named: list[tuple[float, float]] = []
        line_height = 0.05 * np.nanmax([pair.mi for pair in pairs])
        for pair in sorted(pairs, key=lambda pair: -pair.errors)[:8]:
            crowded = any(
                abs(pair.bc - x) < 0.3 and abs(pair.mi - y) < line_height for x, y in named
            )
            if pair.errors and np.isfinite(pair.bc + pair.mi) and not crowded:
                named.append((pair.bc, pair.mi))
                side = "right" if pair.bc > 0.6 else "left"
                place = dict(xytext=(0, 9), textcoords="offset points", ha=side, size=8)
                text = f"{short_name(pair.a)} – {short_name(pair.b)}"
                axes.annotate(text, (pair.bc, pair.mi), **place)
        _name_axes(axes, "overlap in size (BC)", "mutual information (MI, nats)")
        axes.set_xlim(-0.04, 1.04)
        axes.margins(y=0.12)
        _legend(figure, axes.collections, title="area: errors", labelspacing=1.3)
        return figure

    def confusion(self, matrix: np.ndarray) -> Figure:
        side, size = float(np.clip(2.5 + 0.3 * len(matrix), 4, 11)), min(9, 480 / len(matrix))
        margin = 0.3 + max(self.margin, 1) * size / 9
        end = margin + side
        figure, (axes,) = placed_figure(end + 0.1, end + 0.1, (margin, margin, end, end))
        shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
        _name_rows(axes, [*self.names, "background"], size=size)
        _name_columns(axes, [*self.names, "missed"], rotation=90, size=size)
        middle, edge = (margin + side / 2) / (end + 0.1), 0.15 / end
        figure.text(middle, edge, "detected as", ha="center", va="center")
        figure.text(edge, middle, "ground truth", ha="center", va="center", rotation=90)
        for a, b in np.argwhere((matrix > 0) & ((shares >= 0.05) | (len(matrix) <= 21))):
            colour = "white" if shares[a, b] > 0.55 else "black"
            style = dict(ha="center", va="center", color=colour, size=min(8, 330 / len(matrix)))
            axes.text(b, a, matrix[a, b], **style)
        return figure


# Names are plain texts and axis labels have fixed places, since ticks are slow to make and measure.
def _name_rows(axes: Any, names: Sequence[str], **look: Any) -> None:
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.yaxis.set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    place = axes.get_yaxis_transform()
    for row, name in enumerate(names):
        axes.text(0, row, f"{name}  ", transform=place, ha="right", va="center", **look)


def _name_columns(axes: Any, names: Sequence[str], **look: Any) -> None:
    axes.xaxis.set_visible(False)
    look.update(transform=axes.get_xaxis_transform(), rotation_mode="anchor")
    for column, name in enumerate(names):
        axes.text(column, 0, f"{name}  ", ha="right", va="center", **look)


def _name_axes(axes: Any, x: str, y: str = "") -> None:
    width, height = axes.get_position().size * axes.figure.get_size_inches()
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    if y:
        axes.yaxis.set_label_coords(-0.6 / width, 0.5)
    axes.locator_params(nbins=5)


def _say_not_measured(axes: Any) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, "not measured: it needs a posterior", ha="center", color=GREY)


def _legend(figure: Figure, artists: Sequence[Any], **look: Any) -> None:
    """Matplotlib would drop a class whose name starts with an underscore."""
    names = [f" {artist.get_label()}" for artist in artists]
    figure.legend(list(artists), names, loc="center right", **look)

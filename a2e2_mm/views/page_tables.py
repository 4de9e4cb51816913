"""The report's tables, as the columns and rows that the page's ``table`` macro takes."""

from __future__ import annotations

from typing import Any, Collection, Iterable, List, Tuple

from a2e2_mm.diagnosis.forecast import Forecast, Outlook
from a2e2_mm.diagnosis.result import ClassRow, Diagnosis, PairRow
from a2e2_mm.views.formatting import (
    FORECAST_TIMES,
    band_name,
    case_name,
    gain,
    number,
    outlook_gain,
    source_label,
)
from a2e2_mm.views.glossary import LOSSES
from a2e2_mm.views.groups import pair_keys

Table = Tuple[List[Any], List[List[Any]]]
GAIN = "mAP gain", "What the mAP would gain if these errors were fixed. It is an upper bound."
ERRORS = "errors", "False positives of any score, and missed objects."
CONFUSED = "errors", "How often either class is detected as the other, at the score threshold."
SECOND = "second detections", "How often one object is detected twice, once as each class."


def page_tables(diagnosis: Diagnosis, groups: Collection[str]) -> dict[str, Table]:
    """``groups`` are the keys that a count can link to."""
    tables = _Tables(diagnosis, groups)
    return {
        "verdicts": tables.verdicts(),
        "losses": tables.losses(),
        "losses-by-class": tables.losses_by_class(),
        "location": tables.location(),
        "shapes": tables.shapes(),
        "classes": tables.classes(),
        "sizes": tables.sizes(),
        "pairs": tables.pairs(),
        "checks": tables.checks(),
        "modality": tables.modality(),
        **(tables.forecast(diagnosis.forecast) if diagnosis.forecast else {}),
    }


class _Tables:
    def __init__(self, diagnosis: Diagnosis, groups: Collection[str]) -> None:
        self.diagnosis, self.groups = diagnosis, groups
        self.label_of = {row.name: label for label, row in enumerate(diagnosis.classes)}

    def link(self, value: Any, keys: Iterable[str], **cell: Any) -> Any:
        if present := [key for key in keys if key in self.groups]:
            cell["href"] = f"#objects?of={','.join(present)}"
        return {"value": value, **cell} if cell else value

    def class_link(self, name: str) -> Any:
        label = self.label_of[name]
        keys = [f"loss-{kind}-{label}" for kind in LOSSES]
        return self.link(name, [*keys, f"cell-{label}-{label}", f"train-{label}"])

    def verdicts(self) -> Table:
        at_stake = "errors", "The errors that the verdict is about, at the score threshold."
        rows = []
        for at, verdict in enumerate(self.diagnosis.verdicts, 1):
            href = f"#verdict-{at}"
            rows.append(
                [
                    {"value": case_name(verdict), "href": href},
                    source_label(verdict),
                    _gain(verdict.map_gain),
                    {"value": verdict.errors_at_stake, "href": href}
                    if self.diagnosis.losses
                    else None,
                    verdict.remedy,
                ]
            )
        return ["case", "source", GAIN, at_stake, "what to do"], rows

    def losses(self) -> Table:
        rows = [
            [
                LOSSES[loss.kind].name,
                self.link(loss.errors, [f"loss-{loss.kind}"]),
                _gain(loss.map_gain),
                LOSSES[loss.kind].meaning,
            ]
            for loss in self.diagnosis.losses
        ]
        return ["kind of error", ERRORS, GAIN, "meaning"], rows

    def losses_by_class(self) -> Table:
        losses, rows = self.diagnosis.losses, []
        for parts in zip(*(loss.by_class for loss in losses)):
            label = self.label_of[parts[0].name]
            row = [self.class_link(parts[0].name), _measured(self.diagnosis.classes[label], "ap")]
            for loss, part in zip(losses, parts):
                text = f"{gain(part.ap_gain)} ({part.errors:,})" if part.errors else "–"
                row.append(self.link(part.ap_gain, [f"loss-{loss.kind}-{label}"], text=text))
            rows.append(row)
        return ["class", "AP", *(LOSSES[loss.kind][:2] for loss in losses)], rows

    def location(self) -> Table:
        rows = [
            [part.cause, self.link(part.errors, [f"cause-{part.cause}"]), _gain(part.map_gain)]
            for loss in self.diagnosis.losses
            for part in loss.by_cause
        ]
        return ["what is most wrong", ERRORS, GAIN], rows

    def shapes(self) -> Table:
        rows = [
            [
                band_name(band),
                band.objects,
                band.found,
                self.link(band.errors, [f"{band.by}-{band.band}"]),
                _gain(band.map_gain),
            ]
            for band in self.diagnosis.losses_by_shape
        ]
        found = "found", "The objects that have a correct detection, at any score."
        return ["shape", "objects", found, ERRORS, GAIN], rows

    def classes(self) -> Table:
        rows, last = [], len(self.label_of)
        for at, row in enumerate(self.diagnosis.classes):
            evaluated = f"cell-{at}-{at}", f"taken-{at}", f"cell-{at}-{last}"
            keys = "ap", "precision", "recall", "retention", "bias_variance"
            rows.append(
                [
                    self.class_link(row.name),
                    self.link(row.train_count, [f"train-{at}"]),
                    self.link(row.evaluated_count, evaluated),
                    *(_measured(row, key) for key in keys),
                ]
            )
        counts = "training objects", "evaluated objects"
        return ["class", *counts, "AP", "precision", "recall", "retention", "σ²_b"], rows

    def sizes(self) -> Table:
        sides, unit = self.diagnosis.measurements.sizes.axis_names, self.diagnosis.geometry.unit
        titles = {
            "size_mean": f"mean {{}} ({unit})",
            "cv": "CV of {}",
            "excess_cv": "excess CV of {}",
        }
        rows = [
            [
                self.class_link(row.name),
                self.link(row.count, [] if self.diagnosis.losses else [f"train-{label}"]),
                *(_measured(row, key, side) for key in titles for side in (0, 1)),
            ]
            for label, row in enumerate(self.diagnosis.classes)
        ]
        columns = [title.format(side) for title in titles.values() for side in sides]
        return ["class", "measured objects", *columns], rows

    def pairs(self) -> Table:
        columns: dict[str, Any] = {"bc": "BC"}
        if self.diagnosis.measurements.contest:
            samples = self.diagnosis.measurements.evidence.settings.num_samples
            columns.update(
                mi="MI", mi_sampled=f"MI from {samples} samples", tier="tier", rois="RoIs"
            )
            columns.update(total_entropy="total entropy", aleatoric_entropy="aleatoric entropy")
        rows, matrices = [], {}
        if outcomes := self.diagnosis.measurements.outcomes:
            matrices = {
                "cell": outcomes.confusion.matrix,
                "second": outcomes.confusion.second_matrix,
            }
        for pair in sorted(self.diagnosis.pairs, key=_most_confused_first):
            a, b = self.label_of[pair.a], self.label_of[pair.b]
            errors = [
                self.link(int(counts[a, b] + counts[b, a]), pair_keys(kind, a, b))
                for kind, counts in matrices.items()
            ]
            # With 200 classes, a hint for each of the pairs that are never confused is megabytes.
            plain = len(self.label_of) > 40 and not pair.errors > 0
            values = (_short(getattr(pair, k)) if plain else _measured(pair, k) for k in columns)
            rows.append([pair.a, pair.b, *errors, *values])
        counted = [CONFUSED, SECOND] if matrices else []
        return ["class", "other class", *counted, *columns.values()], rows

    def forecast(self, forecast: Forecast) -> dict[str, Table]:
        def gains(outlook: Outlook) -> list[dict[str, Any]]:
            cells = (outlook_gain(outlook, times) for times in FORECAST_TIMES)
            return [{"value": value, "text": text} for value, text in cells]

        def titles(unit: str) -> list[str]:
            return [f"{unit} gain at {times} times the data" for times in FORECAST_TIMES]

        classes = [
            [self.class_link(o.classes[0]), o.objects, o.ap, *gains(o)] for o in forecast.classes
        ]
        pairs = [[*o.classes, o.objects, *gains(o)] for o in forecast.pairs]
        shares = [[share.name, share.objects, _gain(share.map_gain)] for share in forecast.budget]
        return {
            "forecast-classes": (
                ["class", "training objects", "AP", *titles("AP")],
                classes,
            ),
            "forecast-pairs": (["class", "other class", "training objects", *titles("mAP")], pairs),
            "budget": (["label more of", "new objects", "expected mAP gain"], shares),
        }

    def checks(self) -> Table:
        rows = [
            [c.name, c.statistic, _measured(c, "value"), c.in_the_paper, c.p_value, c.n]
            for c in self.diagnosis.paper_checks["correlations"]
        ]
        statistic = (
            "statistic",
            "Spearman ρ correlates ranks, and Pearson r values. Both go from −1 to 1.",
        )
        chance = "p-value", "The chance of a correlation this strong if there were no relation."
        points = "points", "The number of classes or pairs that the check rests on."
        return ["check", statistic, "here", "in the paper", chance, points], rows

    def modality(self) -> Table:
        rows = [
            [
                row["class"],
                row["axis"],
                row["bimodality_coefficient"],
                row["dip"],
                row["dip_p_value"],
                number(row["density_peaks"]),
            ]
            for row in self.diagnosis.paper_checks["modality"]
        ]
        return [
            "class",
            "side",
            ("bimodality coefficient", "Sarle's coefficient. Above 0.555, it suggests two peaks."),
            ("dip", "Hartigan's dip: how far the sizes are from having one peak."),
            ("p-value of the dip", "The chance of a dip this large if there were one peak."),
            ("peaks", "The lengths at which the distribution has a peak."),
        ], rows


def _most_confused_first(pair: PairRow) -> tuple[float, float]:
    return -(pair.errors if pair.errors > 0 else 0), -(pair.bc if pair.bc > 0 else 0)


def _gain(value: float) -> dict[str, Any]:
    return {"value": value, "text": gain(value)}


def _short(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _measured(row: ClassRow | PairRow, key: str, side: int | None = None) -> Any:
    """A value with its interval as a hint, or the reason that it has none."""
    value, bounds = getattr(row, key), getattr(row, "intervals", {}).get(key)
    if side is not None:
        value, bounds = value[side], bounds and bounds[side]
    if key in row.reasons:
        return {"value": None, "hint": f"There is no value, because {row.reasons[key]}."}
    if not bounds or f"intervals.{key}" in row.reasons:
        return _short(value)
    return {"value": _short(value), "hint": f"95% interval: {' to '.join(map(number, bounds))}"}

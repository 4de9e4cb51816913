"""Train, diagnose and score. Every step is kept, so a stopped run resumes."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.tables import print_table
from benchmarks.verdicts.baselines import BASELINES, tuned
from benchmarks.verdicts.experiments import DIAGNOSED, FORECAST_FITTED_ON, TRAININGS
from benchmarks.verdicts.forecasts import report_forecasts
from benchmarks.verdicts.scoring import answers_from_detections, faults, our_answers, tally, trial

COLUMNS = (
    "method", "confusion under a remedy", "remedies borne out", "plants named",
    "cases with no remedy", "errors",
)  # fmt: skip


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds sonar, nwpu and simd")
    parser.add_argument("--development", action="store_true", help="score only that training")
    options = parser.parse_args()
    first, *held_out = (training for training in TRAININGS if training.schedule == DIAGNOSED)
    development = trial(first, options.data)
    trials = [development] if options.development else [trial(t, options.data) for t in held_out]

    def errors(method):
        return len(list(faults(development.outcomes, method(development.diagnosis))))

    methods = {"a2e2 diagnose": our_answers, "a2e2 evaluate": answers_from_detections}
    methods.update((name, tuned(name, errors)) for name in BASELINES)
    rows = []
    for name, method in methods.items():
        n = sum((tally(t.outcomes, method(t.diagnosis)) for t in trials), Counter())
        shares = (
            (n["covered"], n["between"]),
            (n["remedies"] - n["wrong"], n["remedies"]),
            (n["named"], n["plants"]),
            (n["unanswered"], n["cases"]),
        )
        cells = (f"{part} of {whole} ({part / max(whole, 1):.0%})" for part, whole in shares)
        rows.append((name, *cells, n["wrong"] + n["unanswered"]))
    print_table(COLUMNS, rows)
    ours = [
        (t.training.folder.name, kind, " – ".join(sorted(case)))
        for t in trials
        for kind, case in faults(t.outcomes, our_answers(t.diagnosis))
    ]
    print_table(("training", "our error", "case"), ours)
    unfitted = [t for t in trials if t.training.experiment not in FORECAST_FITTED_ON]
    report_forecasts(unfitted or trials, options.data)


if __name__ == "__main__":
    main()

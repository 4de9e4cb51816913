"""Train, diagnose and score. Every step is kept, so a stopped run resumes."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.tables import print_table
from benchmarks.verdicts.baselines import BASELINES, tuned
from benchmarks.verdicts.experiments import DEVELOPMENT, DIAGNOSED, HELD_OUT, SEEDS, Training
from benchmarks.verdicts.forecasts import report_forecasts
from benchmarks.verdicts.scoring import (
    answers_from_detections,
    borne_out_by_kind,
    faults,
    our_answers,
    tally,
    trial,
)

COLUMNS = (
    "method", "confusion under a remedy", "remedies borne out", "plants named",
    "cases with no remedy", "errors",
)  # fmt: skip


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds sonar, nwpu and simd")
    parser.add_argument("--development", action="store_true", help="leave the held-out ones out")
    options = parser.parse_args()

    def trials_of(experiments):
        trainings = (Training(e, DIAGNOSED, seed) for e in experiments for seed in SEEDS)
        return [trial(training, options.data) for training in trainings]

    development = trials_of(DEVELOPMENT)
    trials = development if options.development else trials_of(HELD_OUT)

    def errors(method):
        return sum(len(list(faults(t.outcomes, method(t.diagnosis)))) for t in development)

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
    kinds = borne_out_by_kind(trials).items()
    print_table(("our verdicts", "borne out"), [(k, f"{sum(v)} of {len(v)}") for k, v in kinds])
    ours = [
        (t.training.folder.name, kind, " – ".join(sorted(case)))
        for t in trials
        for kind, case in faults(t.outcomes, our_answers(t.diagnosis))
    ]
    print_table(("training", "our error", "case"), ours)
    report_forecasts(trials, options.data)


if __name__ == "__main__":
    main()

"""Print the held-out table. Trainings and evidence are cached, so a stopped run resumes."""

from __future__ import annotations

import argparse
from typing import Callable, Sequence

from scipy.stats import binomtest

from a2e2_mm.diagnosis.breakdown import PRECEDENCE
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.plugin.runtime.loading import quiet_upstream
from benchmarks.known_causes.baselines import BASELINES, tuned
from benchmarks.known_causes.families import DEVELOPMENT, HELD_OUT
from benchmarks.known_causes.scoring import Answer, misses_and_false_remedies, tally
from benchmarks.known_causes.trials import Trial, trial
from benchmarks.tables import print_table

DEVELOPMENT_SEEDS = (0, 1)
HELD_OUT_SEEDS = (5, 6)  # 1 to 4 were spent on earlier attempts.


def ours(scored: Trial) -> set[Answer]:
    return {(v.source, frozenset(v.classes)) for v in diagnose(scored.evidence).prescribed}


def share(part: int, whole: int) -> str:
    if not whole:
        return "0/0"
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part}/{whole} ({low:.0%} to {high:.0%})"


def report(trials: Sequence[Trial], methods: dict[str, Callable[[Trial], set[Answer]]]) -> None:
    rows, slips = [], []
    for name, method in methods.items():
        answers = [method(scored) for scored in trials]
        counts = tally(trials, answers)
        for source in (*PRECEDENCE, "all"):
            kinds = ("planted", "missed", "prescribed", "false")
            planted, missed, prescribed, false = (counts[source, kind] for kind in kinds)
            named, backed = share(planted - missed, planted), share(prescribed - false, prescribed)
            rows.append((name, source, named, backed, missed + false))
        healthy = f"{counts['healthy', 'planted']} healthy detectors"
        rows.append((name, healthy, "", "", counts["healthy", "false"]))
        for scored, given in zip(trials, answers) if method is ours else ():
            for kind, found in zip(("missed", "false"), misses_and_false_remedies(scored, given)):
                slips += [(scored.name, kind, s, " – ".join(sorted(names))) for s, names in found]
    print(f"{len(trials)} detectors, with 95% Wilson intervals")
    print_table(("method", "source", "causes named", "remedies backed", "errors"), rows)
    print_table(("detector", "our error", "source", "classes"), sorted(slips))


@quiet_upstream()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="score those families instead")
    parser.add_argument("--seeds", type=int, nargs="+", default=HELD_OUT_SEEDS)
    options = parser.parse_args()
    trials = [trial(family, seed) for seed in DEVELOPMENT_SEEDS for family in DEVELOPMENT]
    methods = {"a2e2_mm": ours}
    for name in BASELINES:
        methods[name], limits = tuned(name, trials)
        print(f"Tuned {name}: {limits}")
    if not options.development:
        trials = [trial(family, seed) for seed in options.seeds for family in HELD_OUT]
    report(trials, methods)


if __name__ == "__main__":
    main()

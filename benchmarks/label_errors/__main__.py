"""python -m benchmarks.label_errors --data DIR [--sets NAME ...] [--rates RATE ...]"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.label_audit import audit_labels
from a2e2_mm.measure.matching import match_evidence
from benchmarks.label_errors.plants import RATES, SLIPS, planted
from benchmarks.label_errors.runs import DEVELOPMENT, Run
from benchmarks.label_errors.scoring import found_in_top, sure_and_planted
from benchmarks.label_errors.tools import Peers, ours
from benchmarks.real.labels import SETS, SPLITS
from benchmarks.tables import print_table

TOOLS = ("a2e2", "hotcoco", "ObjectLab")


def score(run: Run, data: Path) -> tuple[list[dict[str, Any]], list[Any]]:
    """One record for each split and slip, and the run's row of the last table."""
    _, plants = planted(data, *run)
    evidence = run.evidence(data)
    matching = match_evidence(evidence)
    start = time.process_time()
    issues = audit_labels(evidence, matching).issues
    seconds = time.process_time() - start
    detections = {"train": run.training_detections(data, evidence), "val": matching.detections}
    records = []
    for split in SPLITS:
        peers = Peers(evidence.annotations, detections[split], split)
        own = [plant for plant in plants if plant.split == split]
        lists = [[*ours(issues, split)], [*peers.hotcoco()], [*peers.objectlab()]]
        for slip in SLIPS:
            counts = [sum(plant.slip == slip for plant in own)]
            counts += [max(found_in_top(each, own, slip) for each in tool) for tool in lists]
            records.append(dict(run._asdict(), split=split, slip=slip, counts=np.array(counts)))
    return records, [*run, mean_ap(evidence), *sure_and_planted(issues, plants), seconds]


def print_precision(records: list[dict[str, Any]], *keys: str) -> None:
    """Counts are summed over the records that agree in ``keys``."""
    totals: dict[tuple[str, ...], Any] = defaultdict(int)
    for record in records:
        totals[tuple(record[key] for key in keys)] += record["counts"]
    rows = []
    for group, (k, own, *peers) in totals.items():
        met = own >= 0.9 * k or own >= max(2 * max(peers), 1)
        shares = (f"{found / max(k, 1):.0%}" for found in (own, *peers))
        rows.append([*group, k, *shares, "met" if met else "missed"])
    print_table([*keys, "k", *TOOLS, "target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds sonar/, nwpu/ and simd/")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rates", nargs="+", choices=list(RATES), default=list(RATES))
    options = parser.parse_args()
    runs = [Run(name, rate) for name in options.sets for rate in options.rates]
    by_run, summaries = zip(*(score(run, options.data) for run in runs))
    records = [record for own in by_run for record in own]
    held_out = [record for record in records if record["name"] != DEVELOPMENT[0]]
    print_precision(records, "name", "slip")
    print_precision(held_out, "split", "slip")
    print_precision(held_out, "rate", "slip")
    kinds = [f"sure {kind}: planted" for kind in dict.fromkeys(SLIPS.values())]
    print_table(["name", "rate", "mAP", *kinds, "audit, CPU s"], summaries)


if __name__ == "__main__":
    main()

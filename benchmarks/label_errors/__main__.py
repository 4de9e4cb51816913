"""python -m benchmarks.label_errors --data DIR [--runs RUN ...]"""

from __future__ import annotations

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.label_audit import audit_labels
from a2e2_mm.measure.matching import match_evidence
from benchmarks.label_errors.plants import RATES, SLIPS, Plant, planted
from benchmarks.label_errors.runs import DEVELOPMENT, Run
from benchmarks.label_errors.scoring import found_in_top, sure_and_planted
from benchmarks.label_errors.tools import Peers, ours
from benchmarks.real.labels import SETS, SPLITS
from benchmarks.tables import print_table

TOOLS = ("a2e2", "hotcoco", "ObjectLab")
RUNS = {f"{name}-{rate}": Run(name, rate) for rate in RATES for name in SETS}


def score(run: Run, data: Path) -> tuple[list[dict[str, Any]], list[Any]]:
    """One record for each split and slip, and the run's row of the last table."""
    _, plants = planted(data, *run)
    evidence = run.evidence(data)
    matching = match_evidence(evidence)
    start = time.process_time()
    issues = audit_labels(evidence, matching).issues
    seconds = time.process_time() - start
    peers = run.folder / "peers.json"
    if not peers.exists():
        peers.write_text(json.dumps(score_peers(run, data, evidence, plants)))
    records = []
    for split, by_slip in json.loads(peers.read_text()).items():
        own, suspects = [plant for plant in plants if plant.split == split], ours(issues, split)
        for slip, found in by_slip.items():
            k = sum(plant.slip == slip for plant in own)
            counts = np.array([k, found_in_top(suspects, own, slip), *found])
            records.append(dict(set=run.name, rate=run.rate, split=split, slip=slip, counts=counts))
    return records, [*run, mean_ap(evidence), *sure_and_planted(issues, plants), seconds]


def score_peers(run: Run, data: Path, evidence: Evidence, plants: list[Plant]) -> dict[str, Any]:
    """By split and slip, what each peer finds at its best threshold."""
    assert evidence.detections is not None
    detections = {"train": run.training_detections(data, evidence), "val": evidence.detections}
    found = {}
    for split in SPLITS:
        peers = Peers(evidence.annotations, detections[split], split)
        own = [plant for plant in plants if plant.split == split]
        tools = [*peers.hotcoco()], [*peers.objectlab()]
        found[split] = {
            slip: [max(found_in_top(each, own, slip) for each in lists) for lists in tools]
            for slip in SLIPS
        }
    return found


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
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=list(RUNS))
    options = parser.parse_args()
    runs = [RUNS[name] for name in options.runs]
    by_run, summaries = zip(*(score(run, options.data) for run in runs))
    records = [record for own in by_run for record in own]
    held_out = [record for record in records if record["set"] != DEVELOPMENT[0]]
    print_precision(records, "set", "rate", "slip")
    print_precision(held_out, "split", "slip")
    kinds = [f"sure {kind}: planted" for kind in dict.fromkeys(SLIPS.values())]
    print_table(["set", "rate", "mAP", *kinds, "audit, CPU s"], summaries)


if __name__ == "__main__":
    main()

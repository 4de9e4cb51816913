"""One rank of a test: it collects evidence with the others, and saves what it holds."""

import os
import sys
from pathlib import Path

import torch

from a2e2_mm import Settings
from a2e2_mm.plugin.collection import collect_evidence
from a2e2_mm.plugin.runtime.loading import load_config
from a2e2_mm.plugin.runtime.ranks import finish_rank
from tests.integration.stock import untrained

if __name__ == "__main__":
    path, device = Path(sys.argv[1]), sys.argv[2]
    rank = int(os.environ["RANK"])
    if device == "cuda":
        torch.cuda.set_device(rank)
        torch.backends.cudnn.allow_tf32 = False
    torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    config = load_config(path)
    evidence, examination = collect_evidence(config, untrained(config, device), Settings())
    examination.posterior.save(path.with_name(f"posterior{rank}.npz"))
    if evidence:
        evidence.save(path.with_name(f"evidence{rank}.npz"))
    finish_rank()

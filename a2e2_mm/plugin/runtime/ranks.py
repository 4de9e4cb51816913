"""Work across ranks such that a failure on one is raised on all, and none is left waiting."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
from typing import Any, Callable, TypeVar

import torch
from mmengine import dist

from a2e2_mm.errors import A2E2Error

Result = TypeVar("Result")


def on_every_rank(work: Callable[[], Result]) -> list[Result]:
    """Each rank's result. ``work`` must hold no collective."""
    if not dist.is_distributed():
        return [work()]
    try:
        outcome: tuple[Any, str | None] = work(), None
    except A2E2Error as error:
        outcome = None, str(error)
    except Exception:
        outcome = None, traceback.format_exc()
    outcomes = dist.all_gather_object(outcome)
    for rank, (_, failure) in enumerate(outcomes):
        if failure is not None:
            raise A2E2Error(f"Rank {rank} failed: {failure}")
    return [result for result, _ in outcomes]


def agreed(work: Callable[[], Result]) -> Result:
    """This rank's own result, once every rank has succeeded."""
    own: list[Result] = []
    on_every_rank(lambda: own.append(work()))
    return own[0]


def on_main_rank(work: Callable[[], Result]) -> Result:
    results = on_every_rank(lambda: work() if dist.is_main_process() else None)
    return results[0]  # type: ignore[return-value]


def join_process_group(launcher: str, options: dict[str, Any]) -> None:
    """MMEngine's launchers, which assume a GPU, or gloo on a CPU."""
    if launcher == "none" or dist.is_distributed():
        return
    if torch.cuda.is_available():
        dist.init_dist(launcher, **options)
        return
    names = {
        "pytorch": ("RANK", "WORLD_SIZE"),
        "slurm": ("SLURM_PROCID", "SLURM_NTASKS"),
        "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    }[launcher]
    if missing := [name for name in names if name not in os.environ]:
        raise A2E2Error(f"--launcher {launcher} needs {missing[0]}, which its launcher would set.")
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    os.environ.setdefault("MASTER_PORT", str(options.get("port", 29500)))
    rank, size = (int(os.environ[name]) for name in names)
    torch.distributed.init_process_group("gloo", rank=rank, world_size=size)


def finish_rank() -> None:
    """The last call of a distributed process whose work is done. On gloo it does not return.

    Gloo's threads take the GIL to free a finished collective. If one is late, destroying the
    group deadlocks and the interpreter's own exit aborts, so the process skips both.
    """
    if not dist.is_distributed():
        return
    dist.barrier()
    if dist.get_backend() == "gloo":
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    torch.distributed.destroy_process_group()

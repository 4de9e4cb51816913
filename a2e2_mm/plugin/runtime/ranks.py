"""Work across ranks such that a failure on one is raised on all, and none is left waiting.

Every collective here starts with a meeting, where each rank says whether it has failed. A rank
that fails goes straight to the next meeting, wherever the others hold it. So these functions nest
freely, as long as their ``work`` calls no other collective.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import traceback
from typing import Any, Callable, TypeVar

import torch
from mmengine import dist
from mmengine.logging import MMLogger

from a2e2_mm.errors import A2E2Error
from a2e2_mm.plugin.runtime.isolation import private_randomness

Result = TypeVar("Result")


class RankError(A2E2Error):
    """A failure that every rank has learnt of, at the same meeting."""


class Postponed:
    """Steps between two meetings, as at each iteration. The first failure waits for ``check``."""

    def __init__(self) -> None:
        self._cause: str | None = None  # The error itself would hold its frames' device memory.

    def run(self, step: Callable[[], object]) -> None:
        if self._cause is None:
            try:
                step()
            except Exception as error:
                self._cause = _cause(error)

    def check(self) -> None:
        if self._cause is not None:
            raise A2E2Error(self._cause)


def agreed(work: Callable[[], Result]) -> Result:
    """This rank's own result, once every rank has succeeded."""
    if not dist.is_distributed():
        return work()
    try:
        result = work()
    except RankError:
        raise
    except Exception as error:
        _meet(_cause(error))
    _meet()
    return result


def survivable(what: str, work: Callable[[], Result]) -> Result | None:
    """``agreed``, but a failure is only logged: no diagnosis is worth a training run."""

    def privately() -> Result:
        with private_randomness():
            return work()

    _meet()  # An earlier failure belongs to the caller.
    try:
        return agreed(privately)
    except Exception as error:
        message = f"a2e2: There is no {what}, and the run goes on. {_cause(error)}"
        MMLogger.get_current_instance().error(message)
        return None


def on_every_rank(work: Callable[[], Result]) -> list[Result]:
    """Each rank's result, on every rank."""
    return _exchange(work, dist.all_gather_object)


def gathered(work: Callable[[], Result]) -> list[Result]:
    """Each rank's result on the main rank, and an empty list on the others."""
    return _exchange(work, dist.gather_object)


def on_main_rank(work: Callable[[], Result]) -> Result:
    """The main rank's result, on every rank. Only it runs ``work``, so that must not meet."""
    results = on_every_rank(lambda: work() if dist.is_main_process() else None)
    return results[0]  # type: ignore[return-value]


def _exchange(work: Callable[[], Result], collective: Callable[[bytes], Any]) -> list[Result]:
    if not dist.is_distributed():
        return [work()]
    return list(map(pickle.loads, collective(agreed(lambda: pickle.dumps(work()))) or ()))


def _meet(failure: str | None = None) -> None:
    for rank, cause in enumerate(dist.all_gather_object(failure)):
        if cause is not None:
            raise RankError(f"Rank {rank} failed: {cause}")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, A2E2Error) else traceback.format_exc()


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

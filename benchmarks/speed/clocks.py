"""Ways to time a function, a process, and our share of someone else's run.

All times are CPU time, which other work on the machine disturbs far less than it does the clock.
"""

from __future__ import annotations

import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Callable, Iterator, NamedTuple
from unittest import mock

FOLDER = Path("work_dirs/benchmarks/speed")
REPEATS = 5
# A child's peak starts at its parent's size, so a small process stands between.
USAGE_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])
"""


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float


def seconds(work: Callable[[], Any]) -> float:
    """Of this process, and of the children that ``work`` waits for."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    work()
    return used() - start


def medians(*works: Callable[[], Any], repeats: int = REPEATS) -> list[float]:
    """In turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[seconds(work) for work in works] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds)]


def python(*arguments: Any) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in GB."""
    command = [sys.executable, "-c", USAGE_OF_CHILD, sys.executable, *map(str, arguments)]
    user, system, kilobytes = map(float, subprocess.check_output(command).split())
    return user + system, kilobytes / 1e6


@contextmanager
def stopwatch(*names: str) -> Iterator[dict[str, list[float]]]:
    """The time of each call of the named functions, by the last part of the name."""
    times: dict[str, list[float]] = defaultdict(list)

    def timed(function: Any, key: str) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = time.process_time()
            result = function(*args, **kwargs)
            times[key].append(time.process_time() - start)
            return result

        return call

    with ExitStack() as patches:
        for name in names:
            patches.enter_context(mock.patch(name, timed(resolve_name(name), name.split(".")[-1])))
        yield times

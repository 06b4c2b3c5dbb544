"""Timing jobs against each other."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple


class Job(NamedTuple):
    """A call to repeat, and how much work (game steps, say) each call does."""

    call: Callable[[], object]
    work: int = 1


@dataclass(frozen=True)
class Row:
    """One measurement. `value` is None where it could not be made, and `note` then says why."""

    what: str  # the label, under this key in `--json`
    value: float | None
    unit: str = ""
    note: str = ""


def compare_rates[Key](
    jobs: Mapping[Key, Job], round_seconds: float, rounds: int = 5
) -> dict[Key, float]:
    """Return each job's work per second: the median of rounds in which the jobs take turns.

    Taking turns spreads any drift in the machine's speed evenly over them.
    """
    for job in jobs.values():
        job.call()  # compiles
    rates: dict[Key, list[float]] = {key: [] for key in jobs}
    for _ in range(rounds):
        for key, job in jobs.items():
            rates[key].append(_measure_rate(job, round_seconds))
    return {key: statistics.median(values) for key, values in rates.items()}


def _measure_rate(job: Job, round_seconds: float) -> float:
    call, calls, batch, start = job.call, 0, 1, time.perf_counter()
    while True:
        for _ in range(batch):  # reading the clock on every call would slow the fastest jobs
            call()
        calls += batch
        if (elapsed := time.perf_counter() - start) >= round_seconds:
            return calls * job.work / elapsed
        batch = max(1, calls // 4)


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on one core. Linux only."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)

"""Runs machine code on several cores."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def allowed() -> int:
    """How many threads this process may use, going by its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def run(work: Callable[[int], None], threads: int, abandon: Callable[[], None]) -> None:
    """Call `work(0)` to `work(threads - 1)` side by side, and `abandon()` if interrupted.

    The threads end with the call, so a fork never inherits a pool that has lost its workers.
    """
    if threads == 1:
        return work(0)
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            others = pool.map(work, range(1, threads))
            work(0)
            list(others)
        except BaseException:
            abandon()
            raise


def together_if_faster(run: Callable[[int, int, bool], None], count: int) -> None:
    """Call `run(start, stop, alone)` over `range(count)`, on one thread or several as proves faster.

    Threads that wait for each other every few microseconds lose to one thread if a core is busy or far
    away, and that changes from moment to moment.
    """
    trial, seconds = max(count // 32, count >= 8), [0.0, 0.0]
    for alone in (False, True) if trial else ():
        began = time.perf_counter()
        run(alone * trial, alone * trial + trial, alone)
        seconds[alone] = time.perf_counter() - began
    run(2 * trial, count, seconds[True] < seconds[False])


def drain(jobs: list[T]) -> Iterator[T]:
    """Take jobs from the end of a list that other threads take from too."""
    with contextlib.suppress(IndexError):
        while True:
            yield jobs.pop()

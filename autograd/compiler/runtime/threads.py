"""Runs machine code on several cores."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_TRIAL = 0.003  # seconds: long enough that starting a thread hardly counts
_TRIAL_RATIO = 20  # between the time from one trial to the next and a trial's own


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


class Pace:
    """Chooses between one thread and several, by trying the other way now and then.

    Threads that wait for each other every few microseconds lose to one thread if a core is busy or far
    away, and that changes from moment to moment.
    """

    def __init__(self) -> None:
        self.seconds = {False: 0.0, True: math.inf}  # for one item, by whether one thread ran alone
        self.due = 0.0  # when to try the other way

    def run(self, work: Callable[[int, int, bool], None], count: int) -> None:
        """Cover `range(count)` with calls of `work(start, stop, alone)`."""
        tried, alone = 0, self.seconds[True] < self.seconds[False]
        if self.seconds[alone] and time.perf_counter() > self.due and count > 1:
            tried = min(count // 2, math.ceil(_TRIAL / self.seconds[alone]))
            self._time(work, 0, tried, not alone)
            self.due = time.perf_counter() + _TRIAL_RATIO * tried * self.seconds[not alone]
        self._time(work, tried, count, self.seconds[True] < self.seconds[False])

    def _time(self, work: Callable[[int, int, bool], None], start: int, stop: int, alone: bool) -> None:
        began = time.perf_counter()
        work(start, stop, alone)
        self.seconds[alone] = (time.perf_counter() - began) / (stop - start)


def drain(jobs: list[T]) -> Iterator[T]:
    """Take jobs from the end of a list that other threads take from too."""
    with contextlib.suppress(IndexError):
        while True:
            yield jobs.pop()

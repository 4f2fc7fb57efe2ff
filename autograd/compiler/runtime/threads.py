"""The thread pool. Its workers wait in machine code for work, and end when none comes."""

import functools
import os
import threading
import time
from collections.abc import Callable

import numpy as np

from ..codegen.llvm import LLVMModule
from ..codegen.pool import WorkQueue, write_pool
from . import machine
from .memory import aligned

_PATIENCE = 0.2  # seconds for which a thread stays, in case another call follows
_TRIAL = 0.001  # seconds for trying the slower way
_TRIAL_RATIO = 30  # how much longer the quicker way runs
_FIRST_STEPS, _FEWEST_STEPS = 200, 10  # before the first trial, and in any


def allowed() -> int:
    """How many threads this process may use, going by its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


class _Worker(threading.Thread):
    """Serves the queue each time that it is woken."""

    def __init__(self, queue: np.ndarray, serve: Callable[[int], None], sets_pace: bool) -> None:
        super().__init__(name="gradlet", daemon=True)
        self.queue, self.serve, self.sets_pace = queue, serve, sets_pace
        self.wakeup, self.woken, self.wanted = threading.Semaphore(0), False, True

    def run(self) -> None:
        while self._wait(_PATIENCE) and self.wanted:
            self._pace() if self.sets_pace else self.serve(2**62)

    def _wait(self, seconds: float) -> bool:
        self.woken = False
        return self.wakeup.acquire(timeout=seconds)

    def _rate(self, work: Callable[[], object]) -> float:
        """The steps a second while some work lasts."""
        began, before = time.perf_counter(), self.queue[WorkQueue.STEPS]
        work()
        return float(self.queue[WorkQueue.STEPS] - before) / (time.perf_counter() - began)

    def _stand_aside(self, seconds: float) -> None:
        """Leave all the work to the calling thread for a while, or until another call begins."""
        self.queue[WorkQueue.ALONE] = 1
        if self._wait(seconds):
            self.wakeup.release()
        self.queue[WorkQueue.ALONE] = 0

    def _pace(self) -> None:
        """Threads that meet every few microseconds lose to one thread if a core is busy or far away.

        That changes from moment to moment, so now and then see how the caller gets on alone.
        """
        steps = _FIRST_STEPS
        while self.wanted:
            until = int(self.queue[WorkQueue.STEPS]) + steps
            together = self._rate(functools.partial(self.serve, until))
            if self.queue[WorkQueue.STEPS] < until:
                return
            trial = max(_TRIAL, _FEWEST_STEPS / together)
            steps = int(together * trial * _TRIAL_RATIO)
            if self._rate(functools.partial(self._stand_aside, trial)) > together:
                self._stand_aside(trial * _TRIAL_RATIO)
                steps //= _TRIAL_RATIO
            if self.woken:
                return


class ThreadPool:
    """The queue, and the threads that serve it."""

    def __init__(self) -> None:
        write_pool(module := LLVMModule(machine.host()))
        self.machine, self.queue = machine.Machine(module), aligned(WorkQueue.SIZE, np.int64)
        self.address, self.workers = self.queue.ctypes.data, list[_Worker]()
        self.serve = functools.partial(self.machine.function("serve", pointers=1, integers=1), self.address)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._dismiss, after_in_child=self._reset)

    def wake(self, count: int) -> None:
        """Have this many threads look for work. A kernel does whatever they do not."""
        self.workers = workers = [worker for worker in self.workers if worker.is_alive()]
        while len(workers) < count:
            try:
                (worker := _Worker(self.queue, self.serve, sets_pace=not workers)).start()
            except RuntimeError:  # Python is shutting down, or the system has no more threads
                break
            workers.append(worker)
        for worker in workers[:count]:
            if not worker.woken:
                worker.woken = True
                worker.wakeup.release()

    def _dismiss(self) -> None:
        """Forking a process that has threads is unsafe, so idle ones end first."""
        for worker in self.workers if not self.queue[WorkQueue.CALLS] else ():
            worker.wanted = False
            worker.wakeup.release()
            worker.join(_PATIENCE)

    def _reset(self) -> None:
        self.queue[:], self.workers = 0, []
        self.queue[WorkQueue.SHARE] = self.machine.address("share")


@functools.cache
def pool() -> ThreadPool:
    """The one pool of the process."""
    return ThreadPool()

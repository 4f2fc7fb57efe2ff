"""The threads that help a kernel. They wait in machine code for work, and end when none comes."""

import functools
import os
import threading
import time
from collections.abc import Callable

import numpy as np

from ..codegen.crew import Board, write_crew
from ..codegen.llvm import LLVMModule
from . import machine
from .memory import aligned

_PATIENCE = 0.2  # seconds for which a thread stays, in case another call follows
_TRIAL, _TRIAL_RATIO = (
    0.001,
    30,
)  # seconds for trying the slower way, and how much longer the quicker way runs
_FIRST_STEPS, _FEWEST_STEPS = 200, 10  # before the first trial, and in any


def allowed() -> int:
    """How many threads this process may use, going by its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


class _Helper(threading.Thread):
    """Serves the board each time that its bell rings."""

    def __init__(self, board: np.ndarray, serve: Callable[[int], None], sets_pace: bool) -> None:
        super().__init__(name="gradlet", daemon=True)
        self.board, self.serve, self.sets_pace = board, serve, sets_pace
        self.bell, self.rung, self.wanted = threading.Semaphore(0), False, True

    def run(self) -> None:
        while self._wait(_PATIENCE) and self.wanted:
            self._pace() if self.sets_pace else self.serve(2**62)

    def _wait(self, seconds: float) -> bool:
        self.rung = False
        return self.bell.acquire(timeout=seconds)

    def _rate(self, work: Callable[[], object]) -> float:
        """The steps a second while some work lasts."""
        began, before = time.perf_counter(), self.board[Board.STEPS]
        work()
        return float(self.board[Board.STEPS] - before) / (time.perf_counter() - began)

    def _stand_aside(self, seconds: float) -> None:
        """Leave all the work to the calling thread for a while, or until another call begins."""
        self.board[Board.ALONE] = 1
        if self._wait(seconds):
            self.bell.release()
        self.board[Board.ALONE] = 0

    def _pace(self) -> None:
        """Threads that meet every few microseconds lose to one thread if a core is busy or far away.

        That changes from moment to moment, so now and then see how the caller gets on alone.
        """
        steps = _FIRST_STEPS
        while self.wanted:
            until = int(self.board[Board.STEPS]) + steps
            together = self._rate(functools.partial(self.serve, until))
            if self.board[Board.STEPS] < until:
                return
            trial = max(_TRIAL, _FEWEST_STEPS / together)
            steps = int(together * trial * _TRIAL_RATIO)
            if self._rate(functools.partial(self._stand_aside, trial)) > together:
                self._stand_aside(trial * _TRIAL_RATIO)
                steps //= _TRIAL_RATIO
            if self.rung:
                return


class Crew:
    """The board, and the threads that serve it."""

    def __init__(self) -> None:
        write_crew(module := LLVMModule(machine.host()))
        self.machine, self.board = machine.Machine(module), aligned(Board.SIZE, np.int64)
        self.address, self.helpers = self.board.ctypes.data, list[_Helper]()
        self.serve = functools.partial(self.machine.function("serve", pointers=1, integers=1), self.address)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._dismiss, after_in_child=self._reset)

    def wake(self, count: int) -> None:
        """Have this many threads look for work. A kernel does whatever they do not."""
        self.helpers = helpers = [helper for helper in self.helpers if helper.is_alive()]
        while len(helpers) < count:
            try:
                (helper := _Helper(self.board, self.serve, sets_pace=not helpers)).start()
            except RuntimeError:  # Python is shutting down, or the system has no more threads
                break
            helpers.append(helper)
        for helper in helpers[:count]:
            if not helper.rung:
                helper.rung = True
                helper.bell.release()

    def _dismiss(self) -> None:
        """Forking a process that has threads is unsafe, so idle ones end first."""
        for helper in self.helpers if not self.board[Board.CALLS] else ():
            helper.wanted = False
            helper.bell.release()
            helper.join(_PATIENCE)

    def _reset(self) -> None:
        self.board[:], self.helpers = 0, []
        self.board[Board.SHARE] = self.machine.address("share")


@functools.cache
def crew() -> Crew:
    """The process's one crew."""
    return Crew()

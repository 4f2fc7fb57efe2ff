"""The threads that help a kernel. They wait in machine code for work, and end when none comes."""

import functools
import os
import threading
from typing import Any

import numpy as np

from ..codegen.crew import Board, write_crew
from ..codegen.llvm import Module
from . import machine
from .memory import aligned

_PATIENCE = 0.2  # seconds for which a thread stays, in case another call follows


def allowed() -> int:
    """How many threads this process may use, going by its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


class _Helper(threading.Thread):
    """Serves the board each time that its bell rings."""

    def __init__(self, serve: Any) -> None:
        super().__init__(name="gradlet", daemon=True)
        self.serve, self.bell, self.wanted = serve, threading.Semaphore(0), True
        self.rung = False

    def run(self) -> None:
        while self.bell.acquire(timeout=_PATIENCE) and self.wanted:
            self.serve()
            self.rung = False


class Crew:
    """The board, and the threads that serve it."""

    def __init__(self) -> None:
        write_crew(module := Module(machine.host()))
        self.machine, self.board = machine.Machine(module), aligned(Board.SIZE, np.int64)
        self.address, self.helpers = self.board.ctypes.data, list[_Helper]()
        self.serve = functools.partial(self.machine.function("serve", pointers=1), self.address)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._dismiss, after_in_child=self._reset)

    def wake(self, count: int) -> None:
        """Have this many threads look for work. A kernel does whatever they do not."""
        self.helpers = helpers = [helper for helper in self.helpers if helper.is_alive()]
        while len(helpers) < count:
            try:
                (helper := _Helper(self.serve)).start()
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

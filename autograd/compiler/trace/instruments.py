"""Three things that a trace must hear of, but that eager code should not pay to report.

Each is swapped for a listening version only while some thread needs that.
"""

import itertools
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ...engine import value
from ...engine.graph import is_older, now, op_of
from ...engine.numeric import Numeric, tracer
from ...engine.tracing import LIBRARIES, TraceError, setting, users_line

DRAWS = "draws random numbers", "Draw them outside, and pass them in as data"

_BEAT = 1024  # nodes between two looks at a trace's size
_NOT_OURS = {"numpy", *sys.stdlib_module_names}
_lock = threading.RLock()
_plain_since: ContextVar[float | None] = ContextVar("plain_since", default=None)


class _Swap:
    """A block in which `owner.name` is `wrap` of what it was. Blocks may nest, and overlap across threads."""

    def __init__(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        self.owner, self.name, self.wrap, self.users = owner, name, wrap, 0

    def __enter__(self) -> None:
        with _lock:
            if not self.users:
                self.original = getattr(self.owner, self.name)
                setattr(self.owner, self.name, self.wrap(self.original))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            self.users -= 1
            if not self.users:
                setattr(self.owner, self.name, self.original)


class _Beat:
    """A tick of the clock that also tells the trace how many nodes have been made."""

    def __init__(self, clock: Iterator[int]) -> None:
        self.clock = clock

    def __next__(self) -> int:
        if trace := tracer.get():
            trace.grow(_BEAT)
        return next(self.clock)


def _counting(clock: Iterator[int]) -> Iterator[int]:
    ticks: list[Any] = [*[clock] * (_BEAT - 1), _Beat(clock)]
    return map(next, itertools.cycle(ticks))  # all but the beats run in C


def _refusing_entropy(urandom: Callable[[int], bytes]) -> Callable[[int], bytes]:
    def listening(size: int) -> bytes:
        if trace := tracer.get():
            trace.refuse(*DRAWS)
        return urandom(size)

    return listening


def _refusing_keys(by_identity: Callable[[Any], int]) -> Callable[[Any], int]:
    ours = tuple(f"{package}." for package in LIBRARIES - _NOT_OURS)

    def listening(node: Any) -> int:
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").startswith(ours):
            return by_identity(node)
        since = _plain_since.get()
        if since is None or (is_older(node, since) and not op_of(node)):  # a weight makes a good key
            return by_identity(node)
        error = TraceError(
            f"{users_line(caller)} uses a Value as a dict key or a set member, where it would match no "
            "number. Write int(v), compare with ==, or use take(table, v)"
        )
        if trace := tracer.get():
            trace.error = trace.error or error  # raised when the trace ends, unless a plainer one comes first
            return by_identity(node)
        raise error

    return listening


counting_nodes = _Swap(value, "clock", _counting)
# An unseeded generator, NumPy's too, gets its seed here. It leaves no state for a snapshot to compare.
refusing_entropy = _Swap(random, "_urandom", _refusing_entropy)
_hashing = _Swap(Numeric, "__hash__", _refusing_keys)


@contextmanager
def refusing_keys() -> Iterator[None]:
    """Refuse to hash the Values that stand for the user's plain numbers."""
    with _hashing, setting(_plain_since, _plain_since.get() or now()):
        yield

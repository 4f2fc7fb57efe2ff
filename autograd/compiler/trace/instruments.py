"""Two things that a trace must hear of, but that eager code should not pay to report.

Each is swapped for a listening version only while some thread needs that.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

from ...engine import value
from ...engine.value import tracer
from ...tracing.swap import Swap

DRAWS = "draws random numbers", "Draw them outside, and pass them in as data"

_BEAT = 1024  # nodes between two looks at a trace's size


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


counting_nodes = Swap(value, "clock", _counting)
# An unseeded generator, NumPy's too, gets its seed here. It leaves no state for a snapshot to compare.
refusing_entropy = Swap(random, "_urandom", _refusing_entropy)

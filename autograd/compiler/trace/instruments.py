"""Two things that a trace must hear of, but that eager code should not pay to report.

Each is swapped for a listening version only while some thread needs that.
"""

import random
from collections.abc import Callable

from ...engine.value import tracer
from ...tracing.swap import Swap

DRAWS = "draws random numbers", "Draw them outside, and pass them in as data"


def _refusing_entropy(urandom: Callable[[int], bytes]) -> Callable[[int], bytes]:
    def listening(size: int) -> bytes:
        if trace := tracer.get():
            trace.refuse(*DRAWS)
        return urandom(size)

    return listening


# An unseeded generator, NumPy's too, gets its seed here. It leaves no state for a snapshot to compare.
refusing_entropy = Swap(random, "_urandom", _refusing_entropy)

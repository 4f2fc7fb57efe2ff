"""A compiled call that is given no Value returns floats, which cuts the graph. `gradcheck` listens."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .trace import needs_graph

# Told the name of each such call: "jit", "vmap" or "predict".
cut_listener: ContextVar[Callable[[str], None] | None] = ContextVar("cut_listener", default=None)


def traced_step() -> Any:
    """The trace of a training step, if without it such a call would cut the graph here. Else None."""
    return None if type(trace := needs_graph.get()) is bool else trace


def for_the_graph(blocks: list[Any], call: Callable[[], Any]) -> Any:
    """Make a call with these numbers and arrays as Python. A step's trace cuts it where eager code would."""
    return step.compiled_call(blocks, call) if (step := traced_step()) else call()


def as_values(x: Any) -> Any:
    """x, of which eager code has just made Values. A step has to be told: to its trace, all is Values."""
    return step.as_values(x) if (step := traced_step()) else x

"""A compiled call that is given no Value returns floats, which cuts the graph. `gradcheck` listens."""

from collections.abc import Callable
from contextvars import ContextVar

# Told the name of each such call: "jit", "vmap" or "predict".
cut_listener: ContextVar[Callable[[str], None] | None] = ContextVar("cut_listener", default=None)

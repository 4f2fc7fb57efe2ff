"""`Embedding`: a learnt vector for each of a set of symbols."""

from typing import Any

import numpy as np

from autograd import Value, dot, where
from autograd.engine.numeric import tracer
from autograd.engine.reductions import vector
from autograd.engine.tracing import require

from ..arguments import count
from ..losses import items
from ..module import Module
from .init import Init, initial


class Embedding(Module):
    """A table of `symbols` rows and `width` columns. Unlike indexing a list by a Value, it compiles.

    >>> len(Embedding(27, 4, seed=0)([3, 0, 26]))
    12
    """

    def __init__(self, symbols: int, width: int, init: Init = "normal", seed: Any = None) -> None:
        symbols, width, rng = count("symbols", symbols), count("width", width), np.random.default_rng(seed)
        self.weight = [list(map(Value, initial(init, rng, width, symbols, width))) for _ in range(symbols)]

    def forward(self, x: Any) -> list[Any]:
        """The rows for one index or several, joined into one list."""
        return [number for index in items(x) for number in self._row(index)]

    def _row(self, index: Any) -> list[Any]:
        message = f"Embedding takes whole numbers from 0 to {len(self.weight) - 1}, got {{:g}}"
        require((index >= 0) & (index < len(self.weight)) & (index % 1 == 0), message, index)
        if not (isinstance(index, Value) and tracer.get()):
            return self.weight[int(index)]
        # One program must serve every index, so it is a layer over a row with a single 1.
        chosen = vector(where(index == k, 1.0, 0.0) for k in range(len(self.weight)))
        return [dot(column, chosen) for column in zip(*self.weight, strict=True)]

    def __repr__(self) -> str:
        return f"Embedding({len(self.weight)}, {len(self.weight[0])})"

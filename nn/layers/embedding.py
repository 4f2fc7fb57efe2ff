"""`Embedding`: a learnt vector for each of a set of symbols."""

from typing import Any

import numpy as np

from autograd import take
from autograd.arrays.array import value_array
from autograd.engine.graph import now
from autograd.tracing import require

from ..arguments import count
from ..module import Module
from ..optimizers import TABLE
from ..rows import flat
from .init import Init, initial, leaves


class Embedding(Module):
    """A table of `symbols` rows and `width` columns. Unlike indexing a list by a Value, it compiles.

    >>> len(Embedding(27, 4, seed=0)([3, 0, 26]))
    12
    """

    _kind, _arrays = TABLE, ("weight",)

    def __init__(self, symbols: int, width: int, *, init: Init = "normal", seed: Any = None) -> None:
        symbols, width, rng = count("symbols", symbols), count("width", width), np.random.default_rng(seed)
        self.weight = leaves(initial(init, rng, symbols * width, symbols, width), symbols, width)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._place.kind = TABLE  # 0.1 stored another

    def forward(self, x: Any) -> np.ndarray:
        """The rows for one index or several, joined into one."""
        indices, start = flat("Embedding", x), now()
        found = [number for index in indices for number in self._row(index)]
        return self._tagged(value_array(found, (len(found),)), start)

    def _row(self, index: Any) -> Any:
        message = f"Embedding takes whole numbers from 0 to {len(self.weight) - 1}, got {{:g}}"
        require((index >= 0) & (index < len(self.weight)) & (index % 1 == 0), message, index)
        return take(self.weight, index)

    def __repr__(self) -> str:
        return f"Embedding({len(self.weight)}, {len(self.weight[0])})"

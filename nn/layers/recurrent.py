"""`LSTM`: a layer that reads a sequence, and carries a memory along it."""

from typing import Any

import numpy as np

from autograd import dot, scan
from autograd.engine.graph import now
from autograd.engine.reductions import vector

from ..arguments import count
from ..module import Module
from ..rows import shaped
from .init import leaves


class LSTM(Module):
    """One layer of long short-term memory, with PyTorch's gates, names and range of initial weights.

    >>> LSTM(3, 4, seed=0)(np.ones((10, 3))).shape
    (10, 4)
    """

    _kind = "layer"

    def __init__(self, n_in: int, width: int, *, seed: Any = None) -> None:
        n_in, width, rng = count("n_in", n_in), count("width", width), np.random.default_rng(seed)

        def weights(*shape: int) -> np.ndarray:
            return leaves((rng.uniform(-1, 1, shape) / width**0.5).ravel().tolist(), *shape)

        self.weight_ih_l0, self.weight_hh_l0 = weights(4 * width, n_in), weights(4 * width, width)
        self.bias_ih_l0, self.bias_hh_l0 = weights(4 * width), weights(4 * width)

    def forward(self, x: Any) -> Any:
        """Shape (steps, n_in) in, and the hidden state after each step out: (steps, width)."""
        n_in, width = self.weight_ih_l0.shape[1], self.weight_hh_l0.shape[1]
        rows, start = shaped("LSTM", x, "steps", n_in), now()
        _, hidden_states = scan(self._step, ([0.0] * width, [0.0] * width), rows)
        return self._tagged(hidden_states, start)

    def _step(self, state: Any, x: Any) -> tuple[Any, list[Any]]:
        hidden, cells = state
        from_input = _affine(self.weight_ih_l0, self.bias_ih_l0, x)
        from_hidden = _affine(self.weight_hh_l0, self.bias_hh_l0, hidden)
        zs, n = [a + b for a, b in zip(from_input, from_hidden, strict=True)], len(cells)
        write = [z.sigmoid() for z in zs[:n]]
        retain = [z.sigmoid() for z in zs[n : 2 * n]]
        news = [z.tanh() for z in zs[2 * n : 3 * n]]
        show = [z.sigmoid() for z in zs[3 * n :]]
        cells = [f * c + i * g for f, c, i, g in zip(retain, cells, write, news, strict=True)]
        hidden = [o * c.tanh() for o, c in zip(show, cells, strict=True)]
        return (hidden, cells), hidden

    def __repr__(self) -> str:
        return f"LSTM({self.weight_ih_l0.shape[1]}, {self.weight_hh_l0.shape[1]})"


def _affine(weights: np.ndarray, biases: np.ndarray, x: Any) -> list[Any]:
    x = vector(x)
    return [dot(w, x) + b for w, b in zip(weights, biases, strict=True)]

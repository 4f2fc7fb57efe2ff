"""`LSTM` and `GRU`: layers that read a sequence, and carry a memory along it."""

from functools import partial
from typing import Any

import numpy as np

from autograd import Value, scan
from autograd.arrays.elementwise import each
from autograd.engine.graph import now

from ..arguments import count
from ..module import Module
from ..rows import ShapeError, array_of, shaped
from .init import leaves

# Every sum here is a Value, whose own methods take half the time of the general functions.
_sigmoid, _tanh = partial(each, Value.sigmoid), partial(each, Value.tanh)


class Recurrent(Module):
    """One recurrent layer, with PyTorch's gates, names and range of initial weights."""

    _kind, _arrays = "layer", ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
    gates: int

    def __init__(self, n_in: int, width: int, *, seed: Any = None) -> None:
        n_in, width, rng = count("n_in", n_in), count("width", width), np.random.default_rng(seed)

        def weights(*columns: int) -> np.ndarray:
            shape = self.gates * width, *columns
            return leaves((rng.uniform(-1, 1, shape) / width**0.5).ravel().tolist(), *shape)

        self.weight_ih_l0, self.weight_hh_l0 = weights(n_in), weights(width)
        self.bias_ih_l0, self.bias_hh_l0 = weights(), weights()

    def forward(self, x: Any, state: Any = None) -> np.ndarray:
        """Shape (steps, n_in) in, and the hidden state after each step out: (steps, width).

        `state` is the state before the first step, by default zeros.
        """
        rows, start = shaped(type(self).__name__, x, "steps", self.weight_ih_l0.shape[1]), now()
        _, hidden_states = scan(self._step, self._first(state), rows)
        return self._tagged(hidden_states, start)

    def _first(self, state: Any) -> Any:
        width = self.weight_hh_l0.shape[1]
        first = np.zeros(width) if state is None else array_of(type(self).__name__, state)
        if first.shape not in ((width,), (1, width)):  # PyTorch has an axis for its layers
            raise ShapeError(f"{type(self).__name__} takes a state of shape ({width},), got {first.shape}")
        return first.reshape(width)

    def _step(self, state: Any, x: np.ndarray) -> tuple[Any, np.ndarray]:
        raise NotImplementedError

    def _sums(self, x: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the input and the hidden state each give the gates: shape (gates, width)."""
        from_input = self.weight_ih_l0 @ x + self.bias_ih_l0
        from_hidden = self.weight_hh_l0 @ hidden + self.bias_hh_l0
        return from_input.reshape(self.gates, -1), from_hidden.reshape(self.gates, -1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.weight_ih_l0.shape[1]}, {self.weight_hh_l0.shape[1]})"


class LSTM(Recurrent):
    """Long short-term memory. Its state is a pair, (hidden, cells).

    >>> LSTM(3, 4, seed=0)(np.ones((10, 3))).shape
    (10, 4)
    """

    gates = 4

    def _first(self, state: Any) -> Any:
        if state is not None and not (isinstance(state, (tuple, list)) and len(state) == 2):
            raise TypeError("an LSTM's state is a pair, (hidden, cells)")
        return tuple(map(super()._first, state or (None, None)))

    def _step(self, state: Any, x: np.ndarray) -> tuple[Any, np.ndarray]:
        hidden, cells = state
        from_input, from_hidden = self._sums(x, hidden)
        write, retain, news, show = from_input + from_hidden
        cells = _sigmoid(retain) * cells + _sigmoid(write) * _tanh(news)
        hidden = _sigmoid(show) * _tanh(cells)
        return (hidden, cells), hidden


class GRU(Recurrent):
    """A gated recurrent unit. Its state is the hidden state alone.

    >>> GRU(3, 4, seed=0)(np.ones((10, 3))).shape
    (10, 4)
    """

    gates = 3

    def _step(self, state: Any, x: np.ndarray) -> tuple[Any, np.ndarray]:
        from_input, from_hidden = self._sums(x, state)
        recall, retain = _sigmoid(from_input[:2] + from_hidden[:2])
        news = _tanh(from_input[2] + recall * from_hidden[2])
        hidden = news + retain * (state - news)
        return hidden, hidden

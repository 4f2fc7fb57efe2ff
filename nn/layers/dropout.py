"""The layers that draw random numbers: `Dropout` and `Noise`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import cos, log, sqrt
from autograd.arrays.elementwise import elementwise
from autograd.engine.functions import pick
from autograd.engine.graph import as_value, now
from autograd.engine.value import Scalar
from autograd.tracing.cuts import as_values
from autograd.tracing.scramble import RANGE, scramble
from autograd.tracing.tracked import Count

from ..arguments import amount, count
from ..modes import Batch, this_batch
from ..module import Module
from ..rows import array_of


class RandomLayer(Module):
    """A layer whose random numbers are a function of its seed, the step, the row and the site."""

    _kind = "layer"
    draws = Count()  # its steps in hand-written loops, which do not count them for it

    def __init__(self, seed: Any = None) -> None:
        self.key = int(np.random.default_rng(seed).integers(RANGE))
        self.draws = 0

    def _drawn(self, draw: Callable[[Any, Any], Any], size: int, sites_each: int = 1) -> np.ndarray:
        """A vector of `draw(key, site)`, where `scramble(key, site)` is a fresh number below RANGE."""
        batch = this_batch()
        key = scramble(scramble(self.key, self._step(batch)), batch.row)
        sites = batch.next_sites(type(self).__name__, size * sites_each)
        drawn: np.ndarray = elementwise(
            draw, key, np.arange(sites.start, sites.stop, sites_each, dtype=float)
        )
        return drawn

    def _step(self, batch: Batch) -> Scalar:
        if batch.step is not None:
            return batch.step
        if id(self) not in batch.own_steps:
            self.draws += 1
            batch.own_steps[id(self)] = self.draws
        return batch.own_steps[id(self)]


class Dropout(RandomLayer):
    """In training, zeroes each number with probability `p`, and scales the rest by 1 / (1 - p).

    In inference it does nothing. The mask is a function of the seed, the step, the row and the site.
    """

    def __init__(self, p: float = 0.5, seed: Any = None) -> None:
        if isinstance(seed, bool):
            raise TypeError(f"Dropout takes a seed after p, and has no `inplace`, got {seed}")
        self.p = amount("p", p, below=1)
        super().__init__(seed)

    def forward(self, x: Any) -> Any:
        """An array of the row's shape, or a number for a number."""
        x, p, start = array_of("Dropout", x), amount("p", self.p, below=1), now()
        if self.training and p:
            mask = self._drawn(
                lambda key, site: pick(scramble(key, site) < p * RANGE, 0.0, 1 / (1 - p)), x.size
            )
            x = self._tagged((x.ravel() * mask).reshape(x.shape), start)
        return x if x.ndim else x.item()

    def __repr__(self) -> str:
        return f"Dropout({self.p:g})"


class Noise(RandomLayer):
    """Standard normal numbers that compile: `noise(shape)` gives fresh ones for each row and step.

    It draws in inference too. To add none there, ask `self.training` in your module.

    >>> Noise(seed=0)((2, 3)).shape
    (2, 3)
    """

    def forward(self, shape: int | tuple[int, ...] = ()) -> Any:
        """An array of this shape, or one Value for the shape (). They are constants, not leaves."""
        lengths = shape if isinstance(shape, (tuple, list)) else [shape]
        shape, start = tuple(count("each length of a Noise's shape", n, least=0) for n in lengths), now()
        normal = as_values(self._drawn(_normal, math.prod(shape), sites_each=2).reshape(shape))
        normal = self._tagged(normal, start)
        return normal if shape else normal.item()

    def __repr__(self) -> str:
        return "Noise()"


def _normal(key: Any, site: Any) -> Any:
    """Box and Muller's transform: two even draws give the distance and the angle of a normal point."""
    a, b = scramble(key, site), scramble(key, site + 1)
    return as_value(sqrt(-2 * log((a + 1) / RANGE)) * cos(b * (2 * math.pi / RANGE)))

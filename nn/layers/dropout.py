"""`Dropout`: training with some of the numbers missing, so that no neuron leans on one of them."""

from typing import Any

import numpy as np

from autograd import where
from autograd.engine.graph import now
from autograd.engine.value import Scalar
from autograd.tracing.scramble import RANGE, scramble
from autograd.tracing.tracked import Count
from autograd.transforms.structure import pack

from ..arguments import amount
from ..modes import Batch, this_batch
from ..module import Module
from ..rows import array_of


class Dropout(Module):
    """In training, zeroes each number with probability `p`, and scales the rest by 1 / (1 - p).

    In inference it does nothing. The mask is a function of the seed, the step, the row and the site.
    """

    _kind = "layer"
    draws = Count()  # its steps in hand-written loops, which do not count them for it

    def __init__(self, p: float = 0.5, seed: Any = None) -> None:
        self.p, self.key = amount("p", p, below=1), int(np.random.default_rng(seed).integers(RANGE))
        self.draws = 0

    def forward(self, x: Any) -> Any:
        """The row in the same shape: a list for a flat list, else an array."""
        array = array_of("Dropout", x)
        xs, p = array.ravel().tolist(), amount("p", self.p, below=1)
        if self.training and p:
            batch, start = this_batch(), now()
            key = scramble(scramble(self.key, self._step(batch)), batch.row)
            mask = [
                where(scramble(key, site) < p * RANGE, 0.0, 1 / (1 - p)) for site in batch.next_sites(len(xs))
            ]
            xs = self._tagged([x * factor for x, factor in zip(xs, mask, strict=True)], start)
        if not array.ndim:
            return xs[0]
        return xs if array.ndim == 1 and not isinstance(x, np.ndarray) else pack(xs, array.shape)

    def _step(self, batch: Batch) -> Scalar:
        if batch.step is not None:
            return batch.step
        if id(self) not in batch.own_steps:
            self.draws += 1
            batch.own_steps[id(self)] = self.draws
        return batch.own_steps[id(self)]

    def __repr__(self) -> str:
        return f"Dropout({self.p:g})"

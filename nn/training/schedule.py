"""Which rows each batch of a run holds."""

import numpy as np

from ..data import Data
from .descent import Batches

_ROWS_AHEAD = 2**17  # shuffling many short epochs at once saves returning to Python for each


class Schedule:
    """Numbers the batches of a run from 0. If there is validation, it follows each epoch's last batch."""

    def __init__(self, data: Data, batch_size: int, epochs: int, rng: np.random.Generator | None) -> None:
        self.data, self.rng, rows = data, rng if batch_size < len(data.training) else None, len(data.training)
        starts = np.arange(0, rows, batch_size)
        self.per_epoch, self.per_block = len(starts), max(1, min(epochs, _ROWS_AHEAD // rows))
        self.block = -1
        self.order = (
            np.arange(0) if self.rng else np.concatenate([data.validation, data.training], dtype=np.int64)
        )
        # Shuffled epochs follow each other in `order`; unshuffled ones all use the same stretch.
        bounds = np.zeros((2, self.per_block, self.per_epoch, 2), np.int64)
        offsets = len(data.validation) + np.arange(self.per_block) * (rows if self.rng else 0)
        bounds[0, ..., 0], bounds[0, ..., 1] = (
            offsets[:, None] + starts,
            np.minimum(batch_size, rows - starts),
        )
        bounds[1, :, -1, 1] = len(data.validation)
        self.training, self.validation = bounds.reshape(2, -1, 2)

    def stretch(self, start: int, stop: int) -> Batches:
        """The batches from `start` up to `stop`, or fewer.

        `start` never goes back to before the last stretch.
        """
        block, first = divmod(start, len(self.training))
        if self.rng and block != self.block:
            self.block, held_out, training = block, len(self.data.validation), self.data.training
            del self.order  # or two would be in memory at once
            self.order = np.empty(held_out + self.per_block * len(training), np.int64)
            self.order[:held_out] = self.data.validation
            epochs = self.order[held_out:].reshape(self.per_block, -1)
            epochs[:] = training
            self.rng.permuted(epochs, axis=1, out=epochs)
        own = slice(first, first + stop - start)
        return Batches(self.order, self.training[own], self.validation[own])

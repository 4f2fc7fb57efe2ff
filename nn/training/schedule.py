"""Which rows each batch of a run holds."""

from functools import lru_cache

import numpy as np

from ..data import Dataset
from .state import Batches

_ROWS_AHEAD = 2**17  # shuffling many short epochs at once saves returning to Python for each
_MOST_STEPS = 2**13  # in a stretch, so that their records take little memory


class Schedule:
    """Numbers the batches of a run from 0. If there is validation, it follows each epoch's last batch."""

    def __init__(self, data: Dataset, batch_size: int, epochs: int, rng: np.random.Generator | None) -> None:
        self.data, self.batch_size, self.rng = data, batch_size, rng
        self.per_epoch = -(-data.size // batch_size)
        # A block's shuffled epochs follow each other in `order`. Unshuffled ones all use the same stretch.
        self.epochs_in_block = max(1, min(epochs, _ROWS_AHEAD // data.size))
        self.block, self.order = -1, np.arange(0) if rng else data.trained_on()

    def stretch(self, start: int, most: int) -> Batches:
        """At most so many batches from `start`: some of one epoch's, or those of some whole epochs.

        `start` never goes back to before the last stretch.
        """
        data, per_epoch, per_block = self.data, self.per_epoch, self.per_epoch * self.epochs_in_block
        first, most = start % per_epoch, min(most, _MOST_STEPS)
        if self.rng:
            block, first = divmod(start, per_block)
            most = min(most, per_block - first)
            if block != self.block:
                self._shuffle(self.rng, block)
        left = per_epoch - start % per_epoch
        count = most - most % per_epoch if left == per_epoch <= most else min(most, left)
        bounds = _bounds(first, count, data.size, self.batch_size, len(data.held_out), bool(self.rng))
        return Batches(self.order, *bounds)

    def _shuffle(self, rng: np.random.Generator, block: int) -> None:
        del self.order  # or two would be in memory at once
        self.block, self.order = block, self.data.trained_on()
        if self.epochs_in_block > 1:
            self.order = np.tile(self.order, self.epochs_in_block)
        epochs = self.order.reshape(self.epochs_in_block, -1)
        rng.permuted(epochs, axis=1, out=epochs)


@lru_cache(maxsize=4)
def _bounds(
    first: int, count: int, rows: int, batch_size: int, held_out: int, shuffled: bool
) -> tuple[np.ndarray, np.ndarray]:
    epoch, batch = np.divmod(np.arange(first, first + count), -(-rows // batch_size))
    starts, (training, validation) = batch * batch_size, np.zeros((2, count, 2), np.int64)
    training[:, 0], training[:, 1] = epoch * (rows * shuffled) + starts, np.minimum(batch_size, rows - starts)
    validation[starts + batch_size >= rows, 1] = held_out
    return training, validation

"""Which rows each batch of a run holds."""

import numpy as np

from ..data import Data

_ROWS_AHEAD = 2**17  # shuffling many short epochs at once saves returning to Python for each


class Schedule:
    """Numbers the batches of a run from 0. If there is validation, it is each epoch's last batch."""

    def __init__(self, data: Data, batch_size: int, epochs: int, rng: np.random.Generator | None) -> None:
        self.data, self.rng, rows = data, rng if batch_size < len(data.training) else None, len(data.training)
        starts = np.arange(0, rows, batch_size)
        self.epoch = np.column_stack([starts, np.minimum(batch_size, rows - starts), np.zeros_like(starts)])
        if len(data.validation):
            self.epoch = np.vstack([self.epoch, [0, len(data.validation), 1]])
        self.per_epoch, self.per_block = len(self.epoch), max(1, min(epochs, _ROWS_AHEAD // rows))
        self.block = -1
        self.order = np.arange(0) if self.rng else np.concatenate([data.validation, data.training])
        # Shuffled epochs follow each other in `order`; unshuffled ones all use the same stretch.
        self.batches = np.tile(self.epoch, (self.per_block, 1, 1))
        offsets = len(data.validation) + np.arange(self.per_block) * (rows if self.rng else 0)
        self.batches[:, : len(starts), 0] += offsets[:, None]
        self.batches = self.batches.reshape(-1, 3)

    def stretch(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers, and the batches from `start` that index them: up to `stop`, or fewer.

        `start` never goes back to before the last stretch.
        """
        block, first = divmod(start, len(self.batches))
        if self.rng and block != self.block:
            self.block, held_out, training = block, len(self.data.validation), self.data.training
            del self.order  # or two would be in memory at once
            self.order = np.empty(held_out + self.per_block * len(training), np.int64)
            self.order[:held_out] = self.data.validation
            epochs = self.order[held_out:].reshape(self.per_block, -1)
            epochs[:] = training
            self.rng.permuted(epochs, axis=1, out=epochs)
        return self.order, self.batches[first : first + stop - start]

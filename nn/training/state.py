"""What the two engines take and give.

Neither changes a `TrainingState`, so `fit` can stop at any moment with a completed step, or go back and
run again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import all_finite


class TrainingState(NamedTuple):
    """All that training changes."""

    weights: np.ndarray
    memory: dict[str, np.ndarray]  # the rule's state
    steps: int
    buffers: np.ndarray  # running statistics
    draws: int  # the steps of all the model's training, from which Dropout draws its masks

    def is_finite(self) -> bool:
        """Whether training can go on from here."""
        return all(map(all_finite, (self.weights, self.buffers, *self.memory.values())))


class Batches(NamedTuple):
    """Some steps of training, each of which validation may follow."""

    order: np.ndarray  # row numbers
    training: np.ndarray  # for each step, a start in `order` and a size
    validation: np.ndarray  # for each step, a start among the held-out rows and a size

    def first(self, steps: int) -> "Batches":
        """The first few."""
        return Batches(self.order, self.training[:steps], self.validation[:steps])


class Outcome(NamedTuple):
    """What came of some batches."""

    state: TrainingState
    sums: np.ndarray  # for each, the weighted sums of the loss and the score, and then those of validation
    bad: Sequence[int] = ()  # the row whose loss was not finite, if it is known

"""Training jobs beyond the MLP, and a module for each library that does them.

Each has `forms(job)`, `trainer(job, **form)` and `weights(job, trained)`, used as in `networks`. A lap is
an epoch. The initial weights are those of gradlet's seeded model, by their `state_dict` names.
"""

import importlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..networks import LIBRARIES

RATE, CLASSES = 0.01, 10


def library(name):
    """The module that uses a library."""
    return importlib.import_module(f".{LIBRARIES[name]}", __name__)


@dataclass(frozen=True)
class Job:
    """A model, and batches to be taken in order. What `sizes` holds depends on the kind:

    - cnn: the image's side, the kernels' side, and the channels of two convolutions, each pooled
    - transformer: tokens, symbols, width, heads, and the width of the feed-forward layer
    - residual: the image's side, and the channels of a convolution and of a residual one with batch norm
    - lstm, gru: steps, inputs, width
    - mlp, batch_norm: inputs, and two hidden widths
    - embedding: symbols in a row, symbols in all, width, hidden width
    """

    kind: str
    sizes: tuple[int, ...]
    batch: int = 32
    batches: int = 16
    dropout: float = 0.0

    @property
    def name(self):
        shape = {
            "cnn": "CNN, {0} x {0}, kernel {1}, channels {2} and {3}",
            "transformer": "transformer, {0} tokens, width {2}, {3} heads",
            "lstm": "LSTM, {0} steps, {1} inputs, width {2}",
            "gru": "GRU, {0} steps, {1} inputs, width {2}",
            "residual": "residual CNN with batch norm, {0} x {0}, {1} channels",
            "mlp": "dropout, {0}-{1}-{2}-10",
            "batch_norm": "batch norm, {0}-{1}-{2}-10",
            "embedding": "Embedding, {1:,} x {2}, {0} symbols a row",
        }[self.kind]
        return f"{shape.format(*self.sizes)}, batch {self.batch}"

    @cached_property
    def initial(self):
        state = library("gradlet").model(self).state_dict()
        return {name: array for name, array in state.items() if "num_batches" not in name}

    @cached_property
    def data(self):
        """Inputs, and their classes. A transformer's are the next symbol after each token."""
        rng, rows = np.random.default_rng(1), self.batch * self.batches
        first, second, *_ = self.sizes
        if self.kind == "transformer":
            text = rng.integers(second, size=(rows, first + 1))
            return text[:, :-1].copy(), text[:, 1:].copy()
        image, sequence = (1, first, first), (first, second)
        shape = {"cnn": image, "residual": image, "lstm": sequence, "gru": sequence}.get(self.kind, (first,))
        X = (
            rng.integers(second, size=(rows, first))
            if self.kind == "embedding"
            else rng.normal(size=(rows, *shape))
        )
        return X, rng.integers(CLASSES, size=rows)

    def batched(self, array):
        return array.reshape(self.batches, self.batch, *array.shape[1:])


FIXED = {
    "cnn": Job("cnn", (24, 3, 4, 8)),
    "one sequence": Job("transformer", (12, 27, 16, 2, 64), batch=1, batches=64),
    "transformer": Job("transformer", (12, 27, 16, 2, 64)),
    "lstm": Job("lstm", (300, 4, 16), batch=16, batches=8),
    "gru": Job("gru", (100, 8, 32), batch=16, batches=8),
    "residual": Job("residual", (16, 8)),
    "dropout": Job("mlp", (32, 48, 24), dropout=0.25),
    "batch_norm": Job("batch_norm", (32, 48, 24)),
    "embedding": Job("embedding", (4, 10_000, 8, 32), batches=64),
}


def drawn(seed):
    """A CNN, a transformer and an LSTM of random shapes."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return int(rng.integers(low, high + 1))

    yield Job("cnn", (between(16, 28), between(2, 5), between(2, 6), between(3, 10)), between(8, 48))
    heads = between(1, 4)
    width = heads * between(12 // heads, 20 // heads)
    sizes = between(6, 16), between(10, 40), width, heads, between(2 * width, 4 * width)
    yield Job("transformer", sizes, between(2, 40))
    yield Job("lstm", (between(50, 300), between(1, 12), between(6, 24)), between(4, 32), batches=8)

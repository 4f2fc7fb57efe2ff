"""One training job, and a module for each library that does it.

Each has `trainer(job)`, `weights(trained)`, `predictor(job, X)`, and FORMS, the options of `trainer`
that are worth trying. `trainer(job)(laps)` sets up a run from the job's initial weights, and returns
the call that does it. Nothing here imports a library that is not asked for.
"""

import importlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

LIBRARIES = {"gradlet": "with_gradlet", "JAX": "with_jax", "NumPy": "with_numpy", "PyTorch": "with_torch"}
ACTIVATIONS = "relu", "leaky_relu", "gelu", "silu", "softplus", "tanh", "sigmoid"
OUTPUTS = {  # the last layer's activation for each loss
    "mse": None,
    "hinge": None,
    "binary_cross_entropy": "sigmoid",
    "binary_cross_entropy_with_logits": None,
    "cross_entropy": "softmax",
    "cross_entropy_with_logits": None,
}
OPTIMIZERS = {  # the class and its arguments, which are PyTorch's
    "SGD": ("SGD", {"lr": 0.01}),
    "momentum": ("SGD", {"lr": 0.01, "momentum": 0.9}),
    "Nesterov": ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    "RMSprop": ("RMSprop", {"lr": 0.001}),
    "Adam": ("Adam", {"lr": 0.001}),
    "AdamW": ("AdamW", {"lr": 0.001, "weight_decay": 0.01}),
}


def library(name):
    """The module that uses a library."""
    return importlib.import_module(f".{LIBRARIES[name]}", __name__)


@dataclass(frozen=True)
class Job:
    """A net, its initial weights, and batches to be taken in order."""

    sizes: tuple[int, ...]  # inputs first
    batch: int = 32
    activation: str = "relu"
    loss: str = ""  # by default the cross-entropy that suits the outputs
    optimizer: str = "SGD"
    dtype: str = "float64"
    batches: int = 32  # in an epoch

    @property
    def name(self):
        precision = "" if self.dtype == "float64" else f", {self.dtype}"
        return f"{'-'.join(map(str, self.sizes))} {self.activation}, batch {self.batch}{precision}"

    @property
    def tolerance(self):
        return 1e-9 if self.dtype == "float64" else 1e-4

    @property
    def loss_name(self):
        return self.loss or ("binary_cross_entropy" if self.sizes[-1] == 1 else "cross_entropy")

    @property
    def criterion(self):
        """The loss as the peers take it, from the last layer's raw outputs."""
        return self.loss_name.removesuffix("_with_logits")

    @property
    def epochs(self):
        """Those of a lap, the shortest run: enough for 16 steps, which JAX can unroll."""
        return -(-16 // self.batches)

    @property
    def steps(self):
        return self.epochs * self.batches

    @property
    def weight_count(self):
        return sum((n_in + 1) * n_out for n_in, n_out in pairwise(self.sizes))

    @property
    def flops(self):
        """Those of a step's matrix products. The first layer needs no gradient for its inputs."""
        products = [n_in * n_out for n_in, n_out in pairwise(self.sizes)]
        return 2 * self.batch * (3 * sum(products) - products[0])

    @cached_property
    def initial(self):
        """Each layer's weights, of shape (inputs, outputs), and biases."""
        rng = np.random.default_rng(0)
        return [
            (
                rng.normal(0, n_in**-0.5, (n_in, n_out)).astype(self.dtype),
                rng.normal(0, 0.1, n_out).astype(self.dtype),
            )
            for n_in, n_out in pairwise(self.sizes)
        ]

    @cached_property
    def data(self):
        """Inputs, and targets with a column for each output. Noise keeps a long run from saturating."""
        rng, rows, outputs = np.random.default_rng(1), self.batch * self.batches, self.sizes[-1]
        X = rng.standard_normal((rows, self.sizes[0]), self.dtype)
        T = np.sin(X[:, np.arange(outputs) % self.sizes[0]] * 2) + rng.normal(0, 0.5, (rows, outputs))
        if X.shape == (4, 2):
            X, T = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], self.dtype), np.array([[-1], [1], [1], [-1]])
        if self.criterion == "cross_entropy":
            T = np.eye(outputs)[T.argmax(axis=1)]
        elif self.criterion != "mse":
            T = np.sign(T) if self.criterion == "hinge" else T > 0
        return X, T.astype(self.dtype)

    @cached_property
    def y(self):
        """The targets as users hold them: a class is an index."""
        return self.data[1].argmax(axis=1) if self.criterion == "cross_entropy" else self.data[1]

    def batched(self, array):
        return array.reshape(self.batches, self.batch, *array.shape[1:])

"""scikit-learn's parameters: their checks, and the network and solver that they describe."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..arguments import amount, count
from ..layers.dense import MLP
from ..optimizers import SGD, Adam, Optimizer

ACTIVATIONS = {"identity": None, "logistic": "sigmoid"}  # where scikit-learn's names differ from ours
_SCHEDULES = "constant", "invscaling", "adaptive"


class Hyperparameters(BaseEstimator):  # type: ignore[misc]
    """What an estimator is told before it sees any data."""

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
    ) -> None:
        self.hidden_layer_sizes, self.activation = hidden_layer_sizes, activation
        self.solver, self.alpha, self.learning_rate_init = solver, alpha, learning_rate_init
        self.learning_rate, self.power_t = learning_rate, power_t
        self.batch_size, self.max_iter, self.shuffle = batch_size, max_iter, shuffle
        self.random_state, self.verbose, self.warm_start = random_state, verbose, warm_start
        self.momentum, self.nesterovs_momentum = momentum, nesterovs_momentum
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.tol, self.n_iter_no_change = tol, n_iter_no_change

    def _check_parameters(self, partial: bool) -> None:
        count("max_iter", self.max_iter)
        for name in "alpha", "learning_rate_init", "power_t", "tol":
            amount(name, getattr(self, name))
        amount("validation_fraction", self.validation_fraction, below=1)
        if self.batch_size != "auto":
            count("batch_size", self.batch_size)
        if self.n_iter_no_change != math.inf:
            count("n_iter_no_change", self.n_iter_no_change)
        if self.solver not in ("adam", "sgd"):
            raise ValueError(f'solver must be "adam" or "sgd", got {self.solver!r}')
        if self.learning_rate not in _SCHEDULES:
            raise ValueError(f"learning_rate must be one of {_SCHEDULES}, got {self.learning_rate!r}")
        if partial and self.early_stopping:
            raise ValueError("partial_fit holds out no rows, so it needs early_stopping=False")

    @property
    def _schedule(self) -> str:
        return self.learning_rate if self.solver == "sgd" else "constant"

    def _network(self, n_in: int, n_out: int, output: str | None, rng: np.random.Generator) -> MLP:
        widths = np.atleast_1d(self.hidden_layer_sizes).tolist()
        hidden = [count("each of hidden_layer_sizes", width) for width in widths]
        activation = self.activation
        if isinstance(activation, str):
            activation = ACTIVATIONS.get(activation, activation)
        return MLP(n_in, [*hidden, n_out], activation, output, init="xavier", seed=rng)

    def _solver(self, model: MLP) -> Optimizer:
        weights, lr = model.parameters(), self.learning_rate_init
        if self.solver == "adam":
            return Adam(weights, lr, (self.beta_1, self.beta_2), self.epsilon)
        return SGD(weights, lr, self.momentum, nesterov=bool(self.nesterovs_momentum and self.momentum))

"""scikit-learn's L2 penalty, around one of our optimisers."""

from typing import Any

import numpy as np

from ..layers.dense import MLP
from ..optimizers import Optimizer


class Penalised(Optimizer):
    """A solver with an L2 penalty that spares the biases, as scikit-learn's does."""

    def __init__(self, solver: Optimizer, model: MLP) -> None:
        super().__init__(solver.params, solver.lr)
        self.solver = solver
        biases = {id(bias) for layer in model.layers for bias in layer.bias}
        self.penalised = np.array([id(weight) not in biases for weight in self.params])

    def penalise(self, strength: float) -> None:
        self.state["penalty"] = strength * self.penalised

    def change_rate(self, lr: float) -> None:
        # scikit-learn's momentum remembers steps, and ours gradients: those behind keep their old rate.
        if lr and "momentum_buffer" in self.state:
            self.state["momentum_buffer"] = self.state["momentum_buffer"] * (self.lr / lr)
        self.lr = lr

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        return self.solver.rule_at(self.lr, weight, grad + state["penalty"] * weight, state, step)

"""Optimisers, with PyTorch's arguments and arithmetic."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd import Value, where

from .arguments import amount


class Optimizer:
    """The base of optimisers. A subclass writes `rule`, which both `step` and compiled `fit` run."""

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        given = list(params) if isinstance(params, Iterable) else [params]
        for weight in given:
            if not isinstance(weight, Value):
                raise TypeError(
                    f"an optimiser takes Values, as from model.parameters(), got {type(weight).__name__}"
                )
            if weight.op:
                raise ValueError(f"an optimiser can only move leaves, got the result of {weight.op!r}")
        if not given:
            raise ValueError("an optimiser needs at least one parameter, got none")
        self.params = list(dict.fromkeys(given))
        self.lr = lr
        self.steps = 0
        self.state: dict[str, np.ndarray] = {}  # for each name that the rule uses, a number for each weight

    @property
    def lr(self) -> float:
        """The learning rate. It can be changed between steps, or in `fit`'s callback."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = amount("lr", lr)

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """One weight's next value. `state` is that weight's memory, 0 at first; `step` counts from 1.

        It runs on arrays in `step` and on Values for the compiler, so it uses operators and NumPy's ufuncs.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a rule(weight, grad, state, step) method")

    def step(self) -> None:
        """Move each weight by its gradient."""
        weights, grads = np.array([[p.data for p in self.params], [p.grad for p in self.params]], dtype=float)
        state: dict[str, Any] = defaultdict(lambda: np.zeros(len(weights)))
        state.update((name, memory.copy()) for name, memory in self.state.items())  # a rule may use +=
        with np.errstate(all="ignore"):
            moved = self.rule(weights, grads, state, self.steps + 1.0)
        self.state = {name: memory + np.zeros(len(weights)) for name, memory in state.items()}
        self.steps += 1
        for weight, number in zip(self.params, moved.tolist(), strict=True):
            weight.data = number

    def zero_grad(self) -> None:
        """Set each weight's gradient to 0."""
        for weight in self.params:
            weight.grad = 0.0


def follows_one_rule(optimizer: Optimizer) -> bool:
    """Whether each weight's step depends on nothing but the arguments of `rule`, as compiled code assumes.

    A rule might instead take the norm of all gradients, or count its calls. Trying it on copies shows that.
    """
    if type(optimizer).__module__ == __name__:
        return True
    together = copy.copy(optimizer)
    together.params, together.state = [Value(0.5), Value(-2.0), Value(1.0)], {}
    for scale in 1e-3, 1e3, 1.0:
        weights, grads = np.array([p.data for p in together.params]), scale * np.array([1.0, -3.0, 0.5])
        before = together.state
        for weight, grad in zip(together.params, grads.tolist(), strict=True):
            weight.grad = grad
        together.step()
        for k, weight in enumerate(together.params):
            state = {name: before.get(name, np.zeros(3))[[k]] for name in together.state}
            with np.errstate(all="ignore"):
                alone = copy.copy(optimizer).rule(weights[[k]], grads[[k]], state, float(together.steps))
            if not np.allclose(alone, weight.data, rtol=1e-12, atol=0, equal_nan=True):
                return False
    return True


class SGD(Optimizer):
    """Gradient descent, with optional momentum (plain or Nesterov's) and weight decay."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr)
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum above 0 and no dampening")
        self.momentum, self.dampening = amount("momentum", momentum), amount("dampening", dampening)
        self.weight_decay, self.nesterov = amount("weight_decay", weight_decay), nesterov

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """Step against the gradient, or against its running sum."""
        if self.weight_decay:
            grad = grad + self.weight_decay * weight
        if self.momentum:
            push = grad * where(step == 1, 1.0, 1 - self.dampening) if self.dampening else grad
            velocity = state["momentum_buffer"] = self.momentum * state["momentum_buffer"] + push
            grad = grad + self.momentum * velocity if self.nesterov else velocity
        return weight - self.lr * grad


def _average(state: dict[str, Any], name: str, decay: float, latest: Any) -> Any:
    state[name] = decay * state[name] + (1 - decay) * latest
    return state[name]


class RMSprop(Optimizer):
    """Gradient descent scaled by the recent size of each weight's gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        super().__init__(params, lr)
        self.alpha, self.eps, self.centered = amount("alpha", alpha, below=1), amount("eps", eps), centered
        self.weight_decay, self.momentum = amount("weight_decay", weight_decay), amount("momentum", momentum)

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """Divide the gradient by the root of its mean square, or of its variance if centred."""
        if self.weight_decay:
            grad = grad + self.weight_decay * weight
        square = _average(state, "square_avg", self.alpha, grad * grad)
        if self.centered:
            square = np.maximum(square - _average(state, "grad_avg", self.alpha, grad) ** 2, 0.0)
        move = grad / (np.sqrt(square) + self.eps)
        if self.momentum:
            move = state["momentum_buffer"] = self.momentum * state["momentum_buffer"] + move
        return weight - self.lr * move


class Adam(Optimizer):
    """Momentum and RMSprop together, corrected for starting from 0."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr)
        first, second = betas
        self.betas = amount("betas[0]", first, below=1), amount("betas[1]", second, below=1)
        self.eps, self.weight_decay = amount("eps", eps), amount("weight_decay", weight_decay)
        self.amsgrad = amsgrad

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """Divide the mean gradient by the root of its mean square."""
        if self.weight_decay:
            weight, grad = self._decay(weight, grad)
        first, second = self.betas
        mean = _average(state, "exp_avg", first, grad)
        square = _average(state, "exp_avg_sq", second, grad * grad)
        if self.amsgrad:
            square = state["max_exp_avg_sq"] = np.maximum(state["max_exp_avg_sq"], square)
        # The corrections are the same for all weights; this order leaves each weight one division.
        correction = np.sqrt(1 - second**step)
        rate = self.lr * correction / (1 - first**step)
        return weight - rate * mean / (np.sqrt(square) + self.eps * correction)

    def _decay(self, weight: Any, grad: Any) -> tuple[Any, Any]:
        return weight, grad + self.weight_decay * weight


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, rather than through the gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)

    def _decay(self, weight: Any, grad: Any) -> tuple[Any, Any]:
        return weight * (1 - self.lr * self.weight_decay), grad

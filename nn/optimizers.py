"""Optimisers, with PyTorch's arguments and arithmetic."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from autograd import Value, where
from autograd.engine.graph import op_of
from autograd.engine.value import NO_GRADIENT, tracer
from autograd.tracing import setting

from .arguments import amount

Rate = float | Callable[[int], float]  # a number, or a function of the step, which counts from 1

TABLE = "embedding"  # the kind of Place whose weights are reached together
MISSED = "steps_missed"  # in `state`, once there are any: how many steps did not reach each weight

_rate: ContextVar[tuple[object, Any]] = ContextVar("rate", default=(None, None))  # whose rule runs, at what


def with_whole_tables(weights: Sequence[Value], reached: list[bool]) -> list[bool]:
    """A lookup reaches its whole table, as in PyTorch: the rows that it did not pick have gradient 0."""
    if all(reached):
        return reached
    places = {weight.place for weight, hit in zip(weights, reached, strict=True) if hit}
    tables = {place for place in places if place and place.kind == TABLE}
    return [hit or weight.place in tables for weight, hit in zip(weights, reached, strict=True)]


class Optimizer:
    """The base of optimisers. A subclass writes `rule`, which both `step` and compiled `fit` run."""

    # A rule gets its rate as an input, so snapshots ignore `_lr`. They see this copy, if other code read it.
    _traced_lr: Any = None

    def __init__(self, params: Iterable[Value], lr: Rate) -> None:
        given = list(params) if isinstance(params, Iterable) else [params]
        for weight in given:
            if not isinstance(weight, Value):
                raise TypeError(
                    f"an optimiser takes Values, as from model.parameters(), got {type(weight).__name__}"
                )
            if op_of(weight):
                raise ValueError(f"an optimiser can only move leaves, got the result of {weight.op!r}")
        if not given:
            raise ValueError("an optimiser needs at least one parameter, got none")
        self.params = list(dict.fromkeys(given))
        self.lr = lr
        self.steps = 0
        self.state: dict[str, np.ndarray] = {}  # for each name that the rule uses, a number for each weight

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_paths"}

    @property
    def lr(self) -> Any:
        """The learning rate of the coming step. Set it to a number, or to a function of the step."""
        owner, rate = _rate.get()
        return rate if owner is self else self.rate_at(self.steps + 1)

    @lr.setter
    def lr(self, lr: Rate) -> None:
        self._lr = lr if callable(lr) else amount("lr", lr)
        if self._traced_lr is not None:
            self._traced_lr = self._lr

    @property
    def scheduled(self) -> bool:
        """Whether the learning rate is a function of the step."""
        return callable(self._lr)

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        if not callable(self._lr):
            if tracer.get():
                self._traced_lr = self._lr
            return self._lr if self._traced_lr is None else self._traced_lr
        if trace := tracer.get():  # it would be the rate of every step
            trace.refuse("reads a learning rate that is a function of the step", "Use compile=False")
        rate: Any = self._lr(step)
        return amount(f"lr({step})", rate.item() if getattr(rate, "shape", None) == () else rate)

    def rule_at(self, lr: Any, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """`rule`, in which `self.lr` is the given rate: a number, or a traced Value."""
        with setting(_rate, (self, lr)):
            return self.rule(weight, grad, state, step)

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """One weight's next value. `state` is that weight's memory, 0 at first; `step` counts from 1.

        It runs on arrays in `step` and on Values for the compiler, so it uses operators and NumPy's ufuncs.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a rule(weight, grad, state, step) method")

    def step(self) -> None:
        """Move each weight by its gradient. One that no `backward` has reached is left alone."""
        given = [p.grad for p in self.params]
        reached = np.array(with_whole_tables(self.params, [grad is not NO_GRADIENT for grad in given]))
        if not reached.any():
            warnings.warn(
                "step() did nothing: no backward() has reached these weights since zero_grad(). "
                "Call zero_grad(), then loss.backward(), then step()",
                RuntimeWarning,
                stacklevel=2,
            )
            return
        weights, grads = np.array([[p.data for p in self.params], given], dtype=float)
        lr, zeros, after = self.lr, np.zeros(len(weights)), dict(self.state)
        missed = after.pop(MISSED, zeros)
        for behind in set(missed[reached].tolist()):  # a weight's `step` counts only those that reached it
            state: dict[str, Any] = defaultdict(zeros.copy)
            state.update((name, memory.copy()) for name, memory in after.items())  # a rule may use +=
            with np.errstate(all="ignore"):
                moved = self.rule_at(lr, weights.copy(), grads.copy(), state, self.steps + 1.0 - behind)
            chosen = reached & (missed == behind)
            weights = np.where(chosen, moved, weights)
            after |= {name: np.where(chosen, new, after.get(name, 0.0)) for name, new in state.items()}
        missed = missed + ~reached
        self.state = after | ({MISSED: missed} if missed.any() else {})
        self.steps += 1
        for weight, number in zip(self.params, weights.tolist(), strict=True):
            weight.data = number

    def zero_grad(self) -> None:
        """Set each weight's gradient to 0."""
        for weight in self.params:
            weight.grad = NO_GRADIENT


class SGD(Optimizer):
    """Gradient descent, with optional momentum (plain or Nesterov's) and weight decay."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: Rate = 1e-3,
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
        lr: Rate = 1e-2,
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
        lr: Rate = 1e-3,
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
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)

    def _decay(self, weight: Any, grad: Any) -> tuple[Any, Any]:
        return weight * (1 - self.lr * self.weight_decay), grad

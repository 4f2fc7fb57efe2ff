"""Optimisers, with PyTorch's arguments and arithmetic."""

import inspect
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from autograd import Value, custom_op, total, where
from autograd.engine.custom import CustomOp
from autograd.engine.graph import as_value, op_of, was_reached
from autograd.engine.value import NO_GRADIENT, Scalar, operand, tracer
from autograd.tracing import is_library, require, setting
from autograd.tracing.tracked import Count, Tracked
from autograd.transforms.structure import pack

from .arguments import amount

Rate = float | Callable[[int], float]  # a number, or a function of the step, which counts from 1

TABLE = "embedding"  # the kind of Place whose weights are reached together
MISSED = "steps_missed"  # in `state`, once there are any: how many steps did not reach each weight

_NOTHING_REACHED = (
    "step() did nothing: no backward() has reached these weights since zero_grad(). Call zero_grad(), then "
    "loss.backward(), then step(). If you did, these may be another model's weights: a model that is made "
    "again needs a new optimiser"
)

_rate: ContextVar[tuple[object, Any]] = ContextVar("rate", default=(None, None))  # whose rule runs, at what


def _with_whole_tables(weights: Sequence[Value], reached: list[Scalar]) -> list[Scalar]:
    """A lookup reaches its whole table, as in PyTorch: the rows that it did not pick have gradient 0."""
    tables = defaultdict(list)
    for weight, hit in zip(weights, reached, strict=True):
        if weight.place and weight.place.kind == TABLE:
            tables[weight.place].append(hit)
    used = {place: where(total(hits) > 0, 1.0, 0.0) for place, hits in tables.items()}
    return [used.get(weight.place, hit) for weight, hit in zip(weights, reached, strict=True)]


def _rate_from(schedule: Callable[[int], Any], step: float) -> float:
    rate = schedule(int(step))
    return amount(f"lr({int(step)})", rate.item() if getattr(rate, "shape", None) == () else rate)


def _lift_rate(trace: Any, fetch: Callable[[], Any]) -> Any:
    """A schedule stays Python: machine code calls whichever one the optimiser has by then."""
    if trace.assume(lambda: callable(fetch())):
        return custom_op(lambda step: _rate_from(fetch(), step), lambda step: 0.0, "lr")
    return trace.live(lambda: 0.0 if callable(lr := fetch()) else lr)


def _lift_memory(trace: Any, fetch: Callable[[], Any], zeros: Any = None, known: Iterable[str] = ()) -> Any:
    """An optimiser's `state`, in which the `known` names hold zeros if they hold nothing yet."""
    names = trace.assume(lambda: sorted({*known, *fetch()}))
    blanks = {name: np.zeros_like(fetch().get(name, zeros), float) for name in names}
    return {name: trace.given(lambda name=name: fetch().get(name, blanks[name])) for name in names}


class Optimizer:
    """The base of optimisers. A subclass writes `rule`, which both `step` and compiled `fit` run."""

    steps = Count()
    state = Tracked(_lift_memory, dict)  # for each name that the rule uses, a number for each weight
    _lr = Tracked(_lift_rate, float, moves=False)

    def __init__(self, params: Iterable[Any], lr: Rate) -> None:
        given = list(params) if isinstance(params, Iterable) else [params]
        given = [x for part in given for x in (part.flat if isinstance(part, np.ndarray) else [part])]
        for weight in given:
            if not isinstance(weight, Value):
                raise TypeError(
                    f"an optimiser takes Values, as from model.parameters(), got {type(weight).__name__}"
                )
            if op_of(weight):
                raise ValueError(f"an optimiser can only move leaves, got the result of {weight.op!r}")
        if not given:
            raise ValueError("an optimiser needs at least one parameter, got none")
        self.params = list({id(weight): weight for weight in given}.values())
        self.lr, self.steps, self.state = lr, 0, {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_paths"}

    def __repr__(self) -> str:
        options = [name for name in inspect.signature(type(self)).parameters if name != "params"]
        shown = {name: getattr(self, name) for name in options if hasattr(self, name)} | {"lr": self._lr}
        listed = "".join(f", {name}={getattr(x, '__name__', None) or repr(x)}" for name, x in shown.items())
        return f"{type(self).__name__}({len(self.params)} weights{listed})"

    @property
    def lr(self) -> Any:
        """The learning rate of the coming step. Set it to a number, or to a function of the step."""
        owner, rate = _rate.get()
        if owner is self:
            return rate
        return self.rate_at(self.steps + 1) if self.scheduled else self._lr

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if isinstance(lr, Value) and tracer.get():
            require((lr >= 0) & (lr < math.inf), "lr must be a number, at least 0 and finite, got {}", lr)
            self._lr = lr.data
        else:
            self._lr = lr if callable(lr) else amount("lr", lr)

    @property
    def scheduled(self) -> bool:
        """Whether the learning rate is a function of the step."""
        return callable(self._lr)

    def rate_at(self, step: int) -> Any:
        """The learning rate of a step, counted from 1."""
        if isinstance(self._lr, CustomOp):
            return self._lr(as_value(operand(step)))
        return _rate_from(self._lr, step) if self.scheduled else self._lr

    def rule_at(self, lr: Any, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """`rule`, in which `self.lr` is the given rate: a number, or a traced Value."""
        with setting(_rate, (self, lr)), np.errstate(all="ignore"):
            return self.rule(weight, grad, state, step)

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        """One weight's next value. `state` is that weight's memory, 0 at first; `step` counts from 1.

        It runs on arrays in `step` and on Values for the compiler, so it uses operators and NumPy's ufuncs.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a rule(weight, grad, state, step) method")

    def step(self) -> None:
        """Move each weight by its gradient. One that no `backward` has reached is left alone."""
        flags, trace = list(map(was_reached, self.params)), tracer.get()
        if not all(type(x) is float and x for x in flags):
            flags = _with_whole_tables(self.params, flags)
        certain = {x for x in flags if type(x) is float}
        if certain == {0.0} and Value not in map(type, flags):
            warnings.warn(_NOTHING_REACHED, RuntimeWarning, stacklevel=2)
            return
        shape, before = (len(flags),), self._memory()
        reached, lags = pack(flags, shape), MISSED in before or 0.0 in certain
        if trace and isinstance(count := total(flags), Value):  # if this fails, eager code takes the step
            trace.check(operand(count > 0 if lags else count == len(flags)))
        weights = pack([p.data for p in self.params], shape)
        grads = pack([p.grad for p in self.params], shape)
        if not lags:
            weights, self.state = self._moved(weights, grads, before, self.steps + 1.0)
        else:
            missed, after = before.pop(MISSED, np.zeros(shape)), dict(before)
            # A weight's `step` counts only those that reached it. Eagerly, a rule still gets one number.
            for behind in [missed] if trace else set(missed[reached != 0].tolist()):
                moved, memory = self._moved(weights, grads, before, self.steps + 1.0 - behind)
                chosen = (reached != 0) & (missed == behind)
                weights = np.where(chosen, moved, weights)
                after |= {name: np.where(chosen, new, after.get(name, 0.0)) for name, new in memory.items()}
            self.state = after | {MISSED: missed + (1 - reached)}
        self.steps += 1
        for weight, number in zip(self.params, weights.tolist(), strict=True):
            weight.data = number

    def _memory(self) -> dict[str, Any]:
        """A copy of `state`. A trace gives our own rules their zeros at once, so one path serves all."""
        if (trace := tracer.get()) and is_library(getattr(self.rule, "__module__", None)):
            names: dict[str, Any] = defaultdict(float)
            self.rule_at(1.0, np.ones(1), np.ones(1), names, 1.0)
            lift = partial(_lift_memory, zeros=np.zeros(len(self.params)), known=names)
            return dict(trace.recall(self, Optimizer.state, lift))
        return dict(self.state)

    def _moved(
        self, weights: Any, grads: Any, before: dict[str, Any], step: Any
    ) -> tuple[Any, dict[str, Any]]:
        """The weights and their memory after one use of the rule, which may change its arguments in place."""
        zeros = weights.copy()
        zeros[...] = 0.0
        memory = defaultdict(zeros.copy, {name: old.copy() for name, old in before.items()})
        moved = self.rule_at(self.lr, weights.copy(), grads.copy(), memory, step)
        return moved + zeros, {name: new + zeros for name, new in memory.items()}  # it may give one for all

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

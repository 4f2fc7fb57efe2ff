"""The two ways to run batches of training: by walking the graph in Python, and in machine code.

Both take the weights and the optimiser's memory as a `State` and return the next, so `fit` can stop
at any moment with a completed step, and can go back and run a stretch again.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from autograd import Value
from autograd.compiler import Outcome, State, Trainer
from autograd.engine.graph import as_value, number, numbers, set_numbers
from autograd.engine.tracing import TraceError, needs_graph, setting
from autograd.engine.value import Scalar

from ..data import Data
from ..losses import Loss, default_loss, items
from ..metrics import CORRECTNESS
from ..module import Module
from ..optimizers import Optimizer, follows_one_rule
from ..prediction import as_inputs, traced_or_eager


@dataclass
class Objective:
    """One row's loss, and 1 or 0 for whether it is classified correctly."""

    model: Module
    loss: Loss | None  # None until the first output says which suits it

    def __call__(self, x: list[Value], y: list[Value]) -> tuple[Scalar, Scalar]:
        output, target = self.model(x), y[0] if len(y) == 1 else y
        if self.loss is None:
            self.loss = default_loss(output)
        loss, *others = items(self.loss(output, target))
        if others:
            raise ValueError(f"a loss must return one number for a row, got {1 + len(others)}")
        return loss, CORRECTNESS[self.loss](output, target) if self.classifies else 0.0

    @property
    def classifies(self) -> bool:
        """Whether accuracy applies."""
        return any(self.loss is known for known in CORRECTNESS)


def state_of(optimizer: Optimizer) -> State:
    """What the weights and the optimiser hold now."""
    return State(np.array(numbers(optimizer.params)), dict(optimizer.state), optimizer.steps)


def restore(optimizer: Optimizer, state: State) -> None:
    """Put a state into the weights and the optimiser."""
    set_numbers(optimizer.params, state.weights.tolist())
    optimizer.state, optimizer.steps = dict(state.memory), state.steps


def is_finite(state: State) -> bool:
    """Whether training can go on from a state."""
    return all(np.isfinite(array).all() for array in (state.weights, *state.memory.values()))


@contextmanager
def _fresh_gradients(weights: list[Value]) -> Iterator[None]:
    """Start from zero, and then put back the gradients that were there: machine code leaves them alone."""
    before = [weight.grad for weight in weights]
    try:
        for weight in weights:
            weight.grad = 0.0
        yield
    finally:
        for weight, grad in zip(weights, before, strict=True):
            weight.grad = grad


@dataclass
class Eager:
    """Runs one batch at a time, the way one would by hand."""

    objective: Objective
    optimizer: Optimizer
    data: Data

    def advance(
        self, state: State, order: np.ndarray, batches: np.ndarray, suspects: Iterable[int] = ()
    ) -> Outcome:
        """Run a batch. Trying the `suspects` first finds a bad row of a long batch sooner."""
        ((start, size, validating),) = batches.tolist()
        restore(self.optimizer, state)
        for row in dict.fromkeys(suspects):
            loss, _ = self.evaluate(row, validating)
            if not math.isfinite(number(loss)):
                return Outcome(state, np.array([[number(loss), math.nan]]), [row])
        loss_sum, score_sum = 0.0, 0.0
        with _fresh_gradients([*self.objective.model.parameters(), *self.optimizer.params]):
            for row in order[start : start + size].tolist():
                loss, score = self.evaluate(row, validating)
                if not math.isfinite(number(loss)):
                    return Outcome(state, np.array([[number(loss), math.nan]]), [row])
                loss_sum, score_sum = loss_sum + number(loss), score_sum + number(score)
                if not validating:
                    as_value(loss * (1 / size)).backward()
            if not validating:
                self.optimizer.step()
        return Outcome(state_of(self.optimizer), np.array([[loss_sum, score_sum]]), [])

    def evaluate(self, row: int, validating: bool = False) -> tuple[Scalar, Scalar]:
        """One row's weighted loss and score."""
        X, y, weights = self.data.sources[validating]
        try:
            with setting(needs_graph, True):
                loss, score = self.objective(as_inputs(X[row]), as_inputs(y[row]))
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            separate = validating and self.data.sources[1] is not self.data.sources[0]
            raise ValueError(f"{'validation ' * separate}row {row}: {error}") from error
        weight = 1.0 if weights is None else float(weights[row])
        return loss * weight, score * weight

    def compiled(self, batch_size: int, previous: Trainer | None) -> Trainer:
        """The same training in machine code, or a `TraceError` that says why there is none."""
        optimizer, first = self.optimizer, int(self.data.training[0])
        if getattr(optimizer.step, "__func__", None) is not Optimizer.step:
            raise TraceError(f"{type(optimizer).__name__} has its own step(). Write rule() instead")
        with traced_or_eager(lambda: self.evaluate(first)):
            if not follows_one_rule(optimizer):
                raise TraceError(
                    f"{type(optimizer).__name__}.rule() uses more than one weight's own numbers, which "
                    "cannot be compiled. Keep its memory in `state`, and count with `step`"
                )
            sources = self.data.sources
            return Trainer(
                self.objective, optimizer.rule, optimizer.params, sources, first, batch_size, previous
            )

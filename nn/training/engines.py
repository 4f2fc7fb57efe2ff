"""The two ways to run batches of training: by walking the graph in Python, and in machine code.

Both take the weights and the optimiser's memory as a `State` and return the next, so `fit` can stop
at any moment with a completed step, and can go back and run a stretch again.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from autograd import Value
from autograd.compiler import Capture, Outcome, Snapshot, State, Trainer, capture, plain_numbers
from autograd.engine.graph import as_value, number, numbers, set_numbers
from autograd.engine.tracing import TraceError, needs_graph, setting
from autograd.engine.value import Scalar

from ..data import Data
from ..losses import Loss, default_loss, items
from ..metrics import CORRECTNESS
from ..module import Module
from ..optimizers import Optimizer
from ..prediction import as_inputs, paths_of, traced_or_eager
from .rules import refuse_reading_the_books, traced_rule


@dataclass
class Objective:
    """One row's loss, and 1 or 0 for whether it is classified correctly."""

    model: Module
    loss: Loss | None  # None until the first output says which suits it

    def __post_init__(self) -> None:
        self.roots = [self.model, self.loss]

    def snapshot(self) -> Snapshot:
        """All that the model and the loss can reach, as it is now."""
        return paths_of(self.model).version(self.roots).snapshot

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
    snapshot: Snapshot | None = None  # as of the last callback: enough to tell how the model uses its data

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
        self.snapshot = self.snapshot or self.objective.snapshot()
        try:
            with plain_numbers(self.snapshot), setting(needs_graph, True):
                loss, score = self.objective(as_inputs(X[row]), as_inputs(y[row]))
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            separate = validating and self.data.sources[1] is not self.data.sources[0]
            raise ValueError(f"{'validation ' * separate}row {row}: {error}") from error
        weight = 1.0 if weights is None else float(weights[row])
        return loss * weight, score * weight

    def compiled(self, batch_size: int) -> Trainer:
        """The same training in machine code, or a `TraceError` that says why there is none."""
        optimizer, objective, (X, y, _) = self.optimizer, self.objective, self.data.sources[0]
        if getattr(optimizer.step, "__func__", None) is not Optimizer.step:
            raise TraceError(f"{type(optimizer).__name__} has its own step(). Write rule() instead")
        paths = paths_of(objective.model)
        traced: _Traced = paths.single(objective.roots, (X.shape[1], y.shape[1]), self._trace)
        objective.loss = traced.loss
        refuse_reading_the_books(traced.snapshot, optimizer)
        rule = traced_rule(optimizer)
        trainer = Trainer(
            traced.captured, rule, optimizer.params, self.data.sources, batch_size, traced.trainer
        )
        traced.trainer = copy.copy(trainer)
        traced.trainer.sources = ()  # the model must not keep the data alive
        return trainer

    def _trace(self, snapshot: Snapshot) -> tuple[Capture, "_Traced"]:
        first, (X, y, _) = int(self.data.training[0]), self.data.sources[0]

        def weighted(row: list[Value], _: object) -> list[Scalar]:
            *example, weight, _ = row  # the last input scales the gradient
            return [x * weight for x in self.objective(example[: X.shape[1]], example[X.shape[1] :])]

        self.objective.model._prepare()
        with traced_or_eager(lambda: self.evaluate(first), snapshot):
            row = [*X[first].tolist(), *y[first].tolist(), 1.0, 1.0]
            captured = capture(weighted, row, may_branch=False, snapshot=snapshot)
        return captured, _Traced(captured, snapshot, self.objective.loss)


@dataclass
class _Traced:
    """What a model keeps from one call of `fit` to the next."""

    captured: Capture
    snapshot: Snapshot
    loss: Loss | None
    trainer: Trainer | None = None  # the latest, whose work the next can use again

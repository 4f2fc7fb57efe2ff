"""The two ways to run batches of training: by walking the graph in Python, and in machine code.

Both take the weights and the optimiser's memory as a `State` and return the next, so `fit` can stop
at any moment with a completed step, and can go back and run a stretch again.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autograd import Value
from autograd.compiler import Capture, Snapshot, capture, ir, plain_numbers
from autograd.engine.collector import collector_paused
from autograd.engine.graph import as_value, number, numbers, set_numbers
from autograd.engine.tracing import TraceError, needs_graph, setting
from autograd.engine.value import Scalar

from ..data import Data
from ..losses import Loss, default_loss, items
from ..metrics import CORRECTNESS
from ..module import Module
from ..optimizers import NO_GRADIENT, Optimizer
from ..prediction import as_inputs, paths_of, traced_or_eager
from .descent import Batches, Descent, Shapes, State, TracedRule
from .rules import refuse_reading_the_books, traced_rule

_SUSPECTS = 16


class Outcome(NamedTuple):
    """What came of some batches."""

    state: State
    sums: np.ndarray  # for each, the weighted sums of the loss and the score, and then those of validation
    bad: Sequence[int] = ()  # the row whose loss was not finite, if it is known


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
            weight.grad = NO_GRADIENT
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
    reached: set[int] | None = None  # likewise: the ids of the weights that a trace of the loss reaches

    def advance(self, state: State, batches: Batches, suspects: Iterable[int] = ()) -> Outcome:
        """Run a batch. Trying the `suspects` first finds a bad row of a long batch sooner."""
        restore(self.optimizer, state)
        ((start, size),), sums = batches.training.tolist(), np.zeros((1, 4))
        with _fresh_gradients([*self.objective.model.parameters(), *self.optimizer.params]):
            sums[0, :2], bad = self._sums(batches.order[start : start + size], suspects, validating=False)
            if bad:
                return Outcome(state, sums, bad)
            self._step()
        return self.validated(Outcome(state_of(self.optimizer), sums), batches)

    def _step(self) -> None:
        """As in compiled code and PyTorch, a weight on the side that `where` did not pick has gradient 0."""
        optimizer = self.optimizer
        if missed := [weight for weight in optimizer.params if weight.grad is NO_GRADIENT]:
            if self.reached is None:
                self.reached = set()
                with suppress(TraceError):
                    captured = self._traced().captured
                    self.reached = ir.reached(captured.results[0], captured.trace.start)
            for weight in missed:
                if id(weight) in self.reached:
                    weight.grad += 0.0
        if all(weight.grad is NO_GRADIENT for weight in optimizer.params):
            optimizer.steps += 1
        else:
            optimizer.step()

    def _traced(self) -> "_Traced":
        X, y, _ = self.data.sources[0]
        traced: _Traced = paths_of(self.objective.model).single(
            self.objective.roots, (X.shape[1], y.shape[1]), self._trace
        )
        return traced

    def validated(self, trained: Outcome, batches: Batches, suspects: Iterable[int] = ()) -> Outcome:
        """The outcome of one step, with the sums of the validation that follows it."""
        ((start, size),), sums = batches.validation.tolist(), trained.sums.copy()
        if size and is_finite(trained.state):
            restore(self.optimizer, trained.state)
            sums[0, 2:], _ = self._sums(batches.order[start : start + size], suspects, validating=True)
        return trained._replace(sums=sums)

    def _sums(
        self, rows: np.ndarray, suspects: Iterable[int], validating: bool
    ) -> tuple[list[float], list[int]]:
        """The sums of the loss and the score, and the row whose loss is not finite, if there is one."""
        for row in suspects:
            if not math.isfinite(found := number(self.evaluate(row, validating)[0])):
                return [found, math.nan], [row]
        loss_sum, score_sum = 0.0, 0.0
        for row in rows.tolist():
            loss, score = self.evaluate(row, validating)
            if not math.isfinite(number(loss)):
                return [number(loss), math.nan], [row]
            loss_sum, score_sum = loss_sum + number(loss), score_sum + number(score)
            if not validating:
                as_value(loss * (1 / len(rows))).backward()
        return [loss_sum, score_sum], []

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

    def compiled(self, batch_size: int) -> "Compiled":
        """The same training in machine code, or a `TraceError` that says why there is none."""
        optimizer, objective, (X, y, _) = self.optimizer, self.objective, self.data.sources[0]
        if getattr(optimizer.step, "__func__", None) is not Optimizer.step:
            raise TraceError(f"{type(optimizer).__name__} has its own step(). Write rule() instead")
        traced = self._traced()
        objective.loss = traced.loss
        refuse_reading_the_books(traced.snapshot, optimizer)
        rule = traced_rule(optimizer)
        held_out, weighted = len(self.data.validation), self.data.sources[0].weights is not None
        shapes = Shapes(X.shape[1], y.shape[1], weighted, batch_size, held_out, X.dtype)
        same = rule is traced.rule and len(traced.weights) == len(optimizer.params)
        if not (
            same
            and traced.descent
            and traced.descent.shapes == shapes
            and all(map(operator.is_, traced.weights, optimizer.params))
        ):
            with collector_paused():
                descent = Descent(
                    traced.captured, traced.captured if held_out else None, rule, optimizer.params, [], shapes
                )
            traced.descent, traced.rule, traced.weights = descent, rule, list(optimizer.params)
        return Compiled(traced.descent, optimizer, self.data)

    def _trace(self, snapshot: Snapshot) -> tuple[Capture, "_Traced"]:
        first, (X, y, _) = int(self.data.training[0]), self.data.sources[0]

        def weighted(row: list[Value], _: object) -> list[Scalar]:
            *example, weight, _position, _step, _size = row
            return [x * weight for x in self.objective(example[: X.shape[1]], example[X.shape[1] :])]

        self.objective.model._prepare()
        with traced_or_eager(lambda: self.evaluate(first), snapshot):
            row = [*X[first].tolist(), *y[first].tolist(), 1.0, 0.0, 1.0, 2.0]
            captured = capture(weighted, row, may_branch=False, snapshot=snapshot)
        return captured, _Traced(captured, snapshot, self.objective.loss)


@dataclass
class _Traced:
    """What a model keeps from one call of `fit` to the next."""

    captured: Capture
    snapshot: Snapshot
    loss: Loss | None
    descent: Descent | None = None  # the latest, with what it was built for
    rule: TracedRule | None = None
    weights: Sequence[Value] = ()


@dataclass
class Compiled:
    """Runs many batches at a time, in machine code."""

    descent: Descent
    optimizer: Optimizer
    data: Data

    def advance(self, state: State, batches: Batches) -> Outcome:
        """Run some batches."""
        optimizer, steps = self.optimizer, range(state.steps + 1, state.steps + 1 + len(batches.training))
        rates = np.array(list(map(optimizer.rate_at, steps))) if optimizer.scheduled else optimizer.rate_at(1)
        return Outcome(*self.descent.advance(state, self.data.sources, batches, rates))

    def suspects(self, state: State, batches: Batches, validating: bool) -> list[int]:
        """A few rows of one batch, among which is one whose loss is not finite, if there is any."""
        name = "validation" if validating else "training"
        ((start, size),) = getattr(batches, name).tolist()
        while size > _SUSPECTS:
            half = batches._replace(**{name: np.array([[start, size // 2]])})
            is_finite = np.isfinite(self.advance(state, half).sums[0, 2 * validating])
            start, size = (start + size // 2, size - size // 2) if is_finite else (start, size // 2)
        return list(batches.order[start : start + size].tolist())

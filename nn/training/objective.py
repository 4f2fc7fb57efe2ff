"""The loss of one row: computed eagerly within a batch, or traced to stand for any row of any batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from autograd import Value
from autograd.arrays.array import value_array
from autograd.compiler import PAYBACK, Capture, Snapshot, capture, ir
from autograd.engine.value import Scalar, tracer
from autograd.tracing import setting
from autograd.tracing.keys import plain_numbers

from .. import modes
from ..data import Examples
from ..losses import Loss, default_loss, items
from ..metrics import CORRECTNESS
from ..module import Module
from ..prediction import paths_of, traced_or_eager
from ..rows import as_row
from .endings import Ending, ending_of, warn_of


@dataclass
class Traced:
    """A traced row, which the model keeps for as long as it is right.

    The inputs are a row of X and of y, its weight, its position in the batch, the step and the batch's size.
    The results are its weighted loss and score, and the next number of each of `buffers`.
    """

    captured: Capture
    loss: Loss | None
    ending: Ending | None
    buffers: list[Value]  # those that a step changes
    draws: bool  # whether it has Dropout masks
    built: list[Any] = field(default_factory=list)  # the machine code made from it, for its maker to reuse

    @cached_property
    def reached(self) -> set[int]:
        """The ids of the weights to which the loss's gradient may flow."""
        return ir.reached(self.captured.results[0], self.captured.trace.start)


class Objective:
    """One row's loss, and 1 or 0 for whether it is classified correctly."""

    def __init__(self, model: Module, loss: Loss | None) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model must be a Module, got {type(model).__name__}")
        if loss is not None and not callable(loss):
            raise TypeError(f"loss must be a function, got {loss!r}")
        self.model, self.roots = model, [model, loss]
        self.loss = loss  # None until the first output says which suits it
        self.draws = False  # whether a row has been seen to have Dropout masks
        self.frozen: frozenset[int] = frozenset()  # the ids of the BatchNorms that do not learn
        self.ending: Ending | None = None  # the last activation, once a row has shown it
        self.targets: np.ndarray | None = None  # those that `fit` wants it held against, until it has been
        self.look_again()

    def look_again(self) -> None:
        """Take the model and the loss as they are now."""
        self.version = paths_of(self.model).version(self.roots)

    def __call__(self, x: Any, y: Any) -> tuple[Scalar, Scalar]:
        output, target = self.model(x), y[0] if y.shape == (1,) else y
        if self.loss is None:
            self.loss = default_loss(output)
        if self.targets is not None or tracer.get():
            self.ending = ending_of(output, self.loss)
        loss, *others = items(self.loss(output, target))
        if others:
            raise ValueError(f"a loss must return one number for a row, got {1 + len(others)}")
        return loss, CORRECTNESS[self.loss](output, target) if self.classifies else 0.0

    @property
    def classifies(self) -> bool:
        """Whether accuracy applies."""
        return id(self.loss) in map(id, CORRECTNESS)

    def over(self, rows: Examples, chosen: Sequence[int], batch: modes.EagerBatch) -> Iterator[list[Scalar]]:
        """The weighted loss and score of each of the chosen rows, which make up the batch."""

        def one(position: int) -> list[Scalar]:
            row = chosen[position]
            try:
                with plain_numbers():
                    results = self(as_row(rows.X[row]), as_row(rows.y[row]))
            except ValueError as error:
                if type(error) is ValueError:
                    error.args = (f"{rows.name} {row}: {error}",)
                raise
            self.draws |= batch.sites > 0
            self._check_ending()
            return [x * (1.0 if rows.weights is None else float(rows.weights[row])) for x in results]

        batch.frozen = self.frozen
        return batch.run(one)

    def sample(self, rows: Examples, row: int, training: bool) -> Scalar:
        """A row's loss, in a batch with a copy of itself, since some layers refuse a row that is alone."""
        return next(self.over(rows, [row, row], modes.EagerBatch(2, 1, training)))[0]

    def traced(self, rows: Examples, row: int, training: bool, uses: int = PAYBACK) -> Traced:
        """The trace for rows of this shape, which will serve `uses` of them. Call it within `or_eagerly`."""
        key = rows.X.shape[1:], rows.y.shape[1:], training, self.frozen if training else None
        path, make = self.version.first.get(key), partial(self._trace, rows, row, training)
        if path:
            path.runs += uses
        traced: Traced = path.code if path else paths_of(self.model).single(self.roots, key, make, uses)
        self.loss, self.draws = traced.loss, self.draws or traced.draws
        self.ending = traced.ending
        self._check_ending()
        return traced

    def _check_ending(self) -> None:
        targets, self.targets = self.targets, None
        if self.ending and targets is not None:
            warn_of(self.ending, self.loss, targets)

    def _trace(self, rows: Examples, row: int, training: bool, snapshot: Snapshot) -> tuple[Capture, Traced]:
        x_shape, y_shape, batches = rows.X.shape[1:], rows.y.shape[1:], list[modes.Batch]()

        def weighted(inputs: list[Value], _: object) -> list[Scalar]:
            *example, weight, position, step, size = inputs
            x, y = example[: math.prod(x_shape)], example[math.prod(x_shape) :]
            batches.append(batch := modes.TracedBatch(step, position, size, training))
            batch.frozen = self.frozen
            with setting(modes.current, batch):
                results = self(value_array(x, x_shape), value_array(y, y_shape))
            return [*(result * weight for result in results), *batch.kept.values()]

        self.model._prepare()
        with traced_or_eager(lambda: self.sample(rows, row, training), snapshot):
            numbers = [*rows.X[row].ravel().tolist(), *rows.y[row].ravel().tolist(), 1.0, 0.0, 1.0, 2.0]
            captured = capture(weighted, numbers, may_branch=False, snapshot=snapshot)
        return captured, Traced(captured, self.loss, self.ending, list(batches[0].kept), batches[0].sites > 0)

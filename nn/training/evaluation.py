"""`evaluate`: a model's mean loss on a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.compiler import ForRows, or_eagerly
from autograd.engine.graph import number
from autograd.engine.value import tracer
from autograd.tracing.collector import collector_paused
from autograd.tracing.cuts import cut_listener

from ..data import Examples, examples
from ..labels import target_order
from ..losses import Loss
from ..modes import EagerBatch
from ..module import Module
from .objective import Objective


def evaluate(model: Module, X: Any, y: Any, loss: Loss | None = None) -> float:
    """The mean of `loss(output, target)` over the rows, as `fit` finds it for validation.

    The model runs in inference, and the loss has the default of `fit`.

    >>> from nn import Neuron
    >>> evaluate(Neuron(1, None, init=2), [1, 2], [2, 6])
    2.0
    """
    if trace := tracer.get():
        trace.refuse("calls evaluate, which gives a plain number", "Apply the loss to model(x) instead")
    if listen := cut_listener.get():
        listen("evaluate")
    objective = Objective(model, loss)
    rows = Examples(*examples(X, y, float, model._columns, target_order(y, model._targets)))
    losses = np.empty(len(rows.X))
    failed: Sequence[int] = range(len(losses))
    with or_eagerly():
        losses, failed = _compiled(objective, rows)
    batch = EagerBatch(len(failed), 1, training=False)
    losses[failed] = [number(own) for own, _ in objective.over(rows, failed, batch)]
    if (batch.means or batch.sites) and len(failed) < len(losses):  # these need all the rows in their places
        batch = EagerBatch(len(losses), 1, training=False)
        losses[:] = [number(own) for own, _ in objective.over(rows, range(len(losses)), batch)]
    with np.errstate(all="ignore"):
        return float(losses.mean())


def _compiled(objective: Objective, rows: Examples) -> tuple[np.ndarray, list[int]]:
    """Each row's loss, and the rows that are left to eager code."""
    traced, count = objective.traced(rows, 0, training=False, uses=len(rows.X)), len(rows.X)
    rest = np.tile([1.0, 0.0, 1.0, count], (count, 1))  # the weight, position, step and size
    rest[:, 1] = np.arange(count)
    arrays = [rows.X.reshape(count, -1), rows.y.reshape(count, -1), rest]
    if not traced.built:
        with collector_paused():
            traced.built.append(ForRows(traced.captured, [array.shape[1] for array in arrays]))
    (results,), failed, _ = traced.built[0].run(arrays, count, ())
    return results[:, 0], failed.tolist()

"""Accuracy: of one row as `fit` goes, and of a model on a table."""

from typing import Any

import numpy as np

from autograd import mean
from autograd.arrays.traced.nodes import source
from autograd.engine import ops
from autograd.engine.functions import pick
from autograd.engine.reductions import argmax
from autograd.engine.value import tracer
from autograd.tracing import setting

from . import losses, modes
from .data import examples
from .labels import target_order
from .losses import Loss, items
from .module import Module
from .rows import as_row


def _before(op: ops.Op, output: Any) -> list[Any] | None:
    """What `op` made each output from, if it made them all."""
    sources = [source(op, y) for y in items(output)]
    return None if any(x is None for x in sources) else sources


def _same_side(output: Any, target: Any, threshold: float, boundary: float = 0.5) -> Any:
    if getattr(output, "ndim", 0) > 1:  # the loss has checked that the shapes agree
        output, target = np.ravel(output), np.ravel(target)
    pairs = zip(items(output), items(target), strict=True)
    return mean(pick((y > threshold) == (t > boundary), 1.0, 0.0) for y, t in pairs)


def _same_class(output: Any, target: Any) -> Any:
    targets = items(target)
    scores = _before(ops.probability, output) or items(output)  # the same order, without the exponentials
    return pick(argmax(scores) == (argmax(targets) if len(targets) > 1 else targets[0]), 1.0, 0.0)


# For each loss that classifies: 1 for a row that is right, 0 for one that is wrong.
CORRECTNESS: dict[Loss, Loss] = {
    losses.binary_cross_entropy: lambda output, target: _same_side(output, target, 0.5),
    losses.binary_cross_entropy_with_logits: lambda output, target: _same_side(output, target, 0.0),
    losses.hinge: lambda output, target: _same_side(output, target, 0.0, 0.0),
    losses.cross_entropy: _same_class,
    losses.cross_entropy_with_logits: _same_class,
}


def accuracy(model: Module, X: Any, y: Any, threshold: float | None = None) -> float:
    """The share of rows that the model classifies correctly.

    Several outputs pick the largest; if they are sigmoids and y has a column for each, each is a label
    of its own. One output is compared with `threshold`: by default 0.5 if it estimates labels 0 and 1,
    and 0 if it is a logit or the labels are -1 and 1. The loss that `fit` last used says which.
    If nothing says, you must pass it.
    """
    if trace := tracer.get():
        trace.refuse("calls accuracy", "Call it outside, or compare the model's outputs with the labels")
    X, y = examples(X, y, None, model._columns, target_order(y, model._targets))
    outputs = model.predict(X)
    if outputs.ndim > 2 or y.ndim > 2:
        raise ValueError(f"accuracy takes flat outputs and targets, got shapes {outputs.shape} and {y.shape}")
    outputs = outputs.reshape(len(X), -1)
    if y.shape[1] not in (1, outputs.shape[1]):
        raise ValueError(f"y has {y.shape[1]} columns, but the model has {outputs.shape[1]} outputs")
    defined = ~np.isnan(outputs).any(axis=1)
    are_labels = y.shape[1] > 1 and (ends_in_sigmoid(model, X) or not np.allclose(y.sum(axis=1), 1))
    if outputs.shape[1] > 1 and not are_labels:
        classes = y.argmax(axis=1) if y.shape[1] > 1 else _labels(y, range(outputs.shape[1]))[:, 0]
        return float(np.mean((outputs.argmax(axis=1) == classes) & defined))
    _labels(y, (-1, 1) if y.min() < 0 else (0, 1))
    if threshold is None and (threshold := default_threshold(model, X, y)) is None:
        raise ValueError(
            "the model does not end in a sigmoid, and fit has not trained it with a built-in loss, so it is "
            "not known where its output changes class. Pass threshold=0 if the output is a logit, or "
            "threshold=0.5 if it estimates the labels 0 and 1"
        )
    return float(np.mean(((outputs > threshold) == (y > 0)) & defined[:, None]))


def ends_in_sigmoid(model: Module, X: np.ndarray) -> bool:
    """Whether the model's outputs are sigmoids."""
    with setting(modes.current, modes.Batch(0, training=False)):
        return _before(ops.sigmoid, model(as_row(X[0]))) is not None


def default_threshold(model: Module, X: np.ndarray, y: np.ndarray) -> float | None:
    """Where one output changes class, going by its kind, the labels or how `fit` trained it, if any says."""
    return 0.5 if ends_in_sigmoid(model, X) else 0.0 if y.min() < 0 else model._threshold


def note_threshold(model: Module, loss: Loss | None, is_signed: bool) -> None:
    """Record what a loss makes of the model's outputs: logits look like estimates while they are small."""
    centred = loss in (losses.binary_cross_entropy_with_logits, losses.hinge) or is_signed
    vars(model)["_threshold"] = (
        0.0 if centred else 0.5 if loss in (losses.mse, losses.binary_cross_entropy) else None
    )


def _labels(y: np.ndarray, allowed: Any) -> np.ndarray:
    for row, column in np.argwhere(~np.isin(y, allowed))[:1]:
        raise ValueError(
            f"y must hold classes from {allowed[0]} to {allowed[-1]}, but has {y[row, column]} in row {row}"
        )
    return y

"""Losses. Each takes one row's output and target, and serves eager and compiled training alike."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autograd import log, log1p, log_softmax, mean, relu, softplus, total
from autograd.arrays.traced.nodes import source
from autograd.engine import ops
from autograd.engine.functions import pick
from autograd.engine.graph import now
from autograd.engine.value import Scalar, operand
from autograd.tags import tag
from autograd.tracing import require

from .rows import ShapeError

Loss = Callable[[Any, Any], Any]

SUM_TOLERANCE = 1e-4  # how far from 1 a distribution may sum: float32 and rounded tables miss by less


def items(x: Any) -> list[Scalar]:
    """An output or target as a list, whether it came as a sequence or as one number."""
    if getattr(x, "ndim", 0) > 1:
        raise ShapeError(
            f"expected a number or a flat row, got shape {x.shape}. For a class at each position, use "
            "loss=lambda outputs, targets: mean(map(nn.cross_entropy, outputs, targets))"
        )
    several = isinstance(x, Iterable) and not isinstance(x, str) and getattr(x, "ndim", None) != 0
    return [operand(item) for item in x] if several else [operand(x)]


def _declared(title: str, start: float, targets: list[Scalar], loss: Any) -> Any:
    """The loss, with the nodes made for it since `start` tagged as one box of a picture."""
    tag((loss,), title, start, kind="loss", given=targets)
    return loss


def _mean_over(name: str, term: Loss, output: Any, target: Any, title: str = "") -> Any:
    """The mean of a term for each output. Without a title, each term declares its own."""
    if getattr(output, "ndim", 0) > 1 or getattr(target, "ndim", 0) > 1:
        if np.shape(output) != np.shape(target):
            raise ShapeError(f"{name} takes a target of shape {np.shape(output)}, got {np.shape(target)}")
        output, target = np.ravel(output), np.ravel(target)
    outputs, targets = items(output), items(target)
    if len(outputs) != len(targets):
        hint = ' For class indices, use output="softmax" with cross_entropy' if len(targets) == 1 else ""
        raise ShapeError(
            f"{name} takes a target for each output: got {len(targets)} for {len(outputs)}.{hint}"
        )
    start, terms = now(), list(map(term, outputs, targets))
    loss = terms[0] if len(terms) == 1 else mean(terms)
    return _declared(title, start, targets, loss) if title else loss


def _weighted(weight: Scalar, cost: Scalar) -> Any:
    """weight * cost, where an outcome that never happens costs nothing even if it was ruled out."""
    return weight * pick((weight == 0) & (abs(cost) == math.inf), 0.0, cost)


def _require_probability(p: Scalar, name: str) -> None:
    require(
        (p != p) | ((p >= 0) & (p <= 1)),  # NaN passes through, to be reported as divergence
        f"{name} takes probabilities, got {{:g}}. For raw outputs use {name}_with_logits",
        p,
    )


def _binary(cost_if_one: Scalar, cost_if_zero: Scalar, t: Scalar) -> Any:
    require((t >= 0) & (t <= 1), "binary cross-entropy takes targets from 0 to 1, got {:g}", t)
    return _weighted(t, cost_if_one) + _weighted(1 - t, cost_if_zero)


def _binary_from_logit(z: Scalar, t: Scalar) -> Any:
    return _declared("sigmoid cross-entropy", now(), [t], _binary(softplus(-z), softplus(z), t))


def _binary_from_probability(p: Scalar, t: Scalar) -> Any:
    if (z := source(ops.sigmoid, p)) is not None:  # p may have rounded to 0 or 1; z has not
        return _binary_from_logit(z, t)
    _require_probability(p, "binary_cross_entropy")
    return _declared("binary cross-entropy", now(), [t], _binary(-log(p), -log1p(-p), t))


def _categorical(log_ps: list[Scalar], target: Any) -> Any:
    targets, classes, start = items(target), len(log_ps), now()
    if classes < 2:
        raise ShapeError("cross-entropy takes an output for each class. For one, use binary_cross_entropy")
    if len(targets) == 1:
        index = targets[0]
        chosen = [index == k for k in range(classes)]
        matches = total(pick(match, 1.0, 0.0) for match in chosen)
        require(matches == 1, f"a class must be a whole number from 0 to {classes - 1}, got {{:g}}", index)
        picked = (pick(match, log_p, 0.0) for match, log_p in zip(chosen, log_ps, strict=True))
        return _declared("cross-entropy", start, targets, -total(picked))
    if len(targets) != classes:
        raise ShapeError(f"cross-entropy takes a class index or {classes} probabilities, got {len(targets)}")
    mass, negative = total(targets), total(relu(-t) for t in targets)
    require(negative == 0, "a target distribution cannot have negative entries")
    require(abs(mass - 1) <= SUM_TOLERANCE, "a target distribution must sum to 1, got {:g}", mass)
    return _declared("cross-entropy", start, targets, -total(map(_weighted, targets, log_ps)))


def mse(output: Any, target: Any) -> Any:
    """The squared error, averaged over the outputs."""
    return _mean_over("mse", lambda y, t: (y - t) ** 2, output, target, "mse")


def binary_cross_entropy(output: Any, target: Any) -> Any:
    """Cross-entropy of a probability against a target from 0 to 1. Exact when fed by `sigmoid`."""
    return _mean_over("binary_cross_entropy", _binary_from_probability, output, target)


def binary_cross_entropy_with_logits(output: Any, target: Any) -> Any:
    """`binary_cross_entropy` of the sigmoid of the output."""
    return _mean_over("binary_cross_entropy_with_logits", _binary_from_logit, output, target)


def cross_entropy(output: Any, target: Any) -> Any:
    """Cross-entropy of probabilities against a class index or a distribution. Exact when fed by `softmax`."""
    ps = items(output)
    log_ps: list[Any] = [source(ops.probability, p) for p in ps]
    if any(log_p is None for log_p in log_ps):
        for p in ps:
            _require_probability(p, "cross_entropy")
        mass = total(ps)
        require(
            (len(ps) == 1) | (mass != mass) | (abs(mass - 1) <= SUM_TOLERANCE),
            "cross_entropy takes probabilities, but these sum to {:g}. "
            "For raw outputs use cross_entropy_with_logits",
            mass,
        )
        log_ps = [log(p) for p in ps]
    return _categorical(log_ps, target)


def cross_entropy_with_logits(output: Any, target: Any) -> Any:
    """`cross_entropy` of the softmax of the outputs."""
    return _categorical(log_softmax(items(output)), target)


def hinge(output: Any, target: Any) -> Any:
    """max(0, 1 - target * output), for targets -1 and 1."""

    def term(y: Scalar, t: Scalar) -> Any:
        require(abs(t) == 1, "hinge takes targets -1 and 1, got {:g}", t)
        return relu(1 - t * y)

    return _mean_over("hinge", term, output, target, "hinge")


def default_loss(output: Any) -> Loss:
    """The loss that suits an output, going by the operation that made it."""
    outputs = items(output.ravel() if isinstance(output, np.ndarray) else output)
    for op, loss in (ops.sigmoid, binary_cross_entropy), (ops.probability, cross_entropy):
        if all(source(op, y) is not None for y in outputs):
            return loss
    return mse

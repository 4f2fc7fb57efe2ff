"""Functions over sequences of Values and numbers."""

import math
from collections.abc import Iterable, Sequence
from operator import mul
from typing import Any

import numpy as np

from . import ops
from .functions import compute, log1p, pick
from .graph import now, number
from .methods import operand
from .numeric import tracer
from .tags import tag
from .value import Scalar, record


class Vector(tuple[Scalar, ...]):
    """Operands with their numbers already read, so that all the neurons of a layer share the reading."""

    read: tuple[list[Scalar], list[float], bool]


def _read(items: Iterable[Any]) -> tuple[list[Any], list[float], bool]:
    """The items as operands, their numbers, and whether any is a Value."""
    if type(items) is Vector:
        return items.read
    operands = items.tolist() if isinstance(items, np.ndarray) and items.ndim == 1 else list(items)
    if trace := tracer.get():
        trace.spend(len(operands))
    try:
        return operands, [x._number for x in operands], bool(operands)
    except AttributeError:
        operands = [x if type(x) is float else operand(x) for x in operands]
        return operands, list(map(number, operands)), any(type(x) is not float for x in operands)


def vector(items: Iterable[Any]) -> Vector:
    """Prepare operands that several calls of `dot` are about to use."""
    read = _read(items)
    prepared = Vector(read[0])
    prepared.read = read
    return prepared


def dot(xs: Iterable[Any], ys: Iterable[Any]) -> Any:
    """The sum of x * y over two sequences of one length, as a single node."""
    left, left_numbers, left_recorded = _read(xs)
    right, right_numbers, right_recorded = _read(ys)
    if len(left) != len(right):
        raise ValueError(f"dot takes sequences of one length, got {len(left)} and {len(right)}")
    result = sum(map(mul, left_numbers, right_numbers), 0.0)
    if left_recorded or right_recorded:
        return record(ops.dot, result, left, right_numbers, right, left_numbers)
    return result


def total(xs: Iterable[Any]) -> Any:
    """The sum of a sequence, as a single node."""
    operands, numbers, recorded = _read(xs)
    result = sum(numbers, 0.0)
    return record(ops.total, result, operands, [1.0] * len(operands), [], []) if recorded else result


def _some(xs: Iterable[Any], caller: str) -> list[Scalar]:
    operands = _read(xs)[0]
    if not operands:
        raise ValueError(f"{caller} needs at least one number, got none")
    return operands


def mean(xs: Iterable[Any]) -> Any:
    """The average of a sequence."""
    operands, start = _some(xs, "mean"), now()
    average = total(operands) / len(operands)
    tag([average], f"mean of {len(operands):,}", start, kind="sum")
    return average


def argmax(xs: Sequence[Scalar]) -> Any:
    """The position of the first largest item: a float, or in a trace a node, which needs no guard."""
    operands, numbers, recorded = _read(xs)
    top = float(max(range(len(numbers)), key=numbers.__getitem__))
    return (
        record(ops.argmax, top, operands, [0.0] * len(operands), [], []) if recorded and tracer.get() else top
    )


def _nan_among(xs: list[Scalar]) -> Any:
    """NaN if any item is, else 0."""
    return total(pick(x != x, x, 0.0) for x in xs)


def _normalise(logits: list[Scalar]) -> tuple[Any, list[Any], Any]:
    """The largest logit, each logit less that, and the log of the sum of their exponentials.

    The largest one's exponential is exactly 1. Keeping that 1 out of the sum, and the largest logit
    out of its own difference, keeps values and gradients exact when the others are far smaller.
    """
    top = argmax(logits)
    is_top = [top == k for k in range(len(logits))]
    largest = total(pick(first, z, 0.0) for first, z in zip(is_top, logits, strict=True))
    shifted = [pick(first, 0.0, z - largest) for first, z in zip(is_top, logits, strict=True)]
    rest = total(pick(first, 0.0, compute(ops.exp, s)) for first, s in zip(is_top, shifted, strict=True))
    return largest, shifted, log1p(rest if len(logits) > 1 else _nan_among(logits))


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(sum(exp(x))), without overflow."""
    logits, start = _some(xs, "logsumexp"), now()
    largest, _, log_sum = _normalise(logits)
    result = largest + pick(abs(largest) == math.inf, _nan_among(logits), log_sum)
    tag([result], "logsumexp", start)
    return result


def log_softmax(xs: Iterable[Any]) -> list[Any]:
    """The logarithms of `softmax(xs)`, exact even where the probabilities round to 0 or 1."""
    logits, start = _some(xs, "softmax"), now()
    _, shifted, log_sum = _normalise(logits)
    log_ps = [s - log_sum for s in shifted]
    tag(log_ps, "log_softmax", start)
    return log_ps


def softmax(xs: Iterable[Any]) -> list[Any]:
    """Probabilities in proportion to exp(x)."""
    logits, start = _some(xs, "softmax"), now()
    ps = [compute(ops.probability, log_p) for log_p in log_softmax(logits)]
    tag(ps, "softmax", start)
    return ps

"""Functions over sequences of Values and numbers."""

import math
from collections.abc import Iterable, Sequence
from operator import mul
from typing import Any

import numpy as np

from . import ops
from .functions import compute, pick
from .graph import number
from .value import Scalar, operand, record, tracer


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
    operands = _some(xs, "mean")
    return total(operands) / len(operands)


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
    return largest, shifted, compute(ops.log1p, rest if len(logits) > 1 else _nan_among(logits))


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(sum(exp(x))), without overflow."""
    logits = _some(xs, "logsumexp")
    largest, _, log_sum = _normalise(logits)
    return largest + pick(abs(largest) == math.inf, _nan_among(logits), log_sum)


def log_softmax(xs: Iterable[Any]) -> list[Any]:
    """The logarithms of probabilities in proportion to exp(x), exact even where those round to 0 or 1."""
    _, shifted, log_sum = _normalise(_some(xs, "softmax"))
    return [s - log_sum for s in shifted]

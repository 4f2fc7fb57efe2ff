"""The reductions as users call them: along any axis, and marked so that a picture shows each as one thing."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import ops, reductions
from ..engine.functions import compute
from ..engine.graph import now
from ..engine.value import Value
from ..tags import tag
from .array import value_array
from .axes import Lines, fold
from .boxing import boxed
from .elementwise import each
from .traced.array import is_large

Along = int | tuple[int, ...] | None


def total(xs: Iterable[Any], axis: Along = None) -> Any:
    """The sum of a sequence or an array, as a single node. With `axis`, an array of sums along that."""
    return np.sum(xs, axis) if _is_whole(xs) else _reduced(reductions.total, xs, axis)  # type: ignore[call-overload]


def mean(xs: Iterable[Any], axis: Along = None) -> Any:
    """The average of a sequence or an array. With `axis`, an array of averages along that."""
    return np.mean(xs, axis) if _is_whole(xs) else _reduced(_mean, xs, axis)  # type: ignore[call-overload]


def logsumexp(xs: Iterable[Any], axis: Along = None) -> Any:
    """log(sum(exp(x))), without overflow: over all the items, or along `axis`."""
    if not _is_whole(xs):
        return _reduced(_logsumexp, xs, axis)
    lines = Lines(xs, axis)
    largest, _, log_sum = _normalised_rows(lines.rows)
    return lines.reduced(largest + np.where(abs(largest) == math.inf, _nan_among(lines.rows), log_sum))


def log_softmax(xs: Iterable[Any], axis: Along = -1) -> Any:
    """The logarithms of `softmax(xs, axis)`, exact even where the probabilities round to 0 or 1."""
    if not _is_whole(xs):
        return _normalised(_log_softmax, xs, axis)
    lines = Lines(xs, axis)
    _, shifted, log_sum = _normalised_rows(lines.rows)
    return lines.restored(shifted - log_sum[:, None])


def softmax(xs: Iterable[Any], axis: Along = -1) -> Any:
    """An array of probabilities in proportion to exp(x), which sum to 1 along `axis`.

    >>> softmax([[0, 0], [5, 5]])
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """
    if _is_whole(xs):
        return each(partial(compute, ops.probability), log_softmax(xs, axis))
    return _normalised(_softmax, xs, axis)


def _is_whole(xs: Any) -> bool:
    """Whether xs is an array that a trace keeps as one node."""
    return isinstance(xs, np.ndarray) and is_large(xs.size, xs)


def _normalised_rows(rows: Any) -> tuple[Any, Any, Any]:
    """The engine's way with one list of logits, on all the rows of a matrix at once."""
    is_top = fold(reductions.argmax, rows)[:, None] == np.arange(rows.shape[1])
    largest = np.where(is_top, rows, 0.0).sum(axis=1)
    shifted = np.where(is_top, 0.0, rows - largest[:, None])
    rest = np.where(is_top, 0.0, np.exp(shifted)).sum(axis=1) if rows.shape[1] > 1 else _nan_among(rows)
    return largest, shifted, np.log1p(rest)


def _nan_among(rows: Any) -> Any:
    return np.where(rows != rows, rows, 0.0).sum(axis=1)


def _mean(xs: Iterable[Any]) -> Any:
    operands, start = reductions.vector(xs), now()
    average = reductions.mean(operands)
    tag([average], f"mean of {len(operands):,}", start, kind="sum")
    return average


def _logsumexp(xs: Iterable[Any]) -> Any:
    logits, start = reductions.vector(xs), now()
    result = reductions.logsumexp(logits)
    tag([result], "logsumexp", start, given=logits)
    return result


def _log_softmax(xs: Iterable[Any]) -> list[Any]:
    logits, start = reductions.vector(xs), now()
    log_ps = reductions.log_softmax(logits)
    tag(log_ps, "log_softmax", start, given=logits)
    return log_ps


def _softmax(xs: Iterable[Any]) -> list[Any]:
    logits, start = reductions.vector(xs), now()
    ps = [compute(ops.probability, log_p) for log_p in _log_softmax(logits)]
    tag(ps, "softmax", start, given=logits)
    return ps


def _laid_out(xs: Any) -> Any:
    """A flat sequence as a list, and anything deeper as an array of objects."""
    if getattr(xs, "ndim", 1) > 1:
        return boxed(xs)
    items = xs.tolist() if isinstance(xs, np.ndarray) else list(xs)
    return boxed(items) if items and hasattr(type(items[0]), "__len__") else items


def _array(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return value_array(items, shape) if Value in map(type, items) else np.array(items, float).reshape(shape)


def _lines(xs: Any, axis: Along) -> tuple[list[list[Any]], np.ndarray, tuple[int, ...]]:
    """The items along some axes at each position of the others; the array with those axes last; the axes."""
    array = boxed(xs)
    axes = tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)
    moved, kept = np.moveaxis(array, axes, range(-len(axes), 0)), array.ndim - len(axes)
    return moved.reshape(math.prod(moved.shape[:kept]), math.prod(moved.shape[kept:])).tolist(), moved, axes


def _reduced(function: Callable[[list[Any]], Any], xs: Any, axis: Along) -> Any:
    xs = _laid_out(xs)
    if type(xs) is list and axis in (None, 0, -1):
        return function(xs)
    lines, moved, axes = _lines(xs, axis)
    results, shape = list(map(function, lines)), moved.shape[: moved.ndim - len(axes)]
    return _array(results, shape) if shape else results[0]


def _normalised(function: Callable[[list[Any]], list[Any]], xs: Any, axis: Along) -> np.ndarray:
    xs = _laid_out(xs)
    if type(xs) is list and axis in (None, 0, -1):
        return _array(function(xs), (len(xs),))
    lines, moved, axes = _lines(xs, axis)
    results = _array([y for line in lines for y in function(line)], moved.shape)
    return np.moveaxis(results, range(-len(axes), 0), axes)

"""Reductions along the axes of an array."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine.functions import compute, pick
from ..engine.graph import as_value, number
from ..engine.ops import Op
from ..engine.reductions import total
from ..engine.value import Value, operand, tracer
from .array import value_array
from .boxing import boxed
from .elementwise import detach
from .functions import RULES, by_numpy, implements
from .masks import is_boolean, is_undecided
from .reductions import mean
from .scalars import NUMPY

# The mean of the items that tie for an extreme, with the extreme's own number: a mean may round.
_TIED = Op("tied", lambda m, best, mean: best, (lambda m, y, best, mean: 0.0, lambda m, y, best, mean: 1.0))


def along(function: Callable[[list[Any]], Any], array: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Reduce an array by a function of a list, along an axis, some axes or all."""
    array = boxed(array)
    if not keepdims and (axis is None or (array.ndim == 1 and axis == 0)):
        return function(array.ravel().tolist())
    axes = (
        tuple(range(array.ndim)) if axis is None or not array.ndim else normalize_axis_tuple(axis, array.ndim)
    )
    kept = [k for k in range(array.ndim) if k not in axes]
    shape = tuple(array.shape[k] for k in kept)
    rows = array.transpose(*kept, *axes).reshape(math.prod(shape), math.prod(array.shape[k] for k in axes))
    if keepdims:
        shape = tuple(1 if k in axes else n for k, n in enumerate(array.shape))
    results = list(map(function, rows.tolist()))
    return value_array(results, shape) if shape else results[0]


def extreme(choose: np.ufunc, items: list[Any]) -> Any:
    """The largest or smallest item, or NaN if any is. Items that tie share the gradient evenly."""
    items = list(map(operand, items))
    if not any(isinstance(x, Value) for x in items):
        return float(choose.reduce(items))
    if tracer.get():
        best = detach(reduce(NUMPY[choose.__name__], items))
        wins = [(x == best) | (x != x) for x in items]
        tied = total(pick(won, x, 0.0) for won, x in zip(wins, items, strict=True)) / total(wins)
    else:
        best = float(choose.reduce(list(map(number, items))))
        winners = [x for x in items if number(x) == best or number(x) != number(x)]
        if len(winners) == 1:
            return pick(True, as_value(winners[0]), 0.0)
        tied = as_value(mean(winners))
    return compute(_TIED, best, tied)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a if is_boolean(a) else a != 0, axis, keepdims=keepdims)


def _by_ufunc(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return ufunc.reduce(a, axis, *args, **options)


RULES[np.sum] = partial(_by_ufunc, np.add)
RULES[np.any] = partial(_by_ufunc, np.logical_or)
RULES[np.all] = partial(_by_ufunc, np.logical_and)


@implements(np.mean)
def _mean(a: Any, *args: Any, **options: Any) -> Any:
    return by_numpy(np.mean, a.astype(float) if is_undecided(a) else a, *args, **options)


# The forms that skip NaN.


def _without_nan(function: Callable[..., Any], neutral: float, a: Any, *args: Any, **options: Any) -> Any:
    return function(np.where(np.isnan(a), neutral, a), *args, **options)


RULES[np.nansum] = partial(_without_nan, np.sum, 0.0)
RULES[np.nancumsum] = partial(_without_nan, np.cumsum, 0.0)
RULES[np.nanprod] = partial(_without_nan, np.prod, 1.0)
RULES[np.nancumprod] = partial(_without_nan, np.cumprod, 1.0)


def _nan_extreme(function: Any, neutral: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = _without_nan(function, neutral, a, axis, keepdims=keepdims)
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), math.nan, found)


RULES[np.nanmax] = partial(_nan_extreme, np.max, -math.inf)
RULES[np.nanmin] = partial(_nan_extreme, np.min, math.inf)


@implements(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.nansum(a, axis, keepdims=keepdims) / np.sum(a == a, axis, keepdims=keepdims)


@implements(np.nanvar)
def _nanvar(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviations = np.where(a == a, a - _nanmean(a, axis, keepdims=True), 0.0)
    freedom = np.sum(a == a, axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, np.sum(deviations * deviations, axis, keepdims=keepdims) / freedom, math.nan)


@implements(np.nanstd)
def _nanstd(*args: Any, **options: Any) -> Any:
    return np.sqrt(_nanvar(*args, **options))

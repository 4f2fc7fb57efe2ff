"""Reductions along the axes of an array."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import ops
from ..engine.functions import compute, pick
from ..engine.graph import as_value, number
from ..engine.ops import Op
from ..engine.reductions import argmax, total
from ..engine.value import Value, operand, tracer
from .array import numeric, value_array
from .boxing import boxed
from .elementwise import detach, each
from .functions import RULES, implements
from .masks import is_boolean
from .traced import operations
from .traced.array import TracedArray, is_large, memory_order
from .traced.nodes import is_long, is_short

# The mean of the items that tie for an extreme, with the extreme's own number: a mean may round.
_TIED = Op("tied", lambda m, best, mean: best, (lambda m, y, best, mean: 0.0, lambda m, y, best, mean: 1.0))


def _largest(items: list[Any]) -> Any:
    return reduce(partial(compute, ops.maximum), items)


_FOLDS: dict[Any, Op] = {total: ops.total, argmax: ops.argmax, _largest: ops.maximum}


class Lines:
    """An array as a matrix of `rows`: one for each position along the axes that are not given."""

    def __init__(self, array: Any, axis: Any, keepdims: bool = False, in_any_order: bool = False) -> None:
        array, self.keepdims = numeric(array), keepdims
        every = tuple(range(array.ndim))
        self.axes = every if axis is None or not every else normalize_axis_tuple(axis, array.ndim)
        # NumPy's results keep this order too.
        by_memory = memory_order(array.layout if type(array) is TracedArray else array)
        self.kept = [k for k in by_memory if k not in self.axes]
        folded = [k for k in by_memory if k in self.axes] if in_any_order else self.axes
        self.moved = array.transpose(*self.kept, *folded)
        self.shape = self.moved.shape[: len(self.kept)]
        self.rows = self.moved.reshape(math.prod(self.shape), math.prod(self.moved.shape[len(self.kept) :]))

    def reduced(self, results: Any) -> Any:
        """An item for each row, in the shape that a reduction gives."""
        array = results.reshape(self.shape)
        array = array.transpose(_inverse(self.kept)) if len(self.kept) > 1 else array
        return np.expand_dims(array, self.axes)[()] if self.keepdims else array[()]

    def restored(self, rows: Any) -> Any:
        """Other rows of the same length, in the shape of the array."""
        return rows.reshape(self.moved.shape).transpose(_inverse([*self.kept, *self.axes]))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def fold(function: Callable[[list[Any]], Any], rows: Any) -> Any:
    """A function of a list, on each row of a matrix."""
    if function in _FOLDS and is_large(rows.size, rows):
        return operations.fold(_FOLDS[function], rows)
    return on_rows(lambda items: [function(items)], rows, 1)[:, 0].copy()


def on_rows(function: Callable[[list[Any]], list[Any]], rows: Any, length: int) -> Any:
    """Likewise one that gives a list of a length. In a trace, many rows are a loop."""
    if _is_a_loop(rows) and not is_short(len(rows)):
        return operations.by_rows(function, rows)
    return value_array([x for row in boxed(rows).tolist() for x in function(row)], (len(rows), length))


def _is_a_loop(rows: Any) -> bool:
    return is_long(rows.size) and is_large(rows.size, rows)


def running(rule: Callable[[Any, Any], Any], rows: Any) -> Any:
    """Each row of a matrix as its first item, a rule of that and the second, and so on."""
    if _is_a_loop(rows) and not is_short(rows.shape[1]):
        return operations.by_columns(partial(each, rule), rows)
    return on_rows(lambda items: list(accumulate(items, rule)), rows, rows.shape[1])


def along(function: Callable[[list[Any]], Any], array: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Reduce an array by a function of a list, along an axis, some axes or all."""
    lines = Lines(array, axis, keepdims, in_any_order=function is total)
    return lines.reduced(fold(function, lines.rows))


def extremes(choose: np.ufunc, rows: Any) -> Any:
    """The largest or smallest item of each row, or NaN if any is. Ties share the gradient evenly."""
    if not tracer.get():
        return fold(partial(extreme, choose), rows)
    best = detach(fold(_largest, rows) if choose is np.maximum else -fold(_largest, -rows))
    wins = (rows == best[:, None]) | (rows != rows)
    tied = np.divide(along(total, np.where(wins, rows, 0.0), 1), along(total, wins, 1))
    return each(partial(compute, _TIED), best, tied)


def extreme(choose: np.ufunc, items: list[Any]) -> Any:
    """The same for one row, where the numbers are known and the losers need no nodes."""
    items = list(map(operand, items))
    best = float(choose.reduce(list(map(number, items))))
    if not any(isinstance(x, Value) for x in items):
        return best
    winners = [x for x in items if number(x) == best or number(x) != number(x)]
    if len(winners) == 1:
        return pick(True, as_value(winners[0]), 0.0)
    return compute(_TIED, best, as_value(total(winners) / len(winners)))


@implements(np.count_nonzero, on_masks=True)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a if is_boolean(a) else a != 0, axis, keepdims=keepdims)


def _by_ufunc(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return ufunc.reduce(a, axis, *args, **options)


def _without_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return ufunc.reduce(a, axis, None, *args, **options)


implements(np.sum, on_masks=True)(partial(_by_ufunc, np.add))
implements(np.any, on_masks=True)(partial(_without_dtype, np.logical_or))
implements(np.all, on_masks=True)(partial(_without_dtype, np.logical_and))
implements(np.prod)(partial(_by_ufunc, np.multiply))
implements(np.max, np.amax)(partial(_without_dtype, np.maximum))
implements(np.min, np.amin)(partial(_without_dtype, np.minimum))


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

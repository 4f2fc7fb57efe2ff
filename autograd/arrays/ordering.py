"""Sorting, and what follows from it. As in NumPy, NaN sorts last; ties keep their order."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..engine.functions import pick
from ..engine.graph import number
from ..engine.reductions import argmax, total
from ..engine.value import Value, operand, tracer
from ..tracing.lookup import take
from .array import numeric, read_each
from .array_op import ArrayFunction
from .axes import Lines, fold, on_rows
from .elementwise import detach, each, maximum, minimum
from .functions import RULES, implements, refusal
from .traced.array import is_large, traced
from .traced.nodes import is_short


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange: pairs of places that, each put in order in turn, sort any list."""
    top = 1 << (count - 1).bit_length() >> 1
    stride = top
    while stride:
        reach, side, gap = top, 0, stride
        while gap:
            yield from ((k, k + gap) for k in range(count - gap) if k & stride == side)
            gap, reach, side = reach - stride, reach >> 1, stride
        stride >>= 1


def _sorted(items: list[Any]) -> tuple[list[Any], list[Any]]:
    """The items in order, and the place from which each came. A trace sorts without a branch."""
    items = list(map(operand, items))
    if not tracer.get():
        order = np.argsort(list(map(number, items)), kind="stable").tolist()
        return [items[k] for k in order], order
    places: list[Any] = list(map(float, range(len(items))))
    for j, k in _exchanges(len(items)):
        a, b = items[j], items[k]
        missing = a != a
        swap = (a > b) | (missing & (b == b)) | ((places[j] > places[k]) & ((a == b) | missing))
        for xs in items, places:
            xs[j], xs[k] = pick(swap, xs[k], xs[j]), pick(swap, xs[j], xs[k])
    return items, places


_order = ArrayFunction("argsort", partial(np.argsort, kind="stable"), None, lambda shape: shape)


def _sorted_rows(part: int, rows: Any) -> Any:
    """The rows of a matrix in order or, as part 1, the place from which each item came."""
    count, length = rows.shape
    if is_short(length) or not is_large(rows.size, rows):
        return on_rows(lambda items: _sorted(items)[part], rows, length)
    places = _order(detach(rows))  # exchanges would be too many to write out
    return places if part else take(rows.ravel(), places + length * np.arange(count)[:, None])


def _sort(part: int, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    array, axis = (numeric(a).ravel(), 0) if axis is None else (numeric(a), axis)
    lines = Lines(array, axis)
    result = np.empty_like(array, order="C" if part else "K")  # as NumPy lays them out
    result[...] = lines.restored(_sorted_rows(part, lines.rows))
    return _as_indices(result) if part else result


RULES[np.sort], RULES[np.argsort] = partial(_sort, 0), partial(_sort, 1)
RULES[np.partition] = lambda a, kth, axis=-1, kind=None: np.sort(a, axis)
RULES[np.argpartition] = lambda a, kth, axis=-1, kind=None: np.argsort(a, axis)


def _as_indices(places: Any) -> Any:
    """Plain integers, so compiled code has a path for each answer. Where it can have only one, Values."""
    trace, places = tracer.get(), numeric(places)
    if not (trace and places.size):
        return np.asarray(places, np.intp)[()]
    if not trace.can_branch_on(node := traced(places).node()):
        return places[()]
    found = np.broadcast_to(trace.numbers(node), places.size).reshape(places.shape)
    np.asarray(places == found)  # the branch
    return found.astype(np.intp)[()]


def _place_of_extreme(sign: float, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The first of the largest items or, if there is one, the first NaN."""
    if not tracer.get():  # no graph comes of it
        return np.argmax(sign * np.asarray(read_each(numeric(a), "data")), axis, keepdims=keepdims)
    lines = Lines(a, axis, keepdims)
    if not (rows := lines.rows).shape[1]:
        raise ValueError("an empty sequence has no largest or smallest item")
    missing = numeric(rows != rows)
    places = np.where(fold(total, missing) > 0, fold(argmax, missing), fold(argmax, rows * sign))
    return _as_indices(lines.reduced(places))


RULES[np.argmax], RULES[np.argmin] = partial(_place_of_extreme, 1.0), partial(_place_of_extreme, -1.0)


def rank(a: Any, v: Any, side: str) -> Any:
    """How many items of a sorted array come before each of v's, by a binary search with no branch."""

    def further(count: Any, trial: Any, x: Any, v: Any) -> Any:
        return pick((x < v) | ((v != v) & (x == x)) if side == "left" else (x <= v) | (v != v), trial, count)

    count: Any = 0.0
    for bit in reversed(range(len(a).bit_length())):
        trial = minimum(count + 2.0**bit, len(a))
        count = each(further, count, trial, take(a, trial - 1), v)
    return count + np.zeros(np.shape(v))


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    return _as_indices(rank(numeric(a) if sorter is None else numeric(a)[sorter], numeric(v), side))


def _column(rows: Any, place: Any) -> Any:
    """One item of each row. By `where`, so that the NaNs among the others reach no gradient."""
    if isinstance(place, (Value, np.ndarray)):
        return np.where(numeric(place)[..., None] == np.arange(rows.shape[1]), rows, 0.0).sum(axis=1)
    return rows[:, int(place)]


def _quantile(
    skip_nan: bool,
    whole: float,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    if method != "linear":
        raise refusal(f"a quantile by the method {method!r}")
    if np.ndim(q):
        return np.stack([_quantile(skip_nan, whole, a, each, axis, keepdims=keepdims) for each in q])
    if not 0 <= q <= whole:
        raise ValueError(f"q must be from 0 to {whole:g}, got {q}")
    lines = Lines(a, axis, keepdims)
    rows = (
        _sorted_rows(0, lines.rows)
        if lines.rows.shape[1]
        else numeric(np.full((len(lines.rows), 1), math.nan))
    )
    last = maximum(np.sum(rows == rows, axis=1) - 1, 0.0) if skip_nan else rows.shape[1] - 1.0
    place = operand(q) / whole * last
    below, end = np.floor(place), rows[:, -1]
    low, high = _column(rows, below), _column(rows, np.ceil(place))
    between = np.where(place == below, low, low * (1 - (place - below)) + high * (place - below))
    return lines.reduced(between if skip_nan else np.where(end != end, end, between))


RULES[np.quantile], RULES[np.nanquantile] = partial(_quantile, False, 1), partial(_quantile, True, 1)
RULES[np.percentile], RULES[np.nanpercentile] = partial(_quantile, False, 100), partial(_quantile, True, 100)
RULES[np.median] = lambda a, *args, **options: np.quantile(a, 0.5, *args, **options)
RULES[np.nanmedian] = lambda a, *args, **options: np.nanquantile(a, 0.5, *args, **options)

"""Sorting, and what follows from it. As in NumPy, NaN sorts last; ties keep their order."""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.functions import compute, pick
from ..engine.graph import number
from ..engine.reductions import total
from ..engine.value import Value, operand, tracer
from .array import value_array, wrap
from .axes import along
from .boxing import boxed
from .functions import RULES, implements, refusal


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


def _sort(part: int, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    array, axis = (boxed(a).ravel(), 0) if axis is None else (boxed(a), axis)
    array = np.moveaxis(array, axis, -1)
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).tolist()
    result = np.moveaxis(value_array([x for row in rows for x in _sorted(row)[part]], array.shape), -1, axis)
    return result.astype(np.intp) if part else result


RULES[np.sort], RULES[np.argsort] = partial(_sort, 0), partial(_sort, 1)
RULES[np.partition] = lambda a, kth, axis=-1, kind=None: np.sort(a, axis)
RULES[np.argpartition] = lambda a, kth, axis=-1, kind=None: np.argsort(a, axis)


def _place_of_extreme(beats: Any, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """A plain integer, so compiled code has a path for each answer."""

    def place(items: list[Any]) -> int:
        if not items:
            raise ValueError("an empty sequence has no largest or smallest item")
        (best, *rest), found = map(operand, items), 0.0
        for k, x in enumerate(rest, 1):
            better = beats(x, best) | ((x != x) & (best == best))
            best, found = pick(better, x, best), pick(better, k, found)
        return int(found)

    return np.asarray(along(place, a, axis, keepdims), np.intp)[()]


RULES[np.argmax] = partial(_place_of_extreme, operator.gt)
RULES[np.argmin] = partial(_place_of_extreme, operator.lt)


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    a, v = wrap(boxed(a)), wrap(boxed(v)[..., None])
    before = (a < v) | ((v != v) & (a == a)) if side == "left" else (a <= v) | (v != v)
    return np.asarray(boxed(np.sum(before, axis=-1)), np.intp)[()]


def _item(items: list[Any], place: Any) -> Any:
    """One item. By `where`, so that the NaNs among the others reach no gradient."""
    if isinstance(place, Value):
        return total(pick(place == k, x, 0.0) for k, x in enumerate(items))
    return items[int(place)]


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

    def of(items: list[Any]) -> Any:
        items = _sorted(items)[0] or [math.nan]
        last = compute(ops.maximum, total(x == x for x in items) - 1, 0.0) if skip_nan else len(items) - 1.0
        place = operand(q) / whole * last
        below = compute(ops.floor, place)
        low, high = _item(items, below), _item(items, compute(ops.ceil, place))
        between = pick(place == below, low, low * (1 - (place - below)) + high * (place - below))
        return between if skip_nan else pick(items[-1] != items[-1], items[-1], between)

    return along(of, a, axis, keepdims)


RULES[np.quantile], RULES[np.nanquantile] = partial(_quantile, False, 1), partial(_quantile, True, 1)
RULES[np.percentile], RULES[np.nanpercentile] = partial(_quantile, False, 100), partial(_quantile, True, 100)
RULES[np.median] = lambda a, *args, **options: np.quantile(a, 0.5, *args, **options)
RULES[np.nanmedian] = lambda a, *args, **options: np.nanquantile(a, 0.5, *args, **options)

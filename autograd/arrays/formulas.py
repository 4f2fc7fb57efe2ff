"""NumPy's functions that are a few lines of arithmetic. Its own code would ask for each item of an array."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..engine import ops
from ..engine.functions import compute, pick
from .array import numeric
from .elementwise import each
from .functions import RULES, by_numpy, implements


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many items each result of a reduction has."""
    if where is not True:
        return np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return a.size if axis is None else math.prod(a.shape[k] for k in normalize_axis_tuple(axis, a.ndim))


@implements(np.mean, on_masks=True)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = numeric(a)
    return np.divide(np.sum(a, axis, dtype, keepdims=keepdims, where=where), _count(a, axis, keepdims, where))


@implements(np.var)
def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = numeric(a)
    offsets = a - (_mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
    freedom = np.maximum(_count(a, axis, keepdims, where) - (ddof if correction is None else correction), 0)
    return np.divide(np.sum(offsets * offsets, axis, dtype, keepdims=keepdims, where=where), freedom)


def root(x: Any) -> Any:
    """The square root of a sum of squares. As in PyTorch, its gradient is 0 where that is."""
    return each(lambda x: pick(x == 0, 0.0, compute(ops.root, x)), x)


RULES[np.std] = lambda *args, **options: root(_var(*args, **options))
RULES[np.nanstd] = lambda *args, **options: root(np.nanvar(*args, **options))


@implements(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if returned or (weights is not None and np.shape(weights) != np.shape(a) and np.ndim(weights) != 1):
        return by_numpy(np.average, a, axis, weights, returned, keepdims=keepdims)
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = numeric(a), numeric(weights)
    if weights.shape != a.shape:
        if axis is None or (len(weights),) != tuple(a.shape[k] for k in normalize_axis_tuple(axis, a.ndim)):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape} along axis {axis}")
        weights = np.moveaxis(weights.reshape(-1, *[1] * (a.ndim - 1)), 0, axis)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def _cumulative(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = numeric(a)
    return ufunc.accumulate(a.ravel() if axis is None or not a.ndim else a, axis or 0, dtype)


RULES[np.cumsum], RULES[np.cumprod] = partial(_cumulative, np.add), partial(_cumulative, np.multiply)


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    """An array without its first items along an axis, and without its last."""
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    return a[(*before, slice(1, None))], a[(*before, slice(-1))]


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = numeric(a)
    if n and (prepend is not None or append is not None):
        edge = tuple(1 if k == axis % a.ndim else length for k, length in enumerate(a.shape))
        parts = [numeric(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = np.subtract(*_neighbours(a, axis))
    return a


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = numeric(y)
    if x is not None and np.ndim(x) == 1:
        dx = np.moveaxis(_diff(x).reshape(-1, *[1] * (y.ndim - 1)), 0, axis)
    elif x is not None:
        dx = _diff(x, axis=axis)
    return np.sum(dx * np.add(*_neighbours(y, axis)) / 2.0, axis)


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return numeric(a).reshape(-1, 1) * numeric(b).reshape(1, -1)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = numeric(a), numeric(b)
    of_a, of_b = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    pairs = a.reshape([k for n in of_a for k in (n, 1)]) * b.reshape([k for n in of_b for k in (1, n)])
    return np.reshape(pairs, np.multiply(of_a, of_b)) if of_a else pairs


@implements(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(numeric(a), axisa, -1), np.moveaxis(numeric(b), axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        return by_numpy(np.cross, a, b, axisc=axisc)
    parts = [a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(list(map(numeric, parts)), -1), -1, axisc)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    if isinstance(x, np.poly1d):
        return by_numpy(np.polyval, p, x)
    y = np.zeros_like(x := numeric(x))
    for coefficient in numeric(p):
        y = y * x + coefficient
    return y


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.atleast_1d(numeric(a)), np.atleast_1d(numeric(v))
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size) or mode not in ("valid", "same", "full"):
        raise ValueError(f"expected two vectors and a mode, got shapes {a.shape} and {v.shape}, and {mode!r}")
    if len(v) > len(a):
        return _correlate(v, a, mode)[::-1].copy()
    inner, before = (
        sliding_window_view(a, len(v)) @ v,
        {"valid": 0, "same": len(v) // 2, "full": len(v) - 1}[mode],
    )
    after = len(v) - 1 - before if mode == "same" else before
    # Each end is a dot of its own: padding with zeros would turn an infinite weight into NaN.
    left = [a[: len(v) - k] @ v[k:] for k in range(before, 0, -1)]
    right = [a[k - len(v) :] @ v[:-k] for k in range(1, after + 1)]
    return np.concatenate([numeric(left), inner, numeric(right)]) if before else inner


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = sorted((np.atleast_1d(numeric(x)) for x in (a, v)), key=len, reverse=True)
    return _correlate(a, v[::-1], mode)


@implements(np.take, on_masks=True)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, np.ndim(a)))
    if not isinstance(indices, np.ndarray) or indices.dtype != object:
        indices = np.take(np.arange(a.shape[axis]), np.asarray(indices, np.intp), mode=mode)  # type: ignore[call-overload]
    elif mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return a[(*[slice(None)] * axis, np.asarray(indices) if np.ndim(indices) == 0 else indices)]


RULES[np.allclose] = lambda *args, **options: bool(np.all(np.isclose(*args, **options)))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = numeric(a1), numeric(a2)
    return a.shape == b.shape and bool(np.all((a == b) | (a != a) & (b != b) if equal_nan else a == b))


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *args: Any, **options: Any) -> Any:
    if args or options or num < 2:
        return by_numpy(np.linspace, start, stop, num, endpoint, *args, **options)
    points = np.multiply.outer(np.arange(num), np.subtract(stop, start) / (num - endpoint)) + start
    if endpoint:
        points[-1] = stop
    return points

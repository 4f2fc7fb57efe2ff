"""Products of vectors and matrices: a `dot` for each item of the result, or one call of BLAS."""

import itertools
import math
from typing import Any

import numpy as np

from ..engine.reductions import dot, vector
from ..engine.value import tracer
from .array import numeric, value_array, wrap
from .array_op import ArrayFunction
from .boxing import boxed
from .functions import implements
from .spoilt import sound_and_spoilt
from .traced import operations
from .traced.array import is_large

LARGE = 500_000  # multiplications, beyond which a product of two matrices is one operation on arrays

_blas = ArrayFunction(
    "matmul",
    np.matmul,
    lambda g, _, a, b: (lambda: g @ b.mT, lambda: a.mT @ g),
    lambda a, b: (*a[:-1], b[-1]),
    stacks=True,
)


def matmul(a: Any, b: Any) -> Any:
    """`a @ b`."""
    trace = tracer.get()
    a, b = (numeric(a), numeric(b)) if trace else (boxed(a), boxed(b))
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul cannot multiply shapes {a.shape} and {b.shape}")
    if trace:
        if (whole := _as_one_node(a, b)) is not None:
            return whole
        a, b = boxed(a), boxed(b)
    if b.ndim == 1 and a.ndim <= 2:  # the usual cases, without the cost of stacking
        column = vector(b.tolist())
        if a.ndim == 1:
            return dot(a.tolist(), column)
        return value_array([dot(row, column) for row in a.tolist()], a.shape[:1])
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    (height, depth), width = left.shape[-2:], right.shape[-1]
    if min(height, width) > 1 and height * depth * width > LARGE:
        return _large(*(np.broadcast_to(x, stack + x.shape[-2:]) for x in (left, right)))
    rows, columns = (np.broadcast_to(_vectors(x), stack + x.shape[-2:-1]) for x in (left, right.mT))
    items = [dot(row, column) for k in np.ndindex(stack) for row in rows[k] for column in columns[k]]
    shape = stack + a.shape[-2:-1] + (width,) * (b.ndim > 1)
    return value_array(items, shape) if shape else items[0]


def _as_one_node(a: Any, b: Any) -> Any:
    """A product in a trace, if it is large. A stack that only one side has is more rows of that side."""
    left, right = a[None] if a.ndim == 1 else a, b[None] if b.ndim == 1 else b.mT
    stack, depth = np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-1]
    batch, height, width = math.prod(stack), left.shape[-2], right.shape[-2]
    if not is_large(batch * height * width * depth, a, b):
        return None
    if math.prod(right.shape[:-2]) == 1:
        found = operations.product(left.reshape(1, -1, depth), right.reshape(1, -1, depth))
    elif math.prod(left.shape[:-2]) == 1:
        found = operations.product(left.reshape(1, -1, depth), right.reshape(1, -1, depth))
        found = found.reshape(height, batch, width).transpose(1, 0, 2).copy()
    else:
        sides = (np.broadcast_to(x, stack + x.shape[-2:]).reshape(batch, -1, depth) for x in (left, right))
        found = operations.product(*sides)
    return found.reshape(stack + a.shape[-2:-1] + (width,) * (b.ndim > 1))[()]


def _large(a: np.ndarray, b: np.ndarray) -> Any:
    """A product by BLAS, with the rows of a and the columns of b apart that could spoil a gradient."""
    rows, columns = sound_and_spoilt(a, -2), sound_and_spoilt(b, -1)
    if len(rows) == len(columns) == 1:
        return _blas(a, b)
    found = np.empty((*a.shape[:-1], b.shape[-1]), object)
    for i, j in itertools.product(rows, columns):
        found[..., i[:, None], j] = matmul(a[..., i, :], b[..., j])
    return wrap(found)


def _vectors(array: np.ndarray) -> np.ndarray:
    """The rows of an array, each read once for all the dots that use it."""
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).tolist()
    return np.fromiter(map(vector, rows), object, len(rows)).reshape(array.shape[:-1])


def _vecdot(a: Any, b: Any, axis: int = -1) -> Any:
    a, b = (np.moveaxis(numeric(x), axis, -1) for x in (a, b))
    return matmul(a[..., None, :], b[..., None])[..., 0, 0][()]


_BY_NAME = {
    "matmul": matmul,
    "vecdot": _vecdot,
    "matvec": lambda a, b: matmul(a, numeric(b)[..., None])[..., 0],
    "vecmat": lambda a, b: matmul(numeric(a)[..., None, :], b)[..., 0, :],
}
PRODUCTS: dict[Any, Any] = {getattr(np, name): rule for name, rule in _BY_NAME.items() if hasattr(np, name)}


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = numeric(a), numeric(b)
    of_a, of_b = map(np.atleast_1d, axes) if np.iterable(axes) else (range(-axes, 0), range(axes))
    count = len(of_a)
    a, b = np.moveaxis(a, of_a, range(-count, 0)), np.moveaxis(b, of_b, range(count))
    rows, inner, columns = a.shape[: a.ndim - count], b.shape[:count], b.shape[count:]
    if a.shape != rows + inner:
        raise ValueError(f"cannot sum products over axes of lengths {a.shape[len(rows) :]} and {inner}")
    height, depth, width = map(math.prod, (rows, inner, columns))
    return matmul(a.reshape(height, depth), b.reshape(depth, width)).reshape(rows + columns)[()]


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = numeric(a), numeric(b)
    if a.ndim and 0 < b.ndim <= 2:
        return matmul(a, b)
    return _tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return _tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else _dot(a, b)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return matmul(numeric(a).ravel(), numeric(b).ravel())


@implements(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    parts = [numeric(x) for x in (m, y) if x is not None]
    rows = wrap(np.vstack([x if rowvar else x.T for x in parts]))
    centred = rows - rows.mean(axis=1, keepdims=True)
    return (centred @ centred.T / (rows.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()[()]


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = wrap(np.atleast_2d(_cov(x, y, rowvar)))
    spread = np.sqrt(covariance.diagonal())
    return (covariance / spread[:, None] / spread).squeeze()[()]

"""`np.linalg` on Values. LAPACK gives the numbers, and each derivative is more linear algebra."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import ops
from ..engine.functions import compute, pick
from ..engine.reductions import dot, total
from .array import wrap
from .array_op import ArrayFunction
from .axes import along
from .boxing import boxed
from .functions import implements, refusal

_BLOCK = 32  # rows of a triangle that are not worth halving
_SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))


def _square(a: Any) -> np.ndarray:
    matrix = boxed(a)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix, got shape {matrix.shape}")
    return matrix


def _scaled(factors: Any, matrices: Any) -> Any:
    return np.asanyarray(factors)[..., None, None] * matrices


def _substitute(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    """Solve with a triangular matrix, by halves."""
    if len(a) <= _BLOCK:  # for many columns, LAPACK's solver takes several times as long as a product
        return np.linalg.inv(a) @ b if b.shape[1] > _BLOCK else np.linalg.solve(a, b)
    first, second = [slice(len(a) // 2), slice(len(a) // 2, None)][:: 1 if lower else -1]
    x = np.empty(b.shape)
    x[first] = _substitute(a[first, first], b[first], lower)
    x[second] = _substitute(a[second, second], b[second] - a[second, first] @ x[first], lower)
    return x


def _solve_numbers(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy has no triangular solver, and would factorise a Cholesky factor all over again."""
    if a.ndim == 2 and len(a) > 2 * _BLOCK:
        for lower, triangle in (True, a), (False, a.T):
            if not triangle[0, 1:].any() and not np.triu(triangle, 1).any():
                return _substitute(a, b, lower)
    return np.linalg.solve(a, b)


def _solve_vjp(g: Any, x: Any, a: Any, b: Any) -> Any:
    by_b = _solve(a.mT, g)
    return lambda: -by_b * x.mT if x.shape[-1] == 1 else -by_b @ x.mT, by_b


def _lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    half, k = np.tril(np.asarray(a)), np.arange(a.shape[-1])
    half[..., k, k] *= 0.5
    return wrap(half)


def _cholesky_back_numbers(factor: np.ndarray, g: np.ndarray) -> Any:
    """The vjp of `cholesky`, as one operation. Only the lower triangle was read, and has a gradient."""
    whole = _solve_numbers(factor.mT, _solve_numbers(factor.mT, _lower_half(factor.mT @ g)).mT)
    return _lower_half(whole + whole.mT)


def _cholesky_back_vjp(h: Any, _: Any, factor: Any, g: Any) -> Any:
    def mirrored(a: Any) -> Any:
        half = _lower_half(a)
        return half + half.mT

    middle = _solve(factor, _solve(factor, mirrored(h)).mT)
    half = _lower_half(middle)
    return g @ half.mT - _solve(factor.mT, mirrored(factor.mT @ g) @ middle), factor @ half


def _cofactor_numbers(a: np.ndarray) -> Any:
    """The gradient of the determinant, which a singular matrix has too."""
    determinant = np.linalg.det(a)
    if (determinant != 0).all() or not np.isfinite(a).all():
        return _scaled(determinant, np.linalg.inv(a).mT)
    u, sizes, v = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1.0, sizes[..., None, :]).prod(axis=-1)
    return _scaled(np.sign(np.linalg.det(u @ v)), u * others[..., None, :] @ v)


def _cofactor_vjp(g: Any, cofactors: Any, a: Any) -> Any:
    inverse = _inv(a).mT
    return _scaled((g * cofactors).sum(axis=(-2, -1)), inverse) - cofactors @ g.mT @ inverse


_solve = ArrayFunction("solve", _solve_numbers, _solve_vjp, lambda a, b: b)
_inv = ArrayFunction("inv", np.linalg.inv, lambda g, y, a: -(y.mT @ g @ y.mT), lambda a: a)
_cholesky_back = ArrayFunction("cholesky'", _cholesky_back_numbers, _cholesky_back_vjp, lambda a, g: a)
_cholesky = ArrayFunction("cholesky", np.linalg.cholesky, lambda g, y, a: _cholesky_back(y, g), lambda a: a)
_cofactors = ArrayFunction("cofactors", _cofactor_numbers, _cofactor_vjp, lambda a: a)
_det = ArrayFunction("det", np.linalg.det, lambda g, y, a: _scaled(g, _cofactors(a)), lambda a: a[:-2])
_slogdet = ArrayFunction(
    "slogdet", np.linalg.slogdet, lambda g, y, a: _scaled(g[1], _inv(a).mT), lambda a: [a[:-2], a[:-2]]
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """The x for which a @ x is b."""
    a, b = _square(a), boxed(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"solve takes b with as many rows as a, got shapes {a.shape} and {b.shape}")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _solve(*(np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """The triangular factor. What is 0 by its shape is a plain 0, which costs nothing further on."""
    return cholesky(_square(a).mT).mT if upper else wrap(np.tril(np.asarray(_cholesky(_square(a)))))


implements(np.linalg.inv)(lambda a: _inv(_square(a)))
implements(np.linalg.det)(lambda a: _det(_square(a)))
implements(np.linalg.slogdet)(lambda a: _SlogdetResult(*_slogdet(_square(a))))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """As in PyTorch, the gradient at the origin is 0."""
    x = wrap(boxed(x))
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return along(lambda xs: _root(dot(xs, xs), 2), x, axes, keepdims)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sums = abs(x).sum(axes[abs(ord) != 1], keepdims=True)
        return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        raise refusal(f"the matrix norm of order {ord}")
    if len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    if ord == 0:
        return np.sum(x != 0, axes, keepdims=keepdims) * 1.0
    if ord in (1, math.inf, -math.inf):
        reduction: Any = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return reduction(abs(x), axes, keepdims=keepdims)
    return along(lambda xs: _root(total(xs), ord), abs(x) ** ord, axes, keepdims)


def _root(x: Any, order: float) -> Any:
    root = compute(ops.root, x) if order == 2 else compute(ops.power, x, 1 / order)
    return pick(x == 0, 0.0, root) if order > 0 else root

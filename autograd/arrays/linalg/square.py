"""`solve`, `inv`, `det`, `slogdet` and `cholesky`; and powers and chains of products."""

import math
from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any

import numpy as np

from ..array_op import ArrayFunction
from ..functions import implements
from ..spoilt import sound_and_spoilt
from . import small
from .matrices import as_array, as_square, lower_half, mirrored, scaled, triangle
from .triangular import BLOCK, outer, solve_lower, solve_upper, substitute

_SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))
_on_stacks = partial(ArrayFunction, stacks=True)


def solved(solver: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """What a solver for stacks of matrices gives for a and b, which may be a vector. Stacks broadcast."""
    b = as_array(b)
    if b.ndim == 1:
        return solved(solver, a, b[:, None])[..., 0]
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"b must have a row for each column of a, got shapes {a.shape} and {b.shape}")
    if len(columns := sound_and_spoilt(b, -1)) > 1:
        found = np.concatenate([solved(solver, a, b[..., own]) for own in columns], axis=-1)
        return found[..., np.argsort(np.concatenate(columns))]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return solver(*(np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)))


def _solve_numbers(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy would factorise a Cholesky factor all over again."""
    if a.shape[-1] > 2 * BLOCK:
        for lower, side in (True, a), (False, a.mT):
            if not side[..., 0, 1:].any() and not np.triu(side, 1).any():
                return substitute(a, b, lower)
    return np.linalg.solve(a, b)


def _solve_vjp(g: Any, x: Any, a: Any, b: Any) -> Any:
    by_b = _solve(a.mT, g)
    return lambda: outer(-by_b, x), by_b


_solve = _on_stacks("solve", _solve_numbers, _solve_vjp, lambda a, b: b, formula=small.solve)
_inv = _on_stacks("inv", np.linalg.inv, lambda g, y, a: -(y.mT @ g @ y.mT), lambda a: a, formula=small.inv)
implements(np.linalg.solve)(lambda a, b: solved(_solve, as_square(a), b))
implements(np.linalg.inv)(lambda a: _inv(as_square(a)))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    """By squaring. NumPy's own takes no stack of Values."""
    a = as_square(a)
    if index(n) < 0:
        return matrix_power(_inv(a), -n)
    if n < 2:
        return a if n else np.zeros(a.shape) + np.eye(a.shape[-1])
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    """A chain of products, the cheapest first. NumPy's own would take a traced array apart."""
    chain = list(map(as_array, arrays))
    if len(chain) < 2 or any(x.ndim != 2 for x in chain[1:-1]) or max(x.ndim for x in chain) > 2:
        raise np.linalg.LinAlgError("multi_dot takes two or more matrices, or vectors at the ends")
    while len(chain) > 1:
        k = min(range(len(chain) - 1), key=lambda k: chain[k].size * math.prod(chain[k + 1].shape[1:]))
        chain[k : k + 2] = [chain[k] @ chain[k + 1]]
    return chain[0]


# Determinants


@np.errstate(all="ignore")
def _cofactor_numbers(a: np.ndarray) -> np.ndarray:
    """The gradient of the determinant, which a singular matrix has too."""
    determinants, finite = np.linalg.det(a), np.isfinite(a).all(axis=(-2, -1))
    regular, singular, found = determinants != 0, (determinants == 0) & finite, np.full(a.shape, np.nan)
    found[regular] = scaled(determinants[regular], np.linalg.inv(a[regular]).mT)
    if singular.any():
        u, sizes, v = np.linalg.svd(a[singular])
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1.0, sizes[:, None, :]).prod(axis=-1)
        found[singular] = scaled(np.sign(np.linalg.det(u @ v)), u * others[:, None, :] @ v)
    return found


def _cofactor_vjp(g: Any, _: Any, a: Any) -> Any:
    """Cofactors are linear in each row but their own, so no inverse is needed, at any order."""
    one_row = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    replaced = np.where(one_row, g[..., None, :, :], a[..., None, :, :])
    return np.where(one_row, 0.0, _cofactors(replaced)).sum(axis=-3)


_cofactors = _on_stacks("cofactors", _cofactor_numbers, _cofactor_vjp, lambda a: a, formula=small.cofactors)
_det = _on_stacks(
    "det", np.linalg.det, lambda g, y, a: scaled(g, _cofactors(a)), lambda a: a[:-2], formula=small.det
)
_slogdet = _on_stacks(
    "slogdet",
    np.linalg.slogdet,
    lambda g, y, a: scaled(g[1], _inv(a).mT),
    lambda a: [a[:-2], a[:-2]],
    formula=small.slogdet,
)
implements(np.linalg.det)(lambda a: _det(as_square(a)))
implements(np.linalg.slogdet)(lambda a: _SlogdetResult(*_slogdet(as_square(a))))


# Cholesky's factor


def _cholesky_back_numbers(factor: np.ndarray, g: np.ndarray) -> Any:
    """The vjp of `cholesky`, as one operation. Only the lower triangle was read, and has a gradient."""
    found = np.tril(g)
    _back_by_halves(factor, found)
    return found


def _back_by_halves(factor: np.ndarray, g: np.ndarray) -> None:
    """Turn the factor's gradient into the matrix's, in place. Halving spares four fifths of the work."""
    if factor.shape[-1] <= BLOCK:
        inverse = np.linalg.inv(factor.mT)
        whole = inverse @ lower_half(factor.mT @ np.tril(g)) @ inverse.mT
        g[...] = lower_half(whole + whole.mT)
        return
    top, bottom = slice(factor.shape[-1] // 2), slice(factor.shape[-1] // 2, None)
    first, below, last = ((..., *part) for part in ((top, top), (bottom, top), (bottom, bottom)))
    _back_by_halves(factor[last], g[last])
    rest = g[below] - (g[last] + g[last].mT) @ factor[below]
    g[below] = substitute(factor[first].mT, rest.mT, lower=False).mT
    g[first] -= np.tril(g[below].mT @ factor[below])
    _back_by_halves(factor[first], g[first])


def _cholesky_back_vjp(h: Any, _: Any, factor: Any, g: Any) -> Any:
    middle = solve_lower(factor, solve_lower(factor, mirrored(h)).mT)
    half = lower_half(middle)
    return g @ half.mT - solve_upper(factor.mT, mirrored(factor.mT @ g) @ middle), factor @ half


_cholesky_back = _on_stacks(
    "cholesky'", _cholesky_back_numbers, _cholesky_back_vjp, lambda a, g: a, formula=small.cholesky_back
)
_cholesky = _on_stacks(
    "cholesky", np.linalg.cholesky, lambda g, y, a: _cholesky_back(y, g), lambda a: a, formula=small.cholesky
)


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """The triangular factor."""
    a = as_square(a)
    return cholesky(a.mT).mT if upper else triangle(_cholesky(triangle(a)))

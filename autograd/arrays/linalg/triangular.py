"""Solves with a triangular matrix, for which NumPy has no function."""

from functools import partial
from typing import Any

import numpy as np

from ..array_op import ArrayFunction
from . import small
from .matrices import triangle

BLOCK = 32  # rows of a triangle that are not worth halving


def substitute(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    """The solution as numbers, by halves. Only one triangle is read."""
    size = a.shape[-1]
    if size <= BLOCK:
        order = slice(None, None, -1 if lower else 1)  # LAPACK swaps no rows of an upper triangle
        upper, b = np.triu(a[..., order, order]), b[..., order, :]
        # For many columns, its solver takes several times as long as a product.
        return (np.linalg.inv(upper) @ b if b.shape[-1] > BLOCK else np.linalg.solve(upper, b))[..., order, :]
    first, second = [slice(size // 2), slice(size // 2, None)][:: 1 if lower else -1]
    x = np.empty(b.shape)
    x[..., first, :] = substitute(a[..., first, first], b[..., first, :], lower)
    rest = b[..., second, :] - a[..., second, first] @ x[..., first, :]
    x[..., second, :] = substitute(a[..., second, second], rest, lower)
    return x


def outer(a: Any, b: Any) -> Any:
    """`a @ b.mT`, which for single columns takes no sums."""
    return a * b.mT if a.shape[-1] == 1 else a @ b.mT


def _solver(lower: bool) -> ArrayFunction:
    def vjp(g: Any, x: Any, a: Any, b: Any) -> Any:
        by_b = (solve_upper if lower else solve_lower)(a.mT, g)
        return lambda: triangle(outer(-by_b, x), lower), by_b

    return ArrayFunction(
        "solve_triangular",
        partial(substitute, lower=lower),
        vjp,
        lambda a, b: b,
        stacks=True,
        formula=partial(small.solve_triangular, lower=lower),
    )


solve_lower, solve_upper = _solver(lower=True), _solver(lower=False)

"""`scipy.linalg` on Values. Each function takes stacks of matrices too, and none overwrites an argument."""

from functools import cache, partial
from typing import Any

import numpy as np
import scipy.linalg

from ..arrays.array_op import ArrayFunction
from ..arrays.linalg.matrices import as_array, as_matrix, as_square, scaled, triangle
from ..arrays.linalg.square import cholesky, solved
from ..arrays.linalg.triangular import solve_lower, solve_upper
from ..tracing import require

__all__ = ["cho_factor", "cho_solve", "expm", "solve_banded", "solve_triangular"]


def _checked(x: Any, check_finite: bool) -> Any:
    x = as_array(x)
    if check_finite:
        require(np.all(np.isfinite(x)), "array must not contain infs or NaNs")
    return x


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """The x for which `a @ x` is b or, with `trans`, `a.T @ x`. Only one triangle of a is read."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', got {trans!r}")
    a = as_square(_checked(a, check_finite))
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1.0, a)
    return solved(solve_lower if lower else solve_upper, triangle(a, lower), _checked(b, check_finite))


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    """Cholesky's factor, for `cho_solve`, and whether it is the lower one. The other triangle is a's."""
    a = as_square(np.atleast_2d(_checked(a, check_finite)))
    below = np.tri(a.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, cholesky(a, upper=not lower), a), lower


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    """The x for which `a @ x` is b, from what `cho_factor(a)` gave."""
    c, lower = c_and_lower
    c = as_square(_checked(c, check_finite))
    factor = triangle(c if lower else c.mT)
    return solved(lambda a, b: solve_upper(a.mT, solve_lower(a, b)), factor, _checked(b, check_finite))


# Banded matrices


def _shifted(x: Any, by: int) -> Any:
    """Item j of the last axis is x's item j + by, or 0 beyond its ends."""
    start = abs(by) + by
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(abs(by), abs(by))])[..., start : start + x.shape[-1]]


@cache
def _banded_solver(below: int, above: int) -> ArrayFunction:
    offsets = range(-above, below + 1)  # of each diagonal: an entry's row less its column

    def vjp(g: Any, x: Any, ab: Any, b: Any) -> Any:
        transposed = np.stack([_shifted(ab[..., above + k, :], -k) for k in reversed(offsets)], axis=-2)
        by_b = _banded_solver(above, below)(transposed, g)
        return lambda: -np.stack([(_shifted(by_b.mT, k) * x.mT).sum(axis=-2) for k in offsets], axis=-2), by_b

    solve = partial(scipy.linalg.solve_banded, (below, above), check_finite=False)
    of_stacks = np.vectorize(solve, [float], signature="(k,n),(n,m)->(n,m)")
    return ArrayFunction(
        "solve_banded",
        lambda ab, b: (solve if ab.ndim == 2 else of_stacks)(ab, b),
        vjp,
        lambda ab, b: b,
        stacks=True,
    )


def solve_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """The x for which `a @ x` is b. a has l diagonals below and u above: `a[i, j]` is `ab[u + i - j, j]`."""
    (below, above), ab = l_and_u, as_matrix(_checked(ab, check_finite))
    if min(below, above) < 0 or ab.shape[-2] != below + above + 1:
        raise ValueError(f"ab must have l + u + 1 rows, got shape {ab.shape} for l_and_u={l_and_u}")
    rows = np.add.outer(np.arange(-above, below + 1), np.arange(ab.shape[-1]))
    ab = np.where((rows >= 0) & (rows < ab.shape[-1]), ab, 0.0)  # the corners are no part of the matrix
    return solved(_banded_solver(below, above), ab, _checked(b, check_finite))


# The exponential


def _expm_vjp(g: Any, _: Any, a: Any) -> Any:
    """The derivative in a direction is a block of a larger exponential, which has derivatives in turn."""
    size = a.shape[-1]
    scale = 1 + np.floor(abs(g).sum(axis=(-2, -1)))  # a large block would cost the others their digits
    halves = [a.mT, scaled(1 / scale, g)], [np.zeros(a.shape), a.mT]
    larger = np.concatenate([np.concatenate(half, axis=-1) for half in halves], axis=-2)
    return scaled(scale, _expm(larger)[..., :size, size:])


_expm = ArrayFunction("expm", scipy.linalg.expm, _expm_vjp, lambda a: a, stacks=True)


def expm(A: Any) -> Any:
    """The matrix exponential."""
    a = as_array(A)
    return _expm(as_square(a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a))

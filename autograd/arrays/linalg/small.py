"""Linear algebra on one small matrix, as formulas that the compiler writes out in place of a call of LAPACK.

As in the table of operations, a formula chooses with `m.where`. A matrix is a list of rows. Wherever LAPACK
might raise, or disagree by more than rounding, the result is NaN, which leaves the call to eager code.
"""

from functools import reduce
from math import nan
from operator import add, mul
from typing import Any

MatrixRows = list[list[Any]]

_LOST = 1e-12  # a pivot this small, beside what was subtracted to get it, may be nothing but rounding


def _identity(size: int) -> MatrixRows:
    return [[float(i == j) for j in range(size)] for i in range(size)]


def _eliminate(m: Any, a: MatrixRows, b: MatrixRows | None = None) -> tuple[MatrixRows, MatrixRows, Any]:
    """Gaussian elimination with partial pivoting.

    Gives the upper triangle with the multipliers below it, what b has become, and the sign of the swaps.
    """
    size, sign = len(a), 1.0
    rows = [a[i] + (b[i] if b else []) for i in range(size)]
    for k in range(size):
        for i in range(k + 1, size):
            is_larger = m.fabs(rows[i][k]) > m.fabs(rows[k][k])
            pairs = list(zip(rows[k], rows[i], strict=True))
            rows[k] = [m.where(is_larger, y, x) for x, y in pairs]
            rows[i] = [m.where(is_larger, x, y) for x, y in pairs]
            sign = m.where(is_larger, -sign, sign)
        divisor = m.where(rows[k][k] == 0, 1.0, rows[k][k])  # then all below it are 0 too
        for row in rows[k + 1 :]:
            row[k] = row[k] / divisor
            for j in range(k + 1, len(row)):
                row[j] = row[j] - row[k] * rows[k][j]
    return [row[:size] for row in rows], [row[size:] for row in rows], sign


def _trusted_pivot(m: Any, lu: MatrixRows, k: int) -> Any:
    """The pivot, or NaN if LAPACK, which rounds differently, might find 0 in its place."""
    subtracted = reduce(add, [m.fabs(lu[k][j] * lu[j][k]) for j in range(k)], 0.0)
    return m.where(m.fabs(lu[k][k]) > _LOST * subtracted, lu[k][k], nan)


def _moderate_pivots(m: Any, lu: MatrixRows) -> list[Any]:
    """The pivots, or NaN for one that could make a product of them overflow or underflow on the way."""
    most, pivots = 1e300 ** (1 / len(lu)), [row[k] for k, row in enumerate(lu)]
    return [m.where((x == 0) | ((1 / most < m.fabs(x)) & (m.fabs(x) < most)), x, nan) for x in pivots]


def solve_triangular(m: Any, a: MatrixRows, b: MatrixRows, lower: bool) -> MatrixRows:
    """Substitution, which reads only one triangle."""
    x: dict[int, list[Any]] = {}
    for i in range(len(a))[:: 1 if lower else -1]:
        row = b[i]
        for j, known in x.items():
            row = [rest - a[i][j] * y for rest, y in zip(row, known, strict=True)]
        x[i] = [rest / m.where(a[i][i] == 0, nan, a[i][i]) for rest in row]
    return [x[i] for i in range(len(a))]


def solve(m: Any, a: MatrixRows, b: MatrixRows) -> MatrixRows:
    """The x for which a @ x is b."""
    lu, b, _ = _eliminate(m, a, b)
    for k in range(len(a)):
        lu[k][k] = _trusted_pivot(m, lu, k)
    return solve_triangular(m, lu, b, lower=False)


def inv(m: Any, a: MatrixRows) -> MatrixRows:
    """The inverse."""
    return solve(m, a, _identity(len(a)))


def det(m: Any, a: MatrixRows) -> Any:
    """The determinant."""
    lu, _, sign = _eliminate(m, a)
    return reduce(mul, _moderate_pivots(m, lu), sign) + 0.0  # never -0.0


def slogdet(m: Any, a: MatrixRows) -> tuple[Any, Any]:
    """The sign of the determinant, and the logarithm of its size."""
    lu, _, sign = _eliminate(m, a)
    pivots = [_trusted_pivot(m, lu, k) for k in range(len(a))]
    return reduce(mul, map(m.sign, pivots), sign), reduce(add, [m.log(m.fabs(x)) for x in pivots])


def cofactors(m: Any, a: MatrixRows) -> MatrixRows:
    """The determinant times the transposed inverse, but with no division by a pivot, which may be 0."""
    size = len(a)
    lu, eliminated, sign = _eliminate(m, a, _identity(size))
    pivots, columns = _moderate_pivots(m, lu), []
    for column in zip(*eliminated, strict=True):
        x: dict[int, Any] = {}  # the solution's item i, times all the pivots from i on
        for i in reversed(range(size)):
            x[i] = column[i]
            for j in reversed(range(i + 1, size)):
                x[i] = x[i] * pivots[j] - lu[i][j] * x[j]
        columns.append([reduce(mul, pivots[:i], sign) * x[i] for i in range(size)])
    return columns


def cholesky(m: Any, a: MatrixRows) -> MatrixRows:
    """The lower factor, from the lower triangle."""
    factor: MatrixRows = [[0.0] * len(a) for _ in a]
    for i, row in enumerate(factor):
        for j in range(i + 1):
            rest = a[i][j]
            for k in range(j):
                rest = rest - row[k] * factor[j][k]
            row[j] = rest / factor[j][j] if j < i else m.sqrt(m.where(rest > _LOST * a[i][i], rest, nan))
    return factor


def cholesky_back(m: Any, factor: MatrixRows, g: MatrixRows) -> MatrixRows:
    """The gradient of `cholesky`'s operand: its steps, last first."""
    g = [row[: i + 1] + [0.0] * (len(g) - i - 1) for i, row in enumerate(g)]
    for i in reversed(range(len(g))):
        for j in reversed(range(i + 1)):
            g[i][j] = g[i][j] / factor[j][j] * (1.0 if j < i else 0.5)
            for k in range(j):
                g[i][k] = g[i][k] - g[i][j] * factor[j][k]
                g[j][k] = g[j][k] - g[i][j] * factor[i][k]
            if j < i:
                g[j][j] = g[j][j] - g[i][j] * factor[i][j]
    return g

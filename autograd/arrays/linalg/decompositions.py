"""`eigh`, `svd` and `qr`.

Where eigenvalues or singular values repeat, their vectors are arbitrary, and have no derivative. What is
made of those vectors may well have one, but no gradient of the vectors can tell it. So a gradient that
reaches them is refused, even if it is 0.
"""

from functools import partial
from typing import Any

import numpy as np

from ...tracing import require
from ..array_op import ArrayFunction, Extent
from ..functions import implements, refusal
from .matrices import as_matrix, as_square, lower_half, mirrored, triangle
from .triangular import solve_upper

CLOSE = 1e-8  # a gap this small, beside the largest value, costs a derivative half of its digits

_EighResult: Any = type(np.linalg.eigh(np.eye(1)))
_SVDResult: Any = type(np.linalg.svd(np.eye(1)))
_QRResult: Any = type(np.linalg.qr(np.eye(1)))
_REPEATED = (
    "{0} has no derivative through the vectors of a repeated {1}, and a second derivative of the {1}s needs "
    "those. Use only the vectors of distinct {1}s, or write the function with solve, cholesky, det or expm"
)
_UNALIKE = (
    "this function has no known derivative at a repeated {0}. Treat equal {0}s alike, or use only the "
    "largest or the smallest"
)


def _fenced(vectors: Any, arbitrary: Any) -> Any:
    """The same columns, where the arbitrary ones turn any gradient into NaN."""
    if type(arbitrary) is np.ndarray and not arbitrary.any():
        return vectors
    return np.where(arbitrary[..., None, :], vectors + np.sqrt(0.0 * vectors), vectors)


def _require_unused(g: Any, arbitrary: Any, message: str) -> None:
    """Refuse a gradient that came through `_fenced` columns."""
    require(~np.any(arbitrary & np.isnan(g.sum(axis=-2))), message)


def _steps(values: Any) -> Any:
    return values[..., 1:] - values[..., :-1]


def _closeness(values: Any) -> Any:
    """The gap within which some sorted values count as equal."""
    return CLOSE * (abs(values[..., :1]) + abs(values[..., -1:]))


def _repeated(values: Any) -> Any:
    """Which of some sorted values are too close to a neighbour."""
    ends = np.full((*values.shape[:-1], 1), np.inf)
    gaps = np.concatenate([ends, abs(_steps(values)), ends], axis=-1)
    return np.minimum(gaps[..., 1:], gaps[..., :-1]) <= _closeness(values)


def _require_one_way(g: Any, values: Any, name: str) -> None:
    """Refuse a gradient that both rises and falls among equal values, as that of the middle one of three.

    Any other is a convex or a concave function's, for which each choice of vectors gives a true slope.
    """
    if values.shape[-1] > 2:
        steps = np.where(abs(_steps(values)) <= _closeness(values), _steps(g), 0.0)
        both_ways = abs(steps).sum(axis=-1, keepdims=True) - abs(steps.sum(axis=-1, keepdims=True))
        require(~np.any(both_ways > 1e-4 * abs(g).sum(axis=-1, keepdims=True)), _UNALIKE.format(name))


def _over(numerators: Any, divisors: Any) -> Any:
    """The quotients, with 0 for 0 / 0."""
    return numerators / np.where(divisors == 0, np.inf, divisors)


def _gaps(values: Any) -> Any:
    return values[..., None, :] - values[..., :, None]


def _diagonal(values: Any) -> Any:
    return np.where(np.eye(values.shape[-1], dtype=bool), values[..., None, :], 0.0)


# Eigenvalues


def _eigh_vjp(g: Any, result: Any, a: Any, side: str) -> Any:
    (by_values, by_vectors), (values, vectors) = g, result
    repeated = _repeated(values)
    _require_one_way(by_values, values, "eigenvalue")
    _require_unused(by_vectors, repeated, _REPEATED.format("eigh", "eigenvalue"))
    vectors = _fenced(vectors, repeated)
    whole = vectors @ (_diagonal(by_values) + _over(vectors.mT @ by_vectors, _gaps(values))) @ vectors.mT
    half = lower_half(whole + whole.mT)
    return half if side == "L" else half.mT


_EIGH = {
    side: ArrayFunction(
        "eigh",
        partial(np.linalg.eigh, UPLO=side),
        partial(_eigh_vjp, side=side),
        lambda a: [a[:-1], a],
        stacks=True,
    )
    for side in "LU"
}


def _eigh(a: Any, side: str) -> Any:
    if side.upper() not in _EIGH:
        raise ValueError(f"UPLO must be 'L' or 'U', got {side!r}")
    return _EIGH[side.upper()](triangle(as_square(a), lower=side.upper() == "L"))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    """The eigenvalues of a symmetric matrix, from one of its triangles, and their vectors."""
    values, vectors = _eigh(a, UPLO)
    return _EighResult(values, _fenced(vectors, _repeated(values)))


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO)[0])


# Singular values


def _arbitrary(sizes: Any, length: int, count: int) -> Any:
    """Which of the first `count` singular vectors, of this length, are arbitrary. The rest have size 0."""
    zeros = np.zeros((*sizes.shape[:-1], length - sizes.shape[-1]))
    return _repeated(np.concatenate([sizes, zeros], axis=-1))[..., :count]


def _svd_vjp(g: Any, result: Any, a: Any) -> Any:
    (by_u, by_sizes, by_vt), (u, sizes, vt) = g, result
    if a.shape[-2] < a.shape[-1]:
        return _svd_vjp((by_vt.mT, by_sizes, by_u.mT), (vt.mT, sizes, u.mT), a.mT).mT
    count, sides = sizes.shape[-1], []
    _require_one_way(by_sizes, sizes, "singular value")
    for vectors, gradient in (u, by_u), (vt.mT, by_vt.mT):
        arbitrary = _arbitrary(sizes, *vectors.shape[-2:])
        _require_unused(gradient, arbitrary, _REPEATED.format("svd", "singular value"))
        sides.append(_fenced(vectors, arbitrary))
    (u, further), v = np.split(sides[0], [count], axis=-1), sides[1]
    by_u, by_further = np.split(by_u, [count], axis=-1)
    turn_u, turn_v = (x - x.mT for x in (u.mT @ by_u, v.mT @ by_vt.mT))
    sums = sizes[..., None, :] + sizes[..., :, None]
    left = u @ (
        _diagonal(by_sizes) + (_over(turn_u + turn_v, _gaps(sizes)) + _over(turn_u - turn_v, sums)) / 2
    )
    if u.shape[-2] > count:  # the columns of u can also turn out of the space that they span
        outwards = by_u - u @ (u.mT @ by_u)
        if u.shape[-2] == count + further.shape[-1] == count + 1:  # several further ones are arbitrary
            outwards = outwards - further @ (by_further.mT @ u)
        left = left + _over(outwards, sizes[..., None, :])
    return left @ v.mT


def _svd(a: Any, full: bool, hermitian: bool = False) -> tuple[Any, Any, Any]:
    def shapes(a: Extent) -> list[Extent]:
        stack, (height, width), count = a[:-2], a[-2:], min(a[-2:])
        return [
            (*stack, height, height if full else count),
            (*stack, count),
            (*stack, width if full else count, width),
        ]

    forward = partial(np.linalg.svd, full_matrices=full, hermitian=hermitian)
    function = ArrayFunction("svd", forward, _svd_vjp, shapes, stacks=True)
    return function(mirrored(as_square(a)) if hermitian else as_matrix(a))  # type: ignore[no-any-return]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular values, largest first, between their two sets of vectors."""
    u, sizes, vt = _svd(a, full_matrices and compute_uv, hermitian)
    if not compute_uv:
        return sizes
    u, v = (_fenced(x, _arbitrary(sizes, *x.shape[-2:])) for x in (u, vt.mT))
    return _SVDResult(u, sizes, v.mT)


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    """The singular values alone."""
    return svd(x, compute_uv=False)


# QR


def _beyond(q: Any, count: int) -> np.ndarray:
    """Which columns of a complete q are arbitrary: those past `count`, unless there is just one."""
    return (np.arange(q.shape[-1]) >= count) & (q.shape[-1] > count + 1)  # type: ignore[no-any-return]


def _qr_vjp(g: Any, result: Any, a: Any) -> Any:
    """For a matrix that is no wider than tall."""
    (by_q, by_r), (q, r), count = g, result, a.shape[-1]
    message = "qr has no derivative through the columns that mode='complete' adds. Leave those unused"
    _require_unused(by_q, _beyond(q, count), message)
    r, by_r = r[..., :count, :], by_r[..., :count, :]
    independent = abs(np.diagonal(r, axis1=-2, axis2=-1)) > 1e-14 * abs(r).sum(axis=-2)
    require(
        np.all(independent), "qr has no derivative where columns depend on earlier ones. Use svd or lstsq"
    )
    (q, further), (by_q, by_further) = (np.split(x, [count], axis=-1) for x in (q, by_q))
    if further.shape[-1] == 1:
        by_q = by_q - further @ (by_further.mT @ q)
    return solve_upper(r, (by_q + q @ mirrored(r @ by_r.mT - by_q.mT @ q)).mT).mT


_QR = {
    mode: ArrayFunction("qr", partial(np.linalg.qr, mode=mode), _qr_vjp, shapes, stacks=True)
    for mode, shapes in {
        "reduced": lambda a: [a, (*a[:-2], a[-1], a[-1])],
        "complete": lambda a: [(*a[:-1], a[-2]), a],
    }.items()
}


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """Orthonormal columns, and the upper triangle that combines them into a."""
    if mode == "r":
        return qr(a).R
    if mode == "raw":
        raise refusal("numpy.linalg.qr with mode='raw'")
    if mode not in _QR:
        raise ValueError(f"qr has no mode {mode!r}")
    a = as_matrix(a)
    count = min(a.shape[-2:])
    q, r = _QR[mode](a[..., :count])
    r = triangle(r, lower=False)
    if a.shape[-1] > count:
        r = np.concatenate([r, q.mT @ a[..., count:]], axis=-1)
    return _QRResult(_fenced(q, _beyond(q, count)), r)

"""`pinv` and `lstsq`. Their derivatives are those for which the rank stays as it is."""

import sys
from typing import Any

import numpy as np

from ...engine.graph import number
from ...engine.value import Value, tracer
from ...tracing import require
from ..array_op import ArrayFunction
from ..functions import implements
from .decompositions import CLOSE, svdvals
from .matrices import as_array, as_matrix, as_square, mirrored

_NOT_GIVEN: Any = object()


def _pinv_numbers(a: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-inverse, and the largest singular value that it drops beside the smallest that it keeps."""
    u, sizes, vt = np.linalg.svd(a, full_matrices=False)
    kept = sizes > cutoff[..., 0] * sizes[..., :1]
    inverses = 1 / np.where(kept, sizes, np.inf)
    dropped = sizes.max(axis=-1, where=~kept, initial=0) * inverses.max(axis=-1, initial=0)
    return vt.mT * inverses[..., None, :] @ u.mT, dropped[..., None]


def _require_little(dropped: Any) -> None:
    require(
        np.all(dropped <= CLOSE),
        "pinv and lstsq have no derivative here, since they drop a singular value that is not negligible. "
        "Lower rcond, add a ridge term, or write the truncation with svd",
    )


def _pinv_vjp(g: Any, result: Any, a: Any, cutoff: Any) -> Any:
    (g, _), (x, dropped) = g, result
    _require_little(dropped)
    if a.shape[-2] < a.shape[-1]:  # so that no product is as long both ways as the longer side
        return _pinv_vjp((g.mT, None), (x.mT, dropped), a.mT, cutoff)[0].mT, None
    along, across = g.mT @ (x @ x.mT), x.mT @ (x @ g.mT)
    return along - a @ (x @ along) + across - across @ (x @ a) - x.mT @ (g @ x.mT), None


_pinv = ArrayFunction(
    "pinv", _pinv_numbers, _pinv_vjp, lambda a, _: [(*a[:-2], a[-1], a[-2]), (*a[:-2], 1)], stacks=True
)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    """The pseudo-inverse."""
    a = mirrored(as_square(a)) if hermitian else as_matrix(a)
    if rtol is not _NOT_GIVEN:
        if rcond is not None:
            raise ValueError("pinv takes rcond or rtol, but not both")
        rcond = _rounding(a) if rtol is None else rtol
    cutoffs = np.broadcast_to(1e-15 if rcond is None else rcond, a.shape[:-2])
    return _pinv(a, cutoffs[..., None, None])[0]


def _rounding(a: Any) -> float:
    return float(max(a.shape[-2:]) * sys.float_info.epsilon)


def _lstsq_numbers(a: np.ndarray, b: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, int]:
    x, _, rank, _ = np.linalg.lstsq(a, b, cutoff.item())
    return x, int(rank)


def _lstsq_vjp(g: Any, result: Any, a: Any, b: Any, cutoff: Any) -> Any:
    (g, _), (x, _), (inverse, dropped) = g, result, _pinv(a, cutoff)
    by_b = inverse.mT @ g

    def by_a() -> Any:
        _require_little(dropped)
        return (b - a @ x) @ (inverse @ by_b).mT + (inverse.mT @ x) @ (g - inverse @ (a @ g)).mT - by_b @ x.mT

    return by_a, by_b, None


_lstsq = ArrayFunction("lstsq", _lstsq_numbers, _lstsq_vjp, lambda a, b, _: [(a[1], b[1]), ()])


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, int, Any]:
    """The least-squares solution, the sums of squared residuals, the rank and the singular values."""
    a, b = as_array(a), as_array(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq takes a matrix and b with as many rows, got shapes {a.shape} and {b.shape}"
        )
    cutoff = _rounding(a) if rcond is None else rcond
    if not 0 < cutoff < 1:
        cutoff = sys.float_info.epsilon / 2  # as LAPACK has it
    columns = b if b.ndim == 2 else b[:, None]
    x, rank = _lstsq(a, columns, np.full((1, 1), cutoff))
    rank = _decided(rank, min(a.shape))
    residuals = ((columns - a @ x) ** 2).sum(axis=0) if len(a) > rank == len(x) else np.empty(0)
    return x if b.ndim == 2 else x[:, 0], residuals, rank, svdvals(a)


def _decided(rank: Any, full: int) -> int:
    """The rank as an integer. Compiled code that cannot branch leaves any but the full rank to eager code."""
    if not (isinstance(rank, Value) and (trace := tracer.get())):
        return int(number(rank))
    if trace.may_branch and not trace.open:
        return int(rank)
    trace.check(trace.operand(rank == full))
    return full

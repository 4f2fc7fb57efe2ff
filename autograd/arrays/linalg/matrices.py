"""Takes matrices as users give them, alone or in stacks, and picks their triangles."""

from typing import Any

import numpy as np

from ...engine.floats import real
from ...engine.value import Value
from ...tracing import Condition
from ..array import wrap
from ..boxing import boxed


def as_array(x: Any) -> Any:
    """One of our arrays or, if x holds no Value, a plain one of floats."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        return np.asarray(x, float)
    items = boxed(x)
    if any(isinstance(item, (Value, Condition)) for item in items.flat):
        return wrap(items)
    return np.array(list(map(real, items.flat))).reshape(items.shape)


def as_matrix(a: Any) -> Any:
    """A matrix, or a stack of them."""
    a = as_array(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected a matrix, got shape {a.shape}")
    return a


def as_square(a: Any) -> Any:
    """Likewise, square."""
    a = as_array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix, got shape {a.shape}")
    return a


def scaled(factors: Any, matrices: Any) -> Any:
    """Each matrix of a stack times its own factor."""
    return (factors[..., None, None] if np.ndim(factors) else factors) * matrices


def triangle(a: Any, lower: bool = True) -> Any:
    """One triangle. The rest is a plain 0, which costs nothing further on, and is no part of the graph."""
    return wrap((np.tril if lower else np.triu)(np.asarray(a)))


def lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    half, k = triangle(a), np.arange(a.shape[-1])
    half[..., k, k] *= 0.5
    return half


def mirrored(a: Any) -> Any:
    """The symmetric matrix that has this lower triangle."""
    half = lower_half(a)
    return half + half.mT

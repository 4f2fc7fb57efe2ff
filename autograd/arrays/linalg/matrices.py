"""Takes matrices as users give them, alone or in stacks, and picks their triangles."""

from typing import Any

import numpy as np

from ...engine.floats import real
from ..array import numeric, wrap
from ..array_op import holds_values
from ..traced.array import TracedArray


def as_array(x: Any) -> Any:
    """One of our arrays or, if x holds no Value, a plain one of floats."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        return np.asarray(x, float)
    if holds_values(items := numeric(x)):
        return items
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
    if type(a) is TracedArray:  # a choice keeps its strides, where moving its items would take a table
        return np.where(triangle(np.ones(a.shape[-2:], bool), lower), a, 0.0)
    return wrap((np.tril if lower else np.triu)(np.asarray(a)))


def lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    return triangle(a) * (1 - np.eye(a.shape[-1]) / 2)


def mirrored(a: Any) -> Any:
    """The symmetric matrix that has this lower triangle."""
    half = lower_half(a)
    return half + half.mT

"""`norm`."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...engine import ops
from ...engine.functions import compute, pick
from ...engine.reductions import dot
from ..array import numeric
from ..axes import along
from ..elementwise import each
from ..functions import implements
from ..traced.array import is_large
from .decompositions import svdvals


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """As in PyTorch, the gradient at the origin is 0."""
    x = numeric(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        if is_large(x.size, x):
            return each(lambda x: _root(x, 2), (x * x).sum(axes, keepdims=keepdims))
        return along(lambda xs: _root(dot(xs, xs), 2), x, axes, keepdims)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sums = abs(x).sum(axes[abs(ord) != 1], keepdims=True)
        return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        sizes = svdvals(np.moveaxis(x, axes, (-2, -1)))
        found = (sizes if ord == "nuc" else sizes[..., :1] if ord > 0 else sizes[..., -1:]).sum(axis=-1)
        return np.expand_dims(found, axes) if keepdims else found
    if len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    if ord == 0:
        return np.sum(x != 0, axes, keepdims=keepdims) * 1.0
    if ord in (1, math.inf, -math.inf):
        reduction: Any = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return reduction(abs(x), axes, keepdims=keepdims)
    return each(lambda x: _root(x, ord), np.sum(abs(x) ** ord, axes, keepdims=keepdims))


def _root(x: Any, order: float) -> Any:
    found = compute(ops.root, x) if order == 2 else compute(ops.power, x, 1 / order)
    return pick(x == 0, 0.0, found) if order > 0 else found

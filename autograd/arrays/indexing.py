"""Indexing an array with Values, by `take`, so that it compiles to one path."""

from typing import Any

import numpy as np

from ..engine.value import Value
from ..tracing.lookup import take
from .boxing import boxed
from .masks import is_boolean


def has_values(index: Any) -> bool:
    """Whether an index is a Value, or holds one."""
    if isinstance(index, (tuple, list)):
        return any(map(has_values, index))
    return isinstance(index, Value) or (isinstance(index, np.ndarray) and index.dtype == object)


def look_up(table: np.ndarray, index: Any) -> Any:
    """`table[index]` by NumPy's rules for indices that are arrays."""
    parts = _spelled_out(index if isinstance(index, tuple) else (index,), table.ndim)
    axes = [axis for axis, part in enumerate(parts) if not _is_basic(part)]
    table = table[tuple(part if _is_basic(part) else slice(None) for part in parts)]
    chosen = sorted(axes, key=lambda axis: has_values(parts[axis]))  # plain ones first: they cost nothing
    table = np.moveaxis(table, chosen, range(len(axes)))
    positions = np.broadcast(*(boxed(parts[axis]) for axis in chosen), 0)
    found = np.empty((positions.size, *table.shape[len(axes) :]), object)
    for k, (*position, _) in enumerate(positions):
        item = table
        for x in position:
            if is_boolean(x):
                raise IndexError("an index that is an array of objects must hold whole numbers, got a bool")
            item = take(item, x) if isinstance(x, (Value, float)) else item[x]
        found[k] = item
    found = found.reshape(positions.shape + found.shape[1:])
    if axes[-1] - axes[0] < len(axes):  # neighbours keep their place; others go first
        found = np.moveaxis(found, range(positions.ndim), range(axes[0], axes[0] + positions.ndim))
    return found[()]


def _is_basic(part: Any) -> bool:
    return part is None or isinstance(part, slice)


def _spelled_out(index: tuple[Any, ...], ndim: int) -> list[Any]:
    """The parts of an index, with positions for each mask and slices for the ellipsis."""
    parts = [x for part in index for x in (np.nonzero(part) if is_boolean(part) else [part])]
    rest = [slice(None)] * (ndim - sum(part is not None and part is not ... for part in parts))
    return [x for part in parts for x in (rest if part is ... else [part])]

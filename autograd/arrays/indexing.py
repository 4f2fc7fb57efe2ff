"""Indexing an array with Values and masks, by `take` and `where`, so that it compiles to one path."""

from typing import Any

import numpy as np

from ..engine.value import Value, tracer
from ..tracing.lookup import take
from .boxing import boxed
from .masks import is_boolean, is_undecided


def has_values(index: Any) -> bool:
    """Whether an index is a Value, or holds one."""
    if isinstance(index, (tuple, list)):
        return any(map(has_values, index))
    return isinstance(index, Value) or (isinstance(index, np.ndarray) and index.dtype == object)


def look_up(table: Any, index: Any) -> Any:
    """`table[index]` by NumPy's rules for indices that are arrays."""
    parts = _spelled_out(index, table.ndim)
    axes = [axis for axis, part in enumerate(parts) if not _is_basic(part)]
    table = table[tuple(part if _is_basic(part) else slice(None) for part in parts)]
    table, row = np.moveaxis(table, axes, range(len(axes))), 0
    for axis, length in zip(axes, table.shape, strict=False):
        part = _as_index(parts[axis])
        row = part if len(axes) == 1 else row * length + _counted_from_0(part, length)
    found = take(table.reshape(-1, *table.shape[len(axes) :]) if len(axes) > 1 else table, row)
    if axes[0] and np.ndim(row) and axes[-1] - axes[0] < len(axes):  # neighbours keep their place
        found = np.moveaxis(found, range(np.ndim(row)), range(axes[0], axes[0] + np.ndim(row)))
    return found


def _as_index(part: Any) -> Any:
    if isinstance(part, (list, tuple)):
        part = boxed(part)
    if type(part) is np.ndarray and part.dtype == object and any(map(is_boolean, part.flat)):
        raise IndexError("an index that is an array of objects must hold whole numbers, got a bool")
    return part


def _counted_from_0(index: Any, length: int) -> Any:
    """The positions that an index means, which must be in range."""
    return take(np.arange(length), index) if has_values(index) else np.arange(length)[index]


def write_by_choosing(array: Any, index: Any, new: Any) -> bool:
    """Do `array[index] = new` with no branch, if the index is a mask or has single Values. Say if so."""
    if not tracer.get():
        return False
    if is_undecided(index) and np.ndim(new) == 0 and np.shape(index) == array.shape[: np.ndim(index)]:
        array[...] = np.where(
            index[(..., *[None] * (array.ndim - index.ndim))] if np.ndim(index) else index, new, array
        )
        return True
    given = index if isinstance(index, tuple) else (index,)
    singles = all(_is_basic(x) or x is ... or isinstance(x, (Value, int, np.integer)) for x in given)
    if not (singles and has_values(index)):
        return False
    parts = _spelled_out(index, array.ndim)
    axes = [axis for axis, part in enumerate(parts) if not _is_basic(part)]
    view = np.moveaxis(
        array[tuple(x if _is_basic(x) else slice(None) for x in parts)], axes, range(len(axes))
    )
    chosen: Any = True
    for k, axis in enumerate(axes):
        positions = np.arange(view.shape[k]).reshape(-1, *[1] * (view.ndim - k - 1))
        chosen = chosen & (positions == _counted_from_0(parts[axis], view.shape[k]))
    view[...] = np.where(chosen, np.broadcast_to(new, view.shape[len(axes) :]) if np.ndim(new) else new, view)
    return True


def _is_basic(part: Any) -> bool:
    return part is None or isinstance(part, slice)


def _spelled_out(index: Any, ndim: int) -> list[Any]:
    """The parts of an index, with positions for each mask and slices for the ellipsis."""
    given = index if isinstance(index, tuple) else (index,)
    parts = [x for part in given for x in (np.nonzero(part) if is_boolean(part) else [part])]
    rest = [slice(None)] * (ndim - sum(part is not None and part is not ... for part in parts))
    return [x for part in parts for x in (rest if part is ... else [part])]

"""`take`: the item of a table that a Value picks."""

from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import number
from ..engine.value import Value, apply, operand, tracer


def take(table: Any, index: Any) -> Any:
    """`table[index]`, for a whole number or Value. Unlike indexing a list, it compiles to one path.

    The gradient adds into the item that was found. A negative index counts from the end. If the table's
    items are rows, so is the result; an array of indices gives an array of results.

    >>> take([10.0, 20.0, 30.0], 1)
    20.0
    """
    if isinstance(index, np.ndarray) and not index.ndim:
        index = index[()]
    if (trace := tracer.get()) and (found := trace.take(table, index)) is not None:
        return found
    if np.iterable(index):
        return _like(table, [take(table, each) for each in index])
    position = operand(index)
    if isinstance(position, Value) and trace:
        array = table if isinstance(table, np.ndarray) else np.asarray(table)
        if not len(array):
            raise IndexError("take needs a table with at least one item")
        found = trace.lookup(array.reshape(len(array), -1), position)
        return (
            found[0] if array.ndim == 1 else _like(table, np.array(found).reshape(array.shape[1:]).tolist())
        )
    if not (number(position) % 1 == 0 and -len(table) <= number(position) < len(table)):
        raise IndexError(
            f"take needs a whole index into a table of {len(table)} items, got {number(position):g}"
        )
    rows = table if isinstance(table, (list, tuple)) else np.asarray(table)
    return _found(table, rows[int(number(position))], isinstance(position, Value))


def _found(table: Any, item: Any, by_value: bool) -> Any:
    if np.iterable(item):
        return _like(table, [_found(table, x, by_value) for x in item])
    return apply(ops.taken, operand(item)) if by_value or isinstance(item, Value) else operand(item)


def _like(table: Any, items: list[Any]) -> Any:
    """The items as a list or an array, whichever the table is."""
    if isinstance(table, (list, tuple)):
        return items
    array = np.array(items)
    return array.view(table.__class__) if isinstance(table, np.ndarray) and table.dtype == object else array

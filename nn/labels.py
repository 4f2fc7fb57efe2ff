"""The labels of tables such as pandas's: columns are matched by name, and rows must not contradict theirs."""

import numbers
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

Columns = tuple[Any, ...] | None


def columns_of(data: Any) -> Columns:
    """The names of a table's columns, or the labels of the first of a list of rows, if it has any."""
    if isinstance(data, (list, tuple)):
        return tuple(data[0].index) if data and _has_index(data[0]) and data[0].ndim == 1 else None
    return tuple(data.columns) if hasattr(type(data), "columns") else None


def order_of(names: Sequence[Any], columns: Columns, whose: str) -> list[int] | None:
    """Where each of `columns` is among `names`. None if there is nothing to match them by."""
    if columns is None:
        return None
    if tuple(names) == columns:
        return list(range(len(names)))
    places, wanted = {_key(name): k for k, name in enumerate(names)}, list(map(_key, columns))
    if len(places) == len(names) == len(wanted) and places.keys() == set(wanted):
        return [places[name] for name in wanted]
    if _is_unnamed(names) or _is_unnamed(columns):
        return None
    raise ValueError(
        f"{whose} the columns {list(columns)}, got {list(names)}. To go by position, pass a NumPy array"
    )


def target_order(y: Any, known: Columns) -> Columns:
    """The order for y's columns: the known one if it has those names, and else its own, if it has any."""
    names = columns_of(y)
    is_known = names and known and Counter(map(_key, names)) == Counter(map(_key, known))
    return known if is_known else names


def _key(name: Any) -> Any:
    """A checkpoint keeps a name such as a date as text."""
    if isinstance(name, tuple):
        return tuple(map(_key, name))
    return name if name is None or isinstance(name, numbers.Real) else str(name)


def _is_unnamed(labels: Sequence[Any]) -> bool:
    return list(labels) == list(range(len(labels)))


def check_indices(tables: dict[str, Any]) -> None:
    """Refuse two tables whose rows have the same labels in different orders: one of them was shuffled."""
    indices = [(name, table.index) for name, table in tables.items() if _has_index(table)]
    for (name, index), (other_name, other) in combinations(indices, 2):
        if len(index) == len(other) and not index.equals(other) and set(index) == set(other):
            raise ValueError(
                f"{name} and {other_name} have the same index in different orders. To pair their rows by "
                "label, call sort_index() on both; to pair them by position, call to_numpy() on one"
            )


def _has_index(table: Any) -> bool:
    return hasattr(type(table), "iloc")

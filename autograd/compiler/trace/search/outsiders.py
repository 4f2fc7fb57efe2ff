"""Looking into the containers of other libraries, and into a cached function."""

import gc
from typing import Any

import numpy as np


def is_table(kind: type) -> bool:
    """Whether it is a frame, a series or an index."""
    return hasattr(kind, "to_numpy") and any(x.__module__.startswith("pandas.") for x in kind.__mro__)


def table_contents(table: Any) -> list[Any]:
    """Its labels, `attrs` and items."""
    columns = [column for _, column in table.items()] if table.ndim == 2 else [table]
    axes = getattr(table, "axes", [table])
    labels = [*axes, *(name for axis in axes for name in axis.names), getattr(table, "attrs", None)]
    return labels + [x for column in columns for x in (column.name, column.dtype, *array_contents(column))]


def array_contents(thing: Any) -> list[Any]:
    """The shape and items of whatever NumPy can read."""
    array = np.asarray(thing.detach() if hasattr(type(thing), "detach") else thing)
    return [array.shape, *(array.ravel().tolist() if array.dtype == object else [array.tobytes()])]


def cached_results(function: Any) -> list[Any]:
    """What a function under `functools.cache` or `lru_cache` holds, in an order that its use leaves alone."""
    parts = [x for x in gc.get_referents(function) if x is not vars(function)]
    *entries, table = parts[: 1 + max(k for k, x in enumerate(parts) if type(x) is dict)]
    if len(table) != function.cache_info().currsize:
        raise LookupError("this Python keeps a cache in some other way")
    is_bounded = function.cache_parameters()["maxsize"] is not None  # then the table only points to entries
    found = entries if is_bounded else [*table, *table.values()]
    return sorted(found, key=id)

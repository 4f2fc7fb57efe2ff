"""Turns data as users hold it into checked arrays, and says where it is wrong."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd.engine.floats import REAL_TYPES

from .labels import Columns, check_indices, columns_of, order_of


def table(name: str, data: Any, dtype: Any = None, columns: Columns = None) -> np.ndarray:
    """The data as finite numbers, with a first axis over its rows; a flat sequence is one column.

    If it names its columns, they are put in the order of `columns`.
    With a `dtype` it is also contiguous. It is copied only if it has to be.
    """
    if hasattr(type(data), "toarray"):
        raise ValueError(f"{name} is a sparse matrix: pass {name}.toarray()")
    if isinstance(data, (list, tuple)) and (names := columns_of(data)):  # rows with labels of their own
        data = [_in_order(name, np.asarray([row]), columns_of([row]), columns or names)[0] for row in data]
    names = columns_of(data) if columns else None
    if hasattr(type(data), "filled"):  # `asarray` would expose what a mask hides
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(_unevenness(name, data)) from None
    if not array.ndim:
        raise ValueError(
            f"{name} must have a row for each example and a column for each number, got shape {array.shape}"
        )
    array = array[:, None] if array.ndim == 1 else array
    if 0 in array.shape[1:]:
        raise ValueError(f"{name} has no columns")
    if array.dtype.kind in "US":  # one string turns all into strings, and would hide which it was
        array = np.asarray(data, dtype=object).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        array = _from_objects(name, array)
    converted = array = _in_order(name, array, names, columns)
    if dtype is not None and not (array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned):
        with np.errstate(over="ignore"):
            converted = np.array(array, dtype, order="C")
    if not all_finite(converted):
        place = tuple(np.argwhere(~np.isfinite(converted))[0].tolist())
        limit = f"fit in {converted.dtype}" if np.isfinite(array[place]) else "be finite"
        raise ValueError(f"{name} must {limit}, but has {array[place]} in {_cell(place)}")
    return converted


def all_finite(array: np.ndarray) -> bool:
    """Whether there is no NaN or infinity. A large array is tested without a mask of its size."""
    if array.size < 2**16:
        return b"\0" not in np.isfinite(array).tobytes()  # `all` takes several times as long to start
    return math.isfinite(array.min()) and math.isfinite(array.max())


def _in_order(name: str, array: np.ndarray, names: Columns, columns: Columns) -> np.ndarray:
    order = names and order_of(names, columns, f"{name} must match")
    return array[:, order] if order and order != sorted(order) else array


def _cell(place: tuple[int, ...]) -> str:
    return f"row {place[0]}, " + (f"column {place[1]}" if len(place) == 2 else f"at {list(place[1:])}")


def _unevenness(name: str, data: Any) -> str:
    sizes = [np.size(np.asarray(row, dtype=object)) for row in data]
    row = next((k for k, size in enumerate(sizes) if size != sizes[0]), 0)
    return (
        f"the rows of {name} must be alike, but row 0 has {sizes[0]} numbers and row {row} has {sizes[row]}"
    )


def _from_objects(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        raise ValueError(f"{name} must hold real numbers, got {array.dtype}")
    if not all(issubclass(kind, REAL_TYPES) for kind in set(map(type, array.flat))):
        place, item = next(entry for entry in np.ndenumerate(array) if not isinstance(entry[1], REAL_TYPES))
        hint = ". Encode text as numbers first, or use nn.sklearn" if isinstance(item, str) else ""
        raise ValueError(f"{name} must hold numbers, but has {item!r} in {_cell(place)}{hint}")
    try:
        return array.astype(float)
    except OverflowError:
        raise ValueError(f"{name} has a number too large for a float") from None


def examples(
    X: Any, y: Any, dtype: Any = None, columns: Columns = None, targets: Columns = None, prefix: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and targets with the same number of rows, at least one. `columns` and `targets` order them."""
    check_indices({f"{prefix}X": X, "y": y})
    X, y = table(f"{prefix}X", X, dtype, columns), table(f"{prefix}y", y, dtype, targets)
    if len(X) != len(y) or not len(X):
        problem = f"has {len(X)} rows, but y has {len(y)}" if len(X) != len(y) else "has no rows"
        raise ValueError(f"{prefix}X {problem}")
    return X, y


class Examples(NamedTuple):
    """Examples, as contiguous arrays of one float type."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    name: str = "row"  # what an error calls one


class Dataset(NamedTuple):
    """What `fit` learns from and validates on."""

    training: Examples
    validation: Examples  # the same, unless the user gave a pair
    held_out: np.ndarray  # the numbers of the rows of `validation` to use
    is_trained_on: np.ndarray | None  # for each row of `training`, if some are held out
    size: int  # how many are trained on

    def trained_on(self) -> np.ndarray:
        """A new array of the numbers of the rows to train on."""
        return np.arange(self.size) if self.is_trained_on is None else np.flatnonzero(self.is_trained_on)

    @property
    def first(self) -> int:
        """The first of those."""
        return 0 if self.is_trained_on is None else int(self.is_trained_on.argmax())


def prepare(
    X: Any,
    y: Any,
    validation: Any,
    sample_weight: Any,
    dtype: Any,
    columns: Columns,
    targets: Columns,
    rng: Callable[[], np.random.Generator],
) -> Dataset:
    """Check `fit`'s data, and split off the validation rows."""
    if sample_weight is not None:
        check_indices({"X": X, "y": y, "sample_weight": sample_weight})
    X, y = examples(X, y, dtype, columns, targets)
    held_out, is_trained_on, separate, size = np.arange(0), None, None, len(X)
    if isinstance(validation, (tuple, list)) and len(validation) == 2:
        pair = examples(validation[0], validation[1], dtype, columns, targets, "validation ")
        for name, own, other in zip("Xy", (X, y), pair, strict=True):
            if own.shape[1:] != other.shape[1:]:
                raise ValueError(f"{name} has {_extent(own)}, but validation {name} has {_extent(other)}")
        separate, held_out = Examples(*pair, None, "validation row"), np.arange(len(pair[0]))
    elif validation is not None:
        held_out, is_trained_on = _drawn(validation, len(X), rng()), np.ones(len(X), bool)
        is_trained_on[held_out], size = False, len(X) - len(held_out)
    weights = None if sample_weight is None else _normalised(sample_weight, len(X), is_trained_on)
    rows = Examples(X, y, None if weights is None else weights.astype(dtype, copy=False))
    return Dataset(rows, separate or rows, held_out, is_trained_on, size)


def _extent(array: np.ndarray) -> str:
    return f"{array.shape[1]} columns" if array.ndim == 2 else f"rows of shape {array.shape[1:]}"


def _drawn(fraction: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
    if not isinstance(fraction, numbers.Real):
        raise ValueError(f"validation must be a fraction or a pair (X, y), got {type(fraction).__name__}")
    count = round(float(fraction) * rows) if 0 < float(fraction) < 1 else 0
    if not 0 < count < rows:
        raise ValueError(f"validation={fraction} of {rows} rows leaves no rows on one side")
    return np.sort(rng.permutation(rows)[:count])


def _normalised(sample_weight: Any, count: int, is_trained_on: np.ndarray | None) -> np.ndarray:
    """The weights with mean 1 on each side of a split, so that their scale is no learning rate."""
    weights = table("sample_weight", sample_weight).astype(float)
    if weights.shape != (count, 1):
        raise ValueError(
            f"sample_weight needs one number for each of {count} rows, got shape {np.shape(sample_weight)}"
        )
    weights = weights[:, 0]
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight cannot be negative, but has {weights.min()} in row {weights.argmin()}"
        )
    sides: list[Any] = [True] if is_trained_on is None else [is_trained_on, ~is_trained_on]
    for side in sides:
        if not (largest := weights.max(where=side, initial=0.0)):
            raise ValueError("sample_weight is zero for all training rows, or for all validation rows")
        np.divide(weights, largest, out=weights, where=side)  # so that their sum cannot overflow
        np.divide(weights, weights.mean(where=side), out=weights, where=side)
    return weights

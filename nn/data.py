"""Turns data as users hold it into checked arrays, and says where it is wrong."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from autograd.engine.floats import REAL_TYPES, unmasked


def table(name: str, data: Any, dtype: Any = None) -> np.ndarray:
    """The data as finite numbers in rows and columns; a flat sequence is one column.

    With a `dtype` it is also contiguous. It is copied only if it has to be.
    """
    if hasattr(type(data), "toarray"):
        raise ValueError(f"{name} is a sparse matrix: pass {name}.toarray()")
    data = unmasked(data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(_unevenness(name, data)) from None
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have a row for each example and a column for each number, got shape {array.shape}"
        )
    array = array[:, None] if array.ndim == 1 else array
    if array.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    if array.dtype.kind in "US":  # one string turns all into strings, and would hide which it was
        array = np.asarray(data, dtype=object).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        array = _from_objects(name, array)
    with np.errstate(over="ignore"):
        converted = array if dtype is None else np.require(array, dtype, ["C", "A"])
    if converted.size and not (np.isfinite(converted.min()) and np.isfinite(converted.max())):
        row, column = np.argwhere(~np.isfinite(converted))[0]
        item = array[row, column]
        limit = f"fit in {converted.dtype}" if np.isfinite(item) else "be finite"
        raise ValueError(f"{name} must {limit}, but has {item} in row {row}, column {column}")
    return converted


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
        (row, column), item = next(
            entry for entry in np.ndenumerate(array) if not isinstance(entry[1], REAL_TYPES)
        )
        hint = ". Encode text as numbers first, or use nn.sklearn" if isinstance(item, str) else ""
        raise ValueError(f"{name} must hold numbers, but has {item!r} in row {row}, column {column}{hint}")
    try:
        return array.astype(float)
    except OverflowError:
        raise ValueError(f"{name} has a number too large for a float") from None


def examples(X: Any, y: Any, dtype: Any = None, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Inputs and targets as tables with the same number of rows, at least one."""
    X, y = table(f"{prefix}X", X, dtype), table(f"{prefix}y", y, dtype)
    if len(X) != len(y) or not len(X):
        problem = f"has {len(X)} rows, but y has {len(y)}" if len(X) != len(y) else "has no rows"
        raise ValueError(f"{prefix}X {problem}")
    return X, y


class Rows(NamedTuple):
    """Examples, as contiguous arrays of one float type."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


class Data(NamedTuple):
    """What `fit` learns from and validates on."""

    sources: tuple[Rows, Rows]  # for training and for validation; the same, if split by a fraction
    training: np.ndarray  # row numbers
    validation: np.ndarray


def prepare(
    X: Any, y: Any, validation: Any, sample_weight: Any, dtype: Any, rng: np.random.Generator
) -> Data:
    """Check `fit`'s data, and split off the validation rows."""
    X, y = examples(X, y, dtype)
    training, held_out, separate = (
        np.arange(len(X), dtype=np.int32 if len(X) < 2**31 else np.int64),
        np.arange(0),
        None,
    )
    if isinstance(validation, numbers.Real):
        count = round(float(validation) * len(X)) if 0 < float(validation) < 1 else 0
        if not 0 < count < len(X):
            raise ValueError(f"validation={validation} of {len(X)} rows leaves no rows on one side")
        held_out, training = map(np.sort, np.split(rng.permutation(training), [count]))
    elif isinstance(validation, (tuple, list)) and len(validation) == 2:
        separate = Rows(*examples(validation[0], validation[1], dtype, "validation "), None)
        for name, own, other in ("X", X, separate.X), ("y", y, separate.y):
            if own.shape[1] != other.shape[1]:
                raise ValueError(
                    f"{name} has {own.shape[1]} columns, but validation {name} has {other.shape[1]}"
                )
        held_out = np.arange(len(separate.X))
    elif validation is not None:
        raise ValueError(f"validation must be a fraction or a pair (X, y), got {type(validation).__name__}")
    parts = [training] if separate or not len(held_out) else [training, held_out]
    rows = Rows(
        X, y, None if sample_weight is None else _normalised(sample_weight, len(X), parts).astype(dtype)
    )
    return Data((rows, separate or rows), training, held_out)


def _normalised(sample_weight: Any, count: int, parts: list[np.ndarray]) -> np.ndarray:
    """The weights with mean 1 in each part, so that their scale does not act as a learning rate."""
    weights = table("sample_weight", sample_weight).astype(float)
    if weights.shape != (count, 1):
        raise ValueError(
            f"sample_weight needs one number for each of {count} rows, got shape {np.shape(sample_weight)}"
        )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight cannot be negative, but has {weights.min()} in row {weights.argmin()}"
        )
    for part in parts:
        if not weights[part].any():
            raise ValueError("sample_weight is zero for all training rows, or for all validation rows")
        weights[part] /= weights[part].max()
        weights[part] /= weights[part].mean()
    return weights[:, 0]

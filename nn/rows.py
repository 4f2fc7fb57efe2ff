"""Reading the row that a layer is given, and saying what is wrong with it."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from autograd import Value
from autograd.arrays.boxing import boxed
from autograd.engine.value import Scalar, operand

from .labels import order_of

_SCALARS = {Value, float}


def is_frame(x: Any) -> bool:
    """Whether x is a table such as pandas's, which gives its columns, not its rows, to a loop."""
    return hasattr(type(x), "columns")


def rows_of(X: Any) -> Any:
    """X as something that gives its rows by position."""
    if isinstance(X, (Mapping, Set, str)) or not np.iterable(X):
        raise TypeError(f"expected an array or a list of rows, got {type(X).__name__}")
    return np.asanyarray(X) if hasattr(X, "__array__") else list(X)


def by_name(owner: str, x: Any, columns: tuple[Any, ...] | None) -> Any:
    """A row that has labels, put in the order of the columns that the model was trained on."""
    labels = list(x.keys())
    if is_frame(x):
        if all(isinstance(label, str) for label in labels):  # no arithmetic will take these for numbers
            return x
        raise TypeError(f"{owner} computes one row, got a DataFrame. Use predict(X), or X.to_numpy()")
    order = order_of(labels, columns, f"{owner} was trained on")
    return x if order is None else [x[labels[k]] for k in order]


def array_of(owner: str, x: Any) -> np.ndarray:
    """A row of any shape as a plain array of Values and floats."""
    if isinstance(x, (Mapping, Set)):
        raise TypeError(f"{owner} takes numbers in order, got a {type(x).__name__}. Pass them as a list")
    if is_frame(x):
        raise TypeError(f"{owner} computes one row, got a DataFrame. Use predict(X), or X.to_numpy()")
    array = boxed(list(x) if np.iterable(x) and not hasattr(x, "__len__") else x)
    items = array.ravel().tolist()
    if _SCALARS.issuperset(map(type, items)):
        return array
    if any(isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) for item in items):
        raise ValueError(f"{owner} takes a rectangular row, but the parts of this one differ in length")
    return np.fromiter(map(operand, items), object, len(items)).reshape(array.shape)


def flat(owner: str, x: Any, width: int | None = None) -> Any:
    """A row with one axis, or a single number, as a sequence."""
    row: list[Scalar] | tuple[Scalar, ...]
    if isinstance(x, (list, tuple)) and _SCALARS.issuperset(map(type, x)):
        row = x
    elif (array := array_of(owner, x)).ndim > 1:
        raise ValueError(
            f"{owner} takes one flat row, got shape {array.shape}. "
            "Put a Flatten() before it, or use predict(X) for several rows"
        )
    else:
        row = array.ravel().tolist()
    if width is not None and len(row) != width:
        raise ValueError(f"{owner} takes {width} input{'s' * (width != 1)}, got {len(row)}")
    return row


def shaped(owner: str, x: Any, *axes: int | str) -> np.ndarray:
    """A row as an array. Each axis is given by its length, or by a name if any length from 1 will do."""
    array = array_of(owner, x)
    fits = [isinstance(want, str) or want == got for want, got in zip(axes, array.shape, strict=False)]
    if array.ndim != len(axes) or not all(fits) or not array.size:
        raise ValueError(f"{owner} takes a row of shape ({', '.join(map(str, axes))}), got {array.shape}")
    return array

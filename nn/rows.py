"""Reading the row that a layer is given, and saying what is wrong with it."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from autograd import Value
from autograd.arrays.array import ValueArray, value_array
from autograd.arrays.boxing import boxed
from autograd.engine.graph import as_value, constant
from autograd.engine.value import Scalar, operand, tracer
from autograd.tracing.cuts import as_values
from autograd.transforms.structure import pack

from .labels import order_of

_SCALARS = {Value, float}


class ShapeError(ValueError):
    """A row has the wrong shape. The rows of a table all have one shape, so none of them is to blame."""

    is_located = False  # whether the message says which part of the model refused it


def is_frame(x: Any) -> bool:
    """Whether x is a table such as pandas's, which gives its columns, not its rows, to a loop."""
    return hasattr(type(x), "columns")


def rows_of(X: Any) -> Any:
    """X as something that gives its rows by position."""
    if isinstance(X, (Mapping, Set, str)) or not np.iterable(X):
        raise TypeError(f"expected an array or a list of rows, got {type(X).__name__}")
    if isinstance(X, np.ndarray):  # a traced one stays whole
        return X
    return np.asarray(X) if hasattr(X, "__array__") else list(X)


def by_name(owner: str, x: Any, columns: tuple[Any, ...] | None) -> Any:
    """A row that has labels, put in the order of the columns that the model was trained on."""
    labels = list(x.keys())
    if is_frame(x):
        if all(isinstance(label, str) for label in labels):  # no arithmetic will take these for numbers
            return x
        raise TypeError(f"{owner} computes one row, got a DataFrame. Use predict(X), or X.to_numpy()")
    order = order_of(labels, columns, f"{owner} was trained on")
    return x if order is None else [x[labels[k]] for k in order]


def as_row(x: Any) -> Any:
    """A row of numbers as `forward` gets it: an array of Values. Anything else stays as it is.

    Plain numbers become constants, not leaves, so a module that keeps one has not gained a weight.
    """
    if isinstance(x, ValueArray):
        return as_values(x)
    is_array = hasattr(type(x), "__array__") and getattr(x, "ndim", 0) > 0 and not is_frame(x)
    if not (is_array or type(x) in (list, tuple, range)) or not len(x):
        return x
    try:
        array = array_of("forward", x)
    except (TypeError, ValueError):  # words, say, or a pair of rows of two lengths
        return x
    convert = as_value if array.dtype == object else constant
    return as_values(value_array(list(map(convert, array.ravel().tolist())), array.shape))


def array_of(owner: str, x: Any) -> np.ndarray:
    """A row of any shape as an array: of floats, unless it holds a Value."""
    if isinstance(x, ValueArray):
        return x
    if isinstance(x, (Mapping, Set)):
        raise TypeError(f"{owner} takes numbers in order, got a {type(x).__name__}. Pass them as a list")
    if is_frame(x):
        raise TypeError(f"{owner} computes one row, got a DataFrame. Use predict(X), or X.to_numpy()")
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        return x.astype(float)
    array = boxed(list(x) if np.iterable(x) and not hasattr(x, "__len__") else x)
    items = array.ravel().tolist()
    if not _SCALARS.issuperset(map(type, items)):
        if any(isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) for item in items):
            raise ShapeError(f"{owner} takes a rectangular row, but the parts of this one differ in length")
        items = list(map(operand, items))
    return pack(items, array.shape)


def stays_whole(x: np.ndarray, outputs: int = 0) -> bool:
    """Whether a layer should compute with whole arrays: under a trace, if the row has no Value for each item.

    That builds far sooner. But item by item, the compiler can leave out what a later layer crops away,
    which is worth more unless the `outputs` are many.
    """
    return (type(x) is not ValueArray or outputs >= 2**14) and bool(tracer.get())


def flat(owner: str, x: Any, width: int | None = None) -> Any:
    """A row with one axis, or a single number, as a sequence."""
    row: list[Scalar] | tuple[Scalar, ...]
    if type(x) is ValueArray and x.ndim == 1:
        row = x.tolist()
    elif isinstance(x, (list, tuple)) and _SCALARS.issuperset(map(type, x)):
        row = x
    elif (array := array_of(owner, x)).ndim > 1:
        raise ShapeError(
            f"{owner} takes one flat row, got shape {array.shape}. "
            "Put a Flatten() before it, or use predict(X) for several rows"
        )
    else:
        row = array.tolist() if array.ndim else [array.item()]
    if width is not None and len(row) != width:
        raise ShapeError(f"{owner} takes {_inputs(width)}, got {len(row)}")
    return row


def ending_in(owner: str, x: Any, width: int) -> np.ndarray:
    """A row whose last axis has this length, as an array. A single number is a row of one."""
    array = array_of(owner, x)
    if not array.ndim:
        array = array.reshape(1)
    if array.shape[-1] != width:
        got = f" along the last axis, got shape {array.shape}" if array.ndim > 1 else f", got {len(array)}"
        raise ShapeError(f"{owner} takes {_inputs(width)}{got}")
    return array


def shaped(owner: str, x: Any, *axes: int | str, what: str = "row") -> np.ndarray:
    """A row as an array. Each axis is given by its length, or by a name if any length from 1 will do."""
    array = array_of(owner, x)
    fits = [isinstance(want, str) or want == got for want, got in zip(axes, array.shape, strict=False)]
    if array.ndim != len(axes) or not all(fits) or not array.size:
        raise ShapeError(f"{owner} takes a {what} of shape ({', '.join(map(str, axes))}), got {array.shape}")
    return array


def _inputs(width: int) -> str:
    return f"{width} input{'s' * (width != 1)}"

"""`ValueArray`: the NumPy array of Values that transforms and compiled functions hand to user code."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..engine.graph import as_value
from ..engine.reductions import total
from ..engine.value import Value, operand
from ..tracing import Condition
from .boxing import boxed
from .indexing import has_values, look_up
from .masks import Mask

_get_item = np.ndarray.__getitem__


def _method(function: Callable[..., Any]) -> Any:
    """A method that NumPy would run without asking us, as a call of the function, which does ask."""
    return lambda self, *args, **options: function(self, *args, **options)


class ValueArray(np.ndarray):
    """An array of `dtype=object` whose items are Values, and perhaps plain numbers.

    NumPy's and SciPy's functions record our operations on it.
    """

    dot, clip, round = _method(np.dot), _method(np.clip), _method(np.round)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    argpartition = _method(np.argpartition)

    def sum(self, *args: Any, **options: Any) -> Any:
        """The sum, as one node."""
        return super().sum(*args, **options) if args or options else total(self.ravel().tolist())

    def sort(self, *args: Any, **options: Any) -> None:
        """Sort in place."""
        self[...] = np.sort(self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        """Partition in place."""
        self[...] = np.partition(self, *args, **options)

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        """Values are float64 already, so for that type this is a copy that keeps the graph."""
        kept = self.dtype == object and np.dtype(dtype) == float
        return wrap(np.asarray(self).astype(object if kept else dtype, *args, **options))

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self)) if self.ndim < 2 else map(wrap, np.asarray(self))

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int or not has_values(index):
            return _get_item(self, index)
        return wrap(look_up(np.asarray(self), index))

    def __setitem__(self, index: Any, new: Any) -> None:
        if type(index) is Mask and index.shape == self.shape and np.ndim(new) == 0:
            index, new = ..., np.where(index, new, self)
        np.asarray(self)[index] = new


def value_array(items: list[Any], shape: tuple[int, ...]) -> ValueArray:
    """Scalars as an array of a shape."""
    return np.fromiter(items, object, len(items)).reshape(shape).view(ValueArray)


def wrap(x: Any) -> Any:
    """An array of objects as one of ours, an array of numbers as a plain one, and anything else as it is."""
    if type(x) is np.ndarray or type(x) is ValueArray:
        kind = ValueArray if x.dtype.hasobject else np.ndarray
        return x if type(x) is kind else x.view(kind)
    return x


def array(numbers: Any) -> ValueArray:
    """An array on which NumPy's and SciPy's functions keep the graph. Each number becomes a new leaf.

    Values stay as they are, and the numbers among them become constants.

    >>> x = array([3.0, 4.0])
    >>> np.linalg.norm(x).backward()
    >>> x[1].grad
    0.8
    """
    given = boxed(numbers)
    items = given.ravel().tolist()
    if any(isinstance(x, (list, tuple, np.ndarray)) and np.ndim(x) for x in items):
        raise ValueError("array takes rows of one length")
    make = as_value if any(isinstance(x, (Value, Condition)) for x in items) else Value
    return value_array([make(operand(x)) for x in items], given.shape)

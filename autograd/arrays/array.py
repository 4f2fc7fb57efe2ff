"""`ValueArray`: the NumPy array of Values that transforms and compiled functions hand to user code."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..engine.graph import as_value, op_of
from ..engine.reductions import total
from ..engine.value import Value, operand, tracer
from ..tracing import Condition
from ..tracing.cuts import traced_step
from .boxing import boxed
from .indexing import has_values, look_up, write_by_choosing
from .masks import is_boolean
from .readout import Readout
from .traced.array import TracedArray, is_large, traced
from .traced.nodes import is_long

_get_item = np.ndarray.__getitem__
_AS_OPERANDS = np.frompyfunc(operand, 1, 1)


def _method(function: Callable[..., Any]) -> Any:
    """A method that NumPy would run without asking us, as a call of the function, which does ask."""
    return lambda self, *args, **options: function(self, *args, **options)


def read_each(array: Any, name: str) -> np.ndarray:
    """The `data` or `grad` of each item of an array."""
    items = boxed(array).ravel().tolist()
    if name == "grad":
        _check_values(items, "has no grad")
    found = [getattr(x, name) if isinstance(x, Value) else x for x in items]
    if Value in map(type, found):
        readout: Readout = value_array(found, array.shape).view(_TracedReadout)
    else:
        readout = np.array(found, float).reshape(array.shape).view(Readout)
    readout.flags.writeable = False
    return readout


def write_each(array: Any, name: str, new: Any) -> None:
    """Set the `data` or `grad` of each item of an array."""
    items, given = boxed(array).ravel().tolist(), boxed(new)
    _check_values(items, f"has no {name} to set")
    try:
        numbers = np.broadcast_to(given, array.shape).ravel().tolist()
    except ValueError:
        raise ValueError(f"cannot set {name} of shape {array.shape} from shape {given.shape}") from None
    for x, number in zip(items, list(map(operand, numbers)), strict=True):
        setattr(x, name, number)


def _of_each(name: str, doc: str) -> Any:
    """An attribute of a Value as one of an array. A trace has the say on what a read or a write does."""
    return property(
        lambda self: (trace.read_array if (trace := tracer.get()) else read_each)(self, name),
        lambda self, new: (trace.write_array if (trace := tracer.get()) else write_each)(self, name, new),
        doc=doc,
    )


def _check_values(items: list[Any], lack: str) -> None:
    if not all(issubclass(kind, Value) for kind in set(map(type, items))):
        raise TypeError(f"this array holds a plain number, which {lack}. Make leaves with autograd.array")


class ValueArray(np.ndarray):
    """An array of `dtype=object` whose items are Values, and perhaps plain numbers.

    NumPy's and SciPy's functions record our operations on it.
    """

    __array_priority__ = 1.0  # so that `plain.dot(ours)`, where NumPy does not ask, gives one of ours

    data = _of_each("data", "The items' numbers, as an array of floats. Assigning to it writes the items.")
    grad = _of_each("grad", "The items' gradients, likewise.")

    dot, clip, round = _method(np.dot), _method(np.clip), _method(np.round)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    argpartition, searchsorted, take = _method(np.argpartition), _method(np.searchsorted), _method(np.take)
    mean, var, std, trace = _method(np.mean), _method(np.var), _method(np.std), _method(np.trace)

    def sum(self, *args: Any, **options: Any) -> Any:
        """The sum, as one node."""
        if args or options or is_large(self.size, self):
            return np.sum(self, *args, **options)
        return total(self.ravel().tolist())

    def __imatmul__(self, other: Any) -> Any:  # type: ignore[misc]
        return np.matmul(self, other, out=self)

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
        return wrap(look_up(self, index))

    def __setitem__(self, index: Any, new: Any) -> None:
        if not self.flags.writeable:
            raise ValueError("this array is read-only. To change its leaves' numbers, assign to its .data")
        if type(index) is not int and write_by_choosing(self, index, new):
            return
        if type(new) not in (Value, ValueArray) and self.dtype == object:
            new = _AS_OPERANDS(boxed(new))  # two of NumPy's small integers would overflow where they met
        np.asarray(self)[index] = new

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle names only what is public."""
        plain = np.asarray(self)
        if all(isinstance(x, Value) and not op_of(x) for x in plain.flat):
            return array, (plain,)
        return plain.__reduce_ex__(protocol)


TracedArray.eager = ValueArray


class _TracedReadout(Readout, ValueArray):
    """Under a trace, the numbers that are read are Values themselves."""


def value_array(items: list[Any], shape: tuple[int, ...]) -> ValueArray:
    """Scalars as an array of a shape."""
    return np.fromiter(items, object, len(items)).reshape(shape).view(ValueArray)


def wrap(x: Any) -> Any:
    """An array of objects as one of ours, an array of numbers as a plain one, and anything else as it is."""
    if type(x) is np.ndarray or type(x) is ValueArray:
        kind = ValueArray if x.dtype.hasobject else np.ndarray
        return x if type(x) is kind else x.view(kind)
    return x


def numeric(x: Any) -> Any:
    """Anything that NumPy takes for an array of numbers, as one on which it hands its calls to us."""
    if type(x) is ValueArray:
        return x
    if type(x) is TracedArray or (isinstance(x, np.ndarray) and is_long(x.size) and tracer.get()):
        return traced(x).astype(float) if is_boolean(x) else traced(x)
    if isinstance(x, (list, tuple)) and TracedArray in map(type, x):
        return numeric(np.stack(x))
    return wrap(boxed(x))


def array(numbers: Any) -> ValueArray:
    """An array on which NumPy's and SciPy's functions keep the graph. Each number becomes a new leaf.

    Values stay as they are, and the numbers among them become constants.

    >>> x = array([3.0, 4.0])
    >>> np.linalg.norm(x).backward()
    >>> x.grad
    array([0.6, 0.8])
    """
    if (step := traced_step()) and step.is_plain(items := boxed(numbers).ravel().tolist()):
        return value_array(list(map(Value, items)), boxed(numbers).shape)
    if TracedArray in map(type, numbers if isinstance(numbers, (list, tuple)) else [numbers]):
        return numeric(numbers).copy()  # type: ignore[no-any-return]
    given = boxed(numbers)
    items = given.ravel().tolist()
    if any(isinstance(x, (list, tuple, np.ndarray)) and np.ndim(x) for x in items):
        raise ValueError("array takes rows of one length")
    make = as_value if any(isinstance(x, (Value, Condition)) for x in items) else Value
    return value_array([make(operand(x)) for x in items], given.shape)

"""`StandIn`: a large argument of a traced function, with no Value for each of its numbers.

Data is mostly just handed on to a loop or a lookup, which needs only to know where it lies. Any other use
ends the trace, and the function is traced again on real Values.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from ..engine.value import Value, tracer
from ..tracing import TraceError
from .array import ValueArray


class StandIn(ValueArray):
    """Every item is one and the same node. A view knows which of the argument's numbers it stands for."""

    stands_for = ValueArray
    position: int  # of the argument
    numbers: np.ndarray  # flat
    address: int

    @staticmethod
    def of(position: int, numbers: np.ndarray, node: Value) -> "StandIn":
        """The stand-in for an argument."""
        items = np.empty(numbers.shape, object)
        items.fill(node)
        array = items.view(StandIn)
        array.position, array.numbers, array.address = position, numbers.ravel(), items.ctypes.data
        array.flags.writeable = False
        return array

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", ()))

    def members(self) -> np.ndarray:
        """For each item, its position among the argument's numbers."""
        axes = np.ix_(*(np.arange(n) * stride for n, stride in zip(self.shape, self.strides, strict=True)))
        found: np.ndarray = np.ravel(sum(axes, self.ctypes.data - self.address)) // self.itemsize
        return found if 0 <= found.min() <= found.max() < len(self.numbers) else self._needed()  # a copy

    def _needed(self, *_: Any, **__: Any) -> NoReturn:
        error = TraceError("the numbers of a large argument are needed")
        if trace := tracer.get():
            trace.error = error
        raise error

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return found if isinstance(found, StandIn) else self._needed()

    def __iter__(self) -> Iterator[Any]:
        yield self._needed()

    tolist = item = __array_ufunc__ = _needed
    flat = property(_needed)

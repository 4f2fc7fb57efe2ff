"""`Readout`: what `a.data` and `a.grad` give for an array of Values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    new, in_place = getattr(operator, name), getattr(np.ndarray, f"__i{name}__")
    return lambda self, other: in_place(self, other) if self.flags.writeable else new(self, other)


class Readout(np.ndarray):
    """The numbers as they were when read. It is read-only, since a write to it would not reach the Values.

    As for a float, `-=` gives a new array, so `a.data -= step` ends by assigning that to `a.data`.
    """

    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "sub", "mul", "truediv"))
    __ifloordiv__, __imod__, __ipow__, __imatmul__ = map(_in_place, ("floordiv", "mod", "pow", "matmul"))

    def __setitem__(self, index: Any, new: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "an array's data and grad are copies, so this would change no Value. "
                "Index first: write a[0].data = 1, not a.data[0] = 1"
            )
        super().__setitem__(index, new)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is a plain array."""
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

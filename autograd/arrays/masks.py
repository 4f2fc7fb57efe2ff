"""What NumPy's comparisons give in a trace, where eager code gets arrays of bools.

A `Mask` stays undecided for as long as it meets only `np.where`, logic, arithmetic and counting. Any other
use turns it into real bools, which is a branch on each. It is no `ndarray`, so that NumPy has to ask.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..engine.value import tracer
from ..tracing import Condition
from .boxing import boxed


class Flag(NDArrayOperatorsMixin, Condition):
    """A Condition that stands in for NumPy's bool rather than Python's, so `~` negates it."""

    __slots__ = ()
    __hash__ = Condition.__hash__
    __array_ufunc__: Any


class Mask(NDArrayOperatorsMixin):
    """An array of Conditions and bools."""

    dtype = np.dtype(bool)
    __array_ufunc__: Any

    def __init__(self, items: np.ndarray) -> None:
        self.items, self.shape, self.ndim, self.size = items, items.shape, items.ndim, items.size

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if dtype is None or np.dtype(dtype) != object:
            self.items = self.items.astype(bool, copy=False)
        return np.array(self.items, dtype, copy=copy or None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array of bools has no attribute {name!r}")
        if name in ("reshape", "ravel", "flatten", "copy", "squeeze", "transpose", "swapaxes", "repeat"):
            return lambda *args, **options: as_mask(getattr(self.items, name)(*args, **options))
        if name in ("any", "all", "sum", "mean"):
            return lambda *args, **options: getattr(np, name)(self, *args, **options)
        return as_mask(self.items.T) if name == "T" else getattr(np.asarray(self), name)

    def astype(self, dtype: Any, **options: Any) -> Any:
        """As floats, these are Values that hold 1 or 0."""
        return self * 1.0 if np.dtype(dtype).kind == "f" else np.asarray(self).astype(dtype, **options)

    def __getitem__(self, index: Any) -> Any:
        return as_mask(self.items[index])

    def __setitem__(self, index: Any, new: Any) -> None:
        self.items[index] = boxed(new if is_boolean(new) else np.not_equal(new, 0))[()]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return map(as_mask, self.items)

    def __bool__(self) -> bool:
        return bool(self.items)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def as_mask(truths: Any) -> Any:
    """Bools and Conditions, one or an array of them, in the form that NumPy's comparisons give."""
    if not isinstance(truths, np.ndarray):
        return Flag(truths.node) if isinstance(truths, Condition) else np.bool_(truths)
    undecided = tracer.get() and any(isinstance(x, Condition) for x in truths.flat)
    return Mask(np.asarray(truths)) if undecided else np.asarray(truths, bool)


def is_boolean(x: Any) -> bool:
    """Whether x is a truth or an array of them, decided or not."""
    return isinstance(x, (bool, Condition)) or getattr(x, "dtype", None) == np.dtype(bool)


def is_undecided(x: Any) -> bool:
    """Whether x is a Condition, or a Mask that still holds them."""
    return isinstance(x, Condition) or (isinstance(x, Mask) and x.items.dtype.hasobject)


def truth(x: Any) -> Any:
    """A scalar as a bool or a Condition."""
    return x if isinstance(x, (bool, Condition)) else x != 0

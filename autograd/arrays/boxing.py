"""Handing Values to NumPy to compute with."""

import numpy as np

from ..tracing import Condition


def boxed(x: object) -> np.ndarray:
    """An array of objects. NumPy hands a bare Value back to us, but computes with a boxed one."""
    if isinstance(x, Condition):  # NumPy would make it a bool, and so a guard
        return np.fromiter([Condition(x.node)], object).reshape(())
    if hasattr(type(x), "boxed"):  # a traced array, which would have to keep this memory as its own
        return x.boxed()  # type: ignore[attr-defined, no-any-return]
    return np.asarray(ordinary(x), dtype=object)


def ordinary(x: object) -> object:
    """x, unless it is an array whose arithmetic differs from that of the plain one in it."""
    if isinstance(x, np.matrix):
        raise TypeError(
            "on an np.matrix, * and ** mean something else. Use np.asarray(matrix), and @ for products"
        )
    if hasattr(type(x), "filled") and np.ma.is_masked(x):
        raise TypeError(
            "this would lose the gaps of a masked array. Use a.compressed(), or a.filled(0) and ~a.mask"
        )
    return x

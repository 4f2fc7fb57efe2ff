"""Handing Values to NumPy to compute with."""

import numpy as np

from ..engine.floats import unmasked
from ..tracing import Condition


def boxed(x: object) -> np.ndarray:
    """An array of objects. NumPy hands a bare Value back to us, but computes with a boxed one."""
    if isinstance(x, Condition):  # NumPy would make it a bool, and so a guard
        return np.fromiter([Condition(x.node)], object).reshape(())
    if hasattr(type(x), "boxed"):  # a traced array, which would have to keep this memory as its own
        return x.boxed()  # type: ignore[attr-defined, no-any-return]
    return np.asarray(unmasked(x, object), dtype=object)

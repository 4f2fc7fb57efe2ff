"""Truths in a trace, where eager code gets NumPy's bools.

An array of them, a *mask*, stays undecided for as long as it meets only `np.where`, logic, arithmetic and
counting. Any other use turns it into real bools, which is a branch.
"""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..tracing import NO_INVERSE, Condition


class Flag(NDArrayOperatorsMixin, Condition):
    """A Condition that stands in for NumPy's bool rather than Python's, so `~` negates it."""

    __slots__ = ()
    __hash__ = Condition.__hash__
    __array_ufunc__: Any

    def _rebind(self, other: Any) -> Any:
        """As for any scalar, `&=` and its like make a new one."""
        return NotImplemented

    __iand__ = __ior__ = __ixor__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _rebind


def is_boolean(x: Any) -> bool:
    """Whether x is a truth or an array of them, decided or not."""
    if isinstance(x, (list, tuple)):
        return bool(x) and all(map(is_boolean, x))
    return isinstance(x, (bool, Condition)) or getattr(x, "dtype", None) == np.dtype(bool)


def is_undecided(x: Any) -> bool:
    """Whether x is a Condition, or a mask that Python has not looked at."""
    return isinstance(x, Condition) or getattr(x, "is_undecided", False) is True


def truth(x: Any) -> Any:
    """A scalar as a bool or a Condition."""
    return x if isinstance(x, (bool, Condition)) else x != 0


def refuse_inverted(condition: Any) -> None:
    """Refuse what `~` makes of Python's bools, which a Value's comparisons give: -1 and -2, both true."""
    is_whole = type(condition) is int or (
        isinstance(condition, (np.ndarray, np.generic)) and condition.dtype.kind == "i"
    )
    if is_whole and np.size(condition) and np.isin(condition, (-1, -2)).all():
        raise TypeError(NO_INVERSE)

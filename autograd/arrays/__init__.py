"""NumPy and SciPy on arrays of Values.

NumPy asks the arguments of its ufuncs and functions whether they would like to take the call. Ours do.
"""

from ..engine.value import Value
from ..tracing import Condition
from . import axes, functions, linalg, methods, ordering, piecewise, products, sampled, ufuncs  # noqa: F401 (they hold rules)
from .array import ValueArray
from .masks import Flag, Mask

for _kind in Value, ValueArray, Mask, Flag:
    _kind.__array_ufunc__ = ufuncs.dispatch  # type: ignore[assignment, method-assign, union-attr, unused-ignore]
for _kind in Value, ValueArray, Mask, Condition:  # type: ignore[assignment, unused-ignore]
    _kind.__array_function__ = functions.dispatch  # type: ignore[assignment, attr-defined, method-assign, union-attr, unused-ignore]

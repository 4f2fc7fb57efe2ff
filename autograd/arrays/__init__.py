"""NumPy and SciPy on arrays of Values.

NumPy asks the arguments of its ufuncs and functions whether they would like to take the call. Ours do.
"""

from ..engine.value import Value
from ..tracing import Condition
from . import (  # noqa: F401 (they hold rules)
    axes,
    creation,
    einsum,
    formulas,
    functions,
    linalg,
    methods,
    moves,
    ordering,
    piecewise,
    products,
    sampled,
    ufuncs,
)
from .array import ValueArray
from .masks import Flag
from .traced.array import TracedArray

for _kind in Value, ValueArray, TracedArray, Flag:
    _kind.__array_ufunc__ = ufuncs.dispatch  # type: ignore[assignment, method-assign, union-attr, unused-ignore]
for _kind in Value, ValueArray, TracedArray, Condition:  # type: ignore[assignment, unused-ignore]
    _kind.__array_function__ = functions.dispatch  # type: ignore[assignment, attr-defined, method-assign, union-attr, unused-ignore]

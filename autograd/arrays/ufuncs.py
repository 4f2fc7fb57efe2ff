"""NumPy's ufuncs on a Value: `np.exp(v)`, `np.maximum(v, 0)`, `array * v`."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.functions import boxed, compute, elementwise
from ..engine.methods import operand
from ..engine.value import Value

_OPERATIONS: dict[Any, Callable[..., Any]] = {
    ufunc: partial(compute, op)
    for op in ops.TABLE.values()
    if isinstance(ufunc := getattr(np, op.ufunc or op.name, None), np.ufunc)
}
_TESTS: dict[Any, Callable[..., Any]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
}


def dispatch(_: Value, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """Run a ufunc that has a Value among its inputs."""
    if any(out.dtype != object for out in options.get("out", ())):
        raise TypeError("cannot store a Value in an array of numbers. Write a = a + v, or use dtype=object")
    if method == "__call__" and not options:
        if ufunc in _OPERATIONS:
            return elementwise(_OPERATIONS[ufunc], *inputs)
        if ufunc in _TESTS and all(isinstance(x, (Value, np.generic)) or np.ndim(x) == 0 for x in inputs):
            return _TESTS[ufunc](*map(operand, inputs))
    return getattr(ufunc, method)(*map(boxed, inputs), **options)

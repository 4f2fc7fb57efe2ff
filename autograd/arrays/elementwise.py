"""The operations as functions, which take Values or plain numbers and map over arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.functions import compute, pick
from ..engine.graph import as_value
from ..engine.value import Value, bounds, operand, tracer
from .array import ValueArray, wrap
from .boxing import boxed
from .traced import operations
from .traced.array import is_large


def as_one_node(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """What a function of scalars gives on some arrays, if they are large and in a trace. Else None."""
    if not tracer.get():
        return None
    work = math.prod(np.broadcast_shapes(*map(shape_of, arguments)))
    return operations.each(function, arguments) if is_large(work, *arguments) else None


def shape_of(x: Any) -> tuple[int, ...]:
    """`np.shape`, but it leaves a comparison undecided."""
    return x.shape if hasattr(x, "shape") else boxed(x).shape


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """A function of scalars on each item of some arrays, which broadcast. With no axes it gives a scalar."""
    if (whole := as_one_node(function, arguments)) is not None:
        return whole
    with np.errstate(all="ignore"):
        return wrap(np.frompyfunc(function, len(arguments), 1)(*map(boxed, arguments)))


def elementwise(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of scalars, broadcasting it over any arguments that are arrays or sequences."""
    if not any(hasattr(x, "__len__") and not isinstance(x, (str, bytes)) for x in arguments):
        return function(*arguments)
    if type(results := each(function, *arguments)) is not ValueArray:
        return results
    if not any(isinstance(x, Value) for x in results.flat):
        return np.asarray(results, float)
    return (
        np.fromiter(map(as_value, results.flat), object, results.size).reshape(results.shape).view(ValueArray)
    )


def _function(method: Callable[[Value], Value]) -> Callable[[Any], Any]:
    op = ops.TABLE[method.__name__]

    def function(x: Any) -> Any:
        return method(x) if isinstance(x, Value) else elementwise(lambda x: compute(op, x), x)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = method.__doc__
    return function


exp, expm1, log, log1p = map(_function, (Value.exp, Value.expm1, Value.log, Value.log1p))
sin, cos, tan = map(_function, (Value.sin, Value.cos, Value.tan))
asin, acos, atan = map(_function, (Value.asin, Value.acos, Value.atan))
sinh, cosh, tanh = map(_function, (Value.sinh, Value.cosh, Value.tanh))
sqrt, erf, relu, sigmoid = map(_function, (Value.sqrt, Value.erf, Value.relu, Value.sigmoid))
softplus, gelu, silu = map(_function, (Value.softplus, Value.gelu, Value.silu))


def leaky_relu(x: Any, slope: Any = 0.01) -> Any:
    """x where x > 0, else slope * x."""
    return elementwise(lambda *xs: compute(ops.leaky_relu, *xs), x, slope)


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    """The nearest number from `low` to `high`, with slope 1 on the bounds. None is no bound."""
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return elementwise(lambda x, low, high: compute(ops.clip, x, *bounds(low, high)), x, low, high)


def detach(x: Any) -> Any:
    """The same number, through which no gradient flows."""
    return elementwise(lambda x: x.detach() if isinstance(x, Value) else operand(x), x)


def atan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y), from -pi to pi."""
    return elementwise(lambda *xs: compute(ops.atan2, *xs), y, x)


def maximum(a: Any, b: Any) -> Any:
    """The larger of a and b, or NaN if either is. A tie splits the gradient evenly."""
    return elementwise(lambda *xs: compute(ops.maximum, *xs), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of a and b, or NaN if either is. A tie splits the gradient evenly."""
    return elementwise(lambda *xs: compute(ops.minimum, *xs), a, b)


def where(condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, else b. The other side contributes nothing, not even NaN.

    Unlike `if`, it compiles to a single path. Join conditions with & and |.
    """
    return elementwise(pick, condition, a, b)

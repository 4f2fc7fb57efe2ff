"""A Value's other operators and methods: a line each, made from the table of operations.

Each is `apply` for a fixed number of operands, which saves half its time. Where Python's floats raise
rather than give inf or NaN, it hands over to `apply`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import ops
from .floats import BLOCKED, QUICK, REAL_TYPES, real
from .numeric import Numeric, tracer
from .ops import Op

if TYPE_CHECKING:
    from .value import Scalar, Value


def _method(op: Op, doc: str | None = None) -> Callable[[Any], Value]:
    value, (partial,) = getattr(QUICK, op.name), op.partials

    def method(self: Any) -> Any:
        try:
            result = value(self._number)
            slope = partial(QUICK, result, self._number)
        except (ArithmeticError, ValueError):
            return self._apply(op, self)
        return self._record(op, result, self, BLOCKED if op.flat and slope == 0 else slope)

    method.__name__, method.__doc__ = op.name, doc
    return method


def _operator(op: Op, doc: str | None = None, reflected: bool = False) -> Callable[[Any, Any], Value]:
    value, (by_a, by_b) = getattr(QUICK, op.name), op.partials

    def method(self: Any, other: Any) -> Any:
        if isinstance(other, Numeric):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return _decline(other)
        a, b, x, y = (other, self, y, self._number) if reflected else (self, other, self._number, y)
        if op.flat:
            return self._apply(op, a, b)
        try:
            result = value(x, y)
            da = 0.0 if type(a) is float else by_a(QUICK, result, x, y)
            db = 0.0 if type(b) is float else by_b(QUICK, result, x, y)
        except (ArithmeticError, ValueError):
            return self._apply(op, a, b)
        return self._record(op, result, a, da, b, db)

    method.__name__, method.__doc__ = op.name, doc
    return method


def _decline(other: object) -> Any:
    """Leave an operation to its other operand, unless that would take the Value for a plain number."""
    if isinstance(other, Sequence):  # a whole Value would repeat it
        raise TypeError(
            f"cannot do arithmetic with a Value and a {type(other).__name__}. "
            "Use a plain NumPy array to work on each item, or int(v) to repeat a list"
        )
    return NotImplemented


_OPERATORS = {op: _operator(op) for op in (ops.add, ops.sub, ops.mul)}


class Methods(Numeric):
    """The operations of `Value` that follow from the table."""

    __slots__ = ()

    def _combine(self, op: Op, other: Any) -> Value:
        """`+`, `-` or `*` with an operand of any other type, such as a NumPy scalar."""
        return _OPERATORS[op](self, other)

    __rsub__ = _operator(ops.sub, reflected=True)
    __truediv__, __rtruediv__ = _operator(ops.div), _operator(ops.div, reflected=True)
    __pow__, __rpow__ = _operator(ops.power), _operator(ops.power, reflected=True)
    __mod__, __rmod__ = _operator(ops.mod), _operator(ops.mod, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(ops.floordiv), _operator(ops.floordiv, reflected=True)
    __neg__, __pos__, __abs__ = _method(ops.neg), _method(ops.identity), _method(ops.absolute)

    exp = _method(ops.exp, "e to the power of x.")
    expm1 = _method(ops.expm1, "exp(x) - 1, exact for small x.")
    log = _method(ops.log, "The natural logarithm.")
    log1p = _method(ops.log1p, "log(1 + x), exact for small x.")
    sqrt = _method(ops.root, "The square root.")
    sin = _method(ops.sin, "The sine of an angle in radians.")
    cos = _method(ops.cos, "The cosine of an angle in radians.")
    tan = _method(ops.tan, "The tangent of an angle in radians.")
    asin = _method(ops.asin, "The inverse sine, in radians.")
    acos = _method(ops.acos, "The inverse cosine, in radians.")
    atan = _method(ops.atan, "The inverse tangent, in radians.")
    sinh = _method(ops.sinh, "The hyperbolic sine.")
    cosh = _method(ops.cosh, "The hyperbolic cosine.")
    tanh = _method(ops.tanh, "The hyperbolic tangent.")
    erf = _method(ops.erf, "The error function.")
    relu = _method(ops.relu, "max(x, 0), with slope 0 at 0.")
    sigmoid = _method(ops.sigmoid, "1 / (1 + exp(-x)).")
    softplus = _method(ops.softplus, "log(1 + exp(x)).")
    gelu = _method(ops.gelu, "x times the standard normal distribution function at x.")
    silu = _method(ops.silu, "x * sigmoid(x).")

    def leaky_relu(self: Any, slope: Scalar = 0.01) -> Any:
        """x where x > 0, else slope * x."""
        return self._apply(ops.leaky_relu, self, operand(slope))

    def clip(self: Any, low: Scalar | None = None, high: Scalar | None = None) -> Any:
        """The nearest number from `low` to `high`, with slope 1 on the bounds. None is no bound."""
        return self._apply(ops.clip, self, *bounds(low, high))

    def detach(self: Any) -> Any:
        """The same number, through which no gradient flows."""
        node = self._apply(ops.detach, self)
        return node if tracer.get() else type(node)(self._number)

    # On an array of Values, NumPy calls each element's method of the ufunc's name.

    arcsin, arccos, arctan = asin, acos, atan
    fabs = _method(ops.absolute, "abs(x), with slope 0 at 0.")
    conjugate = _method(ops.identity, "x itself, since it is real.")
    arctan2 = _operator(ops.atan2, "The angle of the point (other, self), from -pi to pi.")
    hypot = _operator(ops.hypot, "sqrt(self**2 + other**2), without overflow.")


def operand(x: Any) -> Scalar:
    """A Value as it is, or a real number as a float."""
    if type(x) is float or isinstance(x, Numeric):
        return x  # type: ignore[return-value]
    return trace.operand(x) if (trace := tracer.get()) else real(x)


def bounds(low: object, high: object) -> tuple[Scalar, Scalar]:
    """The operands for the bounds of `clip`."""
    a, b = -math.inf if low is None else operand(low), math.inf if high is None else operand(high)
    if isinstance(a, float) and isinstance(b, float) and a > b:
        raise ValueError(f"clip needs low <= high, got {a:g} and {b:g}")
    return a, b

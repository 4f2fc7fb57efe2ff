"""A Value's other operators and methods: a line each, made from the table of operations.

Each is `apply` for a fixed number of operands, which saves half its time. Where Python's floats raise
rather than give inf or NaN, it hands over to `apply`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from . import ops
from .floats import BLOCKED, QUICK, REAL_TYPES, real
from .numeric import Numeric, tracer
from .ops import Op

if TYPE_CHECKING:
    from .value import Scalar, Value


def unary(op: Op, doc: str | None = None) -> Callable[[Any], Value]:
    """The method for an operation of one operand."""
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


def binary(op: Op, doc: str | None = None, reflected: bool = False) -> Callable[[Any, Any], Value]:
    """The method for an operation of two operands."""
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


_OPERATORS = {op: binary(op) for op in (ops.add, ops.sub, ops.mul)}


class Methods(Numeric):
    """The operations of `Value` that follow from the table."""

    __slots__ = ()

    Array: ClassVar[Any]  # the type of an array of Values, which `autograd.arrays` provides

    def _combine(self, op: Op, other: Any) -> Value:
        """`+`, `-` or `*` with an operand of any other type, such as a NumPy scalar."""
        return _OPERATORS[op](self, other)

    __rsub__ = binary(ops.sub, reflected=True)
    __truediv__, __rtruediv__ = binary(ops.div), binary(ops.div, reflected=True)
    __pow__, __rpow__ = binary(ops.power), binary(ops.power, reflected=True)
    __mod__, __rmod__ = binary(ops.mod), binary(ops.mod, reflected=True)
    __floordiv__, __rfloordiv__ = binary(ops.floordiv), binary(ops.floordiv, reflected=True)
    __neg__, __pos__, __abs__ = unary(ops.neg), unary(ops.identity), unary(ops.absolute)

    exp = unary(ops.exp, "e to the power of x.")
    expm1 = unary(ops.expm1, "exp(x) - 1, exact for small x.")
    log = unary(ops.log, "The natural logarithm.")
    log1p = unary(ops.log1p, "log(1 + x), exact for small x.")
    sqrt = unary(ops.root, "The square root.")
    sin = unary(ops.sin, "The sine of an angle in radians.")
    cos = unary(ops.cos, "The cosine of an angle in radians.")
    tan = unary(ops.tan, "The tangent of an angle in radians.")
    asin = unary(ops.asin, "The inverse sine, in radians.")
    acos = unary(ops.acos, "The inverse cosine, in radians.")
    atan = unary(ops.atan, "The inverse tangent, in radians.")
    sinh = unary(ops.sinh, "The hyperbolic sine.")
    cosh = unary(ops.cosh, "The hyperbolic cosine.")
    tanh = unary(ops.tanh, "The hyperbolic tangent.")
    erf = unary(ops.erf, "The error function.")
    relu = unary(ops.relu, "max(x, 0), with slope 0 at 0.")
    sigmoid = unary(ops.sigmoid, "1 / (1 + exp(-x)).")
    softplus = unary(ops.softplus, "log(1 + exp(x)).")
    gelu = unary(ops.gelu, "x times the standard normal distribution function at x.")
    silu = unary(ops.silu, "x * sigmoid(x).")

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
    arcsinh, arccosh, arctanh = unary(ops.asinh), unary(ops.acosh), unary(ops.atanh)
    exp2, log2, log10 = unary(ops.exp2), unary(ops.log2), unary(ops.log10)
    cbrt, rint, fmod = unary(ops.cbrt), unary(ops.rint), binary(ops.fmod)
    fabs = unary(ops.absolute, "abs(x), with slope 0 at 0.")
    conjugate = unary(ops.identity, "x itself, since it is real.")
    arctan2 = binary(ops.atan2, "The angle of the point (other, self), from -pi to pi.")
    hypot = binary(ops.hypot, "sqrt(self**2 + other**2), without overflow.")

    def radians(self: Any) -> Any:
        """An angle in degrees, in radians."""
        return self * (math.pi / 180)

    def degrees(self: Any) -> Any:
        """An angle in radians, in degrees."""
        return self * (180 / math.pi)

    deg2rad, rad2deg = radians, degrees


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

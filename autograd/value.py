"""`Value`: a number that remembers how it was computed, and `backward`, which retraces the steps.

A node holds its operands, `_a` and `_b`, and its local derivative with respect to each, `_da` and
`_db`. An operand is a Value, a float, or (in `dot` and other wide nodes) a list of them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Self

from . import ops
from .floats import BLOCKED, QUICK, REAL_TYPES, partial_of, real, value_of
from .ops import Op
from .place import Place

if TYPE_CHECKING:
    from .tracing import Trace

# Stamps every node. It counts down, so the youngest node has the smallest stamp.
clock = itertools.count(0, -1)

# Set while the compiler watches a function run. It must hear of every look at a Value's number.
tracer: ContextVar[Trace | None] = ContextVar("tracer", default=None)

_blank = object.__new__


# An operation's method is `apply` for a fixed number of operands, which saves half its time. Where
# Python's floats raise rather than give inf or NaN, it hands over to `apply`.


def _method(op: Op, doc: str | None = None) -> Callable[[Value], Value]:
    value, (partial,) = getattr(QUICK, op.name), op.partials

    def method(self: Value) -> Value:
        try:
            result = value(self._number)
            slope = partial(QUICK, result, self._number)
        except (ArithmeticError, ValueError):
            return apply(op, self)
        return record(op, result, self, BLOCKED if op.flat and slope == 0 else slope)

    method.__name__, method.__doc__ = op.name, doc
    return method


def _operator(op: Op, doc: str | None = None, reflected: bool = False) -> Callable[[Value, Any], Value]:
    value, (by_a, by_b) = getattr(QUICK, op.name), op.partials

    def method(self: Value, other: Any) -> Value:
        if isinstance(other, Value):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return _decline(other)
        a, b, x, y = (other, self, y, self._number) if reflected else (self, other, self._number, y)
        if op.flat:
            return apply(op, a, b)
        try:
            result = value(x, y)
            da = 0.0 if type(a) is float else by_a(QUICK, result, x, y)
            db = 0.0 if type(b) is float else by_b(QUICK, result, x, y)
        except (ArithmeticError, ValueError):
            return apply(op, a, b)
        return record(op, result, a, da, b, db)

    method.__name__, method.__doc__ = op.name, doc
    return method


def _comparison(op: Op, reflected: bool = False) -> Callable[[Value, Any], Any]:
    holds: Any = op.value

    def method(self: Value, other: Any) -> Any:
        if isinstance(other, Value):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return NotImplemented
        if trace := tracer.get():
            return trace.compare(op, other, self) if reflected else trace.compare(op, self, other)
        return holds(QUICK, y, self._number) if reflected else holds(QUICK, self._number, y)

    return method


def _decline(other: object) -> Value:
    """Leave an operation to its other operand, unless that would take the Value for a plain number."""
    if isinstance(other, Sequence):  # a whole Value would repeat it
        raise TypeError(
            f"cannot do arithmetic with a Value and a {type(other).__name__}. "
            "Use a plain NumPy array to work on each item, or int(v) to repeat a list"
        )
    return NotImplemented  # type: ignore[no-any-return]


class Value:
    """A real number that records the operations applied to it.

    >>> x = Value(3.0)
    >>> (x * x + 1).backward()
    >>> x.grad
    6.0
    """

    __slots__ = ("_a", "_b", "_da", "_db", "_grad", "_label", "_number", "_op", "_stamp")
    _a: Any
    _b: Any
    _da: Any
    _db: Any
    _op: Op

    place: Place | None = None  # where a model's weight sits,
    role = ""  # and its name there

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self: Any = _blank(Leaf if cls is Value else cls)
        self._stamp = next(clock)
        return self  # type: ignore[no-any-return]

    def __init__(self, data: Any, label: str = "") -> None:
        if label and isinstance(label, (tuple, list, set)):  # micrograd takes a node's operands here
            raise TypeError(f"expected a label, got {label!r}. To add an operation, use custom_op")
        self._number: float = data if type(data) is float else real(data)
        self._stamp: int
        self._label = label
        self._grad = 0.0

    @property
    def data(self) -> float:
        """The number that this Value holds."""
        if trace := tracer.get():
            trace.refuse("reads a Value's data", "Use the Value itself, or v.detach() to stop its gradient")
        return self._number

    @data.setter
    def data(self, data: Any) -> None:
        if trace := tracer.get():
            trace.refuse("writes a Value's data", "Make the change outside the compiled function")
        self._number = data if type(data) is float else real(data)

    @property
    def grad(self) -> float:
        """The derivative that `backward` left here: 0.0 at first."""
        if trace := tracer.get():
            trace.refuse("reads a Value's grad", "Use grad(f), or pass the gradient in")
        return self._grad

    @grad.setter
    def grad(self, grad: float) -> None:
        self._grad = grad

    @property
    def label(self) -> str:
        """The name shown in pictures. A model's weights are named for their place."""
        return getattr(self, "_label", "") or (self.place.path(self.role) if self.place else "")

    @label.setter
    def label(self, label: str) -> None:
        self._label = label

    @property
    def op(self) -> str:
        """The name of the operation that made this Value, or "" for a leaf."""
        return self._op.name if type(self) is Value else ""

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The operands that are Values, in order."""
        return tuple(x for x in operands_of(self) if isinstance(x, Value))

    def backward(self) -> None:
        """Set `grad`, on every node of the graph, to the derivative of this Value with respect to it.

        Leaves add up across calls; inner nodes start afresh.
        """
        if trace := tracer.get():
            trace.refuse("calls backward()", "Use grad(f) inside compiled code")
        if type(self) is not Value:
            self._grad += 1.0
            return
        self._grad = 1.0
        # A node is younger than its operands, so the youngest one waiting has its whole gradient.
        waiting, stamp, idle = {self._stamp: self}, self._stamp, 0
        while waiting:
            node = waiting.pop(stamp, None)
            stamp += 1
            if node is None:  # that stamp went to something else; jump once stepping has cost as much
                idle += 1
                if idle > len(waiting):
                    stamp, idle = min(waiting), 0
                continue
            upstream, a, b = node._grad, node._a, node._b
            if type(a) is list:
                for x, local in zip(a + b, node._da + node._db):  # noqa: B905 (strict costs a tenth)
                    if type(x) is not Value:
                        if type(x) is not float:
                            x._grad += upstream * local
                    elif x._stamp in waiting:
                        x._grad += upstream * local
                    else:
                        x._grad, waiting[x._stamp] = upstream * local, x
                continue
            # The same for one or two operands, without the loop: it would double the time.
            if type(a) is not Value:
                if type(a) is not float:
                    a._grad += upstream * node._da
            elif a._stamp in waiting:
                a._grad += upstream * node._da
            else:
                a._grad, waiting[a._stamp] = upstream * node._da, a
            if type(b) is not Value:
                if type(b) is not float:
                    b._grad += upstream * node._db
            elif b._stamp in waiting:
                b._grad += upstream * node._db
            else:
                b._grad, waiting[b._stamp] = upstream * node._db, b

    # Most nodes come from + - *, so these spell out their formulas too.

    def __add__(self, other: Any) -> Value:
        if isinstance(other, Value):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return _decline(other)
        node = _blank(Value)
        node._op, node._number = ops.add, self._number + y
        node._a, node._da = self, 1.0
        node._b, node._db = other, 1.0
        node._stamp, node._grad = next(clock), 0.0
        return node

    def __sub__(self, other: Any) -> Value:
        if isinstance(other, Value):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return _decline(other)
        node = _blank(Value)
        node._op, node._number = ops.sub, self._number - y
        node._a, node._da = self, 1.0
        node._b, node._db = other, -1.0
        node._stamp, node._grad = next(clock), 0.0
        return node

    def __mul__(self, other: Any) -> Value:
        if isinstance(other, Value):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return _decline(other)
        x = self._number
        node = _blank(Value)
        node._op, node._number = ops.mul, x * y
        node._a, node._da = self, y
        node._b, node._db = other, x
        node._stamp, node._grad = next(clock), 0.0
        return node

    def __rmul__(self, other: Any) -> Value:
        if not isinstance(other, REAL_TYPES):  # [0.0] * n repeats: in compiled code, a count is a Value
            return NotImplemented if isinstance(other, Sequence) else self.__mul__(other)
        x, y = self._number, float(other)
        node = _blank(Value)
        node._op, node._number = ops.mul, x * y
        node._a, node._da = self, y
        node._b, node._db = y, x
        node._stamp, node._grad = next(clock), 0.0
        return node

    __radd__, __rsub__ = __add__, _operator(ops.sub, reflected=True)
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

    def leaky_relu(self, slope: Scalar = 0.01) -> Value:
        """x where x > 0, else slope * x."""
        return apply(ops.leaky_relu, self, operand(slope))

    def clip(self, low: Scalar | None = None, high: Scalar | None = None) -> Value:
        """The nearest number from `low` to `high`, with slope 1 on the bounds. None is no bound."""
        return apply(ops.clip, self, *bounds(low, high))

    def detach(self) -> Value:
        """The same number, through which no gradient flows."""
        return apply(ops.detach, self) if tracer.get() else Value(self._number)

    # Comparisons and conversions go by value, as a number's do. The hash goes by identity.

    __lt__, __gt__ = _comparison(ops.less), _comparison(ops.less, reflected=True)
    __le__, __ge__ = _comparison(ops.less_equal), _comparison(ops.less_equal, reflected=True)
    __eq__, __ne__ = _comparison(ops.equal), _comparison(ops.not_equal)
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self != 0)

    def _whole(self, rounding: Op) -> int:
        rounded = apply(rounding, self)
        # These tell a trace what the program relies on from here: this number, or NaN.
        bool(rounded == rounded._number or rounded != rounded)
        return int(rounded._number)

    def __int__(self) -> int:
        return self._whole(ops.trunc)

    def __floor__(self) -> int:
        return self._whole(ops.floor)

    def __ceil__(self) -> int:
        return self._whole(ops.ceil)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(ops.rint) if digits is None else round(self.data, digits)

    __trunc__ = __int__

    def __index__(self) -> int:
        if not (self % 1 == 0 and self == self._number):
            raise TypeError(f"only a whole Value can count or index, got {self._number}")
        return int(self._number)

    def __float__(self) -> NoReturn:
        raise TypeError(
            "cannot convert a Value to float: its gradient would be lost. Use v.exp() for math.exp(v), "
            "an array of dtype=object to hold Values, or v.data for the number"
        )

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        numbers = "traced" if tracer.get() else f"data={self._number}, grad={self._grad}"
        return f"Value({numbers}{label})"

    def __getstate__(self) -> tuple[Any, ...]:
        if type(self) is Value:
            raise TypeError(
                f"cannot pickle or copy the result of {self.op!r}: its graph would be lost. "
                "Use v.detach() for a leaf that holds the same number"
            )
        return self.data, self._grad, self._label, vars(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._number, self._grad, self._label, attributes = state
        self._stamp = next(clock)  # pickle's oldest protocols skip __new__
        vars(self).update(attributes)

    # On an array of Values, NumPy calls each element's method of the ufunc's name.

    arcsin, arccos, arctan = asin, acos, atan
    fabs = _method(ops.absolute, "abs(x), with slope 0 at 0.")
    conjugate = _method(ops.identity, "x itself, since it is real.")
    arctan2 = _operator(ops.atan2, "The angle of the point (other, self), from -pi to pi.")
    hypot = _operator(ops.hypot, "sqrt(self**2 + other**2), without overflow.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        from .ufuncs import dispatch

        return dispatch(ufunc, method, inputs, options)


class Leaf(Value):
    """What `Value(...)` returns. Unlike the far more numerous inner nodes, it can hold attributes."""


Leaf.__name__ = "Value"  # what error messages call it

Scalar = Value | float


def record(op: Op, result: float, a: Any, da: Any, b: Any = 0.0, db: Any = None) -> Value:
    """Make an inner node. `db` is None where there is no second operand."""
    node = _blank(Value)
    node._op, node._number = op, result
    node._a, node._da = a, da
    node._b, node._db = b, db
    node._stamp, node._grad = next(clock), 0.0
    return node


def constant(number: float) -> Value:
    """A number as a node that is no leaf: it has no gradient to keep, and nothing will write to it."""
    return record(ops.identity, number, number, 0.0)


def as_value(x: Scalar) -> Value:
    """A Value as it is, or a number as a constant node."""
    return x if isinstance(x, Value) else constant(x)


def apply(op: Op, *operands: Scalar) -> Value:
    """Compute an operation of the table and its local derivatives, and record them in a node."""
    xs = [x._number if isinstance(x, Value) else x for x in operands]
    result = value_of(op, xs)
    slopes = [0.0] * len(xs)
    for index in range(len(op.partials)):
        if type(operands[index]) is not float:
            slopes[index] = partial_of(op, index, result, xs)
    if len(xs) == 1:
        return record(op, result, operands[0], slopes[0])
    if len(xs) == 2:
        return record(op, result, operands[0], slopes[0], operands[1], slopes[1])
    return record(op, result, list(operands), slopes, [], [])


def operands_of(node: Value) -> list[Scalar]:
    """All of a node's operands in order, constants included."""
    if type(node) is not Value:
        return []
    if type(node._a) is list:
        return [*node._a, *node._b]
    return [node._a] if node._db is None else [node._a, node._b]


def slopes_of(node: Value) -> list[float]:
    """The local derivatives that the forward pass recorded, one for each of `operands_of(node)`."""
    if type(node) is not Value:
        return []
    if type(node._a) is list:
        return [*node._da, *node._db]
    return [node._da] if node._db is None else [node._da, node._db]


def operand(x: object) -> Scalar:
    """A Value as it is, or a real number as a float."""
    if isinstance(x, Value) or type(x) is float:
        return x
    return trace.operand(x) if (trace := tracer.get()) else real(x)


def number(x: Scalar) -> float:
    """The number in a Value or float. A trace does not see this read: it is for the engine alone."""
    return x._number if isinstance(x, Value) else x


def bounds(low: object, high: object) -> tuple[Scalar, Scalar]:
    """The operands for the bounds of `clip`."""
    a, b = -math.inf if low is None else operand(low), math.inf if high is None else operand(high)
    if isinstance(a, float) and isinstance(b, float) and a > b:
        raise ValueError(f"clip needs low <= high, got {a:g} and {b:g}")
    return a, b

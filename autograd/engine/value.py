"""`Value`: a number that remembers how it was computed, and `backward`, which retraces the steps.

All of backpropagation comes first, down to `backward`. The rest adds operations and comparisons.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, NoReturn

from . import ops
from .floats import BLOCKED, QUICK, REAL_TYPES, partial_of, real, value_of
from .ops import Op

clock = itertools.count()  # dates each node's birth, so operands are older than their result

# The one hook for compiling. It holds None, except while `jit` watches a function run: then whatever
# looks at a Value's numbers asks this watcher instead. Skip each `if trace` on a first reading.
tracer: ContextVar[Any] = ContextVar("tracer", default=None)

NO_GRADIENT = float("0")  # a zero of its own, so an optimiser can tell by `is` that no gradient has come


class Value:
    """A real number that records the operations applied to it.

    >>> x = Value(3.0)
    >>> (x * x + 1).backward()
    >>> x.grad
    6.0
    """

    __slots__ = ("__dict__", "_a", "_b", "_birth", "_da", "_db", "_grad", "_number", "_op")

    _number: float  # what `data` gives
    _grad: float  # what `grad` gives
    _birth: float  # the clock's time when this node was made
    _op: Any  # which operation made it, or None for a leaf
    _a: Any  # the two operands, each a Value or else a plain float, which needs no gradient
    _b: Any
    _da: Any  # the slopes: how fast this node's number changes with a, and with b
    _db: Any  # (in one node for a whole dot product, all four are lists)

    def __init__(self, data: Any, label: str = "") -> None:
        """Make a leaf: an input or a weight."""
        self._number, self._grad = data, NO_GRADIENT
        self._op, self._birth = None, next(clock)
        if type(data) is not float:
            self.data = data  # which converts it
        if label:
            self.label = label

    @property
    def data(self) -> float:
        """The number that this Value holds."""
        if trace := tracer.get():
            return trace.read(self, "data")  # type: ignore[no-any-return]
        return self._number

    @data.setter
    def data(self, data: Any) -> None:
        global last_write
        if trace := tracer.get():
            return trace.write(self, "data", data)  # type: ignore[no-any-return]
        self._number = data if type(data) is float else real(data)
        last_write = next(clock)

    @property
    def grad(self) -> float:
        """The derivative that `backward` left here: 0.0 at first."""
        if trace := tracer.get():
            return trace.read(self, "grad")  # type: ignore[no-any-return]
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if trace := tracer.get():
            return trace.write(self, "grad", grad)  # type: ignore[no-any-return]
        if grad is None:
            raise TypeError("a Value's grad is always a number. To clear it, write v.grad = 0.0")
        self._grad = grad if type(grad) is float else real(grad)

    # An operation works out its result and its slopes at once. `record`, after this class, only stores them
    # in a new node: record(op, number, a, da, b, db). The slope for each factor of a product is the other.

    def __add__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.add, self._number + other._number, self, 1.0, other, 1.0)
        if type(other) is float:
            return record(ops.add, self._number + other, self, 1.0, other, 1.0)
        return self + float(other) if type(other) is int else binary(ops.add, self, other)

    def __mul__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.mul, self._number * other._number, self, other._number, other, self._number)
        if type(other) is float:
            return record(ops.mul, self._number * other, self, other, other, self._number)
        return self * float(other) if type(other) is int else binary(ops.mul, self, other)

    @staticmethod
    def _step_back(nodes: list[Value]) -> None:
        """The chain rule: each node in turn adds its gradient, times a slope, into that operand's."""
        for node in nodes:
            a, b, grad = node._a, node._b, node._grad
            if type(a) is list:
                for x, slope in zip(a + b, node._da + node._db):  # noqa: B905
                    if type(x) is not float:
                        x._grad += grad * slope
                continue
            if type(a) is not float:
                a._grad += grad * node._da
            if type(b) is not float:
                b._grad += grad * node._db

    def backward_step(self) -> None:
        """One step of the chain rule: add this node's `grad`, times each slope, into that input's `grad`."""
        if trace := tracer.get():
            trace.read(self, "slopes")
        self._step_back([self] if self._op else [])

    def backward(self) -> None:
        """Set `grad`, on every node of the graph, to the derivative of this Value with respect to it.

        Leaves add up across calls; inner nodes start afresh.
        """
        if trace := tracer.get():
            return trace.backward(self)  # type: ignore[no-any-return]
        # Find the inner nodes, and reset their gradients. `zero` is a new object, so a node whose gradient
        # `is` this one has been found already. That is quicker than keeping a set.
        zero = float("0")
        found = [self] if self._op else []
        for node in found:  # the list grows as we go
            a, b = node._a, node._b
            operands = a + b if type(a) is list else (a, b)
            for x in operands:
                if type(x) is not float and x._op and x._grad is not zero:
                    x._grad = zero
                    found.append(x)
        self._grad = 1.0 if self._op else self._grad + 1.0  # a leaf adds up, even as the result
        # Youngest first, so that a node has its whole gradient before it passes that on.
        self._step_back(sorted(found, key=attrgetter("_birth"), reverse=True))

    # That is the whole idea. What follows lets you look at a node.

    @property
    def op(self) -> str:
        """The name of the operation that made this Value, or "" for a leaf."""
        return self._op.name if self._op else ""

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The operands that are Values, in order."""
        return tuple(x for x, _ in self._links())

    @property
    def slopes(self) -> tuple[float, ...]:
        """The local derivative for each of `inputs`."""
        if trace := tracer.get():
            trace.read(self, "slopes")
        return tuple(float(slope) for _, slope in self._links())

    def _links(self) -> list[tuple[Value, float]]:
        if self._op is None:
            return []
        if type(self._a) is list:  # some nodes of a trace have no slopes
            links = list(itertools.zip_longest(self._a + self._b, self._da + self._db))
        else:
            links = [(self._a, self._da), (self._b, self._db)]
        return [(x, slope) for x, slope in links if type(x) is not float]

    _label = ""
    place: Any = None  # a model tells each weight which of its parts holds it,
    role = ""  # and its name there

    @property
    def label(self) -> str:
        """The name shown in pictures: the one that you gave, or else a weight's name in its model."""
        return self._label or (self.place.path(self.role) if self.place else self.role)

    @label.setter
    def label(self, label: str) -> None:
        if isinstance(label, (tuple, list, set)):  # micrograd takes a node's operands here
            raise TypeError(f"expected a label, got {label!r}. To add an operation, use custom_op")
        self._label = label

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        if trace := tracer.get():
            return f"Value({trace.read(self, 'text')}{label})"
        return f"Value(data={self._number}, grad={self._grad}{label})"

    def __format__(self, spec: str) -> str:
        return format(self._plain(), spec) if spec else repr(self)

    # More operations. Each is a row of the table in ops.py: a formula for the result y, and one for each
    # slope, its `partials`. That of sin is `lambda m, y, x: m.cos(x)`, where m is like the module `math`.
    # `unary`, `binary` and `apply`, after this class, work those out and call `record`.

    __radd__ = __add__

    def __rmul__(self, other: Any) -> Value:
        if type(other) is float:
            return record(ops.mul, self._number * other, self, other, other, self._number)
        # As for an int, a list times a Value is that list repeated, which Python does if we decline.
        return NotImplemented if isinstance(other, Sequence) else self.__mul__(other)

    def __sub__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.sub, self._number - other._number, self, 1.0, other, -1.0)
        if type(other) is float:
            return record(ops.sub, self._number - other, self, 1.0, other, -1.0)
        return self - float(other) if type(other) is int else binary(ops.sub, self, other)

    def __rsub__(self, other: Any) -> Value:
        return binary(ops.sub, other, self)

    def __truediv__(self, other: Any) -> Value:
        return binary(ops.div, self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return binary(ops.div, other, self)

    def __pow__(self, other: Any) -> Value:
        return binary(ops.power, self, other)

    def __rpow__(self, other: Any) -> Value:
        return binary(ops.power, other, self)

    def __mod__(self, other: Any) -> Value:
        return binary(ops.mod, self, other)

    def __rmod__(self, other: Any) -> Value:
        return binary(ops.mod, other, self)

    def __floordiv__(self, other: Any) -> Value:
        return binary(ops.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> Value:
        return binary(ops.floordiv, other, self)

    def __neg__(self) -> Value:
        return unary(ops.neg, self)

    def __pos__(self) -> Value:
        return unary(ops.identity, self)

    def __abs__(self) -> Value:
        return unary(ops.absolute, self)

    def exp(self) -> Value:
        """e to the power of x."""
        return unary(ops.exp, self)

    def expm1(self) -> Value:
        """exp(x) - 1, exact for small x."""
        return unary(ops.expm1, self)

    def log(self) -> Value:
        """The natural logarithm."""
        return unary(ops.log, self)

    def log1p(self) -> Value:
        """log(1 + x), exact for small x."""
        return unary(ops.log1p, self)

    def sqrt(self) -> Value:
        """The square root."""
        return unary(ops.root, self)

    def sin(self) -> Value:
        """The sine of an angle in radians."""
        return unary(ops.sin, self)

    def cos(self) -> Value:
        """The cosine of an angle in radians."""
        return unary(ops.cos, self)

    def tan(self) -> Value:
        """The tangent of an angle in radians."""
        return unary(ops.tan, self)

    def asin(self) -> Value:
        """The inverse sine, in radians."""
        return unary(ops.asin, self)

    def acos(self) -> Value:
        """The inverse cosine, in radians."""
        return unary(ops.acos, self)

    def atan(self) -> Value:
        """The inverse tangent, in radians."""
        return unary(ops.atan, self)

    def sinh(self) -> Value:
        """The hyperbolic sine."""
        return unary(ops.sinh, self)

    def cosh(self) -> Value:
        """The hyperbolic cosine."""
        return unary(ops.cosh, self)

    def tanh(self) -> Value:
        """The hyperbolic tangent."""
        return unary(ops.tanh, self)

    def erf(self) -> Value:
        """The error function."""
        return unary(ops.erf, self)

    def relu(self) -> Value:
        """max(x, 0), with slope 0 at 0."""
        return unary(ops.relu, self)

    def sigmoid(self) -> Value:
        """1 / (1 + exp(-x))."""
        return unary(ops.sigmoid, self)

    def softplus(self) -> Value:
        """log(1 + exp(x))."""
        return unary(ops.softplus, self)

    def gelu(self) -> Value:
        """x times the standard normal distribution function at x."""
        return unary(ops.gelu, self)

    def silu(self) -> Value:
        """x * sigmoid(x)."""
        return unary(ops.silu, self)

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

    def __lt__(self, other: Any) -> Any:
        return compare(ops.less, self, other)

    def __le__(self, other: Any) -> Any:
        return compare(ops.less_equal, self, other)

    def __gt__(self, other: Any) -> Any:
        return compare(ops.less, other, self)

    def __ge__(self, other: Any) -> Any:
        return compare(ops.less_equal, other, self)

    def __eq__(self, other: Any) -> Any:
        return compare(ops.equal, self, other)

    def __ne__(self, other: Any) -> Any:
        return compare(ops.not_equal, self, other)

    def __hash__(self) -> int:
        if check := key_check.get():
            check(self)
        return id(self) >> 4  # the last bits of an address are always 0

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return self._whole(ops.trunc)

    __trunc__ = __int__

    def __floor__(self) -> int:
        return self._whole(ops.floor)

    def __ceil__(self) -> int:
        return self._whole(ops.ceil)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole(ops.rint) if digits is None else round(self._plain(), digits)

    def __index__(self) -> int:
        if not (self % 1 == 0 and self == self._number):
            raise TypeError(f"only a whole Value can count or index, got {self._number}")
        return int(self._number)

    def __float__(self) -> NoReturn:
        raise TypeError(
            "cannot convert a Value to float: its gradient would be lost. Use v.exp() for math.exp(v), "
            "np.zeros(n, like=x) or dtype=object to hold Values, or v.data for the number"
        )

    def _whole(self, rounding: Op) -> int:
        rounded = apply(rounding, self)
        # A watcher learns from these comparisons what the program now relies on: NaN, or this very number.
        bool(rounded != rounded or rounded == rounded._number)
        return int(rounded._number)

    def _plain(self) -> float:
        if trace := tracer.get():
            trace.read(self, "float")
        return self._number


Scalar = Value | float

# `v in {5, 6}` is False whatever v holds. Where v was made for a user's plain number, this check refuses it.
key_check: ContextVar[Any] = ContextVar("key_check", default=None)

last_write: float = next(clock)  # of any Value's data: until the next, a copy of some weights stays right


def record(op: Op, result: float, a: Any, da: Any, b: Any = 0.0, db: Any = None) -> Value:
    """Make an inner node, which holds a result, its operands a and b, and its slope for each."""
    node = _blank(Value)  # without `__init__`, which makes leaves
    node._op, node._number = op, result
    node._a, node._da = a, da
    node._b, node._db = b, db
    node._birth, node._grad = next(clock), 0.0
    if trace := tracer.get():
        trace.grow(1)
    return node


_blank = object.__new__


def apply(op: Op, *operands: Scalar) -> Value:
    """Work out the result and the slopes of any operation of the table, and record them."""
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


def unary(op: Op, a: Value) -> Value:
    """`apply` for one operand, in half the time. QUICK gives a formula the functions of `math`."""
    x = a._number
    try:
        result = op.value(QUICK, x) if op.value else getattr(QUICK, op.name)(x)
        slope = op.partials[0](QUICK, result, x)
    except (ArithmeticError, ValueError):  # as for log(-1), where `apply` gives NaN
        return apply(op, a)
    # BLOCKED is a zero that stays zero even times inf: nothing gets back through the flat side of relu.
    return record(op, result, a, BLOCKED if op.flat and slope == 0 else slope)


def binary(op: Op, a: Any, b: Any) -> Value:
    """Likewise for two, of which one may be any real number."""
    if isinstance(a, Value):
        x = a._number
    elif isinstance(a, REAL_TYPES):
        x = a = float(a)
    else:
        return _decline(a)
    if isinstance(b, Value):
        y = b._number
    elif isinstance(b, REAL_TYPES):
        y = b = float(b)
    else:
        return _decline(b)
    if op.flat or not op.value:
        return apply(op, a, b)
    try:
        result = op.value(QUICK, x, y)
        da = 0.0 if type(a) is float else op.partials[0](QUICK, result, x, y)
        db = 0.0 if type(b) is float else op.partials[1](QUICK, result, x, y)
    except (ArithmeticError, ValueError):
        return apply(op, a, b)
    return record(op, result, a, da, b, db)


def _decline(other: object) -> Value:
    """Leave an operation to its other operand, such as an array."""
    if isinstance(other, Sequence):  # it would take a whole Value for a count, and repeat itself
        raise TypeError(
            f"cannot do arithmetic with a Value and a {type(other).__name__}. "
            "Use a plain NumPy array to work on each item, or int(v) to repeat a list"
        )
    return NotImplemented  # type: ignore[no-any-return]


def compare(op: Any, a: Any, b: Any) -> Any:
    """Whether a comparison holds between a Value and a Value or number."""
    if not (isinstance(a, _COMPARABLE) and isinstance(b, _COMPARABLE)):
        return NotImplemented
    if trace := tracer.get():
        return trace.compare(op, operand(a), operand(b))
    x = a._number if isinstance(a, Value) else float(a)
    y = b._number if isinstance(b, Value) else float(b)
    return op.value(QUICK, x, y)


_COMPARABLE = (Value, *REAL_TYPES)


def operand(x: Any) -> Scalar:
    """A Value as it is, or a real number as a float."""
    if type(x) is float or isinstance(x, Value):
        return x
    if trace := tracer.get():
        return trace.operand(x)  # type: ignore[no-any-return]
    return real(x)


def bounds(low: object, high: object) -> tuple[Scalar, Scalar]:
    """The operands for the bounds of `clip`."""
    a, b = -math.inf if low is None else operand(low), math.inf if high is None else operand(high)
    if isinstance(a, float) and isinstance(b, float) and a > b:
        raise ValueError(f"clip needs low <= high, got {a:g} and {b:g}")
    return a, b

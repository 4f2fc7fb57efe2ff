"""What a Value shares with Python's numbers and objects: reading, comparing, converting and copying."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from . import ops
from .floats import QUICK, REAL_TYPES, real
from .habits import NEW_OPERATION, Habits
from .ops import Op
from .place import Place

if TYPE_CHECKING:
    from .tracing import Trace
    from .value import Value

# Set while the compiler watches a function run. It must hear of every look at a Value's number.
tracer: ContextVar[Trace | None] = ContextVar("tracer", default=None)


def _comparison(op: Op, reflected: bool = False) -> Callable[[Any, Any], Any]:
    holds: Any = op.value

    def method(self: Any, other: Any) -> Any:
        if isinstance(other, Numeric):
            y = other._number
        elif isinstance(other, REAL_TYPES):
            y = other = float(other)
        else:
            return NotImplemented
        if trace := tracer.get():
            return trace.compare(op, other, self) if reflected else trace.compare(op, self, other)
        return holds(QUICK, y, self._number) if reflected else holds(QUICK, self._number, y)

    return method


class Numeric(Habits):
    """The part of `Value` that has nothing to do with calculus."""

    __slots__ = ()

    place: Place | None = None  # where a model's weight sits,
    role = ""  # and its name there
    _label = ""

    if TYPE_CHECKING:  # `Value` provides these
        _number: float
        _grad: float
        _birth: float
        _op: Any
        _a: Any
        _b: Any
        _da: Any
        _db: Any
        _record: ClassVar[Any]
        _apply: ClassVar[Any]
        __array_ufunc__: ClassVar[Any]  # and `autograd.arrays` this

    @property
    def data(self) -> float:
        """The number that this Value holds."""
        if trace := tracer.get():
            trace.refuse("reads a Value's data", "Use the Value itself, or v.detach() to stop its gradient")
        return self._number

    @data.setter
    def data(self: Any, data: Any) -> None:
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
    def grad(self: Any, grad: float) -> None:
        if trace := tracer.get():
            trace.refuse("writes a Value's grad, as backward() does", "Use grad(f) inside compiled code")
        if grad is None:
            raise TypeError("a Value's grad is always a number. To clear it, write v.grad = 0.0")
        self._grad = grad

    @property
    def label(self) -> str:
        """The name shown in pictures. A model's weights are named for their place."""
        return self._label or (self.place.path(self.role) if self.place else "")

    @label.setter
    def label(self: Any, label: str) -> None:
        if isinstance(label, (tuple, list, set)):  # micrograd takes a node's operands here
            raise TypeError(f"expected a label, got {label!r}. {NEW_OPERATION}")
        self._label = label

    @property
    def op(self) -> str:
        """The name of the operation that made this Value, or "" for a leaf."""
        return self._op.name if self._op else ""

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The operands that are Values, in order."""
        if not self._op:
            return ()
        operands = self._a + self._b if type(self._a) is list else (self._a, self._b)
        return tuple(x for x in operands if type(x) is not float)

    # Comparisons and conversions go by value, as a number's do. The hash goes by identity.

    __lt__, __gt__ = _comparison(ops.less), _comparison(ops.less, reflected=True)
    __le__, __ge__ = _comparison(ops.less_equal), _comparison(ops.less_equal, reflected=True)
    __eq__, __ne__ = _comparison(ops.equal), _comparison(ops.not_equal)
    __hash__ = object.__hash__

    @property
    def real(self) -> Any:
        """The Value itself, as for any real number."""
        return self

    @property
    def imag(self) -> float:
        """0.0, as for any real number."""
        return 0.0

    def __bool__(self) -> bool:
        return bool(self != 0)

    def _whole(self, rounding: Op) -> int:
        rounded = self._apply(rounding, self)
        # These tell a trace what the program relies on from here: NaN, or this very number.
        bool(rounded != rounded or rounded == rounded._number)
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

    def __index__(self: Any) -> int:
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
        if self._op:
            raise TypeError(
                f"cannot pickle or copy the result of {self.op!r}: its graph would be lost. "
                "Use v.detach() for a leaf that holds the same number"
            )
        return self.data, self._grad, vars(self)

    def __setstate__(self: Any, state: tuple[Any, ...]) -> None:
        self._number, self._grad, attributes = state
        self._op, self._birth = None, self._record(None, 0.0, 0.0, 0.0)._birth  # a copy is born now
        vars(self).update(attributes)


# `pytest.approx` and `np.isscalar` ask this. Not `Real`, which would promise that `float(v)` works.
numbers.Complex.register(Numeric)

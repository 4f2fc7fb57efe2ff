"""`Condition`: what a comparison gives in a trace, in place of a bool."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..engine import ops
from ..engine.floats import real
from ..engine.functions import NO_INVERSE
from ..engine.graph import number
from ..engine.ops import Op
from ..engine.value import Scalar, Value, apply, tracer

_JOINS: dict[Any, Op] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], ops.both),
    **dict.fromkeys([np.logical_or, np.bitwise_or], ops.either),
}


def _arithmetic(operate: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A bool's operator and its reflection. Beside a Value, a condition is a node and needs no guard."""
    return (
        lambda self, other: operate(self.node if isinstance(other, Value) else bool(self), other),
        lambda self, other: operate(other, self.node if isinstance(other, Value) else bool(self)),
    )


class Condition:
    """The outcome of a comparison in a trace. It stands in for the bool that eager code gets."""

    __slots__ = ("_node", "was_used")

    def __init__(self, node: Value) -> None:
        self._node, self.was_used = node, False

    @property
    def node(self) -> Value:
        """The node that holds 1.0 or 0.0."""
        self.was_used = True
        return self._node

    def __bool__(self) -> bool:
        if trace := tracer.get():
            trace.branch(self.node)
        return bool(number(self.node))

    def select(self, a: Scalar, b: Scalar) -> Value:
        """A node that is a where this holds, and else b."""
        return apply(ops.select, self.node, a, b)

    def _join(self, op: Op, other: Any, operate: Callable[[Any, Any], Any]) -> Any:
        if isinstance(other, (Condition, bool, np.bool_)):
            operands = self.node, other.node if type(other) is Condition else float(other)
            return (
                trace.compare(op, *operands) if (trace := tracer.get()) else Condition(apply(op, *operands))
            )
        return operate(bool(self), other)

    def __and__(self, other: Any) -> Any:
        return self._join(ops.both, other, operator.and_)

    def __or__(self, other: Any) -> Any:
        return self._join(ops.either, other, operator.or_)

    def __xor__(self, other: Any) -> Any:
        return self._join(ops.not_equal, other, operator.xor)

    def __eq__(self, other: Any) -> Any:
        return self._join(ops.equal, other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return self._join(ops.not_equal, other, operator.ne)

    def __invert__(self) -> NoReturn:
        raise TypeError(NO_INVERSE)

    def __index__(self) -> int:
        return int(bool(self))

    def __neg__(self) -> int:
        return -int(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(bool(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        scalars = all(isinstance(x, (Condition, bool, np.bool_)) for x in inputs)
        if ufunc in _JOINS and method == "__call__" and scalars:
            return Condition(
                apply(_JOINS[ufunc], *(x.node if isinstance(x, Condition) else real(x) for x in inputs))
            )
        return getattr(ufunc, method)(*(bool(x) if type(x) is Condition else x for x in inputs), **options)

    def __repr__(self) -> str:
        return repr(bool(self))

    __hash__ = __abs__ = __pos__ = __index__
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __lt__, __gt__ = _arithmetic(operator.lt)
    __le__, __ge__ = _arithmetic(operator.le)


def require(condition: Any, message: str, *shown: Scalar) -> None:
    """Raise `ValueError(message.format(*shown))` unless the condition holds, in compiled code too.

    Unlike an `if`, this is no second path, so it leaves a function a single trace.
    """
    if isinstance(condition, Condition):
        condition = trace.check(condition.node) if (trace := tracer.get()) else number(condition.node)
    if not condition:
        raise ValueError(message.format(*map(number, shown)))

"""Watching a function run, so that compiled code can tell when it would have run differently.

Arithmetic needs no watching, since the graph records it. Decisions do: in a trace a comparison gives
a `Condition`, which `where` turns into a node and a Python branch turns into a guard.
"""

from __future__ import annotations

import linecache
import operator
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np

from . import ops
from .floats import real
from .graph import now, number
from .numeric import tracer
from .ops import Op
from .value import Scalar, Value, apply

T = TypeVar("T")

# True while someone needs the graph of whatever runs, so compiled functions must run as Python.
needs_graph: ContextVar[bool] = ContextVar("needs_graph", default=False)

MAX_OPERATIONS = 4_000_000  # those of derivatives count too, and two operands of a wide node count as one

LOOP_ADVICE = "write a loop with scan, while_loop or sum_over, and a lookup with take"

# Packages whose lines mean nothing to a user.
LIBRARIES = {"autograd", "numpy", *sys.stdlib_module_names}

NO_INVERSE = "~ turns a bool into an integer. Reverse the comparison, or swap the sides of where"


class TraceError(RuntimeError):
    """The function does something that compiled code could not repeat."""


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def is_library(module: object) -> bool:
    """Whether a module's name is that of a library, rather than of the user's code."""
    return str(module).partition(".")[0] in LIBRARIES


def users_line(frame: FrameType) -> str:
    """The file, number and text of the innermost line, from `frame` outwards, that the user wrote."""
    return quoted(_first_of_users(traceback.walk_stack(frame)))


def line_of(error: BaseException) -> str:
    """Likewise, from where an error was raised."""
    return quoted(_first_of_users(reversed(list(traceback.walk_tb(error.__traceback__)))))


def _first_of_users(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
    for frame, line in frames:
        if not is_library(frame.f_globals.get("__name__")):
            return frame.f_code.co_filename, line
    return None


def quoted(line: tuple[str, int] | None) -> str:
    """A line's file, number and text."""
    if not line:
        return "the function"
    text = linecache.getline(*line).strip()
    return f"{line[0]}:{line[1]}" + (f": `{text}`" if text else "")


def refusal(line: str, deed: str, advice: str) -> TraceError:
    """The error for a line that does something."""
    return TraceError(f"{line} {deed}, which cannot be compiled. {advice}")


class Trace:
    """What one run of a function relied on."""

    def __init__(self, may_branch: bool) -> None:
        self.start = now()
        self.may_branch = may_branch
        self.guards: list[Value] = []  # conditions that held, and must hold again for the same path
        self.error: TraceError | None = None
        self.folded: list[Callable[..., Any]] = []  # custom operations whose results became constants
        self.size = 0.0  # in operations, so far
        self.branch_lines: Counter[tuple[str, int] | None] = Counter()
        self.comparisons: list[tuple[Condition, str]] | None = None  # a list, if those of users are wanted

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Trace the code in the block."""
        with setting(tracer, self), setting(needs_graph, True):
            yield
        if self.error:  # the function caught it, and went on along a path that eager would not take
            raise self.error

    def refuse(self, deed: str, advice: str) -> NoReturn:
        """Stop the trace, naming the user's line."""
        self.error = refusal(users_line(sys._getframe()), deed, advice)
        raise self.error

    def check_size(self, operations: int) -> None:
        """Refuse a graph that would take minutes and gigabytes to compile."""
        if operations > MAX_OPERATIONS:
            self.error = TraceError(
                f"{users_line(sys._getframe())} brings the graph to {operations:,} operations, and the "
                f"compiler takes up to {MAX_OPERATIONS:,}. Python's loops are unrolled: {LOOP_ADVICE}"
            )
            raise self.error

    def grow(self, operations: float) -> None:
        """Count more of the graph as it is made, so that one too large is refused before it fills memory."""
        self.size += operations
        if self.size > MAX_OPERATIONS:
            self.check_size(int(self.size))

    def spend(self, operands: int) -> None:
        """Count the operands of a wide node, such as a `dot`."""
        self.grow(operands / 2)

    def settle(self, node: Value) -> None:
        """Make a node's number true before Python looks at it. A subclass may have left a placeholder."""

    def check(self, condition: Value) -> bool:
        """Record a condition that must hold on every call, and say whether it does on this one."""
        self.guards.append(condition)
        return bool(condition._number)

    def loop(
        self,
        turn: Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]],
        state: list[Value],
        rows: Sequence[np.ndarray] = (),
        count: int = 0,
        condition: Callable[[list[Any]], Any] | None = None,
        summed: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        """Record a loop, whose `turn(state, row)` gives the next state and some outputs.

        It runs `count` times, or while the `condition` holds. Gives the last state, and the outputs of
        each turn in order, or their sums.
        """
        raise NotImplementedError

    def lookup(self, table: np.ndarray, index: Value) -> list[Any]:
        """Record the lookup of one row of a table, which has two axes."""
        raise NotImplementedError

    def several(self, op: Op, operands: list[Scalar], count: int) -> list[Value]:
        """Record an operation of the user's own, or one on arrays, which has `count` results."""
        raise NotImplementedError

    def derivatives(self, results: list[Scalar], variables: list[Value], start: float) -> list[Value]:
        """Record the derivative of each result, of a call that began at `start`, by each variable."""
        raise NotImplementedError

    def sparse_derivatives(
        self, results: list[Scalar], variables: list[Value], start: float
    ) -> tuple[np.ndarray, list[Value]]:
        """Likewise only those that may not be 0. Gives their sorted places in the full list, and them."""
        raise NotImplementedError

    @staticmethod
    def operand(x: object) -> Scalar:
        """A number as a float, or a condition as the node that holds its 1 or 0."""
        return x.node if isinstance(x, Condition) else real(x)

    def compare(self, op: Op, a: Scalar, b: Scalar) -> Condition:
        """Record a comparison."""
        condition = Condition(apply(op, a, b))
        if self.comparisons is not None:
            frame = sys._getframe(2)  # whoever used the operator
            frame = frame.f_back or frame if frame.f_globals is globals() else frame
            if not is_library(frame.f_globals.get("__name__")):
                self.comparisons.append((condition, users_line(frame)))
        return condition

    def branch(self, condition: Value) -> None:
        """Record which way a Python branch went."""
        if not self.may_branch:
            self.refuse(
                "branches or indexes on a Value",
                "Use where(condition, a, b), maximum, minimum, take or an Embedding",
            )
        self.settle(condition)
        self.branch_lines[_first_of_users(traceback.walk_stack(sys._getframe()))] += 1
        self.guards.append(condition if condition._number else apply(ops.equal, condition, 0.0))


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
        return bool(self.node._number)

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
            return Condition(apply(_JOINS[ufunc], *map(Trace.operand, inputs)))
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
        condition = trace.check(condition.node) if (trace := tracer.get()) else condition.node._number
    if not condition:
        raise ValueError(message.format(*map(number, shown)))

"""Watching a function run, so that compiled code can tell when it would have run differently.

Arithmetic needs no watching, since the graph records it. Decisions do: in a trace a comparison gives
a `Condition`, which `where` turns into a node and a Python branch turns into a guard.
"""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from ..engine import ops
from ..engine.floats import real
from ..engine.graph import now, number
from ..engine.ops import Op
from ..engine.value import Scalar, Value, apply, tracer
from .condition import Condition
from .lines import TraceError, first_of_users, is_in_a_loop, refusal, users_line
from .origins import library_of

P = ParamSpec("P")
T = TypeVar("T")

# True while someone needs the graph of whatever runs, so compiled functions must run as Python.
# If only the trace of a training step needs it, this holds that trace.
needs_graph: ContextVar[Any] = ContextVar("needs_graph", default=False)

# Set while a trace is checked against a plain run. Loops and derivatives then leave their work to it.
rehearsal: ContextVar[Any] = ContextVar("rehearsal", default=None)

MAX_OPERATIONS = 4_000_000  # those of derivatives count too, and two operands of a wide node count as one

RETURN_IT = "Return the number, and print or keep it outside"
ARRAY_ADVICE = (
    "A plain array of objects has a Value for each number. Leave out np.asarray and np.array, write X @ w "
    "for X.dot(w), and make new arrays by np.zeros(shape, like=x)"
)
LOOP_ADVICE = "write a loop with scan, while_loop or sum_over, and a lookup with take"


class setting:
    """Gives a context variable a value for the length of a block.

    It is no generator: one that Ctrl-C left unfinished would put back a stale value when it was collected.
    """

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def own_context(f: Callable[P, T]) -> Callable[P, T]:
    """f, but its settings end with it, even if Ctrl-C comes just as a block is being left."""

    @wraps(f)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return copy_context().run(f, *args, **kwargs)

    return call


@contextmanager
def unwatched() -> Iterator[None]:
    """For a user's function of floats. It runs again on every call, so nothing in it gets frozen."""
    with setting(tracer, None), setting(needs_graph, False), setting(rehearsal, None):
        yield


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
        self.comparisons: list[tuple[Any, tuple[str, int]]] = []  # those in the user's code, with their lines
        self.seeding = ""  # a line that had the system seed a random generator
        self.answers: dict[int, bool] = {}  # by position among those, the ones to answer with a plain bool

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Trace the code in the block."""
        try:
            with setting(tracer, self), setting(needs_graph, True):
                yield
        except SystemError:  # NumPy's `dot` of objects carries on after an error
            if not self.error:
                raise
        if self.error:  # the function caught it, and went on along a path that eager would not take
            raise self.error

    def refuse(self, deed: str, advice: str) -> NoReturn:
        """Stop the trace, naming the user's line."""
        self.error = refusal(users_line(sys._getframe()), deed, advice)
        raise self.error

    def read(self, node: Value, name: str) -> Any:
        """Answer a look at a Value: at its "data", "grad" or "slopes", or at it as a "float" or "text"."""
        if name == "text":
            return "traced"
        if name == "float":
            self.refuse("needs a plain float", RETURN_IT)
        if name == "slopes":
            self.refuse("looks at a graph's slopes", "Call backward(), or take jit off to go step by step")
        self._refuse_state()

    def _refuse_state(self, *_: Any) -> NoReturn:
        self.refuse("uses the state of a Value or an optimiser", "Pass it in as an argument")

    # Those of a trace that follows state, as that of `jit` does.
    write: Callable[..., Any] = _refuse_state
    backward: Callable[..., Any] = _refuse_state
    recall: Callable[..., Any] = _refuse_state
    store: Callable[..., Any] = _refuse_state

    def check_size(self, operations: int) -> None:
        """Refuse a graph that would take minutes and gigabytes to compile."""
        if operations > MAX_OPERATIONS:
            is_looping = is_in_a_loop(sys._getframe())
            advice = f"Python's loops are unrolled: {LOOP_ADVICE}" if is_looping else ARRAY_ADVICE
            self.error = TraceError(
                f"{users_line(sys._getframe())} brings the graph to {operations:,} operations, and the "
                f"compiler takes up to {MAX_OPERATIONS:,}. {advice}"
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

    def resolve(self, node: Value) -> None:
        """Make a node's number true before Python looks at it. A subclass may have left a placeholder."""

    def check(self, condition: Value) -> bool:
        """Record a condition that must hold on every call, and say whether it does on this one."""
        self.guards.append(condition)
        return bool(number(condition))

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

    def compare(self, op: Op, a: Scalar, b: Scalar) -> Any:
        """Record a comparison."""
        condition: Any = Condition(apply(op, a, b))
        frame = sys._getframe(3)  # whoever used the operator
        if not library_of(frame.f_globals):
            if len(self.comparisons) in self.answers:
                condition = self.answers[len(self.comparisons)]
            self.comparisons.append((condition, (frame.f_code.co_filename, frame.f_lineno)))
        return condition

    def branch(self, condition: Value) -> None:
        """Record which way a Python branch went."""
        if not self.may_branch:
            self.refuse(
                "branches or indexes on a Value",
                "Use where(condition, a, b), maximum, minimum, take or an Embedding",
            )
        self.resolve(condition)
        self.branch_lines[first_of_users(traceback.walk_stack(sys._getframe()))] += 1
        self.guards.append(condition if number(condition) else apply(ops.equal, condition, 0.0))

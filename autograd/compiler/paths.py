"""What `jit` and `vmap` share: one compiled path for each way through a function's branches.

A path's first output says how many of its guards held. If not all did, that number leads to the path
that agrees up to the failed guard, so the paths of a function form a tree.
"""

import enum
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..engine import ops
from ..engine.graph import ageless, as_value, constant, number, operands_of
from ..engine.tracing import MAX_OPERATIONS, recording, setting
from ..engine.value import Scalar, Value, apply
from ..transforms.structure import Shape, flatten_results, others, rebuild
from .ir.program import Lowering

MAX_PATHS = 32  # for one function, over all shapes of arguments

Function = Callable[..., Any]


class Budget:
    """Bounds the time and memory that one function's paths take."""

    def __init__(self) -> None:
        self.paths = self.instructions = 0

    def __bool__(self) -> bool:
        return self.paths < MAX_PATHS and self.instructions < MAX_OPERATIONS

    def spend(self, instructions: int) -> None:
        """Count one more path."""
        self.paths += 1
        self.instructions += instructions


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building a path makes no cycles but millions of objects, and walking them would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Path:
    """One trace, lowered. Unless `exact`, only what decides a guard must have eager's very bits."""

    def __init__(self, lowering: Lowering, exact: bool) -> None:
        captured = lowering.captured
        guards, self.shape = captured.guards, captured.shape
        graph = captured.graph([*guards, *captured.results])
        checks = captured.checks(graph)
        self.branches = len(guards)  # a failure beyond these is for eager code to explain
        self.guards = len(guards) + len(checks)
        counting = _count_leading([*guards, *checks])
        lowering.lower(graph + checks + counting, None if exact else _deciding(guards))
        self.program = lowering.program([counting[-1], *captured.results])
        self.numbers = lowering.numbers()
        self.values = {  # the captured Values, by their place among the uniforms
            place: x
            for place, x in enumerate(lowering.uniforms)
            if place >= len(captured.shared) and type(x) is not str
        }

    def uniforms(self, shared: Sequence[float] = ()) -> list[float]:
        """The uniforms for a call: its shared arguments, and what the captured Values hold now."""
        numbers = [*shared, *self.numbers[len(shared) :]]
        for place, value in self.values.items():
            numbers[place] = value._number
        return numbers


def _count_leading(conditions: list[Value]) -> list[Value]:
    """New nodes, of which the last counts the conditions that hold before any fails."""
    holding, count = constant(1.0), constant(0.0)
    made = [holding, count]
    for condition in conditions:
        holding = apply(ops.both, holding, condition)
        count = count + holding
        made += holding, count
    return made


def _deciding(guards: list[Value]) -> set[Value]:
    """The nodes behind the guards, as far back as a `dot`, whose rounding differs from eager's anyway."""
    found, pending = set(guards), list(guards)
    while pending:
        for x in operands_of(pending.pop()):
            if isinstance(x, Value) and x.op and x not in found and x._op is not ops.dot:
                found.add(x)
                pending.append(x)
    return found


def call(f: Function, shape: Shape, items: Sequence[Scalar]) -> Any:
    """Call f with the items as its arguments, which `shape` splits into (args, kwargs)."""
    args, kwargs = rebuild(shape, iter(items))
    return f(*args, **kwargs)


def eagerly(f: Function, shape: Shape, items: Sequence[Any], keep_graph: bool) -> tuple[list[Scalar], Shape]:
    """Run f in Python, on Values as a trace does. Give its results, as Values or numbers, and their shape."""
    wrap, unwrap = (as_value, as_value) if keep_graph else (ageless, number)
    with setting(recording, True):
        results, result_shape = flatten_results(call(f, shape, list(map(wrap, items))))
    return list(map(unwrap, results)), result_shape


def numbers_of(results: list[Scalar]) -> list[float]:
    """The results without their graph."""
    return list(map(number, results))


def check_static(shape: Shape) -> None:
    """Refuse an argument that could change inside, unseen, between two calls."""
    for thing in others(shape):
        if not (thing is None or isinstance(thing, (str, bytes, bool, enum.Enum)) or callable(thing)):
            raise TypeError(
                "a compiled function takes numbers, arrays, lists, tuples and dicts of them, strings, "
                f"bools, None, functions and modules; got {type(thing).__name__}"
            )

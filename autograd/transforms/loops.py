"""Loops that stay loops when compiled: `scan`, `while_loop` and `sum_over`.

Eagerly each is a plain Python loop over Values. In a trace the body runs once, and stands for every turn.
"""

from collections.abc import Callable
from typing import Any

from ..engine.reductions import total
from ..engine.value import tracer
from ..tracing import own_context, rehearsal
from ..tracing.keys import plain_numbers
from .turns import LoopState, Outputs, Rows, Turns, truth


@own_context
def scan(step: Callable[[Any, Any], Any], state: Any, rows: Any = None, length: int | None = None) -> Any:
    """Carry a state along rows: `step(state, row)` returns the next state and an output.

    Returns the last state, and the outputs stacked. `rows` is an array, or a tuple or dict of arrays.
    Without them, give `length`, and each row is None.

    >>> scan(lambda so_far, x: (so_far + x, so_far), 0.0, [1, 2, 3])
    (6.0, array([0., 1., 3.]))
    """
    turns, state, rows, outputs = Turns("scan"), LoopState(state), Rows(rows, length), Outputs("scan")

    def turn(before: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        pair = step(state.rebuild(before), rows.rebuild(row))
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise TypeError(f"scan's step must return a pair (state, output), got {type(pair).__name__}")
        return state.flatten(pair[0]), outputs.flatten(pair[1])

    carried, stacked = state.items, list[Any]()
    if (trace := rehearsal.get() or tracer.get()) and rows.count:
        carried, stacked = trace.loop(turn, carried, rows.arrays, rows.count)
    else:
        with plain_numbers():
            for row in turns.over(rows):
                carried, output = turn(carried, row)
                stacked += output
    carried, stacked = turns.finish(carried, stacked)
    return state.rebuild(carried), outputs.rebuild(stacked, rows.count)


@own_context
def while_loop(condition: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    """Replace the state by `step(state)` for as long as `condition(state)` holds, and return it.

    >>> while_loop(lambda x: x < 100, lambda x: 3 * x, 1.0)
    243.0
    """
    turns, state = Turns("while_loop"), LoopState(state)

    def holds(before: list[Any]) -> Any:
        return truth(condition(state.rebuild(before)))

    def turn(before: list[Any], _: object = None) -> tuple[list[Any], list[Any]]:
        return state.flatten(step(state.rebuild(before))), []

    carried = state.items
    if trace := rehearsal.get() or tracer.get():
        carried, _ = trace.loop(turn, carried, condition=holds)
    else:
        with plain_numbers():
            while holds(carried):
                turns.begin()
                carried, _ = turn(carried)
    return state.rebuild(*turns.finish(carried))


@own_context
def sum_over(f: Callable[..., Any], *arrays: Any) -> Any:
    """The sum of `f(*row)` over the rows of the arrays. f may return a number, an array or a nest of them.

    >>> sum_over(lambda x, w: w * x * x, [1, 2, 3], [1, 1, 10])
    95.0
    """
    if not arrays:
        raise TypeError("sum_over needs at least one array")
    turns, rows, terms = Turns("sum_over"), Rows(arrays), Outputs("sum_over")

    def turn(_: object, row: list[Any]) -> tuple[list[Any], list[Any]]:
        return [], terms.flatten(f(*rows.rebuild(row)))

    if not rows.count:
        return 0.0
    if trace := rehearsal.get() or tracer.get():
        _, sums = trace.loop(turn, [], rows.arrays, rows.count, summed=True)
    else:
        with plain_numbers():
            found = [turn([], row)[1] for row in turns.over(rows)]
        sums = [total(column) for column in zip(*found, strict=True)]
    return terms.rebuild(turns.finish(sums)[0])

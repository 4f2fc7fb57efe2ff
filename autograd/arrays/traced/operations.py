"""The primitives in which NumPy's rules are written, each as one node of a trace."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import constant, is_older, op_of, operands_of, walk
from ...engine.ops import Op
from ...engine.value import Scalar, Value, apply, operand, record, tracer
from ...tracing import Condition, Trace, TraceError
from .array import TracedArray, memory_order, new_array, of_shape, traced
from .nodes import (
    Contraction,
    Each,
    Lookups,
    Reduction,
    RunningTotal,
    Scatter,
    is_short,
    is_whole,
    items,
    scalars_of,
    width,
)


class _OneForAll(Trace):
    """Watches a function of scalars run once, to stand for its run on each item."""

    def several(self, op: Op, operands: list[Scalar], count: int) -> list[Value]:
        return [record(op, math.nan, operands, [], [], [])]


def each(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """A function of scalars on each item of some arrays, which broadcast. None if it is no formula."""
    trace, arrays = tracer.get(), list(map(traced, arguments))
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    trace.check_array(shape)
    layouts: list[Any] = [*(x.layout for x in arrays), None]
    layout = np.nditer(layouts, op_dtypes=np.uint8).operands[-1]  # it lies in memory as a ufunc's result does
    order = memory_order(layout)
    pieces = [x.view_of(np.broadcast_to(x.layout, shape).transpose(order)).node() for x in arrays]
    formula = _OneForAll(may_branch=False)
    formula.folded = trace.folded
    standing = [x if type(x) is float else constant(1.0) for x in pieces]
    wide: dict[int, Scalar] = dict(zip(map(id, standing), pieces, strict=True))
    try:
        with formula.watching():
            returned = function(*map(_as_item, arrays, standing))
            results = returned if type(returned) is tuple else (returned,)
            ends = list(map(operand, results))
    except (TraceError, TypeError):  # each item's own run will raise it again, if it is real
        return None
    for node in walk(ends, lambda x: not (id(x) in wide or is_older(x, formula.start))):
        op: Any = op_of(node)
        operands = [wide.get(id(x), x) for x in operands_of(node)]
        wide[id(node)] = whole = trace.hub(Each(op=op, count=layout.size), operands)
        if isinstance(op, CustomOp):  # eager code raises its errors even if nothing uses it
            trace.check(apply(ops.equal, *items(whole, [0, 0])))
    found = [
        new_array(wide.get(id(end), end), np.empty_like(layout), isinstance(x, (Condition, bool, np.bool_)))
        for x, end in zip(results, ends, strict=True)
    ]
    return tuple(found) if type(returned) is tuple else found[0]


def _as_item(array: TracedArray, x: Scalar) -> Any:
    if not array.storage.is_mask:
        return x
    return Condition(x) if isinstance(x, Value) else bool(x)


def fold(op: Op, rows: Any) -> Any:
    """The `total`, `maximum` or `argmax` of each row of a matrix."""
    count, length = rows.shape
    return of_shape(
        tracer.get().hub(Reduction(op=op, count=count, length=length), [traced(rows).whole()]), [count]
    )


def cumulative(rows: Any) -> Any:
    """The running total along each row of a matrix."""
    op = RunningTotal(count=rows.size, length=rows.shape[1])
    return of_shape(tracer.get().hub(op, [traced(rows).whole()]), rows.shape)


def product(left: Any, right: Any) -> Any:
    """The dot of each row of one matrix with each row of another, for each pair from two stacks."""
    trace, (batch, height, depth), width = tracer.get(), left.shape, right.shape[1]
    trace.check_array(shape := (batch, height, width))
    op = Contraction(count=math.prod(shape), depth=depth, batch=batch, height=height)
    return of_shape(trace.hub(op, [traced(left).whole(), traced(right).whole()]), shape)


def take(table: Any, index: Any) -> Any:
    """The row of a table at each of an array of indices, which are Values."""
    trace, table, index = tracer.get(), traced(table), traced(index)
    trace.check_array(shape := index.shape + table.shape[1:])
    inside = (index >= -len(table)) & (index < len(table)) & (np.trunc(index) == index)
    if isinstance(holds := operand(np.all(inside)), Value):
        trace.check(holds)
    op = Lookups(count=math.prod(shape), width=table.size // len(table))
    return of_shape(trace.hub(op, [table.whole(), index.whole()]), shape, table.storage.is_mask)


def put(count: int, positions: Any, amounts: Any) -> Any:
    """A vector of zeros with each amount added at its position, which is known to be within it."""
    operands = [traced(amounts).whole(), traced(positions).whole()]
    return of_shape(tracer.get().hub(Scatter(count=count), operands), [count])


def by_rows(function: Callable[[list[Any]], list[Any]], rows: Any) -> Any:
    """A function from a list to a list, on each row of a matrix. It runs once, as the body of a loop."""
    _, outputs = tracer.get().loop(lambda _, row: ([], function(scalars_of(row))), [], [rows], len(rows))
    return array_of(outputs, (-1,)).reshape(len(rows), -1)


def by_columns(function: Callable[[Any, Any], Any], rows: Any) -> Any:
    """The first column of a matrix, then a function of that and the second, and so on, as a loop."""
    columns, shape = rows.T, (len(rows),)

    def turn(state: list[Any], column: list[Any]) -> tuple[list[Any], list[Any]]:
        following = pieces_of(function(array_of(state, shape), array_of(column, shape)))
        return following, following

    _, outputs = tracer.get().loop(turn, pieces_of(columns[0]), [columns[1:]], len(columns) - 1)
    return np.concatenate([columns[:1], array_of(outputs, (-1,)).reshape(-1, len(rows))]).T


def pieces_of(array: Any) -> list[Scalar]:
    """An array's numbers: as one node unless they are few."""
    lifted = traced(array)
    return lifted.scalars() if is_short(lifted.size) else [lifted.whole()]


def array_of(pieces: list[Scalar], shape: Sequence[int]) -> Any:
    """The inverse."""
    if not any(map(is_whole, pieces)):
        return np.fromiter(pieces, object, len(pieces)).reshape(shape).view(TracedArray.eager)
    return of_shape(whole := tracer.get().joined(pieces), [width(whole)]).reshape(shape)

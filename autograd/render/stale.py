"""Finds the nodes that their inputs no longer give, as after an optimiser's step."""

import math
from contextlib import suppress

from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.graph import number, op_of, operands_of, sides_of, slopes_of
from ..engine.reductions import dot, total
from ..engine.value import Value, apply


def _again(node: Value) -> Value:
    """A node's operation, done on the numbers that its operands hold now."""
    op, operands = op_of(node), operands_of(node)
    if op in (ops.dot, ops.total):
        again: Value = dot(*sides_of(node)) if op is ops.dot else total(operands)
        return again
    if isinstance(op, CustomOp):
        with suppress(Exception):  # a user's function may refuse numbers that it never saw
            return op(*operands)  # type: ignore[no-any-return]
        return apply(ops.add, math.nan, 0.0)
    return apply(op, *operands) if op and op.partials else node


def _numbers(node: Value) -> list[float]:
    links = zip(operands_of(node), slopes_of(node), strict=True)
    return [number(node), *(slope for x, slope in links if type(x) is not float)]


def now_gives(node: Value) -> float | None:
    """What a node's inputs give now, or None if they still give its value and its slopes."""
    again = _again(node)
    if abs(number(again) - number(node)) > 1e-12 * abs(number(node)):  # as is usual: no slope need be read
        return number(again)
    held, found = _numbers(node), _numbers(again)
    pairs = zip(held, found, strict=False)
    same = held == found or all(math.isclose(a, b, rel_tol=1e-12) or (a != a and b != b) for a, b in pairs)
    return None if same else found[0]

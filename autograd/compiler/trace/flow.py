"""Where the gradient of a traced result can go, judged from its graph alone."""

from collections.abc import Callable
from typing import Any

from ...arrays.traced.nodes import Each, Hub, Reduction, item
from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import is_older, op_of, sides_of, walk
from ...engine.value import Scalar, Value


def surely_passes(node: Value) -> bool:
    """Whether a node hands its gradient to all its operands, whatever their numbers."""
    op: Any = op_of(node)
    return bool(op.partials) or op is ops.dot or op is ops.total


def may_pass(node: Value) -> bool:
    """Whether it may hand it to some."""
    op: Any = op_of(node)
    op = op.op if type(op) in (Each, Reduction) else op
    is_opaque = isinstance(op, (Hub, CustomOp))
    return is_opaque or bool(op.partials) or op in (ops.dot, ops.total, ops.select, item)


def behind(roots: list[Any], passes: Callable[[Value], bool]) -> dict[int, Value]:
    """By id, the roots and every operand of the nodes through which their gradients pass."""
    sides: dict[int, Any] = {id(side): side for node in walk(roots, passes) for side in sides_of(node)}
    sides[id(roots)] = roots
    found = {id(x): x for side in sides.values() for x in (side if type(side) is list else (side,))}
    return {key: x for key, x in found.items() if type(x) is not float}


def reached(result: Scalar, since: float) -> set[int]:
    """The ids of all to which the gradient of a result, traced `since` a moment, may flow."""
    return set(behind([result], lambda x: may_pass(x) and not is_older(x, since)))

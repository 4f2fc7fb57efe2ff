"""One call of f as a list of steps, which can be run again on other numbers. No derivative is used."""

import math
from collections.abc import Sequence
from itertools import chain, count, repeat
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array_nodes import ITEM
from ..arrays.array_op import ArrayOp
from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.floats import real, value_of
from ..engine.graph import is_older, nodes, number, op_of, operands_of, slopes_of
from ..engine.value import Scalar, Value

OUTSIDE_THE_DOMAIN = (ArithmeticError, AssertionError, TypeError, ValueError)  # what a step may make f raise


class ReplayStep(NamedTuple):
    """One operation. Its operands and result are places in the tape's numbers."""

    op: ops.Op
    operands: tuple[int, ...]
    result: int
    item: int  # for an ITEM, which of its hub's results it is


class ReplayTape:
    """The nodes behind some results that were made after a moment. An older node is a constant."""

    def __init__(self, inputs: Sequence[Value], results: Sequence[Scalar], since: float) -> None:
        inner = [node for node in nodes(results, since, leaves=False) if not is_older(node, since)]
        operands = list(map(operands_of, inner))
        everything = list(chain(inputs, inner, *operands, results))
        distinct = dict(zip(map(id, everything), everything, strict=True))
        place = dict(zip(distinct, count())).__getitem__
        self.inputs = len(inputs)
        self.numbers = list(map(number, distinct.values()))  # the inputs, the steps' results, the constants
        self.results = list(map(place, map(id, results)))
        self.steps = [
            ReplayStep(op, tuple(map(place, map(id, xs))), place(id(node)), _item(node) if op is ITEM else 0)
            for node, xs in zip(inner, operands, strict=True)
            if (op := op_of(node))
        ]

    def run(self, inputs: Sequence[float] = (), nudges: Sequence[float] = ()) -> list[float]:
        """All the numbers for other inputs, or with a nudge added to each step's result."""
        numbers = [*inputs, *self.numbers[len(inputs) :]]
        read = numbers.__getitem__
        hubs: dict[int, list[float]] = {}
        for (op, operands, result, item), nudge in zip(self.steps, nudges or repeat(0.0), strict=False):
            xs = list(map(read, operands))
            if isinstance(op, ArrayOp):
                hubs[result] = evaluate_hub(op, np.array(xs)).tolist()
            elif math.isfinite(y := nudge + (hubs[operands[0]][item] if op is ITEM else evaluate(op, xs))):
                numbers[result] = y
        return numbers


def _item(node: Value) -> int:
    position: Any = slopes_of(node)[0]
    return int(position.index)


def evaluate_hub(op: ArrayOp, xs: np.ndarray) -> np.ndarray:
    """The numbers that an operation on arrays gives, or NaN outside its domain."""
    try:
        return op.evaluate(xs)
    except OUTSIDE_THE_DOMAIN:
        return np.full(op.count, math.nan)


def evaluate(op: ops.Op, xs: Sequence[float]) -> float:
    """The number that any other operation gives, or NaN outside a custom operation's domain."""
    if op is ops.dot:
        return sum(map(mul, xs, xs[len(xs) // 2 :]), 0.0)
    if op is ops.total:
        return sum(xs, 0.0)
    try:
        return real(op.forward(*xs)) if isinstance(op, CustomOp) else value_of(op, xs)
    except OUTSIDE_THE_DOMAIN:
        return math.nan

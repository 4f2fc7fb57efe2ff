"""An operation on arrays as nodes of the scalar graph.

A call makes one *hub*, whose operands are all the items of the arguments, and for each item of the results
a node whose only operand is the hub. On the way back the hub gathers their gradients, the *cotangents*,
and one vector-Jacobian product gives those of its operands.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.ops import Op
from ..engine.value import Scalar, Value, record
from ..tracing import unwatched

if TYPE_CHECKING:
    from .array_op import ArrayOp

ITEM = Op("item")  # one number of a hub's results: its operands are the hub and a position


# `backward` multiplies a node's gradient by a slope, and adds the product to an operand's gradient. So the
# slope of a result gives a product that remembers which result it is from, and the hub's gradient is the
# collection of those. Multiplying that by the hub's k-th "slope", which holds k, gives operand k's share.


@dataclass(eq=False, slots=True)
class ForwardPass:
    """What a hub remembers of the forward pass."""

    op: ArrayOp
    numbers: np.ndarray  # of the operands
    result_numbers: np.ndarray
    wanted: list[bool]  # for each argument, whether it holds a Value
    waiting: list[_Cotangents]  # what has reached the hubs of its stack. They go back together, in one call


class Position(float):
    """The slope of a result with respect to its hub. It is no number, and reads as NaN."""

    __slots__ = ("call", "index")
    call: ForwardPass
    index: int

    def __rmul__(self, upstream: float) -> _Cotangents:
        product = _Cotangents()
        product.call, product.found = self.call, {self.index: upstream}
        return product


class _OperandIndex(float):
    """The slope of a hub with respect to an operand. It too reads as NaN."""

    __slots__ = ("index",)
    index: int

    def __rmul__(self, upstream: float) -> float:
        if upstream:  # a plain number, which only a hand can have put there
            raise ValueError(
                "this node stands for all the results of an operation on arrays, so its grad is not one "
                "number. Set the grad of a result, and call backward_step() on that and then on this node"
            )
        return 0.0


@lru_cache(16)
def _operand_indices(count: int) -> list[_OperandIndex]:
    slopes = [_OperandIndex(math.nan) for _ in range(count)]
    for index, slope in enumerate(slopes):
        slope.index = index
    return slopes


class _Cotangents(float):
    """The gradient of a hub. As a number it is 0."""

    call: ForwardPass
    found: dict[int, float]

    def __radd__(self, _: float) -> _Cotangents:
        self.call.waiting.append(self)
        return self

    def __iadd__(self, other: Any) -> _Cotangents:  # type: ignore[misc]
        for index, cotangent in other.found.items():
            self.found[index] = self.found.get(index, 0.0) + cotangent
        vars(self).pop("shares", None)
        return self

    def __mul__(self, slope: Any) -> float:
        return self.shares[slope.index]  # type: ignore[no-any-return]

    @cached_property
    def shares(self) -> list[float]:
        """The gradient of each operand."""
        others = [x for x in self.call.waiting if x.call is not self.call]
        self.call.waiting.clear()
        own, *theirs = _pulled_back([self, *others])
        for each, shares in zip(others, theirs, strict=True):
            each.shares = shares
        return own


def _pulled_back(arrived: list[_Cotangents]) -> list[list[float]]:
    """The gradients of the operands of some hubs of one stack."""
    op, calls = arrived[0].call.op, [x.call for x in arrived]
    cotangents = np.zeros((len(arrived), op.count))
    for row, each in zip(cotangents, arrived, strict=True):
        row[list(each.found)] = list(each.found.values())
    tables = np.array([x.numbers for x in calls]), np.array([x.result_numbers for x in calls]), cotangents
    with unwatched(), np.errstate(all="ignore"):
        return op.pull_back_rows(tables, calls[0].wanted).tolist()  # type: ignore[no-any-return]


def record_call(
    op: ArrayOp, operands: list[Scalar], numbers: np.ndarray, results: np.ndarray
) -> list[Scalar]:
    """The nodes of the results. Each matrix of a stack has its own hub, so the way back skips unused ones."""
    wanted, waiting = op.wanted(operands), list[_Cotangents]()
    if op.matrices <= 1:
        return _results(_hub(op, operands), ForwardPass(op, numbers, results, wanted, waiting))
    one, (given, found) = op.of_one_matrix(), op.by_matrix()
    # All are older than any result, so all have their cotangents before the first goes back.
    hubs = [_hub(one, [operands[k] for k in own]) for own in given.tolist()]
    calls = [
        ForwardPass(one, x, y, wanted, waiting) for x, y in zip(numbers[given], results[found], strict=True)
    ]
    nodes = list(chain.from_iterable(map(_results, hubs, calls)))
    return [nodes[k] for k in np.argsort(found, None).tolist()]


def _hub(op: ArrayOp, operands: list[Scalar]) -> Value:
    return record(op, 0.0, operands, _operand_indices(len(operands)), [], [])


def _results(hub: Value, call: ForwardPass) -> list[Any]:
    nodes = vars(hub)["results"] = []
    for index, result in enumerate(call.result_numbers.tolist()):
        position = Position(math.nan)
        position.call, position.index = call, index
        nodes.append(record(ITEM, result, hub, position, float(index), 0.0))
    return nodes


def results_of(hub: Value) -> list[Value]:
    """The nodes of all a hub's results, in order."""
    return vars(hub)["results"]  # type: ignore[no-any-return]

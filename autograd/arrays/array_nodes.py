"""An operation on arrays as nodes of the scalar graph.

A call makes one *hub*, whose operands are all the items of the arguments, and for each item of the results
a node whose only operand is the hub. On the way back the hub gathers their gradients, the *cotangents*,
and one vector-Jacobian product gives those of its operands.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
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
        return self

    def __iadd__(self, other: Any) -> _Cotangents:  # type: ignore[misc]
        for index, cotangent in other.found.items():
            self.found[index] = self.found.get(index, 0.0) + cotangent
        vars(self).pop("shares", None)
        return self

    def __mul__(self, slope: Any) -> float:
        return self.shares[slope.index]  # type: ignore[no-any-return]

    @cached_property
    def shares(self) -> list[Any]:
        call, cotangents = self.call, np.zeros(self.call.op.count)
        cotangents[list(self.found)] = list(self.found.values())
        with unwatched(), np.errstate(all="ignore"):
            arrays = call.op.unflattened(call.numbers.copy(), call.result_numbers.copy(), cotangents)
            found = call.op.gradients(arrays, call.wanted)
        return np.concatenate([np.asarray(x, float).ravel() for x in found]).tolist()  # type: ignore[no-any-return]


def _record(op: ArrayOp, operands: list[Scalar], numbers: np.ndarray, results: np.ndarray) -> list[Value]:
    hub = record(op, 0.0, operands, _operand_indices(len(operands)), [], [])
    call, nodes = ForwardPass(op, numbers, results, op.wanted(operands)), []
    for index, result in enumerate(results.tolist()):
        position = Position(math.nan)
        position.call, position.index = call, index
        nodes.append(record(ITEM, result, hub, position, float(index), 0.0))
    vars(hub)["results"] = nodes
    return nodes


def record_call(
    op: ArrayOp, operands: list[Scalar], numbers: np.ndarray, results: np.ndarray
) -> list[Scalar]:
    """The nodes of the results. Each matrix of a stack has its own hub, so the way back skips unused ones."""
    if op.matrices <= 1:
        return list(_record(op, operands, numbers, results))
    one, nodes = op.of_one_matrix(), np.empty(len(results), object)
    for own, its_results in zip(*op.by_matrix(), strict=True):
        nodes[its_results] = _record(
            one, [operands[k] for k in own.tolist()], numbers[own], results[its_results]
        )
    return list(nodes)


def results_of(hub: Value) -> list[Value]:
    """The nodes of all a hub's results, in order."""
    return vars(hub)["results"]  # type: ignore[no-any-return]

"""Backpropagation whose results are Values: the gradient as more graph.

That graph can be differentiated again, which gives eager code every order of derivative.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ..arrays.array_nodes import ITEM, results_of
from ..arrays.array_op import ArrayOp
from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.floats import real
from ..engine.functions import compute, pick
from ..engine.graph import (
    as_value,
    is_older,
    links_of,
    nodes,
    number,
    op_of,
    operands_of,
    slopes_of,
)
from ..engine.reductions import dot
from ..engine.value import Scalar, Value

_LINEAR = frozenset((ops.add, ops.sub, ops.neg, ops.identity, ops.picked, ops.taken))  # slopes of 1 or -1


def derivative_nodes(
    results: Sequence[Scalar], variables: list[Value], graph: list[Value], start: float
) -> list[dict[int, Scalar]]:
    """For each result, its derivative by the position of each variable that it depends on.

    `graph` has the nodes behind the results that were made since `start`, operands first.
    """
    pull_back = Pullback(graph, variables)
    if len(results) == 1:
        return [pull_back(results[0], graph)]
    return [pull_back(result, _since(result, start)) for result in results]


def _since(result: Scalar, start: float) -> list[Value]:
    return [node for node in nodes([result], since=start) if not is_older(node, start)]


class Pullback:
    """Differentiates results with respect to `variables`, through `graph` (operands first)."""

    def __init__(self, graph: list[Value], variables: Iterable[Value]) -> None:
        self.positions = {id(x): k for k, x in enumerate(variables)}
        self.active = active = set(self.positions)  # the ids of the nodes that depend on a variable
        for node in filter(op_of, graph):
            a, _, b, _ = links_of(node)
            if (
                not active.isdisjoint(map(id, a + b))
                if type(a) is list
                else id(a) in active or id(b) in active
            ):
                active.add(id(node))

    def __call__(self, result: Scalar, behind: list[Value]) -> dict[int, Scalar]:
        """The derivatives of a result, by the variables' positions. `behind` is its part of the graph."""
        self.gradients: dict[int, Scalar] = {id(result): 1.0}
        # What dots send to a node adds up in another dot: a layer's way back is then a layer too.
        self.products: dict[int, list[tuple[Scalar, Scalar]]] = defaultdict(list)
        found, active, gradients, products = {}, self.active, self.gradients, self.products
        for node in [x for x in reversed(behind) if id(x) in active]:
            op: Any = op_of(node)
            if op is ITEM:  # its hub collects
                continue
            if type(op) is ArrayOp:
                self._through_hub(node, op)
            elif (upstream := self._collect(node) if products else gradients.pop(id(node), None)) is None:
                continue
            elif id(node) in self.positions:
                found[self.positions[id(node)]] = upstream
            elif op in _LINEAR:
                a, da, b, db = links_of(node)
                if id(a) in active:
                    self._send(a, upstream if da > 0 else -upstream)
                if id(b) in active:
                    self._send(b, upstream if db > 0 else -upstream)
            elif op is ops.mul:  # this and a square are most of the rest, and skip the table's formulas
                a, da, b, db = links_of(node)
                if id(a) in active:
                    self._send(a, _times(upstream, b if type(b) is float else _unchanged(b, da)))
                if id(b) in active:
                    self._send(b, _times(upstream, a if type(a) is float else _unchanged(a, db)))
            elif op is ops.power and type((links := links_of(node))[2]) is float and links[2] == 2:
                self._send(links[0], _times(upstream, _unchanged(links[0] * 2.0, links[1])))
            elif op is ops.dot:
                self._through_dot(node, upstream)
            elif op is ops.total:
                for x in operands_of(node):
                    if id(x) in active:
                        self._send(x, upstream)
            else:
                self._through(node, op, upstream)
        return found

    def _send(self, node: Any, amount: Scalar) -> None:
        gradients, key = self.gradients, id(node)
        gradients[key] = gradients[key] + amount if key in gradients else amount

    def _collect(self, node: Value) -> Scalar | None:
        if id(node) in self.products:
            pairs = self.products.pop(id(node))
            self._send(node, _times(*pairs[0]) if len(pairs) == 1 else dot(*zip(*pairs, strict=True)))
        return self.gradients.pop(id(node), None)

    def _through(self, node: Value, op: ops.Op, upstream: Scalar) -> None:
        for x, slope in _slope_nodes(node, self.active):
            share = _times(upstream, slope)
            self._send(x, pick(slope == 0, 0.0, share) if op.flat else share)

    def _through_hub(self, hub: Value, op: ArrayOp) -> None:
        operands, results = operands_of(hub), results_of(hub)
        gradients = list(map(self._collect, results))
        if all(gradient is None for gradient in gradients):
            return
        position: Any = slopes_of(results[0])[0]
        for x, recorded in zip(operands, position.call.numbers.tolist(), strict=True):
            _unchanged(x, recorded)
        cotangents = [0.0 if gradient is None else gradient for gradient in gradients]
        for x, share in zip(operands, op.pull_back(operands, results, cotangents), strict=True):
            if id(x) in self.active and (type(share) is not float or share != 0):
                self._send(x, share)

    def _through_dot(self, node: Value, upstream: Scalar) -> None:
        left, left_slopes, right, right_slopes = links_of(node)
        for side, slopes, other in (left, left_slopes, right), (right, right_slopes, left):
            if not self.active.isdisjoint(map(id, side)):
                for x, recorded, slope in zip(side, slopes, other, strict=True):
                    if id(x) in self.active:
                        self.products[id(x)].append((upstream, _unchanged(slope, recorded)))


class _OnValues:
    """The `m` of a formula that records nodes."""

    where = staticmethod(pick)

    def __getattr__(self, name: str) -> ops.Formula:
        if name not in ops.TABLE:
            raise AttributeError(name)
        return partial(compute, ops.TABLE[name])


_M = _OnValues()


def _times(a: Scalar, b: Scalar) -> Scalar:
    if type(b) is float and abs(b) == 1:
        return a if b > 0 else -a
    if type(a) is float:
        return b if a == 1 else b * a  # Value's own `*` is quicker than its reflection
    return a * b


def _slope_nodes(node: Value, wanted: Container[int]) -> Iterator[tuple[Scalar, Scalar]]:
    """Each operand whose id is wanted, with the node's derivative with respect to it as more graph."""
    op: Any = op_of(node)
    operands = operands_of(node)
    custom = _custom_slopes(op, node) if isinstance(op, CustomOp) else None
    for index, (x, recorded) in enumerate(zip(operands, slopes_of(node), strict=True)):
        if id(x) in wanted:
            yield x, custom[index] if custom else _unchanged(_slope(node, op, index, operands), recorded)


def _slope(node: Value, op: ops.Op, index: int, operands: list[Scalar]) -> Scalar:
    formula: Callable[..., Scalar] = op.partials[index]
    try:
        return formula(_M, node, *operands)
    except ArithmeticError:  # Python's own arithmetic on a constant, such as the 1 / 0 in x / 0
        return formula(_M, node, *map(as_value, operands))


def _custom_slopes(op: CustomOp, node: Value) -> list[Scalar]:
    """The slopes of a custom operation, whose derivative must still say what it said."""
    again = op.slopes([number(x) for x in operands_of(node)])  # Values may round the formula differently
    for slope, recorded in zip(again, slopes_of(node), strict=True):
        _unchanged(real(slope), recorded)
    return op.slope_nodes(operands_of(node))


def _unchanged(slope: Scalar, recorded: float) -> Scalar:
    """Guard against building a derivative from other numbers than the forward pass used."""
    if number(slope) != recorded and recorded == recorded:
        raise RuntimeError(
            "a Value's data, or something that a custom_op reads, changed after it was used in the "
            "function being differentiated. Change it before or after the call"
        )
    return slope

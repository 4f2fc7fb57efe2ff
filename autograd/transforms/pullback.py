"""Backpropagation whose results are Values: the gradient as more graph.

That graph can be differentiated again, which gives every order of derivative, and it can be compiled,
so the compiler needs no calculus.

In a trace both sides of a `where` are in the graph, and the side not taken must contribute nothing,
even if it is NaN. So each gradient carries the condition under which it is *live*, and is replaced
by 0 wherever it meets one that is live more widely.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeAlias

from ..engine import ops
from ..engine.array_op import ITEM, ArrayOp, results_of
from ..engine.custom import CustomOp
from ..engine.floats import real
from ..engine.functions import compute, pick
from ..engine.graph import as_value, number, operands_of, slopes_of
from ..engine.numeric import tracer
from ..engine.reductions import dot
from ..engine.value import Scalar, Value, apply

Live: TypeAlias = Value | None  # a condition's node; None is always
Gradient: TypeAlias = tuple[Scalar, Live]
# Takes a `dot` and its gradient. Returns the side whose gradient it will see to, and the gradient to go on.
Dense: TypeAlias = Callable[[Value, Gradient], tuple[list[Scalar] | None, Gradient]]


class _OnValues:
    """The `m` of a formula that records nodes."""

    def __getattr__(self, name: str) -> ops.Formula:
        return partial(compute, ops.TABLE[name])

    @staticmethod
    def where(condition: Any, a: Scalar, b: Scalar) -> Any:
        return (a if condition else b) if isinstance(condition, bool) else pick(condition, a, b)


def _times(a: Scalar, b: Scalar) -> Scalar:
    if type(b) is float and abs(b) == 1:
        return a if b > 0 else -a
    return b if type(a) is float and a == 1 else a * b


def masked(gradient: Gradient, wider: Live = None) -> Scalar:
    """A gradient that is 0 where it is not live, and so can count as live under the wider condition."""
    amount, live = gradient
    return amount if live is wider or live is None else apply(ops.select, live, amount, 0.0)


class _Conditions:
    """Narrows and widens the conditions under which gradients are live."""

    def __init__(self) -> None:
        self.made: dict[tuple[Live, Live, bool | None], Value] = {}
        self.origin: dict[Live, tuple[Live, Value]] = {}

    def narrow(self, live: Live, condition: Value, side: bool) -> Value:
        key = live, condition, side
        if key not in self.made:
            taken = apply(ops.not_equal if side else ops.equal, condition, 0.0)
            self.made[key] = taken if live is None else apply(ops.both, live, taken)
            self.origin[self.made[key]] = live, condition
        return self.made[key]

    def widen(self, a: Live, b: Live) -> Live:
        if a is b or a is None or b is None:
            return a if a is b else None
        around_a, around_b = self.origin.get(a, (a, a)), self.origin.get(b, (b, b))
        if around_a[0] is b or around_b[0] is a:
            return b if around_a[0] is b else a
        if around_a[0] is around_b[0] and around_a[1] is around_b[1]:  # the two sides of one `where`
            return around_a[0]
        if (a, b, None) not in self.made:
            self.made[a, b, None] = apply(ops.either, a, b)
        return self.made[a, b, None]


class Pullback:
    """Differentiates results with respect to `variables`, through `graph` (operands first)."""

    def __init__(self, graph: list[Value], variables: Iterable[Value]) -> None:
        self.variables = set(variables)
        self.active = set(self.variables)  # the nodes that depend on a variable
        self.steps: list[Value] = []
        for node in graph:
            reached = _passes_gradient(node) and not self.active.isdisjoint(operands_of(node))
            if reached and node not in self.variables:
                self.active.add(node)
                self.steps.append(node)
        self.conditions = _Conditions()

    def __call__(
        self,
        result: Scalar,
        seed: Scalar = 1.0,
        dense: Dense | None = None,
    ) -> dict[Value, Scalar]:
        """`seed` times the derivative of `result`, for each variable that it depends on.

        `dense` is for training, which forms the gradients of a layer's weights itself.
        """
        self.dense = dense
        self.gradients: dict[Value, Gradient] = {result: (seed, None)} if isinstance(result, Value) else {}
        # What dots send to a node adds up in another dot: a layer's way back is then a layer too.
        self.products: dict[Value, dict[Live, list[tuple[Scalar, Scalar]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for node in reversed(self.steps):
            if isinstance(node._op, ArrayOp):
                self._through_hub(node, node._op)
            elif node._op is not ITEM and (gradient := self._collect(node)):
                if node._op is ops.dot:
                    self._through_dot(node, gradient)
                else:
                    self._through(node, *gradient)
        reached = sorted({*self.gradients, *self.products} & self.variables, key=lambda x: x._birth)
        return {x: masked(gradient) for x in reached if (gradient := self._collect(x))}

    def _send(self, node: Value, amount: Scalar, live: Live) -> None:
        if earlier := self.gradients.get(node):
            wider = self.conditions.widen(earlier[1], live)
            amount, live = masked(earlier, wider) + masked((amount, live), wider), wider
        self.gradients[node] = amount, live

    def _collect(self, node: Value) -> Gradient | None:
        for live, pairs in self.products.pop(node, {}).items():
            self._send(node, _times(*pairs[0]) if len(pairs) == 1 else dot(*zip(*pairs, strict=True)), live)
        return self.gradients.pop(node, None)

    def _through(self, node: Value, upstream: Scalar, live: Live) -> None:
        op = node._op
        operands: list[Any] = operands_of(node)
        custom = _custom_slopes(op, node) if isinstance(op, CustomOp) else None
        for index, recorded in enumerate(slopes_of(node)):
            x = operands[index]
            if type(x) is float or x not in self.active:
                continue
            if op is ops.select:
                self._send(x, upstream, self.conditions.narrow(live, operands[0], index == 1))
            elif op is ops.total:
                self._send(x, upstream, live)
            elif custom:
                self._send(x, _times(upstream, custom[index]), live)
            else:
                slope = _unchanged(_slope(node, index, operands), recorded)
                share = _times(upstream, slope)
                self._send(x, _OnValues.where(slope == 0, 0.0, share) if op.flat else share, live)

    def _through_hub(self, hub: Value, op: ArrayOp) -> None:
        operands, results = operands_of(hub), results_of(hub)
        gradients = list(map(self._collect, results))
        if not any(gradients):
            return
        call: Any = results[0]._da.call
        for x, recorded in zip(operands, call.numbers.tolist(), strict=True):
            _unchanged(x, recorded)
        live = reduce(self.conditions.widen, [gradient[1] for gradient in gradients if gradient])
        cotangents = [masked(gradient, live) if gradient else 0.0 for gradient in gradients]
        for x, share in zip(operands, op.pull_back(operands, results, cotangents), strict=True):
            if isinstance(x, Value) and x in self.active and (type(share) is not float or share != 0):
                self._send(x, share, live)

    def _through_dot(self, node: Value, gradient: Gradient) -> None:
        weights, (upstream, live) = self.dense(node, gradient) if self.dense else (None, gradient)
        for side, slopes, other in (node._a, node._da, node._b), (node._b, node._db, node._a):
            if side is weights or self.active.isdisjoint(side):
                continue
            for x, recorded, slope in zip(side, slopes, other, strict=True):
                if type(x) is not float and x in self.active:
                    self.products[x][live].append((upstream, _unchanged(slope, recorded)))


def _passes_gradient(node: Value) -> bool:
    if not node.op:
        return False
    op = node._op
    return (
        bool(op.partials) or op in (ops.dot, ops.total, ops.select, ITEM) or type(op) in (CustomOp, ArrayOp)
    )


def _slope(node: Value, index: int, operands: list[Scalar]) -> Scalar:
    """The derivative of a node with respect to one operand, as more graph."""
    formula: Callable[..., Scalar] = node._op.partials[index]
    try:
        return formula(_OnValues(), node, *operands)
    except ArithmeticError:  # Python's own arithmetic on a constant, such as the 1 / 0 in x / 0
        return formula(_OnValues(), node, *map(as_value, operands))


def _custom_slopes(op: CustomOp, node: Value) -> list[Scalar]:
    """The same for each operand of a custom operation, whose derivative must still say what it said."""
    if not tracer.get():  # on floats, since Values may round the user's formula differently
        again = op.slopes([number(x) for x in operands_of(node)])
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

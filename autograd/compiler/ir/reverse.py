"""The way back through a program: its gradient as more instructions, so later stages know no calculus.

Both sides of a `where` are in a program, and the side not taken must contribute nothing, even if it is
NaN. So a gradient carries the condition under which it is *live*, and becomes 0 where it meets one that
is live more widely.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...arrays.strides import Strides
from ...engine import ops
from ...engine.custom import CustomOp
from ...tracing import TraceError
from . import views
from .instructions import (
    NOWHERE,
    Axes,
    Body,
    Call,
    Cumulative,
    Data,
    Exit,
    Final,
    Fold,
    Gather,
    Instruction,
    Literal,
    Map,
    Paste,
    Product,
    Put,
    Row,
    Run,
    Stack,
    State,
    Sum,
    Take,
    needs,
    reachable,
)
from .liveness import KnownTruths
from .symbols import call, instruction, library, symbol, where
from .views import by_source, gather, joined, mapped, scattered, spread, transposed


class Gradient(NamedTuple):
    """The gradient of each element of a vector. Either part may be one element, which serves for all."""

    amount: Instruction
    live: Instruction | None = None  # None is always
    clean: bool = False  # whether the amount is 0 already where it is not live

    def masked(self) -> Instruction:
        """The amount, with 0 where it is not live."""
        if self.live is None or self.clean:
            return self.amount
        return mapped(ops.select, self.live, self.amount, Literal(0))

    def of(self, elements: np.ndarray | Strides) -> "Gradient":
        """The gradient of some elements."""
        amount, live = (x and (x if x.count == 1 else gather(x, elements)) for x in (self.amount, self.live))
        return Gradient(amount or self.amount, live, self.clean)


class Rules(Protocol):
    """Traces the derivatives that users wrote for their own operations."""

    may_make_nan: bool  # set once a dead 0 may have met a NaN, which eager code would not have

    def slopes(self, op: CustomOp, operands: Sequence[Instruction]) -> list[Instruction]: ...

    def pulled_back(self, x: Call, cotangents: Instruction, wanted: list[bool]) -> list[Instruction]: ...

    def require(self, condition: Instruction) -> None: ...


class _OnSymbols:
    """The `m` of a slope's formula. It keeps the table's operations whole, to be differentiated again."""

    where = staticmethod(partial(where, mapped))

    def __getattr__(self, name: str) -> Any:
        return partial(call, mapped, ops.TABLE.get(name) or library(name))


_M = _OnSymbols()


def differentiable(x: Instruction) -> Sequence[Instruction]:
    """The operands to which an instruction passes its gradient."""
    if type(x) is Map:
        return (
            x.operands[1:]
            if x.op is ops.select
            else x.operands
            if x.op.partials or isinstance(x.op, CustomOp)
            else ()
        )
    if type(x) is State:
        return [*x.operands, x.next, x.final] if x.next else ()  # one still open began outside the function
    if type(x) is Fold and x.op is not ops.total:
        return ()
    return x.operands[:1] if type(x) in (Take, Put) else x.operands


def _times(a: Instruction, b: Instruction) -> Instruction:
    if type(b) is Literal and abs(b.number) == 1:
        return a if b.number > 0 else mapped(ops.neg, a)
    return b if type(a) is Literal and a.number == 1 else mapped(ops.mul, a, b)


def summed(bodies: Iterable[Body], x: Instruction) -> Instruction:
    """The sum over the turns of some nested loops. A product is summed before its elements are rearranged."""
    if type(x) is Gather and len(x.operands) == 1 and type(x.operands[0]) in (Product, Put):
        return gather(summed(bodies, x.operands[0]), x.strides or x.element)
    for body in sorted(bodies, key=lambda body: -body.serial):
        x = Sum(body, x)
    return x


class Sweep:
    """Differentiates the elements of `result` with respect to some variables."""

    def __init__(self, result: Instruction, variables: Sequence[Instruction], rules: Rules) -> None:
        self.result, self.variables, self.rules = result, variables, rules
        self.active = set(variables)  # all that depends on a variable
        oldest = min(x.serial for x in variables)
        behind = reachable(
            [result],
            lambda x: () if x in self.active or (x.serial < oldest and not x.axes) else differentiable(x),
        )
        self.steps: list[Instruction] = []
        while fresh := [self._activate(x) for x in behind if self._wakes(x)]:
            self.steps += fresh
            if State not in map(type, behind):  # only a state depends on what comes after it
                break
        self.steps.sort(key=lambda x: x.serial)
        self.closed = frozenset(x.body for x in self.steps if isinstance(x, Exit))
        if self.closed & result.axes:
            raise TraceError("a derivative for one row cannot be compiled through a mean over the batch")
        self.truths, self.before_products = KnownTruths(), set[Instruction]()
        self.conditions: dict[tuple[Instruction | None, Instruction, bool], Instruction] = {}
        self.sides: dict[Instruction | None, tuple[Instruction | None, Instruction]] = {}

    def _wakes(self, x: Instruction) -> bool:
        return x not in self.active and not self.active.isdisjoint(differentiable(x))

    def _activate(self, x: Instruction) -> Instruction:
        self.active.add(x)
        return x

    def __call__(self, seed: Gradient, elements: np.ndarray | None = None) -> list[Instruction]:
        """The gradient of each variable, given that of the result or of some of its elements."""
        self.whole: dict[Instruction, dict[Axes, Gradient]] = defaultdict(dict)  # by the loops to sum over
        self.parts: dict[Instruction, list[tuple[np.ndarray, Gradient]]] = defaultdict(list)
        self.sliced: dict[Instruction, Gradient] = {}  # what has come through views with strides
        self.around = self.result.axes | seed.amount.axes
        self.runs: dict[Run, Run] = {}
        self.adjoints: dict[Instruction, State] = {}
        start = self.result if elements is None else gather(self.result, elements)
        if type(start) is Gather:
            self._through_view(start, seed)
        else:
            self._send(start, seed, start.axes)
        for x in reversed(self.steps):
            gradient = self._collect(x)
            if type(x) is Final:
                self._open_adjoint(x, gradient)
            elif type(x) is State:
                following = spread(gradient.masked() if gradient else Literal(0), x.count)
                self._send(x.operands[0], Gradient(self.adjoints[x].close(following)), x.axes - {x.body})
            elif gradient and type(x) is Map:
                self._through_map(x, gradient)
            elif gradient:
                self._through(x, gradient)
        found = map(self._collect, self.variables)
        return [
            spread(g.masked() if g else Literal(0), x.count)
            for x, g in zip(self.variables, found, strict=True)
        ]

    # Gradients on their way to an instruction

    def _send(self, x: Instruction, gradient: Gradient, axes: Axes, count: int = 0) -> None:
        """Pass a gradient from an instruction with these axes, which used x for each of `count` elements."""
        if x not in self.active:
            return
        if count > x.count:
            gradient = self._add_up(gradient, Strides.run(count), count)
        crossing = (axes - x.axes) & self.closed if axes else axes
        if crossing and _is_table(gradient.amount):
            gradient, crossing = self._sum(crossing, gradient), frozenset()
        elif crossing and type(x) is Gather and x.count > 1:
            # Add up the uses of a shared element, such as a convolution's bias, before adding up the rows.
            _, first, elements = np.unique(x.which << 32 | x.element, return_index=True, return_inverse=True)
            distinct = Gather(x.operands, x.which[first], x.element[first])
            return self._through_view(
                distinct, self._sum(crossing, self._scatter(len(first), [(elements, gradient)]))
            )
        earlier = self.whole[x].get(crossing)
        self.whole[x][crossing] = self._merge(earlier, gradient) if earlier else gradient

    def _collect(self, x: Instruction) -> Gradient | None:
        found = None
        for crossing, gradient in self.whole.pop(x, {}).items():
            gradient = self._sum(crossing, gradient) if crossing else gradient
            found = self._merge(found, gradient) if found else gradient
        if parts := self.parts.pop(x, None):
            gradient = self._scatter(x.count, parts)
            found = self._merge(found, gradient) if found else gradient
        if sliced := self.sliced.pop(x, None):
            found = self._merge(found, sliced) if found else sliced
        if found and found.live and self.truths.is_everywhere(found.live):
            return Gradient(found.amount)
        return found

    def _add_up(self, gradient: Gradient, order: Strides, length: int) -> Gradient:
        """The sum of each stretch of a length, once the elements are in an order."""
        if order.count == length < views.STRIDED:
            return self._scatter(1, [(np.zeros(length, np.int64), gradient)])

        def add_up(x: Instruction) -> Instruction:
            return Fold(ops.total, gather(x, order), length)

        amount, live, clean = gradient
        if live and live.count > 1:
            return Gradient(add_up(gradient.masked()), add_up(live), True)
        return Gradient(add_up(amount), live, clean)

    def _add_slice(
        self, count: int, found: Gradient | None, strides: Strides, gradient: Gradient
    ) -> Gradient:
        """The gradient of a vector: what was `found` so far, and that of its elements at some strides."""
        kept = [axis for axis, step in enumerate(strides.steps) if step]
        if repeated := [axis for axis, step in enumerate(strides.steps) if not step]:
            order = Strides.permuting(strides.shape, kept + repeated)
            strides = Strides.of(
                strides.start, *([x[k] for k in kept] for x in (strides.shape, strides.steps))
            )
            gradient = self._add_up(gradient, order, order.count // strides.count)
        if not strides.is_distinct or count < views.STRIDED:
            gradient = self._scatter(count, [(strides.positions(), gradient)])
        elif strides.count == count:
            gradient = gradient.of(strides.inverse())
        else:
            before = found or Gradient(Literal(0), Literal(0), True)
            amount = Paste(count, before.masked(), gradient.masked(), strides, adding=bool(found))
            live = before.live and Paste(
                count, before.live, gradient.live or Literal(1), strides, bool(found)
            )
            return Gradient(amount, live, True)
        return self._merge(found, gradient) if found else gradient

    def _sum(self, bodies: Axes, gradient: Gradient) -> Gradient:
        live = gradient.live
        return Gradient(
            summed(bodies, gradient.masked()),
            live and (summed(bodies, live) if live.axes & bodies else live),
            True,
        )

    def _merge(self, a: Gradient, b: Gradient) -> Gradient:
        if a.live is b.live:
            return Gradient(mapped(ops.add, a.amount, b.amount), a.live, a.clean and b.clean)
        return Gradient(mapped(ops.add, a.masked(), b.masked()), self._widen(a.live, b.live), True)

    def _scatter(self, count: int, parts: list[tuple[np.ndarray, Gradient]]) -> Gradient:
        """One gradient for a vector, from those of some of its elements."""
        elements = np.concatenate([own for own, _ in parts])

        def add_up(amounts: Iterable[Instruction]) -> Instruction:
            spreads = [spread(x, len(own)) for x, (own, _) in zip(amounts, parts, strict=True)]
            return scattered(count, elements, joined(spreads))

        gradients = [gradient for _, gradient in parts]
        live, reached = gradients[0].live, np.bincount(elements, minlength=count) > 0
        if all(g.live is live for g in gradients) and (live is None or live.count == 1):
            clean = live is None or all(g.clean for g in gradients)
            if not reached.all():
                live = Data(reached) if live is None else mapped(ops.both, live, Data(reached))
            return Gradient(add_up(g.amount for g in gradients), live, clean)
        always = np.zeros(count, bool)
        for own, gradient in parts:
            always[own] |= gradient.live is None
        live = None if always.all() else add_up(g.live or Literal(1) for g in gradients)
        return Gradient(add_up(g.masked() for g in gradients), live, True)

    def _narrow(self, live: Instruction | None, condition: Instruction, side: bool) -> Instruction:
        if (key := (live, condition, side)) not in self.conditions:
            taken = mapped(ops.not_equal if side else ops.equal, condition, Literal(0))
            self.conditions[key] = taken if live is None else mapped(ops.both, live, taken)
            self.sides[self.conditions[key]] = live, condition
        return self.conditions[key]

    def _widen(self, a: Instruction | None, b: Instruction | None) -> Instruction | None:
        if a is None or b is None:
            return None
        around_a, around_b = self.sides.get(a, (a, a)), self.sides.get(b, (b, b))
        if around_a[0] is b or around_b[0] is a:
            return b if around_a[0] is b else a
        return (
            around_a[0] if around_a == around_b else mapped(ops.either, a, b)
        )  # the two sides of one `where`

    # The rule for each kind of instruction

    def _through_map(self, x: Map, gradient: Gradient) -> None:
        op, operands, (upstream, live, clean) = x.op, x.operands, gradient
        own = self.rules.slopes(op, operands) if isinstance(op, CustomOp) else None
        symbols = [symbol(mapped, each) for each in (x, *operands)]
        for index, operand in enumerate(operands):
            if operand not in self.active or (op is ops.select and index == 0):
                continue
            if op is ops.select:
                share = Gradient(upstream, self._narrow(live, self._aligned(operands[0]), index == 1))
            else:
                slope = self._aligned(own[index] if own else instruction(op.partials[index](_M, *symbols)))
                amount = _times(upstream, slope)
                if op.flat:
                    amount = mapped(ops.select, mapped(ops.equal, slope, Literal(0)), Literal(0), amount)
                share = Gradient(amount, live, clean and _is_finite(slope))
            self._send(operand, share, x.axes, x.count)

    def _aligned(self, x: Instruction) -> Instruction:
        """The elements of a slope or a condition that the gradient has: here, all."""
        return x

    def _through_view(self, x: Gather, gradient: Gradient) -> None:
        if x.strides and x.operands[0] in self.active:
            (source,) = x.operands
            if (x.axes - source.axes) & self.closed:
                return self._send(source, self._add_slice(source.count, None, x.strides, gradient), x.axes)
            found = self.sliced.get(source) or self.whole[source].pop(NOWHERE, None)
            self.sliced[source] = self._add_slice(source.count, found, x.strides, gradient)
            return None
        for k, positions in by_source(x.which) if len(x.operands) > 1 else [(0, None)]:
            if (source := x.operands[k]) not in self.active:
                continue
            elements, share = (
                (x.element, gradient) if positions is None else (x.element[positions], gradient.of(positions))
            )
            if source.count == len(elements) == 1:
                self._send(source, share, x.axes)
            elif (x.axes - source.axes) & self.closed:
                self._send(source, self._scatter(source.count, [(elements, share)]), x.axes)
            else:
                self.parts[source].append((elements, share))

    def _through(self, x: Instruction, gradient: Gradient) -> None:
        first, axes = x.operands[0], x.axes
        if type(x) is Gather:
            self._through_view(x, gradient)
        elif type(x) is Product:
            self._through_product(x, gradient)
        elif type(x) is Paste:
            self._through_paste(x, gradient)
        elif type(x) is Fold and x.length:
            self._send(first, gradient.of(Strides.of(0, (x.count, x.length), (1, 0))), axes)
        elif type(x) is Fold:
            self._send(first, gradient.of(np.repeat(np.arange(x.count), np.diff(x.bounds))), axes)
        elif type(x) is Sum:
            self._send(first, gradient, axes | {x.body})
        elif type(x) is Call:
            self.rules.may_make_nan |= gradient.live is not None
            wanted = [operand in self.active for operand in x.operands]
            amounts = self.rules.pulled_back(x, spread(gradient.masked(), x.count), wanted)
            for operand, amount in zip(x.operands, amounts, strict=True):
                self._send(operand, Gradient(amount), axes)
        else:  # these only move or add numbers, so gradients and their conditions move the other way
            move: Any
            if type(x) is Row:
                move, axes = partial(Stack, x.body), axes - {x.body}
            elif type(x) is Stack:
                move, axes = partial(Row, x.body, around=axes), axes | {x.body}
            elif type(x) is Cumulative:
                move = partial(Cumulative, length=x.length, backward=not x.backward)
            elif type(x) is Take:
                move = partial(Put, first.count, indices=x.operands[1])
            else:
                move = partial(Take, indices=x.operands[1], width=first.count // x.operands[1].count)
            live = gradient.live
            self.rules.may_make_nan |= type(x) is Take  # the rows that nobody took get a dead 0
            self._send(
                first,
                Gradient(
                    move(spread(gradient.masked(), x.count)), live and move(spread(live, x.count)), True
                ),
                axes,
            )

    def _through_paste(self, x: Paste, gradient: Gradient) -> None:
        base, piece = x.operands
        self._send(piece, gradient.of(x.strides), x.axes, x.strides.count)
        if not x.adding:
            amount, live = (
                Paste(x.count, each, Literal(0), x.strides)
                for each in (gradient.masked(), gradient.live or Literal(1))
            )
            gradient = Gradient(amount, live, True)
        self._send(base, gradient, x.axes, x.count)

    def _through_product(self, x: Product, gradient: Gradient) -> None:
        # A condition on the row alone may be keeping a layer from NaN inputs, so it goes on. Any other, such
        # as a loss's own, stops here, which spares the earlier layers their masks.
        live = gradient.live
        if live and (live.count > 1 or self._follows_a_product(live)):
            live, self.rules.may_make_nan = None, True
        left, right = x.operands
        batch, upstream = x.batch, spread(gradient.masked(), x.count)
        height = left.count // x.depth // batch
        for side, other, own in (left, right, upstream), (right, left, transposed(upstream, height, batch)):
            if side not in self.active:
                continue
            if live:
                other = spread(mapped(ops.select, live, other, Literal(0)), other.count)
            width = other.count // x.depth // batch
            columns = transposed(other, width, batch)
            if (
                type(side) is Gather
                and side.count > x.depth > 1
                and side.position(x.depth) - side.position(0) == 1
            ):
                amount = transposed(
                    Product(columns, own, width, batch), x.depth, batch
                )  # it lies column by column
            else:
                amount = Product(own, columns, width, batch)
            self._send(side, Gradient(amount, live, True), x.axes)

    def _follows_a_product(self, condition: Instruction) -> bool:
        known = self.before_products
        behind = reachable([condition], lambda x: () if x in known or type(x) is Product else needs(x))
        if Product in map(type, behind):
            return True
        known.update(behind)
        return False

    def _open_adjoint(self, x: Final, gradient: Gradient | None) -> None:
        """A state's gradient is a state too, which runs through the turns the other way."""
        state = x.operands[0]
        assert isinstance(state, State) and state.next
        run = self.runs.setdefault(state.run, Run(x.body, not state.run.backward))
        initial = spread(gradient.masked() if gradient else Literal(0), x.count)
        self.adjoints[state] = adjoint = State(run, initial, state.axes | self.around)
        self.rules.may_make_nan = True
        self._send(state.next, Gradient(adjoint), state.axes)


def _is_finite(x: Instruction) -> bool:
    """Whether a slope is a constant, or one's reciprocal, that keeps a gradient of 0 at 0."""
    if type(x) is Map and x.op is ops.div and type(x.operands[0]) is Literal:
        return type(divisor := x.operands[1]) is Data and bool((abs(divisor.numbers) > 1e-300).all())
    return type(x) is Literal or (type(x) is Data and x.count == 1 and math.isfinite(x.numbers[0]))


def _is_table(x: Instruction) -> bool:
    """Whether a gradient is as large as its weights, and so must be summed as it is made."""
    return type(x.operands[0] if type(x) is Gather and len(x.operands) == 1 else x) in (Product, Put)

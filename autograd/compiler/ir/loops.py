"""Turns the nodes that enter and leave a loop into its rows, states and results."""

from itertools import groupby
from typing import Any

from ...arrays.traced.nodes import Hub, is_whole
from ...engine import ops
from ...engine.value import Scalar
from ...tracing import TraceError
from ..trace.deferred import Across, Enter, Lapses, Leave, Loop, RowOf
from .arrays import ArrayLowering
from .groups import SHORT
from .instructions import NOWHERE, Axes, Body, Instruction, Literal, Row, Run, Stack, State, Sum
from .views import mapped


class LoopLowering(ArrayLowering):
    """Knows the body of each loop of a trace. With `rows`, the trace's inputs are a row of that loop."""

    def __init__(self, rows: Body | None) -> None:
        super().__init__()
        self.rows = rows
        self.around: Axes = rows.around | {rows} if rows else NOWHERE
        self.bodies: dict[Loop, Body] = {}
        self.states: dict[Loop, list[State]] = {}

    def of_a_loop(self, op: Hub, operands: list[Any]) -> list[Instruction]:
        """The instructions whose elements, end to end, are the numbers of one of a loop's hubs."""
        if type(op) is Across:
            if not self.rows:
                raise TraceError("a mean over the batch cannot be compiled here")
            return [Sum(self.rows, self.flat(operands))]
        assert isinstance(op, (Enter, RowOf, Leave, Lapses))
        body = self._body(op.loop)
        if type(op) is Lapses:
            return [Sum(body, mapped(ops.equal, self.vector(operands[1:]), Literal(0)))]
        around = frozenset(map(self._body, op.loop.around))
        if type(op) is RowOf:  # only a batch's rows are ever summed over
            batch = self.around if self.rows and self.rows.batches else NOWHERE
            return [Row(body, self.whole(operands[0]), around | batch)]
        if type(op) is Enter:
            around, run = self.around | around, Run(body)
            self.states[op.loop] = states = [State(run, x, around) for x in self._carried(op.loop, operands)]
            body.going = states[-1] if op.loop.turns is None else None
            return list(states)
        carried = op.loop.states
        following, outputs = operands[1 : carried + 1], operands[carried + bool(carried) :]
        vectors = self._carried(op.loop, following)
        results: list[Instruction] = list(map(State.close, self.states.get(op.loop, []), vectors))
        if op.loop.summed:
            results += [Sum(body, terms) for terms in self._apart(outputs)]
        elif outputs:
            results.append(Stack(body, self.flat(outputs)))
        return results or [Literal(0)]

    def _carried(self, loop: Loop, pieces: list[Scalar]) -> list[Instruction]:
        """A loop's state as vectors. The condition of a while loop is one of its own."""
        return (
            self._apart(pieces)
            if loop.turns is not None
            else [*self._apart(pieces[:-1]), self.single(pieces[-1])]
        )

    def _apart(self, pieces: list[Scalar]) -> list[Instruction]:
        """Many scalars are one vector, and few are apart so that they can stay in registers."""
        runs = [(wholes, list(run)) for wholes, run in groupby(pieces, is_whole)]
        return [
            x
            for wholes, run in runs
            for x in (map(self.piece, run) if wholes or len(run) < SHORT else [self.vector(run)])
        ]

    def _body(self, loop: Loop) -> Body:
        for each in (*loop.around, loop):  # a body must be younger than those around it
            if each not in self.bodies:
                self.bodies[each] = Body(each.turns)
        return self.bodies[loop]

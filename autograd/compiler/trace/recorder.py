"""A trace that leaves loops, lookups and derivatives to the compiler."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...arrays.stand_in import StandIn
from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import now, number
from ...engine.value import Scalar, Value, apply, operand
from ...tracing import Trace
from .deferred import (
    Across,
    Derivative,
    Enter,
    Lapses,
    Leave,
    Lookup,
    Loop,
    Opaque,
    RowOf,
    Table,
    hub,
    items,
    stand_in,
)


class Recorder(Trace):
    """Records a run for the compiler. Loops, lookups and derivatives give placeholders."""

    def __init__(self, may_branch: bool) -> None:
        super().__init__(may_branch)
        self.checks: list[Value] = []  # conditions that only eager code can explain the failure of
        self.loops: list[Value] = []  # the hub that ends each
        self.open: tuple[Loop, ...] = ()
        self.placeholders_since = math.inf
        # A while loop ends once this fails: the run has left the path on which it was known to end.
        self.sound: Scalar = 1.0
        self.tables: dict[Any, tuple[Value, Lookup, np.ndarray]] = {}
        # An early node behind all that uses a large argument, so that no derivative passes for a constant.
        self.arguments: dict[int, Value] = {}

    def _hub(self, op: ops.Op, operands: Sequence[Scalar]) -> Value:
        self.placeholders_since = min(self.placeholders_since, now())
        self.spend(len(operands))
        return hub(op, operands)

    def _rely_on(self, condition: Value) -> None:
        self.sound = apply(ops.both, self.sound, condition)

    def branch(self, condition: Value) -> None:
        super().branch(condition)
        self._rely_on(self.guards[-1])

    def check(self, condition: Value) -> bool:
        self._rely_on(condition)
        self.checks.append(condition)
        return self.placeholders_since < math.inf or bool(number(condition))

    @contextmanager
    def _inside(self, loop: Loop) -> Iterator[None]:
        before = self.open, self.sound, len(self.checks), len(self.loops)
        self.open = (*self.open, loop)
        try:
            yield
        except BaseException:  # the loop will not be in the program, though the function may go on
            del self.checks[before[2] :], self.loops[before[3] :]
            raise
        finally:
            self.open, self.sound = before[:2]

    def loop(
        self,
        turn: Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]],
        state: list[Value],
        rows: Sequence[np.ndarray] = (),
        count: int = 0,
        condition: Callable[[list[Any]], Any] | None = None,
        summed: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        def going(state: list[Any]) -> list[Scalar]:
            return [apply(ops.both, operand(condition(state)), self.sound)] if condition else []

        initial = [*state, *going(state)]
        loop = Loop(None if condition else count, self.open, len(initial), summed)
        tables = [(self._table(array), array.size // count) for array in rows if array.size]
        with self._inside(loop):
            entry = [self._hub(Enter(loop=loop), initial)] if initial else []
            before = items(entry[0], len(initial)) if initial else []
            if condition:
                self._rely_on(before.pop())
            row = [x for table, width in tables for x in items(self._hub(RowOf(loop=loop), [table]), width)]
            assumed = self.sound
            after, outputs = turn(before, row)
            end = self._hub(Leave(loop=loop), [*entry, *after, *going(after), *outputs])
            needed = self.sound
        if needed is not assumed:  # the loop's results are right only if this held on every turn
            self._rely_on(apply(ops.equal, items(self._hub(Lapses(loop=loop), [end, needed]), 1)[0], 0.0))
        self.loops.append(end)
        results = items(end, len(initial) + len(outputs) * (1 if summed else count))
        return results[: len(state)], results[len(initial) :]

    def _table(self, array: np.ndarray) -> Value:
        if isinstance(array, StandIn):
            members = array.members()
            table = Table(data=array.numbers[members], argument=(array.position, members))
            return self._hub(table, [self.arguments[array.position]])
        if array.dtype != object:
            return self._hub(Table(data=array.astype(float).ravel()), [])
        flat = array.ravel().tolist()
        return self._hub(Table(), [x if isinstance(x, Value) else operand(x) for x in flat])

    def lookup(self, table: np.ndarray, index: Value) -> list[Any]:
        length, width = table.shape
        items_of = table.members() if isinstance(table, StandIn) else table
        key = (
            table.shape,
            table.dtype,
            getattr(table, "position", None),
            items_of.tobytes(),
        )  # or their addresses
        if key not in self.tables:
            self.tables[key] = self._table(table), Lookup(width=width), table
        whole, op, *_ = self.tables[key]
        found = self._hub(op, [whole, index])
        inside = (index >= -length) & (index < length)
        self.check(apply(ops.both, operand(inside), apply(ops.equal, apply(ops.trunc, index), index)))
        return items(found, width)

    def several(self, op: ops.Op, operands: list[Scalar], count: int) -> list[Value]:
        if isinstance(op, CustomOp):
            results = [self._hub(op, operands)]
        else:
            results = items(self._hub(Opaque(op=op, count=count), operands), count)
        if results:  # an error leaves NaN, and eager code raises it even if the result is not used
            self.check(apply(ops.equal, results[0], results[0]))
        return results

    def derivatives(self, results: list[Scalar], variables: list[Value], start: float) -> list[Value]:
        self.spend(len(results) * len(variables))
        op = Derivative(results=len(results), start=start)
        return items(self._hub(op, [*results, *variables]), len(results) * len(variables))

    def stand_in(self, position: int, numbers: np.ndarray) -> StandIn:
        """An array that stands for a large argument."""
        self.arguments[position] = self._hub(Table(data=np.zeros(1)), [])
        return StandIn.of(position, numbers, self._hub(stand_in, []))

    def across(self, xs: list[Scalar]) -> list[Value]:
        """The sum of each scalar over all the rows that are run together."""
        return items(self._hub(Across(), xs), len(xs))

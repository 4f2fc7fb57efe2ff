"""A trace that leaves loops, lookups and derivatives to the compiler."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...arrays.array_op import ArrayOp
from ...arrays.traced.nodes import cut, items, width
from ...engine import ops
from ...engine.graph import number
from ...engine.value import Scalar, Value, apply, operand
from ...tracing import line_of, refusal
from .arrays import ArrayTrace
from .deferred import Across, Derivative, Enter, Lapses, Leave, Lookup, Loop, Opaque, RowOf


class Recorder(ArrayTrace):
    """Records a run for the compiler. Loops, lookups and derivatives give placeholders."""

    def __init__(self, may_branch: bool) -> None:
        super().__init__(may_branch)
        self.checks: list[Value] = []  # conditions that only eager code can explain the failure of
        self.loops: list[Value] = []  # the hub that ends each
        self.open: tuple[Loop, ...] = ()
        # A while loop ends once this fails: the run has left the path on which it was known to end.
        self.sound: Scalar = 1.0
        self._lookups: dict[int, Lookup] = {}  # by width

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
        except BaseException as error:  # the loop will not be in the program, though the function may go on
            del self.checks[before[2] :], self.loops[before[3] :]
            if type(error) is IndexError and "integer" in str(error):  # NumPy's, which hides ours
                self.error = refusal(
                    line_of(error),
                    "indexes a plain array with a Value that changes from turn to turn of a loop",
                    "Write take(array, k) for array[k]",
                )
                raise self.error from None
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

        initial, widths = [*state, *going(state)], list(map(width, state))
        loop = Loop(None if condition else count, self.open, len(initial), summed)
        tables = [(self.table(array), array.size // count) for array in rows if array.size]
        with self._inside(loop):
            entry = [self.hub(Enter(loop=loop), initial)] if initial else []
            before = cut(entry[0], map(width, initial)) if initial else []
            if condition:
                self._rely_on(before.pop())
            row = [x for table, length in tables for x in cut(self.hub(RowOf(loop=loop), [table]), [length])]
            assumed = self.sound
            after, outputs = turn(before, row)
            after = self.recut(after, widths)
            end = self.hub(Leave(loop=loop), [*entry, *after, *going(after), *outputs])
            needed = self.sound
        if needed is not assumed:  # the loop's results are right only if this held on every turn
            self._rely_on(apply(ops.equal, items(self.hub(Lapses(loop=loop), [end, needed]), [0])[0], 0.0))
        self.loops.append(end)
        sizes = list(map(width, outputs))
        if not summed:
            self.check_array((count, sum(sizes)))
        results = cut(end, [*map(width, initial), *(sizes if summed else [count * sum(sizes)])])
        return results[: len(state)], results[len(initial) :]

    def lookup(self, table: np.ndarray, index: Value) -> list[Any]:
        length, count = table.shape
        found = self.hub(self._lookups.setdefault(count, Lookup(width=count)), [self.table(table), index])
        inside = (index >= -length) & (index < length)
        self.check(apply(ops.both, operand(inside), apply(ops.equal, apply(ops.trunc, index), index)))
        return items(found, range(count))

    def several(self, op: ops.Op, operands: list[Scalar], count: int) -> list[Value]:
        if isinstance(op, ArrayOp):
            node = self.hub(Opaque(op=op, count=count), operands)
            results, first = cut(node, map(math.prod, op.result_shapes)), items(node, range(min(count, 1)))
        else:
            results = first = [self.hub(op, operands)]
        for x in first:  # an error leaves NaN, and eager code raises it even if the result is not used
            self.check(apply(ops.equal, x, x))
        return results

    def numbers(self, piece: Scalar) -> np.ndarray:
        """A piece's numbers, as a flat array. Only a subclass can make them true."""
        return np.ones(width(piece))

    def derivatives(self, results: list[Scalar], variables: list[Value], start: float) -> list[Value]:
        rows, widths = sum(map(width, results)), list(map(width, variables))
        self.check_array((rows, sum(widths)))
        found = self.hub(Derivative(results=len(results), start=start), [*results, *variables])
        return cut(found, widths if rows == 1 else [rows * sum(widths)])

    def across(self, xs: list[Scalar]) -> list[Value]:
        """The sum of each scalar over all the rows that are run together."""
        return items(self.hub(Across(), xs), range(len(xs)))

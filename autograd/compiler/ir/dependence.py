"""Which variables each element of a result may depend on: the pattern of a Jacobian's zeros.

Each instruction gets an array of sets. Its last axis is the elements, and the others are the turns of the
loops that the instruction lies in. Such an axis has length 1 where one set stands for every turn.
"""

import math
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np

from ...engine.custom import CustomOp
from ...engine.floats import value_of
from ...tracing import TraceError
from .instructions import (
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
    reachable,
)
from .reverse import Sweep, differentiable
from .variable_sets import VariableSets
from .views import by_source, picked

_LONGEST_DELAY = 32  # turns. A state that reelements further back is taken to reelement everything
_MOST_ENTRIES = 2**27  # in all the sets of one instruction


def dependence(sweep: Sweep, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each derivative that may not be 0, row by row.

    Turns are told apart for as long as that takes no more than `most` sets for one instruction.
    """
    found = _Dependence(sweep, most).of_result()
    if (count := found.entries) > _MOST_ENTRIES:
        raise TraceError(
            f"this derivative has {count:,} entries that may not be 0, too many to compile. "
            "Take its product with a vector, by jvp or vjp"
        )
    return found.pairs()


class _Dependence:
    def __init__(self, sweep: Sweep, most: int) -> None:
        self.sweep, self.most = sweep, most
        self.axis: dict[Body, int] = {}  # loops that lie in one another have different ones
        nests = {x.axes for x in sweep.steps}
        for body in sorted(sweep.closed, key=lambda body: body.serial):
            around = [self.axis[x] for nest in nests if body in nest for x in nest if x in self.axis]
            self.axis[body] = max(around, default=-1) + 1
        self.once = (1,) * (max(self.axis.values(), default=-1) + 1)
        self.turn_axes = tuple(range(len(self.once)))
        self.sets: dict[Instruction, VariableSets] = {}
        self.width = 0
        for x in sweep.variables:
            self.sets[x] = VariableSets.single(self.width + np.arange(x.count).reshape(*self.once, -1))
            self.width += x.count
        self.reelementing: dict[State, np.ndarray] = {}  # which elements of a state never forget

    def of_result(self) -> VariableSets:
        """Go through the steps, and round each loop until its states stay the same or its turns are up."""
        steps, rounds = self.sweep.steps, Counter[Run]()
        states: dict[Run, list[State]] = {}
        start, end = dict[Run, int](), dict[Run, int]()
        for k, x in enumerate(steps):
            if type(x) is State:
                states.setdefault(x.run, []).append(x)
                start.setdefault(x.run, k)
            elif type(x) is Final:
                end[x.operands[0].run] = k  # type: ignore[attr-defined]
        ending, k = {k: run for run, k in end.items()}, 0
        while k < len(steps):
            if type(x := steps[k]) is not State:
                self.sets[x] = self._through(x)
            elif not rounds[x.run]:
                self.sets[x], self.reelementing[x] = self._of(x.operands[0]), np.zeros(x.count, bool)
            if run := ending.get(k):
                rounds[run] += 1
                if rounds[run] != run.body.turns and self._advance(states[run], rounds[run]):
                    k = start[run]
                    continue
                rounds[run] = 0  # a loop around this one may start it afresh
            k += 1
        return self._of(self.sweep.result).merged(self.turn_axes)

    def _of(self, x: Instruction) -> VariableSets:
        return self.sets.get(x) or VariableSets.empty((*self.once, x.count))

    def _turns(self, body: Body) -> int:
        """The length of a loop's axis, or 0 if its turns cannot be told apart."""
        return body.turns or 0 if body in self.axis and not body.batches else 0

    def _within_means(self, operands: list[VariableSets], count: int) -> list[VariableSets]:
        """The operands of `count` elements, with their turns merged if the result would be too large."""
        turns = math.prod(np.broadcast_shapes(*(x.shape[:-1] for x in operands)))
        if turns > 1 and (turns * count > self.most or self._is_too_full(operands, turns * count)):
            return [x.merged(self.turn_axes) for x in operands]
        return operands

    def _is_too_full(self, operands: list[VariableSets], count: int) -> bool:
        """Whether `count` sets that are each as full as an operand's would take too much room."""
        return count * self.width > _MOST_ENTRIES and any(
            count * x.fullness > _MOST_ENTRIES for x in operands
        )

    # Loops

    def _advance(self, states: list[State], rounds: int) -> bool:
        """Give each state what the turn before has left it. Says whether that changed any."""
        patient = rounds <= min(_LONGEST_DELAY, sum(x.count for x in states))
        found = {x: self._advanced(x, patient) for x in states}
        changed = any(sets.differs(self.sets[x]).any() for x, sets in found.items())
        self.sets.update(found.items())
        return changed

    def _advanced(self, x: State, patient: bool) -> VariableSets:
        assert x.next
        axis, operands = self.axis[x.body], [self.sets[x], self._of(x.operands[0]), self._of(x.next)]
        before, initial, following = self._within_means(operands, x.count)
        if following.shape[axis] == 1:
            return before.merged(axis).union(following)

        def delayed(following: np.ndarray, initial: np.ndarray) -> np.ndarray:
            following, initial = np.broadcast_arrays(following, initial)
            late, first = np.roll(following, -1 if x.run.backward else 1, axis), -x.run.backward
            late.swapaxes(0, axis)[first] = initial.swapaxes(0, axis)[first]
            return late

        found = following.moved(delayed, initial)
        reelementing = self.reelementing[x]
        if not patient:
            reelementing |= found.differs(before).any(self.turn_axes)
        if not reelementing.any():
            return found
        if found.first.size * self.width > _MOST_ENTRIES:
            return found.union(before).merged(axis)
        in_time = partial(np.flip, axis=axis if x.run.backward else ())
        so_far = found.union(before).moved(in_time).accumulated(axis).moved(in_time)
        return VariableSets(*(np.where(reelementing, a, b) for a, b in zip(so_far, found, strict=True)))

    def _row(self, x: Row, table: np.ndarray) -> np.ndarray:
        """A table with its rows along their loop's axis."""
        axis = self.axis[x.body]
        return table.reshape(*table.shape[:-1], -1, x.count).swapaxes(axis, -2)[..., 0, :]

    def _stacked(self, x: Stack, rows: np.ndarray) -> np.ndarray:
        """The reverse of `_row`."""
        rows = rows[..., None, :].swapaxes(self.axis[x.body], -2)
        shape = rows.shape[:-2]
        return np.broadcast_to(rows, (*shape, x.body.turns or 0, rows.shape[-1])).reshape(*shape, x.count)

    # The rule for each kind of instruction

    def _through(self, x: Instruction) -> VariableSets:
        elements = np.arange(x.count)
        if type(x) is Final:
            (state,) = x.operands
            assert isinstance(state, State) and state.next
            following, axis = self._of(state.next), self.axis[x.body]
            if not self._turns(x.body):  # there may be none
                return following.union(self.sets[state])
            return following.moved(lambda sets: sets.take([state.run.backward - 1], axis))
        operands = list(map(self._of, differentiable(x)))
        if not isinstance(x, (Exit, Put)):  # these gather all turns into one
            operands = self._within_means(operands, x.count)
        first, *others = operands
        if type(x) is Map:
            if self._is_too_full(operands, x.count):  # all can then share one set
                operands = [each.merged(-1) for each in operands]
            union = reduce(VariableSets.union, [each for each in operands if each.bits.any()] or [first])
            return union if union.shape[-1] == x.count else union.at(elements * 0)
        if type(x) is Gather or type(x) is Paste:
            found = first.moved(partial(_viewed, x), *others)
            return found.union(first) if type(x) is Paste and x.adding else found
        if type(x) is Fold:
            return first.folded(x.bounds)
        if type(x) is Cumulative:
            order = elements[:: -1 if x.backward else 1]
            stretches = first.at(order.reshape(-1, x.length)).accumulated(-1)
            return stretches.moved(lambda sets: sets.reshape(first.shape)).at(order)
        if type(x) is Product:
            left, right = (each.by_rows(x.depth) for each in operands)
            width, each = right.shape[-1] // x.batch, x.count // x.batch
            return left.at(elements // width).union(right.at(elements // each * width + elements % width))
        if type(x) is Sum:
            return first.merged(self.axis[x.body])
        if type(x) is Stack:
            return first.moved(partial(self._stacked, x))
        if type(x) is Row and self._turns(x.body) and first.first.size <= self.most:
            return first.moved(partial(self._row, x))
        if type(x) in (Take, Put) and (places := self._places(x)) is not None:
            if type(x) is Take:
                return first.moved(lambda table: np.take_along_axis(table, places, -1))
            return first.added_at(places, x.count).moved(lambda table: table.reshape(*self.once, -1))
        if type(x) is Row or type(x) is Take:  # any row of the table
            width = x.width if type(x) is Take else x.count
            rows = first.moved(lambda table: table.reshape(*table.shape[:-1], -1, width)).merged(-2)
            return rows.moved(lambda table: table[..., 0, elements % width])
        if type(x) is Call and (count := x.op.matrices) > 1:
            stacks = [each.by_rows(each.shape[-1] // count) for each in operands if each.shape[-1] >= count]
            results = x.op.by_matrix()[1]
            return reduce(VariableSets.union, stacks).at(np.argsort(results, None) // results.shape[1])
        return reduce(VariableSets.union, [each.merged(-1) for each in operands]).at(elements * 0)

    def _places(self, x: Instruction) -> np.ndarray | None:
        """The elements of the table that a lookup reads, or its reverse writes, if constants fix them."""
        moved, indices = x if type(x) is Take else x.operands[0], x.operands[1]
        if (numbers := self._constant(indices)) is None:
            return None
        places = _looked_up(
            numbers, moved.count // indices.count, x.operands[0].count if x is moved else x.count
        )
        return places if places.size <= self.most else None

    def _constant(self, root: Instruction) -> np.ndarray | None:
        """An instruction's numbers on each turn, unless they can change from call to call."""
        known: dict[Instruction, Any] = {}
        if not all(map(self._is_constant, program := reachable([root]))):
            return None
        for x in program:
            operands = [known[each] for each in x.operands]
            if type(x) is Data or type(x) is Literal:
                known[x] = np.reshape(x.numbers if type(x) is Data else x.number, (*self.once, -1))  # type: ignore[union-attr]
            elif type(x) is Row:
                known[x] = self._row(x, *operands)
            elif type(x) is Gather:
                known[x] = _viewed(x, *operands)
            elif type(x) is Take:
                places = _looked_up(operands[1], x.width, x.operands[0].count)
                known[x] = np.take_along_axis(operands[0], places, -1)
            elif type(x) is Map:
                numbers = np.vectorize(lambda op, *xs: value_of(op, xs), [float])(x.op, *operands)
                known[x] = np.broadcast_to(numbers, (*numbers.shape[:-1], x.count))
        return known[root]  # type: ignore[no-any-return]

    def _is_constant(self, x: Instruction) -> bool:
        """Whether its numbers follow from its operands' at a fair cost."""
        if math.prod(map(self._turns, x.axes)) * x.count > self.most:
            return False
        if type(x) is Row:
            return bool(x.operands and self._turns(x.body))
        return not isinstance(x.op, CustomOp) if type(x) is Map else type(x) in (Data, Literal, Gather, Take)


def _viewed(x: Gather | Paste, *operands: np.ndarray) -> np.ndarray:
    """The items that a view picks, along the last axis."""
    which, element = picked(x)
    turns = np.broadcast_shapes(*(each.shape[:-1] for each in operands))
    found = np.empty((*turns, x.count), operands[0].dtype)
    for k, own in by_source(which):
        found[..., own] = operands[k][..., element[own]]
    return found


def _looked_up(indices: np.ndarray, width: int, size: int) -> np.ndarray:
    """The places of some rows in a table. For an index that is out of range, eager code raises."""
    rows = np.nan_to_num(indices).clip(-size, size).astype(np.int64) % (size // width)
    return (rows[..., None] * width + np.arange(width)).reshape(*rows.shape[:-1], -1)  # type: ignore[no-any-return]

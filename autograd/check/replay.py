"""Runs a tape on arrays, so that one pass stands for thousands of calls of f with one input moved in each.

Every array has a row for each step size and a column for each moved input. In one more column, the last,
nothing moves.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array_nodes import ITEM
from ..arrays.array_op import ArrayOp
from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.floats import IEEE, QUICK, Functions
from .tape import ReplayStep, ReplayTape, evaluate, evaluate_hub

MEMORY = 4_000_000  # the floats that a pass may hold at once


def _item_by_item(function: Callable[..., float], *operands: Any) -> np.ndarray:
    """A function of floats on arrays. Most items are as in the last column, and share its result."""
    arrays = np.broadcast_arrays(*operands)
    results = np.full(arrays[0].shape, function(*(x.item(-1) for x in arrays)))
    moved = reduce(np.logical_or, (x != x.item(-1) for x in arrays))
    results[moved] = list(map(function, *(x[moved].tolist() for x in arrays)))
    return results


def _library(name: str) -> ops.Formula:
    def function(*operands: Any) -> np.ndarray:
        try:
            return _item_by_item(getattr(QUICK, name), *operands)
        except (ArithmeticError, ValueError):
            return _item_by_item(getattr(IEEE, name), *operands)

    ufunc = getattr(np, name, None)
    return ufunc if isinstance(ufunc, np.ufunc) else function


_ARRAYS = Functions(_library, np.where)


class Replay:
    """The results of a tape as a function of each input alone."""

    def __init__(self, tape: ReplayTape) -> None:
        self.tape, self.numbers = tape, np.array(tape.numbers)
        last_use: dict[int, int] = {}
        for step in tape.steps:
            last_use.update(dict.fromkeys(step.operands, step.result))
        self.finished: dict[int, list[int]] = {step.result: [] for step in tape.steps}
        for place in (self.finished.keys() - tape.results) & last_use.keys():
            self.finished[last_use[place]].append(place)
        alive = max(accumulate(1 - len(places) for places in self.finished.values()), default=0)
        widest = max((step.op.count for step in tape.steps if isinstance(step.op, ArrayOp)), default=0)
        self.arrays = 2 * alive + widest + len(tape.results)  # a wide step copies its operands

    def __call__(self, chosen: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The results with input `chosen[c]` at `points[s, c]`, indexed by result, s and c."""
        width = max(1, MEMORY // (self.arrays * len(points)))
        parts = [slice(start, start + width) for start in range(0, len(chosen), width)]
        return np.concatenate(
            [_Playback(self, chosen[part], points[:, part]).run() for part in parts], axis=2
        )


class _Side(NamedTuple):
    """The operands of a wide step, or one side of a dot. Each array has an item for each operand."""

    numbers: np.ndarray  # as recorded
    columns: np.ndarray  # where it moves, if it is an input, or -1
    rows: np.ndarray  # its place in `changes`, or -1, where there are zeros
    changes: np.ndarray


class _Playback:
    """One run of the tape, for as many columns as memory allows."""

    def __init__(self, replay: Replay, chosen: np.ndarray, points: np.ndarray) -> None:
        self.replay, self.numbers, self.points = replay, replay.numbers, points
        self.shape = len(points), len(chosen) + 1
        self.shifts = points - self.numbers[chosen]
        self.column = np.full(len(self.numbers), -1)
        self.column[chosen] = np.arange(len(chosen))
        self.moved = set(chosen.tolist())
        self.arrays: dict[int, np.ndarray] = {}
        self.zeros = np.zeros((1, *self.shape))

    def run(self) -> np.ndarray:
        side = lru_cache(2)(self.side)  # the neurons of a layer share one
        for step in self.replay.tape.steps:
            op, operands, result, item = step
            if not self.moved.isdisjoint(operands):
                self.moved.add(result)
                if op is ops.dot:
                    half = len(operands) // 2
                    self.arrays[result] = self.dot(side(operands[:half]), side(operands[half:]), result)
                elif op is ops.total:
                    nowhere = np.full(len(operands), -1)
                    ones = _Side(np.ones(len(operands)), nowhere, nowhere, self.zeros)
                    self.arrays[result] = self.dot(side(operands), ones, result)
                elif isinstance(op, ArrayOp):
                    self.arrays[result] = self.hub(op, side(operands))
                elif op is ITEM:
                    self.arrays[result] = self.arrays[operands[0]][item].copy()
                else:
                    self.arrays[result] = self.elementwise(step)
            for place in self.replay.finished[result]:
                self.arrays.pop(place, None)
        return np.array([np.broadcast_to(self.read(k), self.shape)[:, :-1] for k in self.replay.tape.results])

    def read(self, place: int) -> Any:
        if (column := self.column[place]) < 0:
            return self.arrays.get(place, self.numbers[place])
        array = np.full(self.shape, self.numbers[place])
        array[:, column] = self.points[:, column]
        return array

    def elementwise(self, step: ReplayStep) -> np.ndarray:
        operands, recorded = list(map(self.read, step.operands)), self.numbers[step.result]
        if isinstance(step.op, CustomOp):
            return _item_by_item(lambda *xs: evaluate(step.op, xs), *operands)
        found = np.broadcast_to(_ARRAYS.evaluate(step.op, operands), self.shape)
        # NumPy may round otherwise than the eager pass did, and what has not moved must not seem to.
        return found if found[0, -1] == recorded else np.where(found == found[0, -1], recorded, found)

    def side(self, operands: tuple[int, ...]) -> _Side:
        places, rows = np.array(operands), np.full(len(operands), -1)
        changes = self.zeros
        if not self.arrays.keys().isdisjoint(operands):
            inner = [k for k, place in enumerate(operands) if place in self.arrays]
            rows[inner] = range(len(inner))
            changes = np.zeros((len(inner) + 1, *self.shape))
            for change, k in zip(changes, inner, strict=False):
                np.subtract(self.arrays[operands[k]], self.numbers[operands[k]], out=change)
        return _Side(self.numbers[places], self.column[places], rows, changes)

    def hub(self, op: ArrayOp, operands: _Side) -> np.ndarray:
        """An array for each result of an operation on arrays, which is called wherever an operand moved."""
        results = np.tile(evaluate_hub(op, operands.numbers)[:, None, None], (1, *self.shape))
        inner, moved = np.flatnonzero(operands.rows >= 0), np.asarray(operands.changes.any(axis=0))
        moved[:, -1] = False  # though NaN would seem to
        moved[:, operands.columns[operands.columns >= 0]] = True
        for row, column in np.argwhere(moved).tolist():
            xs = operands.numbers.copy()
            xs[inner] += operands.changes[:-1, row, column]
            xs[operands.columns == column] = self.points[row, column]
            results[:, row, column] = evaluate_hub(op, xs)
        return results

    def dot(self, a: _Side, b: _Side, result: int) -> np.ndarray:
        """The recorded sum plus its change. An input moves in one column, so it needs no array of its own."""
        change = np.zeros(self.shape)
        for one, other in (a, b), (b, a):
            if one.changes is not self.zeros:
                # Not BLAS, whose threads take milliseconds to meet on a busy machine.
                change += np.einsum("k,ksc->sc", other.numbers[one.rows >= 0], one.changes[:-1])
            if len(inputs := np.flatnonzero(one.columns >= 0)):
                columns = one.columns[inputs]
                shifts = self.shifts[:, columns]
                factors = other.numbers[inputs] + other.changes[other.rows[inputs], :, columns].T
                factors += shifts / 2 * (other.columns[inputs] == columns)  # x * x: half from each side
                np.add.at(change.T, columns, (shifts * factors).T)
        for k in np.flatnonzero((a.rows >= 0) & (b.rows >= 0)):
            change += a.changes[a.rows[k]] * b.changes[b.rows[k]]
        change += self.numbers[result]
        return change

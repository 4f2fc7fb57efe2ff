"""The derivatives of several results, in as few sweeps as their pattern of zeros allows.

Results that share no variable share a sweep: they have one *colour*. Many colours become a loop, whose
turns fill the lanes. The way back is linear in its seed, so going back through it is a forward sweep.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import nextafter
from typing import NamedTuple

import numpy as np

from ...engine import ops
from .bands import Bands
from .dependence import dependence
from .instructions import Body, Call, Data, Instruction, Literal, Map, Row, Stack, State
from .reverse import Gradient, Rules, Sweep
from .views import by_source, gather, joined, mapped, total

_WRITTEN_OUT = 6  # up to this many colours get a sweep each
_LONG = 16  # fewer results than this are written out, and gain nothing from bands
# How many elements of one instruction, over all turns, are followed for a sparse derivative and a dense one.
_THOROUGH, _BRIEF = 2**22, 2**14


class Nonzeros(NamedTuple):
    """The derivatives that may not be 0."""

    rows: np.ndarray
    columns: np.ndarray
    values: Instruction | None


def pattern(
    result: Instruction, variables: Sequence[Instruction], rules: Rules
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the derivatives that may not be 0."""
    return dependence(Sweep(result, variables, rules), _THOROUGH)


def entries(
    result: Instruction, variables: Sequence[Instruction], rules: Rules, outermost: bool, sparse: bool
) -> Nonzeros:
    """The derivative of each element of `result` by each element of the variables, end to end."""
    sweep, width = Sweep(result, variables, rules), sum(x.count for x in variables)
    kinds = set(map(type, sweep.steps))
    may_turn = Call not in kinds  # an operation on arrays has only a rule for the way back
    # Going forward through a loop stores no states, and so is quicker for a variable or two.
    forward = may_turn and (width <= 2 if State in kinds else 4 * width <= result.count)
    if result.count == 1 and not forward:
        return Nonzeros(np.zeros(width, np.int64), np.arange(width), joined(sweep(Gradient(Literal(1)))))
    # Where a dense derivative has a pattern worth finding, no step is far larger than its two ends.
    if sparse or all(x.count <= 16 * (result.count + width) + _BRIEF for x in sweep.steps):
        if result.count >= _LONG and (banded := Bands(result, variables, rules).entries()):
            return Nonzeros(*banded)
        rows, columns = dependence(sweep, _THOROUGH if sparse else _BRIEF)
    else:
        rows, columns = np.divmod(np.arange(result.count * width), width)
    if not len(rows):
        return Nonzeros(rows, columns, None)
    # Reverse sweeps are at least as many as the fullest column's entries, and forward ones the fullest row's.
    lengths, tallest = np.bincount(rows, minlength=result.count), np.bincount(columns).max()
    order = np.argsort(-lengths, kind="stable")
    costs = np.arange(result.count) + lengths[order]  # with that many of the fullest rows taken apart
    if 4 * costs.min() < min(tallest, costs[0]):  # an arrow: a few full rows, and a few full columns
        parts = np.split(order, [costs.argmin()])
        found = [entries(gather(result, part), variables, rules, outermost, sparse) for part in parts]
        return Nonzeros(
            np.concatenate([part[each.rows] for part, each in zip(parts, found, strict=True)]),
            np.concatenate([each.columns for each in found]),
            joined([each.values for each in found if each.values]),
        )
    most = 2 * costs[0] + 2 if may_turn else result.count  # a forward sweep costs more
    if not forward and tallest <= most and (colours := _colours(rows, columns)).max() < most:
        return Nonzeros(rows, columns, _swept(sweep, rows, columns, colours, outermost))
    order = np.argsort(columns, kind="stable")
    return _forward(sweep, rows[order], columns[order], outermost)


def tangent(result: Instruction, variable: Instruction, rules: Rules) -> Instruction | None:
    """The derivatives by one number, which need no pattern. None if there is no way forward."""
    sweep = Sweep(result, [variable], rules)
    if Call in map(type, sweep.steps):
        return None
    return _going_forward(sweep, lambda back: back(Gradient(Literal(1)))[0])


def _forward(sweep: Sweep, rows: np.ndarray, columns: np.ndarray, outermost: bool) -> Nonzeros:
    """The derivatives at some rows and sorted columns, from one sweep for each colour of column."""
    colours = _colours(columns, rows)
    return Nonzeros(
        rows, columns, _going_forward(sweep, lambda back: _swept(back, columns, rows, colours, outermost))
    )


def _going_forward(sweep: Sweep, through: Callable[[Sweep], Instruction]) -> Instruction:
    """What some sweeps give that go back `through` the way back, and so forward."""
    seed = Map(ops.identity, sweep.result.count, Literal(1))
    way_back = joined(sweep(Gradient(seed)))
    values = through(Sweep(way_back, [seed], sweep.rules))
    # The two directions agree only on finite numbers, so eager code has the word on any other. Going
    # forward, a flat side would hide an infinity before it, which the way back meets.
    has_flats = any(type(x) is Map and x.op.flat for x in sweep.steps)
    zero = mapped(
        ops.mul, mapped(ops.add, total(values), total(way_back)) if has_flats else total(values), Literal(0)
    )
    sweep.rules.require(mapped(ops.equal, zero, Literal(0)))
    return values


def _swept(
    sweep: Sweep, rows: np.ndarray, columns: np.ndarray, colours: np.ndarray, outermost: bool
) -> Instruction:
    """The derivatives at some rows and columns, from one sweep for each colour of row."""
    width, count = sum(x.count for x in sweep.variables), int(colours.max()) + 1
    colours = np.pad(colours, (0, sweep.result.count - len(colours)))
    # A loop over seeds cannot be differentiated again if it holds a loop of the function's own.
    if count <= _WRITTEN_OUT or (sweep.closed and not outermost):
        table = joined([_from_some(sweep, elements) for _, elements in by_source(colours)])
    else:
        body = Body(count)
        body.serial = nextafter(min(x.serial for x in (body, *sweep.closed)), -1)  # it encloses those
        chosen = mapped(ops.equal, Row(body, Data(np.arange(count)), sweep.result.axes), Data(colours))
        table = Stack(body, joined(sweep(Gradient(chosen, chosen, True))))
    return gather(table, colours[rows] * width + columns)


def _from_some(sweep: Sweep, elements: np.ndarray) -> Instruction:
    """The gradient of the sum of some results."""
    if not sweep.closed or sweep.result.count < _LONG:
        return joined(sweep(Gradient(Literal(1)), elements))
    chosen = Data(np.bincount(elements, minlength=sweep.result.count))  # a loop reads this where it lies
    return joined(sweep(Gradient(chosen, chosen, True)))


def _colours(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row up to the last of the sorted `rows`, the first colour that none of its columns has."""
    taken = [0] * (columns.max() + 1)  # a bit for each colour
    colours, listed = [], columns.tolist()
    for start, stop in pairwise(np.searchsorted(rows, np.arange(rows[-1] + 2)).tolist()):
        used, own = 0, listed[start:stop]
        for column in own:
            used |= taken[column]
        free = ~used & (used + 1)
        for column in own:
            taken[column] |= free
        colours.append(free.bit_length() - 1)
    return np.array(colours)

"""The derivatives of several results, in as few sweeps as their pattern of zeros allows.

Results that share no variable share a sweep: they have one *colour*. Many colours become a loop, whose
turns fill the lanes. The way back is linear in its seed, so going back through it is a forward sweep.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine import ops
from .instructions import (
    Body,
    Call,
    Data,
    Fold,
    Gather,
    Instruction,
    Literal,
    Map,
    Product,
    Row,
    Stack,
    State,
    Sum,
)
from .reverse import Gradient, Rules, Sweep, differentiable
from .views import by_source, gather, joined, mapped

_WRITTEN_OUT = 6  # up to this many colours get a sweep each


class Entries(NamedTuple):
    """The derivatives that may not be 0."""

    rows: np.ndarray
    columns: np.ndarray
    values: Instruction | None


def entries(result: Instruction, variables: Sequence[Instruction], rules: Rules, may_loop: bool) -> Entries:
    """The derivative of each member of `result` with respect to each member of the variables, end to end."""
    sweep, width = Sweep(result, variables, rules), sum(x.count for x in variables)
    kinds = set(map(type, sweep.steps))
    # Going forward through a loop stores no states, and so is quicker for a variable or two.
    forward = Call not in kinds and (width <= 2 if State in kinds else 4 * width <= result.count)
    if result.count == 1 and not forward:
        return Entries(np.zeros(width, np.int64), np.arange(width), joined(sweep(Gradient(Literal(1)))))
    bits = _dependence(sweep)
    widest = max(row.bit_count() for row in bits)  # forward sweeps are at least this many
    colours = None if forward else _colours(bits)
    if colours is not None and (Call in kinds or colours.max() < 2 * widest + 2):
        return _swept(sweep, bits, colours, may_loop)
    seed = Map(ops.identity, result.count, Literal(1))
    sweep = Sweep(joined(sweep(Gradient(seed))), [seed], rules)
    bits = _dependence(sweep)
    columns, rows, values = _swept(sweep, bits, _colours(bits), may_loop)
    return Entries(rows, columns, values)


def _swept(sweep: Sweep, bits: list[int], colours: np.ndarray, may_loop: bool) -> Entries:
    width, count = sum(x.count for x in sweep.variables), int(colours.max()) + 1
    packed = (np.frombuffer(row.to_bytes(-(-width // 8), "little"), np.uint8) for row in bits)
    columns = [np.flatnonzero(np.unpackbits(row, bitorder="little")) for row in packed]
    rows = np.repeat(np.arange(len(bits)), list(map(len, columns)))
    if not len(rows):
        return Entries(rows, rows, None)
    if count <= _WRITTEN_OUT or not may_loop:
        table = joined([joined(sweep(Gradient(Literal(1)), members)) for _, members in by_source(colours)])
    else:
        body = Body(count)
        body.serial = min([body.serial, *(inner.serial - 1 for inner in sweep.closed)])  # it encloses those
        chosen = mapped(ops.equal, Row(body, Data(np.arange(count))), Data(colours))
        table = Stack(body, joined(sweep(Gradient(chosen, chosen, True))))
    return Entries(rows, flat := np.concatenate(columns), gather(table, colours[rows] * width + flat))


def _colours(bits: list[int]) -> np.ndarray:
    """For each row, the first colour whose rows have no variable in common with it."""
    taken: list[int] = []
    colours = []
    for row in bits:
        colour = next((k for k, used in enumerate(taken) if not used & row), len(taken))
        taken[colour : colour + 1] = [row | (taken[colour] if colour < len(taken) else 0)]
        colours.append(colour)
    return np.array(colours)


def _dependence(sweep: Sweep) -> list[int]:
    """For each member of the result, a bit for each variable that it may depend on."""
    bits: dict[Instruction, np.ndarray] = {}
    start = 0
    for x in sweep.variables:
        bits[x], start = np.array([1 << k for k in range(start, start + x.count)], object), start + x.count

    def of(x: Instruction) -> np.ndarray:
        return bits[x] if x in bits else np.zeros(x.count, object)

    def union(x: np.ndarray, axis: int | None = None) -> np.ndarray:
        return np.asarray(np.bitwise_or.reduce(x, axis=axis, initial=0), object)

    states = [x for x in sweep.steps if type(x) is State]
    while True:
        before = [of(x).tolist() for x in states]
        for x in sweep.steps:
            found, operands = np.zeros(x.count, object), list(map(of, differentiable(x)))
            if type(x) is Gather:
                for k, positions in by_source(x.which):
                    found[positions] = operands[k][x.member[positions]]
            elif type(x) is Fold:
                stretches = np.bitwise_or.reduceat(np.append(operands[0], 0), x.bounds)[:-1]
                found = np.where(np.diff(x.bounds) > 0, stretches, found)
            elif type(x) is Product:
                left, right = (union(each.reshape(-1, x.depth), 1) for each in operands)
                found = np.bitwise_or.outer(left, right).ravel()
            elif type(x) is Row:
                found = union(operands[0].reshape(-1, x.count), 0)
            elif type(x) is Stack:
                found = np.tile(operands[0], x.count // len(operands[0]))
            elif type(x) in (Map, State, Sum) or x.operands[0] in states:
                for each in operands:
                    found |= each
            else:
                found |= union(operands[0])
            bits[x] = found
        if before == [of(x).tolist() for x in states]:
            return list(of(sweep.result).tolist())

"""Turns each node of a trace that stands for a whole array into one instruction."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from ...arrays.strides import Strides
from ...arrays.traced import nodes
from ...arrays.traced.nodes import is_whole, width
from ...engine import ops
from ...engine.graph import op_of, sides_of
from ...engine.value import Scalar, Value
from .elements import Elements
from .instructions import (
    Cumulative,
    Data,
    Fold,
    Gather,
    Given,
    Instruction,
    Literal,
    Map,
    Paste,
    Product,
    Put,
    Take,
)
from .views import joined, mapped, spread, strided, transposed

_BUILT_IN_POWERS = (-3, -2, -1, 0, 0.5, 1, 2, 3, 4, 5, 6)  # exponents that have code of their own
_TABLED = 1024  # in a shorter vector, a table of positions costs less than a copy
_FEW_PARTS = 16


class ArrayLowering(Elements):
    """Knows the instructions for *pieces*: scalars, and nodes that stand for arrays."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[int, int] = {}  # by id, how many numbers each hub has
        self.for_any_call = False  # whether the numbers of the traced call must play no part

    def define(self, hub: Value, parts: Sequence[Instruction]) -> None:
        """Say that a hub's numbers are those of some instructions, end to end."""
        self.slots[id(hub)] = min([self.add(x) for x in parts])
        self.counts[id(hub)] = sum(x.count for x in parts)

    def whole(self, hub: Value) -> Instruction:
        """All the numbers that a hub stands for."""
        return self._at(hub, Strides.run(self.counts[id(hub)]))

    def piece(self, x: Any) -> Instruction:
        """The instruction for a piece."""
        return self.whole(x) if is_whole(x) else self.single(x)

    def parts(self, pieces: Sequence[Scalar]) -> list[Instruction]:
        """An instruction for each array among some pieces, and for each run of scalars."""
        runs = groupby(pieces, is_whole)
        return [
            x for wholes, run in runs for x in (map(self.piece, run) if wholes else [self.vector(list(run))])
        ]

    def flat(self, pieces: Sequence[Scalar]) -> Instruction:
        """Some pieces as one vector."""
        parts = self.parts(pieces)
        *starts, count = accumulate((x.count for x in parts), initial=0)
        if count < _TABLED or not 1 < len(parts) <= _FEW_PARTS:
            return joined(parts)
        found: Instruction = Literal(0)
        for start, part in zip(starts, parts, strict=True):
            found = Paste(count, found, part, Strides.run(part.count, start))
        return found

    def _at(self, hub: Value, positions: Strides | np.ndarray) -> Instruction:
        if isinstance(positions, Strides):
            positions = positions.shifted(self.slots[id(hub)])
            owner, (low, high) = self.owner(positions.start), positions.span
            if self.starts[owner] <= low and high < self.starts[owner + 1]:
                return strided(self.owners[owner], positions.shifted(-self.starts[owner]))
            return self.at(positions.positions())
        if type(op_of(hub)) is nodes.Join:  # a table can point into its parts, which need no copy
            starts = [self.add(x) for x in self.parts(sides_of(hub)[0])]
            return self.at(starts[0] + positions)
        return self.at(self.slots[id(hub)] + positions)

    def folded(self, op: ops.Op, operands: Sequence[Scalar], xs: list[Instruction]) -> list[Instruction]:
        """The instructions for some operands, with those as literals that the code depends on."""
        if op is ops.mod and type(operands[1]) is float and operands[1] == 1:
            return [xs[0], Literal(1)]
        if op is ops.power and type(exponent := operands[1]) is float and exponent in _BUILT_IN_POWERS:
            return [xs[0], Literal(exponent)]
        return xs

    def array(self, node: Value) -> Instruction:
        """The instruction for a node that stands for an array."""
        op, operands = op_of(node), sides_of(node)[0]
        match op:
            case nodes.Input() if self.for_any_call:
                return Given(op.count)
            case nodes.Input() | nodes.Constants():
                return Data(op.numbers)
            case nodes.Selection():
                return self._at(operands[0], op.positions)
            case nodes.Join():
                return self.flat(operands)
            case nodes.Overwrite():
                return Paste(op.count, self.piece(operands[0]), self.piece(operands[1]), op.places)
            case nodes.RunningTotal():
                return Cumulative(self.piece(operands[0]), op.length)
            case nodes.Scatter():
                return Put(op.count, *map(self.piece, operands))
        return self._applied(op, operands, list(map(self.piece, operands)), 1)

    def _applied(self, op: Any, operands: list[Scalar], xs: list[Instruction], copies: int) -> Instruction:
        """An operation on the operands of several nodes at once."""
        match op:
            case nodes.Each(op=ops.identity):  # a variable, each of whose numbers has a gradient of its own
                return Map(ops.identity, copies * op.count, *xs)
            case nodes.Each():
                return spread(mapped(op.op, *self.folded(op.op, operands, xs)), copies * op.count)
            case nodes.Reduction():
                return Fold(op.op, xs[0], op.length)
            case nodes.Lookups():
                return Take(xs[0], xs[1], op.width)
        return _product(xs[0], xs[1], op.depth, copies * op.batch)

    def together(self, group: list[Value]) -> None:
        """Make one instruction of like nodes, such as a Python loop over rows makes."""
        op: Any = op_of(group[0])
        columns, copies = list(zip(*(sides_of(node)[0] for node in group), strict=True)), len(group)
        shared = [all(x is column[0] for x in column) for column in columns]
        places = [Strides.run(op.count, k * op.count) for k in range(copies)]
        if type(op) is nodes.Lookups and not shared[0]:
            for node in group:
                self.define(node, [self.array(node)])
            return
        if type(op) is nodes.Lookups:
            found: Instruction = Take(self.piece(columns[0][0]), self._column(columns[1]), op.width)
        elif type(op) is nodes.Contraction and op.batch == 1 and shared[0]:
            found, own = (
                _product(self.piece(columns[0][0]), self._column(columns[1]), op.depth),
                op.count // op.height,
            )
            places = [Strides.of(k * own, (op.height, own), (copies * own, 1)) for k in range(copies)]
        elif type(op) is nodes.Contraction and op.batch == 1 and shared[1]:
            found = _product(self._column(columns[0]), self.piece(columns[1][0]), op.depth)
        else:
            count = op.count if type(op) is nodes.Each else 0
            found = self._applied(
                op, sides_of(group[0])[0], [self._column(x, count) for x in columns], copies
            )
        for node, own_places in zip(group, places, strict=True):
            self.define(node, [strided(found, own_places)])

    def _column(self, pieces: Sequence[Scalar], count: int = 0) -> Instruction:
        """One operand of each of some nodes, end to end. Each has `count` numbers, or else its own width."""
        count = count or width(pieces[0])
        if not any(map(is_whole, pieces)):
            return strided(self.vector(pieces), Strides.of(0, (len(pieces), count), (1, 0)))
        found = joined([spread(self.piece(x), count) for x in pieces])
        if type(found) is Gather and len(found.operands) == 1:
            regular = Strides.matching(found.element.reshape(-1, count))
            return strided(found.operands[0], regular) if regular else found
        return found


def _product(left: Instruction, right: Instruction, depth: int, batch: int = 1) -> Instruction:
    """Weights go on the left, however it was written."""
    if right.axes < left.axes:
        return transposed(Product(right, left, depth, batch), right.count // depth // batch, batch)
    return Product(left, right, depth, batch)

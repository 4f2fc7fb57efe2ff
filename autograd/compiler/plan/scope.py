"""Plans the instructions of one level of loops: their steps, and the place of each result.

Operations on vectors of one length share a loop wherever their order allows, and a result is stored
only if another step reads it.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...engine import ops
from ..ir.groups import SHORT
from ..ir.instructions import (
    Axes,
    Call,
    Data,
    Fold,
    Gather,
    Given,
    Instruction,
    Literal,
    Map,
    Product,
    Put,
    Take,
)
from ..ir.views import by_source, gather, pick
from .products import Way, cheapest, grid, separated, with_rows
from .steps import Callback, Fused, Index, Location, Matrix, Multiply, Operate, Reduce, Step, Zero

LONGEST_BODY = 400  # LLVM's time grows faster than the length of a function


class Hardware(NamedTuple):
    """What a plan depends on, besides its program."""

    lanes: int  # in the widest vector
    size: int  # of a number, in bytes
    threads: int


class Frame:
    """Hands out memory: the whole block's, or that of one part of a loop over tiles of `rows` rows."""

    def __init__(
        self, hardware: Hardware, rows: int = 1, local: bool = False, within: Frame | None = None
    ) -> None:
        self.hardware, self.rows, self.local, self.size = hardware, rows, local, 0
        self.within = (
            within  # the only frame of a loop is not apart from the whole block, and so outlasts a pass
        )

    def reserve(self, numbers: int) -> int:
        """The offset of some new memory. A loop over it may run on to the end of a pair of vectors."""
        lanes, owner = self.hardware.lanes, self.within or self
        start = owner.size + -owner.size % min(2 * lanes, 1 << (numbers - 1).bit_length())
        owner.size = start + numbers + (-numbers % (2 * lanes) if numbers > self.rows else 0)
        return start

    def place(self, count: int, packed: bool = False) -> Location:
        """Room for a vector. If `packed`, for one number an element rather than one for each row."""
        rows = 1 if packed else self.rows
        start = self.reserve(count * rows)
        return Location(self.local, range(start, start + count * rows, rows))


class Scope:
    """The steps of the whole program, or of one turn of a loop."""

    def __init__(self, frame: Frame, axes: Axes, outer: Scope | None = None) -> None:
        self.frame, self.axes, self.outer = frame, axes, outer
        self.top: Scope = outer.top if outer else self
        self.steps: list[Step | Way] = []
        self.places: dict[Instruction, Location] = {}
        self.ready: dict[Instruction, int] = {}  # the step that computes each
        self.readers: dict[Instruction, set[float]] = defaultdict(set)  # plus a half, unless elementwise
        self.lines: dict[
            int, dict[Instruction, int]
        ] = {}  # for each Fused step, the line of each instruction
        self.latest: dict[int, int] = {}  # the last Fused step of each length
        self.products: dict[Instruction, list[Instruction]] = {}  # those that might stay in registers
        self.reading: list[Instruction] = []
        self.last = -1
        self.joined: dict[int, Way] = {}  # a Fused step, and the product that runs it
        self.constants: list[
            tuple[int, Data | Literal]
        ] = []  # in the top scope: offsets, and what goes there

    def has(self, x: Instruction) -> bool:
        """Whether x is computed here or further out."""
        return x in self.ready or (self.outer is not None and self.outer.has(x))

    def append(self, *steps: Step | Way) -> None:
        """Add some steps, which use all that has been `read` since the last."""
        self.steps += steps
        for x in self.reading:
            self.note(x, len(self.steps) - 0.5)
        self.reading, self.last = [], len(self.steps) - 1

    def define(self, x: Instruction, place: Location) -> None:
        """Say that the steps last appended leave x at a place."""
        self.places[x], self.ready[x] = place, self.last

    def alias(self, x: Instruction, other: Instruction) -> None:
        """Say that x is another instruction, which is known."""
        self.add(twin := Map(ops.identity, x.count, other))
        self.ready[x] = self.ready[twin]
        self.lines[self.ready[x]][x] = self.lines[self.ready[x]][twin]

    def add(self, x: Instruction) -> None:
        """Compute an instruction whose operands are known."""
        if type(x) is Map:
            self._map(x)
        elif type(x) is Gather:
            self.ready[x] = max([self.ready.get(source, -1) for source in x.operands])
        elif type(x) in (Data, Literal, Given):
            self.top.ready[x] = -1
        else:
            out = self.frame.place(x.count)
            if type(x) is Fold:
                self.append(Reduce(x.op, self.own(x.operands[0]), x.bounds, out))
            elif type(x) is Product:
                self.multiply(x, out)
            elif type(x) is Take:
                self.append(Index(self.contiguous(x.operands[0]), self.read(x.operands[1]), out, False))
            elif type(x) is Put:
                if len(x.operands) > 2:
                    self.copy(x.operands[2], out)
                else:
                    self.append(Zero(out.local, out.start, x.count * self.frame.rows))
                self.scatter(x, out)
            else:
                assert isinstance(x, Call)
                (operand,) = x.operands
                scratch = self.frame.place(2 * (operand.count + x.count), packed=True)
                self.append(Callback(x.op, self.contiguous(operand), out, scratch))
            self.define(x, out)

    # Places

    def place(self, x: Instruction) -> Location:
        """Where x is, storing it if that has not been needed before."""
        if x in self.places:
            return self.places[x]
        if self.outer and x not in self.ready and (type(x) is not Gather or self.outer.has(x)):
            return self.outer.place(x)
        if type(x) is Gather:
            found = self._view(x)
        elif x in self.lines.get(self.ready.get(x, -1), ()):
            self.store(x, found := self.frame.place(x.count))
        else:
            found = self.frame.place(x.count)
            if isinstance(x, (Data, Literal)):
                self.constants.append((found.start, x))
        self.places[x] = found
        return found

    def _view(self, x: Gather) -> Location:
        places = list(map(self.place, x.operands))
        if len(places) == 1:
            at = places[0].at
            return Location(
                places[0].local, at.start + at.step * x.member if type(at) is range else at[x.member]
            )
        local, offsets = any(place.local for place in places), np.empty(x.count, np.int64)
        for k, positions in by_source(x.which):
            elements, place = x.member[positions], places[k]
            if place.local != local:  # a view lies all in one memory
                distinct, elements = np.unique(elements, return_inverse=True)
                self.add(copy := Map(ops.identity, len(distinct), gather(x.operands[k], distinct)))
                place, self.ready[x] = self.place(copy), max(self.ready.get(x, -1), self.ready[copy])
            at = place.at
            offsets[positions] = at.start + at.step * elements if type(at) is range else at[elements]
        return Location(local, offsets)

    def note(self, x: Instruction, step: float) -> None:
        """Record that a step reads x."""
        for source in x.operands if type(x) is Gather else (x,):
            if source in self.ready:
                self.readers[source].add(step if source is x else int(step) + 0.5)
            elif self.outer:
                self.outer.reading.append(source)

    def read(self, x: Instruction) -> Location:
        """Where x is, for the step that comes next."""
        self.reading.append(x)
        return self.place(x)

    def own(self, x: Instruction) -> Location:
        """Likewise, in this scope's frame."""
        return self.read(x) if self.place(x).local == self.frame.local else self.copy(x)

    def contiguous(self, x: Instruction) -> Location:
        """Likewise, with its elements end to end."""
        place = self.place(x)
        rows = self.frame.rows if place.local else 1
        if type(place.at) is range or (np.diff(place.at) == rows).all():
            return Location(self.read(x).local, range(place.start, place.start + x.count * rows, rows))
        return self.copy(x)

    def copy(self, x: Instruction, target: Location | None = None) -> Location:
        """Copy x to a place in this frame, by default a new one."""
        target = target or self.frame.place(x.count)
        pieces = (
            [(x, target)]
            if x.count >= SHORT
            else [(pick(x, k), Location(target.local, target.at[k : k + 1])) for k in range(x.count)]
        )
        for piece, place in pieces:
            self.add(twin := Map(ops.identity, piece.count, piece))
            self.store(twin, place)
        return target

    def store(self, x: Instruction, place: Location) -> None:
        """Have the step that computes a Map write it to a place."""
        self._fused(self.ready[x]).stores.append((self.lines[self.ready[x]][x], place))

    # Operations on each element

    def _fused(self, index: int) -> Fused:
        step = self.steps[index]
        assert isinstance(step, Fused)
        return step

    def _map(self, x: Map) -> None:
        index = self.latest.get(x.count, -1)
        lines = self.lines.get(index, {})
        fits = index >= 0 and len(lines) < LONGEST_BODY
        for operand in x.operands:
            if operand not in lines and type(operand) is not Literal:
                self.place(operand)  # a view may need steps of its own
                fits = fits and self._ready(operand) < index
        if not fits:
            index = self.latest[x.count] = len(self.steps)
            lines = self.lines[index] = {}
            self.steps.append(Fused(range(x.count)))
        body = self._fused(index).lines
        for operand in x.operands:
            if operand not in lines:
                lines[operand] = len(body)
                if type(operand) is Literal:
                    body.append(operand.number)
                else:
                    body.append(self.place(operand))
                    self.note(operand, index if operand.count == x.count else index + 0.5)
        lines[x], self.ready[x] = len(body), index
        body.append(Operate(x.op, x.exact, tuple([lines[operand] for operand in x.operands])))

    def _ready(self, x: Instruction) -> int:
        sources = x.operands if type(x) is Gather else ()
        return max([self.ready.get(x, -1), *[self.ready.get(source, -1) for source in sources]])

    # Products and lookups

    def matrix(self, x: Instruction, depth: int) -> Matrix:
        """An operand of a product, copied if its elements lie irregularly."""
        return separated(self.read(x), depth) or grid(self.copy(x), depth)

    def multiply(self, x: Product, out: Location, adding: bool = False) -> None:
        """Form a product for each row of the tile."""
        a, b = (self.matrix(side, x.depth) for side in x.operands)
        rows, lanes = self.frame.rows, self.frame.hardware.lanes
        c = grid(out, len(b.down))
        if rows > 1 and a.local and b.local:
            self.append(Multiply(c, a, b.T, "lanewise", min(rows, lanes), adding))
            return
        if a.local and not b.local:
            c, a, b = c.T, b, a
        c, b = c._replace(across=with_rows(c.across, rows)), b._replace(down=with_rows(b.down, rows, b.local))
        self.append(cheapest(c, a, b.T, lanes, adding))
        if rows == 1 and not adding:
            self.products[x] = list(x.operands)

    def scatter(self, x: Put, out: Location) -> None:
        """Add rows to a table."""
        self.append(Index(out, self.read(x.operands[1]), self.read(x.operands[0]), True))

    def keep_products_in_registers(self) -> None:
        """Join a product to the one step that reads it. A large net's gradient then never reaches memory."""
        taken = set()
        for x, operands in self.products.items():
            index, way = max(self.readers[x], default=0.5), self.steps[self.ready[x]]
            if len(self.readers[x]) != 1 or index % 1 or index in taken or not isinstance(way, Way):
                continue
            fused = self._fused(int(index))
            if (
                all(
                    type(line) is not Location or type(line.at) is range or len(line.at) == 1
                    for line in fused.lines
                )
                and x.count > 1
            ):
                taken.add(index)
                self.steps[self.ready[x]] = Fused(range(0))
                self.joined[int(index)] = way._replace(
                    product=way.product._replace(then=fused, line=self.lines[int(index)][x])
                )
                for operand in operands:
                    self.note(operand, index + 0.5)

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
from ..ir.views import by_source, gather, pick
from .layout import Location, Matrix, as_matrix, grid
from .memory import Buffers, Frame
from .products import Way, cheapest, is_blocked, with_rows
from .steps import Accumulate, Callback, Fused, Index, Multiply, Operate, Reduce, Step, Zero

LONGEST_BODY = 400  # LLVM's time grows faster than the length of a function


class Read(NamedTuple):
    """A step's reading of a vector. Of two reads, the greater is the later to finish with any one element."""

    step: int
    at_large: bool = False  # unless the step reads each element just as it makes its own of that position


class Scope:
    """The steps of the whole program, or of one turn of a loop."""

    def __init__(self, frame: Frame, axes: Axes, outer: Scope | None = None) -> None:
        self.frame, self.axes, self.outer = frame, axes, outer
        self.top: Scope = outer.top if outer else self
        self.steps: list[Step | Way] = []
        self.places: dict[Instruction, Location] = {}
        self.ready: dict[Instruction, int] = {}  # the step that computes each
        self.reads: dict[Instruction, set[Read]] = defaultdict(set)
        self.reading: list[Instruction] = []  # what the next step to be appended uses
        self.last = -1  # the last step to have been appended
        self.buffers = Buffers(frame)
        self.lines: dict[int, dict[Instruction, int]] = {}  # of each instruction, in each Fused step
        self.latest: dict[int, int] = {}  # the last Fused step of each length
        self.postponable: dict[Instruction, list[Instruction]] = {}  # products, and what they read
        self.postponable_readers: dict[Instruction, list[Instruction]] = defaultdict(list)  # the inverse
        self.joined: dict[int, Way] = {}  # a Fused step, and the product that runs it
        self.cleared: set[int] = set()  # the offsets whose unused rows are 0 by the end of the turn
        self.constants: list[tuple[int, Data | Literal]] = []  # in the top scope, with their offsets

    def has(self, x: Instruction) -> bool:
        """Whether x is computed here or further out."""
        return x in self.ready or (self.outer is not None and self.outer.has(x))

    def append(self, *steps: Step | Way) -> None:
        """Add some steps, which use all that has been `read` since the last."""
        self.steps += steps
        for x in self.reading:
            self.note(x, Read(len(self.steps) - 1, at_large=True))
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
            self.ready[x] = self._ready(x)
        elif type(x) in (Data, Literal, Given):
            self.top.ready[x] = -1
        else:
            out = self.buffers.allocate(x, len(self.steps))
            if type(x) is Fold:
                bounds = None if x.length else x.bounds
                self.append(Reduce(x.op, self.own(x.operands[0]), x.length, bounds, out))
            elif type(x) is Cumulative:
                self.append(Accumulate(self.own(x.operands[0]), x.length, x.backward, out))
            elif type(x) is Product:
                self.multiply(x, out)
            elif type(x) is Take:
                self.append(Index(self.contiguous(x.operands[0]), self.read(x.operands[1]), out, False))
            elif type(x) is Put:
                if len(x.operands) > 2:
                    self._assign(out, x.operands[2])
                else:
                    self.append(Zero(out.local, out.start, x.count * self.frame.rows))
                self.scatter(x, out)
            else:
                assert isinstance(x, Call)
                self.append(Callback(x.op, list(map(self.contiguous, x.operands)), out))
            self.define(x, out)

    def paste(self, x: Paste, saved: list[Gather] | None) -> None:
        """Compute a paste: in its base's own memory, if that is dead but for some views to be `saved`.

        A piece that is not known yet is a product, which is added as it is made.
        """
        base, piece = x.operands
        out = self.place(base)
        if saved is not None and base in self.buffers.owned:
            for view in saved:
                self.places[view] = self.copy(view)
                self.ready[view] = len(self.steps) - 1
            self._keep_readers_in_place(base)
            self.buffers.owned[x] = self.buffers.owned.pop(base)
        else:
            self._assign(out := self.buffers.allocate(x, len(self.steps)), base)
        target = out.sliced(x.strides)
        if type(piece) is Product and not self.has(piece):
            self.multiply(piece, target, adding=True)
        else:
            self._assign(target, piece, x.adding)
        self.define(x, out)

    def _assign(self, target: Location, x: Instruction, adding: bool = False) -> None:
        """Write or add x to a place, after all the steps so far."""
        step = Fused(range(len(target.at)), [x.number if type(x) is Literal else self.read(x)])
        step.lines += [target, Operate(ops.add, False, (1, 0))] if adding else []
        step.stores.append((len(step.lines) - 1, target))
        self.append(step)

    def release(self, x: Instruction) -> None:
        """Say that no later step reads x."""
        if x in self.buffers.owned:
            self._keep_readers_in_place(x)
            self.buffers.release(x, len(self.steps))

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
            self.store(x, found := self.buffers.allocate(x, self.ready[x]))
        else:
            found = self.frame.place(x.count)
            if isinstance(x, (Data, Literal)):
                self.constants.append((found.start, x))
        self.places[x] = found
        return found

    def _view(self, x: Gather) -> Location:
        places = list(map(self.place, x.operands))
        if len(places) == 1 and x.strides and type(places[0].at) is range:
            found, pitch = places[0].sliced(x.strides), places[0].pitch
            if x.strides.steps == (1,):
                return found._replace(at=range(found.start, found.start + x.count * pitch, pitch))
            return found
        if len(places) == 1:
            return places[0]._replace(at=_picked(places[0], x.element))
        local = self.frame.local and any(place.local or place.array for place in places)
        offsets = np.empty(x.count, np.int64)
        for k, positions in by_source(x.which):
            elements, place = x.element[positions], places[k]
            if place.local != local or place.array:  # a view lies all in one memory
                distinct, elements = np.unique(elements, return_inverse=True)
                self.add(copy := Map(ops.identity, len(distinct), gather(x.operands[k], distinct)))
                place, self.ready[x] = self.place(copy), max(self.ready.get(x, -1), self.ready[copy])
            offsets[positions] = _picked(place, elements)
        return Location(local, offsets)

    def note(self, x: Instruction, read: Read) -> None:
        """Record that a step reads x."""
        for source in x.operands if type(x) is Gather else (x,):
            if source in self.ready:
                self.reads[source].add(read if source is x else Read(read.step, at_large=True))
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
        if type(place.at) is range or (
            isinstance(place.at, np.ndarray) and (np.diff(place.at) == rows).all()
        ):
            return self.read(x)._replace(at=range(place.start, place.start + x.count * rows, rows))
        return self.copy(x)

    def copy(self, x: Instruction) -> Location:
        """Copy x to a new place in this frame."""
        target = self.frame.place(x.count)
        if x.count >= SHORT:
            pieces = [(x, target)]
        else:
            pieces = [(pick(x, k), target.part(k, 1)) for k in range(x.count)]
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
                    self.note(operand, Read(index, at_large=operand.count != x.count))
        lines[x], self.ready[x] = len(body), index
        body.append(Operate(x.op, x.exact, tuple([lines[operand] for operand in x.operands])))

    def _ready(self, x: Instruction) -> int:
        sources = x.operands if type(x) is Gather else ()
        return max([self.ready.get(x, -1), *[self.ready.get(source, -1) for source in sources]])

    # Products and lookups

    def matrix(self, side: Instruction, x: Product) -> Matrix:
        """An operand of a product, copied if its elements lie irregularly."""
        return as_matrix(self.read(side), x.depth, x.batch) or grid(self.copy(side), x.depth, x.batch)

    def multiply(self, x: Product, out: Location, adding: bool = False) -> None:
        """Form a product for each row of the tile."""
        a, b = (self.matrix(side, x) for side in x.operands)
        rows, lanes = self.frame.rows, self.frame.hardware.lanes
        c = grid(out, len(b.down), x.batch)
        if rows > 1 and a.local and b.local:
            self.append(Multiply(c, a, b.T, "lanewise", min(rows, lanes), adding))
            return
        if a.local and not b.local:
            c, a, b = c.T, b, a
        c, b = c._replace(across=with_rows(c.across, rows)), b._replace(down=with_rows(b.down, rows, b.local))
        self.append(way := cheapest(c, a, b.T, lanes, adding))
        if rows == x.batch == 1 and not adding and not is_blocked(way, self.frame):
            self.may_postpone(x, list(x.operands))

    def scatter(self, x: Put, out: Location) -> None:
        """Add rows to a table."""
        self.append(Index(out, self.read(x.operands[1]), self.read(x.operands[0]), True))

    def may_postpone(self, x: Instruction, operands: list[Instruction]) -> None:
        """Say that a product may be put off until the step that reads it."""
        self.postponable[x] = operands
        for operand in operands:
            for source in operand.operands if type(operand) is Gather else (operand,):
                self.postponable_readers[source].append(x)

    def _keep_readers_in_place(self, x: Instruction) -> None:
        for product in self.postponable_readers.pop(x, ()):
            self.postponable.pop(product, None)

    def keep_products_in_registers(self) -> None:
        """Join a product to the one step that reads it. A large net's gradient then never reaches memory."""
        taken = set()
        for x, operands in self.postponable.items():
            way = self.steps[self.ready[x]]
            if len(self.reads[x]) != 1 or x.count == 1 or not isinstance(way, Way):
                continue
            ((index, at_large),) = self.reads[x]
            if at_large or index in taken:
                continue
            fused = self._fused(index)
            if all(type(place.at) is range or len(place.at) == 1 for place in fused.places):
                taken.add(index)
                self.steps[self.ready[x]] = Fused(range(0))
                self.joined[index] = way._replace(
                    product=way.product._replace(then=fused, line=self.lines[index][x])
                )
                for operand in operands:
                    self.note(operand, Read(index, at_large=True))


def _picked(place: Location, elements: np.ndarray) -> np.ndarray:
    at = place.at
    return np.asarray(at.start + at.step * elements if type(at) is range else place.offsets[elements])

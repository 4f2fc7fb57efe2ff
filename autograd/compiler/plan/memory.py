"""Hands out memory, and takes back that of large vectors once nothing more will read them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..ir.instructions import Gather, Instruction, Paste, Product
from .layout import Location, as_matrix
from .passes import Pass

RECYCLED = 2048  # numbers in the smallest vector whose memory is used again


class Hardware(NamedTuple):
    """What a plan depends on, besides its program."""

    lanes: int  # in the widest vector
    size: int  # of a number, in bytes
    threads: int


class Frame:
    """The whole block's memory, or that of one part of a loop over tiles of `rows` rows.

    The only frame of a loop lies `within` the block's, and so outlasts a pass.
    """

    def __init__(
        self, hardware: Hardware, rows: int = 1, local: bool = False, within: Frame | None = None
    ) -> None:
        self.hardware, self.rows, self.local, self.within, self.size = hardware, rows, local, within, 0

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


class _Buffer(NamedTuple):
    place: Location
    free_from: int  # the first step that may write it


class Buffers:
    """The memory of one scope's results. The buffer freed last is used first, as it is likely in cache."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.owned: dict[Instruction, Location] = {}
        self.free: dict[int, list[_Buffer]] = defaultdict(list)  # by capacity

    def allocate(self, x: Instruction, step: int) -> Location:
        """Room for x, which that step writes."""
        if not is_recycled(x, self.frame.rows):
            return self.frame.place(x.count)
        # Capacities go up by an eighth or so, so that slices of slowly changing length share buffers.
        capacity = x.count + -x.count % (1 << max(0, x.count.bit_length() - 4))
        free = self.free[capacity]
        k = next((k for k in reversed(range(len(free))) if free[k].free_from <= step), None)
        self.owned[x] = self.frame.place(capacity) if k is None else free.pop(k).place
        return self.owned[x].part(0, x.count)

    def release(self, x: Instruction, step: int) -> None:
        """Let steps from this one on write over x."""
        if place := self.owned.pop(x, None):
            self.free[len(place.at)].append(_Buffer(place, step))


def is_recycled(x: Instruction, rows: int) -> bool:
    """Whether a vector's memory is worth tracking."""
    return x.count * rows >= RECYCLED or type(x) is Paste


class Lifetimes:
    """For how long a scope's work needs each large vector. Times are positions in that work."""

    def __init__(self, work: Sequence[Instruction | Pass], wanted: list[Instruction], rows: int) -> None:
        self.last: dict[Instruction, float] = {}  # the last use of a vector itself, or of one view
        self.views: dict[Instruction, list[Gather]] = {}
        for each in work:
            for x in each.exits if isinstance(each, Pass) else (each,):
                if type(x) is not Gather and is_recycled(x, rows):
                    self.last[x], self.views[x] = -1, []
        self.deferred = _added_as_made(work, wanted) if self.last else set()
        for time, each in enumerate(work) if self.last else ():
            if type(each) is Gather:
                for source in self.views.keys() & each.operands:
                    self.views[source].append(each)
                    self.last[each] = time
            else:
                for x in self.last.keys() & self._read_by(each):
                    self.last[x] = time
        self.last.update(dict.fromkeys(self.last.keys() & wanted, math.inf))
        self.ending: dict[float, list[Instruction]] = defaultdict(list)
        for x, views in self.views.items():
            self.ending[max(self.last[y] for y in (x, *views))].append(x)

    def _read_by(self, each: Instruction | Pass) -> Sequence[Instruction]:
        if type(each) is Paste and each.operands[1] in self.deferred:
            return *each.operands, *each.operands[1].operands
        return _operands(each)

    def views_to_save(self, x: Paste, time: int) -> list[Gather] | None:
        """What to copy so that a paste can write over its base. None if copying the base is less work."""
        base, piece = x.operands
        sources = piece.operands if piece in self.deferred else (piece,)
        if base not in self.views or self.last[base] > time or base in sources:
            return None
        views = [view for view in self.views[base] if self.last[view] > time or view in sources]
        is_simple = all(len(view.operands) == 1 for view in views)
        return views if is_simple and sum(view.count for view in views) < x.count else None


def _operands(each: Instruction | Pass) -> Sequence[Instruction]:
    return each.outside if isinstance(each, Pass) else each.operands


def _added_as_made(work: Sequence[Instruction | Pass], wanted: list[Instruction]) -> set[Instruction]:
    """The products that only a paste reads, and adds to a matrix. They need no memory of their own."""
    found: set[Instruction] = {
        piece
        for x in work
        if type(x) is Paste and x.adding and type(piece := x.operands[1]) is Product and piece.count > 1
        if as_matrix(Location(False, range(x.count)).sliced(x.strides), _columns(piece), piece.batch)
    }
    reads = Counter(x for each in work for x in _operands(each) if x in found) if found else Counter()
    return {x for x in found.intersection(work) if reads[x] == 1}.difference(wanted)


def _columns(x: Product) -> int:
    return x.operands[1].count // x.depth // x.batch

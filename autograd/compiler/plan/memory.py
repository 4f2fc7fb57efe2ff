"""Hands out memory, and takes back that of large vectors once nothing more will read them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..ir.instructions import Gather, Instruction, Paste
from .layout import Location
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
    free_from: int = 0  # the first step that may write it


class Buffers:
    """The memory of one scope's results. The buffer freed last is used first, as it is likely in cache."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.owned: dict[Instruction, Location] = {}
        self.free: list[_Buffer] = []

    def allocate(self, x: Instruction, step: int) -> Location:
        """Room for x, which that step writes."""
        if not is_recycled(x, self.frame.rows):
            return self.frame.place(x.count)
        for buffer in reversed(self.free):
            if buffer.free_from <= step and x.count <= len(buffer.place.at) <= 2 * x.count:
                self.free.remove(buffer)
                self.owned[x] = buffer.place
                return buffer.place.part(0, x.count)
        self.owned[x] = self.frame.place(x.count)
        return self.owned[x]

    def release(self, x: Instruction, step: int) -> None:
        """Let steps from this one on write over x."""
        if x in self.owned:
            self.free.append(_Buffer(self.owned.pop(x), step))


def is_recycled(x: Instruction, rows: int) -> bool:
    """Whether a vector's memory is worth tracking."""
    return x.count * rows >= RECYCLED or type(x) is Paste


class Liveness:
    """For how long a scope's work needs each large vector. Times are positions in that work."""

    def __init__(self, work: Sequence[Instruction | Pass], wanted: list[Instruction], rows: int) -> None:
        self.last: dict[Instruction, float] = {}  # the last use of a vector itself, or of one view
        self.views: dict[Instruction, list[Gather]] = {}
        for each in work:
            for x in each.exits if isinstance(each, Pass) else (each,):
                if type(x) is not Gather and is_recycled(x, rows):
                    self.last[x], self.views[x] = -1, []
        for time, each in enumerate(work) if self.last else ():
            if type(each) is Gather:
                for source in self.views.keys() & each.operands:
                    self.views[source].append(each)
                    self.last[each] = time
            else:
                for x in self.last.keys() & (each.outside if isinstance(each, Pass) else each.operands):
                    self.last[x] = time
        self.last.update(dict.fromkeys(self.last.keys() & wanted, math.inf))
        self.ending: dict[float, list[Instruction]] = defaultdict(list)
        for x, views in self.views.items():
            self.ending[max(self.last[y] for y in (x, *views))].append(x)

    def views_to_save(self, x: Paste, time: int) -> list[Gather] | None:
        """What to copy so that a paste can write over its base. None if copying the base is less work."""
        base, piece = x.operands
        if base not in self.views or self.last[base] > time or piece is base:
            return None
        views = [view for view in self.views[base] if self.last[view] > time or view is piece]
        is_simple = all(len(view.operands) == 1 for view in views)
        return views if is_simple and sum(view.count for view in views) < x.count else None

"""Chooses how a loop over independent rows is cut into tiles, and into parts for threads."""

import math
from enum import Enum, auto
from typing import NamedTuple

from ...engine.custom import CustomOp
from ..ir.instructions import Call, Gather, Instruction, Map, Product, Put, State, Sum
from .memory import Hardware
from .passes import Pass

MOST_PARTS = 8

_BATCH_ROWS, _OTHER_ROWS = 64, 32  # the most in a tile,
_SMALL_ROWS, _SMALL_BYTES = 128, 2**15  # unless this many fit in the nearest cache
_TILE_BYTES = 2**19  # what a tile's frame should fit in
_THREAD_ROWS = 8  # a thread needs this many rows of a batch to fill its vectors,
_THREAD_COST = 300_000  # and this many multiply-adds to repay waiting for the others
_WHILE_TURNS = 20  # a guess


class Traversal(Enum):
    """How a pass takes the turns of its loop."""

    IN_ORDER = auto()
    ONE_TILE = auto()
    A_TILE_A_PART = auto()
    MANY_TILES = auto()


class Tiling(NamedTuple):
    """The bits of a sum depend on this. Only that of a batch depends on the number of threads."""

    rows: int  # in a tile
    parts: int

    def traversal(self, turns: int | None) -> Traversal:
        """How it takes this many turns."""
        if not turns or turns > self.rows * self.parts:
            return Traversal.MANY_TILES
        return Traversal.ONE_TILE if self.parts == 1 else Traversal.A_TILE_A_PART


def tiling(first: Pass, hardware: Hardware) -> Tiling:
    """The tiling for all the passes of a loop."""
    body, lanes = first.body, hardware.lanes
    inside = [x for each in [first, *first.later] for x in each.inside if type(x) is not Gather]

    def work(x: Instruction) -> int:
        turns = math.prod(inner.turns or _WHILE_TURNS for inner in x.axes - body.around - {body})
        return turns * (x.count * x.depth if type(x) is Product else 0 if type(x) is Put else 4 * x.count)

    def stored(x: Instruction) -> float:
        summed = isinstance(x, (Put, Sum)) or (type(x) is Product and x in terms)
        return 0 if summed else x.count / 4 if type(x) is Map else x.count

    terms = {
        x.operands[0]
        for x in [*inside, *(x for each in [first, *first.later] for x in each.exits)]
        if type(x) is Sum
    }
    fitting = 1 + int(_TILE_BYTES / hardware.size / (1 + sum(map(stored, inside))))
    most = 1 << max(2 * lanes, min(fitting, _BATCH_ROWS if body.batches else _OTHER_ROWS)).bit_length() - 1
    if (
        _TILE_BYTES / fitting * _SMALL_ROWS <= _SMALL_BYTES
        and not body.batches
        and State not in map(type, inside)
    ):
        most = _SMALL_ROWS
    parts = min(hardware.threads, MOST_PARTS) if body.batches else MOST_PARTS
    if any(type(x) is Call or (type(x) is Map and isinstance(x.op, CustomOp)) for x in inside):
        parts = 1  # Python runs one callback at a time
    if body.turns is None:
        return Tiling(most, parts)
    parts = max(
        1,
        min(
            parts,
            body.turns // _THREAD_ROWS,
            body.turns * sum(map(work, inside)) // (_THREAD_COST * (1 + len(first.later))),
        ),
    )
    tiles = parts * math.ceil(body.turns / (parts * most))
    rows = math.ceil(body.turns / tiles)
    return Tiling(rows + -rows % min(lanes, 1 << (rows - 1).bit_length()), parts)

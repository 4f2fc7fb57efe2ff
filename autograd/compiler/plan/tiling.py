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
    body, passes = first.body, [first, *first.later]
    inside = [x for each in passes for x in each.inside if type(x) is not Gather]
    most, parts = _most_rows(passes, inside, hardware), _parts(passes, inside, hardware)
    if body.turns is None:
        return Tiling(most, parts)
    tiles = parts * math.ceil(body.turns / (parts * most))
    rows = math.ceil(body.turns / tiles)
    return Tiling(rows + -rows % min(hardware.lanes, 1 << (rows - 1).bit_length()), parts)


def _most_rows(passes: list[Pass], inside: list[Instruction], hardware: Hardware) -> int:
    """A power of two, at which a tile's frame stays in the cache."""
    terms = {x.operands[0] for each in passes for x in (*each.inside, *each.exits) if type(x) is Sum}

    def stored(x: Instruction) -> float:
        """Its numbers in the frame, for each row. Most Maps stay in registers."""
        is_summed = isinstance(x, (Put, Sum)) or (type(x) is Product and x in terms)
        return 0 if is_summed else x.count / 4 if type(x) is Map else x.count

    is_batch, row_bytes = passes[0].body.batches, hardware.size * (1 + sum(map(stored, inside)))
    fitting = 1 + int(_TILE_BYTES / row_bytes)
    if (
        _TILE_BYTES / fitting * _SMALL_ROWS <= _SMALL_BYTES
        and not is_batch
        and State not in map(type, inside)
    ):
        return _SMALL_ROWS
    rows = max(2 * hardware.lanes, min(fitting, _BATCH_ROWS if is_batch else _OTHER_ROWS))
    return 1 << rows.bit_length() - 1


def _parts(passes: list[Pass], inside: list[Instruction], hardware: Hardware) -> int:
    """As many as are each worth a thread."""
    body = passes[0].body

    def work(x: Instruction) -> int:
        turns = math.prod(inner.turns or _WHILE_TURNS for inner in x.axes - body.around - {body})
        return turns * (x.count * x.depth if type(x) is Product else 0 if type(x) is Put else 4 * x.count)

    if any(type(x) is Call or (type(x) is Map and isinstance(x.op, CustomOp)) for x in inside):
        return 1  # Python runs one callback at a time
    most = min(hardware.threads, MOST_PARTS) if body.batches else MOST_PARTS
    if body.turns is None:
        return most
    repaid = body.turns * sum(map(work, inside)) // (_THREAD_COST * len(passes))
    return max(1, min(most, body.turns // _THREAD_ROWS, repaid))

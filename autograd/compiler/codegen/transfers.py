"""Emits the copying of a tile between a table, which lies by rows, and a frame, which lies by elements."""

from typing import NamedTuple

from ..plan.layout import strided
from ..plan.steps import Transfer
from .llvm import BITS, Integer, Pointer, Register
from .matrices import copy, every, transpose
from .tile import offset, runs

_PREFETCHED = 4096  # numbers in the largest tile to ask for while working on the one before
_LINE_BITS = 512  # in a cache line


class Tile(NamedTuple):
    """The turn of a loop that takes several rows at once."""

    position: Integer  # among the loop's tiles
    rows: int
    used: Register  # the last tile may be short
    total: Integer  # the loop's rows
    order: Pointer | None  # in a batch, the table's row for each of those


def transfer(step: Transfer, tile: Tile, table: Pointer, frame: Pointer) -> None:
    """Copy the tile's rows in or out. Coming in, a short tile repeats its last row."""
    code, rows, width, stride = table.code, tile.rows, len(step.place.at), step.table.stride
    across = step.table.across or strided(0, [width], [1])
    first, last = tile.used.like(tile.position * rows), tile.total - 1

    def record(k: Integer) -> Pointer:
        row = (first + k).least(last)
        return table + ((tile.order + row).load() if tile.order else row) * stride

    def one_by_one() -> None:
        for k in code.loop(0, tile.used if step.outward else rows):
            start = record(k)
            for column in code.loop(0, width):
                cell, entry = frame + k + column * rows, start + offset(code, across, column)
                entry.store(cell.load()) if step.outward else cell.store(entry.load())

    if tile.order and width > 1:
        transpose(code, rows, width, record, every(frame, rows)) if rows > 1 else copy(
            record(0), frame, width
        )
    elif tile.order or 1 not in (stride, across.steps[-1]):
        one_by_one()
    else:
        with code.when(tile.used == rows):
            _by_vectors(step, rows, table + first * stride, frame)
        with code.when(tile.used != rows):
            one_by_one()


def _by_vectors(step: Transfer, rows: int, table: Pointer, frame: Pointer) -> None:
    """A whole tile, whose rows or whose elements lie end to end in the table."""
    code, width, stride = table.code, len(step.place.at), step.table.stride
    across = step.table.across or strided(0, [width], [1])
    if stride == width and rows * width <= _PREFETCHED:
        for k in code.loop(rows * width, 2 * rows * width, _LINE_BITS // BITS[table.kind]):
            (table + k).prefetch(write=step.outward)
    for column, length in runs(code, range(width), 1 if stride == 1 else across.shape[-1]):
        entries, cells = table + offset(code, across, column), frame + column * rows
        if stride == 1 or rows == 1:
            copy(*((cells, entries) if step.outward else (entries, cells)), length * rows)
        elif step.outward:
            transpose(code, length, rows, every(cells, rows), every(entries, stride))
        else:
            transpose(code, rows, length, every(entries, stride), every(cells, rows))

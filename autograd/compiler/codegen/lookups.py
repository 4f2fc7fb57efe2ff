"""Emits the steps that take a tile's rows one at a time: lookups in tables, and calls of Python."""

from ..plan.steps import Callback, Index
from .callbacks import call_on_arrays
from .llvm import Integer, Pointer, Register
from .matrices import copy, every, transpose
from .tile import TileFunction


def index(tile: TileFunction, step: Index) -> None:
    """Copy or add the table's row for each index."""
    code, table, values, rows = tile.code, step.table, step.values, tile.rows
    width, pitch = len(values.at) // len(step.indices.at), table.pitch
    entries, origin = code.stack("i32", rows), tile.at(table, 0)

    def entry(row: Integer) -> Pointer:
        return (
            origin + (entries + row).load().cast("zext", "i64") * (width * pitch) + (row if pitch > 1 else 0)
        )

    for k in code.loop(0, len(step.indices.at)):
        for row in code.loop(0, rows, tile.lanes):
            indices = tile.load(step.indices, tile.at(step.indices, k), row, tile.lanes)
            (entries + row).store(_in_range(indices, len(table.at) // width))
        if not step.adding and rows == 1:
            copy(entry(0), tile.at(values, k * width), width)
        elif not step.adding and pitch == 1 and width > 1:
            transpose(code, rows, width, entry, every(tile.at(values, k * width), rows))
        else:
            for row in code.loop(0, tile.used if step.adding and pitch < rows else rows):
                start = entry(row)
                for column in code.loop(0, width):
                    cell, value = start + column * pitch, tile.at(values, k * width + column, row)
                    cell.store(cell.load() + value.load()) if step.adding else value.store(cell.load())


def _in_range(indices: Register, length: int) -> Register:
    """Integers from 0. One out of range gives some entry: a check sends its row to eager code."""
    whole = indices.cast("fptosi", "i32")
    whole = whole.code.assign("i32", whole.lanes, f"freeze {whole}")  # NaN and the like give any integer
    return (whole + (whole >> 31) * length).intrinsic("umin", length - 1)


def callback(tile: TileFunction, step: Callback) -> None:
    """Let Python read the tile's operands and write its results."""
    places = [*step.operands, step.results]
    pitches = tuple(tile.rows if place.local else 1 for place in places)
    call_on_arrays(step.op, [tile.at(place, 0) for place in places], pitches, tile.used)

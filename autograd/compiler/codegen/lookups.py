"""Emits the steps that take a tile's rows one at a time: lookups in tables, and calls of Python."""

from ..plan.steps import Callback, Index
from . import llvm
from .callbacks import call_on_arrays
from .llvm import Pointer
from .matrices import copy, every, transpose
from .tile import TileFunction


def index(tile: TileFunction, step: Index) -> None:
    """Copy or add the table's row for each index."""
    code, table, values, rows = tile.code, step.table, step.values, tile.rows
    width = len(values.at) // len(step.indices.at)
    length, pitch = len(table.at) // width, table.pitch
    for k in code.loop(0, len(step.indices.at)):

        def entry(row: llvm.Integer, k: llvm.Integer = k) -> Pointer:
            """An index that is out of range gives some entry: a check sends its row to eager code."""
            index = tile.at(step.indices, k, row).load().cast("fptosi", "i64")
            index = code.assign("i64", 1, f"freeze {index}")  # NaN and the like give any integer
            whole = (index + ((index >> 63) * length)).intrinsic("umin", length - 1)
            return tile.at(table, 0) + whole * (width * pitch) + (row if pitch > 1 else 0)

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


def callback(tile: TileFunction, step: Callback) -> None:
    """Let Python read the tile's operands and write its results."""
    operands, results = step.operands, step.results
    pitches = tile.rows if operands.local else 1, tile.rows if results.local else 1
    call_on_arrays(step.op, tile.at(operands, 0), tile.at(results, 0), pitches, tile.used)

"""A plan: the steps that compute a program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...engine.ops import Op
from ..ir.instructions import UNKNOWN_TURNS, Array, Body
from .layout import Location, Matrix, Strided


class Operate(NamedTuple):
    """An operation on earlier lines."""

    op: Op
    exact: bool
    lines: tuple[int, ...]


@dataclass(eq=False)
class Fused:
    """Runs its lines for each of some elements. A line is an operation, a constant, or a place to load."""

    elements: range
    lines: list[Operate | float | Location] = field(default_factory=list)
    stores: list[tuple[int, Location]] = field(default_factory=list)

    @property
    def places(self) -> list[Location]:
        """All that it loads and stores."""
        return [*(x for x in self.lines if type(x) is Location), *(place for _, place in self.stores)]


class Reduce(NamedTuple):
    """The total, maximum or argmax of each stretch of terms. They have one length, or else `bounds`."""

    op: Op
    terms: Location
    length: int | None
    bounds: np.ndarray | None
    out: Location


class Accumulate(NamedTuple):
    """The running total in each stretch of terms."""

    terms: Location
    length: int
    backward: bool
    out: Location


class Multiply(NamedTuple):
    """c = a @ b, or c += a @ b.

    Vectors run along the rows of b and c if `way` is "broadcast", along those of a and the columns of b if
    "inner", and over the rows of the tile if "lanewise". With `then`, c stays in registers: its numbers
    are that step's line `line`.
    """

    c: Matrix
    a: Matrix
    b: Matrix
    way: str
    lanes: int
    adding: bool
    then: Fused | None = None
    line: int = 0


class Pack(NamedTuple):
    """Copies a matrix to one whose rows are contiguous. So are its own, or its columns in runs of `lanes`."""

    source: Matrix
    target: Matrix
    lanes: int


class SumRows(NamedTuple):
    """Adds each element, over the rows in use, to one number in the frame."""

    terms: Location
    out: Location


class Clear(NamedTuple):
    """Zeroes the rows of a tile that are not in use."""

    place: Location


class Zero(NamedTuple):
    """Zeroes a stretch of memory."""

    local: bool
    start: int
    size: int


class Index(NamedTuple):
    """Copies the rows of a table that some indices pick to `values` or, if `adding`, adds the other way."""

    table: Location
    indices: Location
    values: Location
    adding: bool


class Callback(NamedTuple):
    """Calls an operation on arrays for a tile's rows."""

    op: Any
    operands: list[Location]
    results: Location


@dataclass(eq=False)
class TurnTape:
    """Memory that grows by a record of `stride` numbers on each turn of a while loop."""

    stride: int


class TurnRecords(NamedTuple):
    """A record for each turn of a loop. If `wide` its elements are as in a frame, and a turn is a tile."""

    memory: bool | Array | TurnTape  # a bool says whether it is local
    start: int
    stride: int
    wide: bool
    across: Strided | None = None  # the offsets within a record, unless its elements lie end to end


class Transfer(NamedTuple):
    """Copies the present turn's record to a place or, if `outward`, the other way."""

    body: Body
    table: TurnRecords
    place: Location
    outward: bool


class Repeat(NamedTuple):
    """Runs some steps for each turn of a loop, in order."""

    body: Body
    backward: bool
    steps: list[Step]
    carried: list[Location]  # all that one turn leaves for the next
    going: Location | None  # given if this pass decides the number of turns
    tape: TurnTape | None  # which this pass fills
    spent: list[TurnTape]  # which no later pass reads


class Tiles(NamedTuple):
    """Runs some steps for each tile of a loop's turns. The parts may run on different threads."""

    body: Body
    rows: int
    frames: range  # the offset of each part's
    first: list[Step]  # once for each part
    steps: list[Step]
    once: bool  # whether each part has exactly one tile, even if it is empty


class Fork(NamedTuple):
    """Parts that may run on different threads."""

    parts: list[list[Step]]


Step = (
    Fused
    | Reduce
    | Accumulate
    | Multiply
    | Pack
    | SumRows
    | Clear
    | Zero
    | Index
    | Callback
    | Transfer
    | Repeat
    | Tiles
    | Fork
)


def cost(steps: list[Step], rows: int = 1) -> float:
    """About how many multiply-adds some steps take, on a tile of this many rows."""
    found = 0.0
    for step in steps:
        if isinstance(step, Fused):
            calls = [line for line in step.lines if type(line) is Operate and line.op.value is None]
            found += (
                (4 * len(step.lines) + sum(120 if x.exact else 60 for x in calls)) * len(step.elements) * rows
            )
        elif isinstance(step, Multiply):
            found += (
                len(step.c.batch)
                * len(step.c.down)
                * len(step.c.across)
                * len(step.a.across)
                * (rows if step.way == "lanewise" else 1)
            )
        elif isinstance(step, Repeat):
            found += (step.body.turns or UNKNOWN_TURNS) * cost(step.steps, rows)
        elif isinstance(step, Tiles):
            found += (step.body.turns or UNKNOWN_TURNS) * cost(step.steps, step.rows) / step.rows
        elif isinstance(step, Fork):
            found += sum(map(cost, step.parts))
        elif isinstance(step, Callback):
            found += 1e6 * rows
        else:
            found += 8 * rows * max((len(x.at) for x in step if type(x) is Location), default=1)
    return found

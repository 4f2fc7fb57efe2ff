"""How an instruction on large vectors comes apart along one axis, into the same work for each row.

A vector is flat, so an axis is a length and a *unit*: the element at position p is in row
`p // unit % length`. An instruction's work is a nest of loops, in which its result and each operand have
strides. Cutting one of those loops cuts each of the vectors along some axis, or leaves it whole.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...arrays.strides import Strides, row_major
from ...engine import ops
from ...engine.custom import CustomOp
from ..ir.instructions import (
    Cumulative,
    Data,
    Fold,
    Gather,
    Given,
    Instruction,
    Map,
    Paste,
    Product,
    Put,
    Take,
)

WHOLE = 0  # the unit of an operand that all rows share, and of a result that is summed over them

_MOST_SHARED = 2**16  # numbers in a matrix that every tile reads or adds to, which must stay in cache
_SPARSEST = 8  # a view of less than this share of an input's row is fetched by itself


class Cut(NamedTuple):
    """The units of the axes along which a result and its operands are cut."""

    result: int
    operands: tuple[int, ...]


class Source(NamedTuple):
    """Where the rows of an operand come from: those of a vector, seen through any strides."""

    vector: Instruction
    unit: int
    strides: Strides | None = None


def loop_nest(x: Instruction) -> list[Strides] | None:
    """The strides of the result and of each operand. None if the work cannot be cut."""
    shape: tuple[int, ...]
    steps: list[tuple[int, ...]]
    if type(x) is Map and not isinstance(x.op, CustomOp):
        shape, steps = (x.count,), [(int(y.count > 1),) for y in (x, *x.operands)]
    elif type(x) is Cumulative or type(x) is Paste:  # a paste's piece is found by `cut`
        shape, steps = (x.count,), [(int(y.count > 1),) for y in (x, x.operands[0])]
    elif type(x) is Fold and x.length:
        shape, steps = (x.count, x.length), [(1, 0), (x.length, 1)]
    elif type(x) is Product:
        depth = x.depth
        height, width = (side.count // depth // x.batch for side in x.operands)
        shape = x.batch, height, width, depth
        steps = [(height * width, width, 1, 0), (height * depth, depth, 0, 1), (width * depth, 0, depth, 1)]
    elif type(x) is Take:
        shape, steps = (x.operands[1].count, x.width), [(x.width, 1), (0, 0), (1, 0)]
    elif type(x) is Put and len(x.operands) == 2:
        width = x.operands[0].count // x.operands[1].count
        shape, steps = (x.operands[1].count, width), [(0, 0), (width, 1), (1, 0)]
    else:
        return None
    return [Strides.of(0, shape, each) for each in steps]


def split(strides: Strides, length: int, unit: int) -> tuple[int, Strides] | None:
    """The step from one row of some positions to the next, and the first row. None if rows differ."""
    shape, steps = strides.shape, strides.steps
    for axis, own in enumerate(row_major(shape)):
        inner = unit // own
        if unit % own == 0 and shape[axis] % (inner * length) == 0:
            step = steps[axis] * inner
            return step, Strides.of(
                strides.start,
                (*shape[:axis], shape[axis] // (inner * length), inner, *shape[axis + 1 :]),
                (*steps[:axis], step * length, *steps[axis:]),
            )
    return None


def units_for(strides: Strides, length: int, step: int) -> Iterator[int]:
    """The units at which `split` gives this step."""
    for size, own_step, own in zip(strides.shape, strides.steps, row_major(strides.shape), strict=True):
        if own_step > 0 and step % own_step == 0 and size % (step // own_step * length) == 0:
            yield own * (step // own_step)


@lru_cache(maxsize=2**14)
def row_strides(strides: Strides, count: int, length: int, unit: int) -> tuple[int, Strides] | None:
    """If each row of a view lies in that row of the vector behind: its unit, and where in its row."""
    step, first = split(strides, length, unit) or (-1, strides)
    if step == WHOLE:
        return WHOLE, first
    if step < 0 or count % (step * length):
        return None
    shape = count // (step * length), length, step
    rows, within = (first.within(Strides.of(0, shape, steps)) for steps in ((0, 1, 0), (step, 0, 1)))
    return (step, within) if rows and within and rows.span == (0, 0) else None


def source_of(x: Instruction, length: int, unit: int) -> Source:
    """See through x, if it is a view that keeps rows apart."""
    if unit != WHOLE and type(x) is Gather and x.strides:
        (behind,) = x.operands
        found = row_strides(x.strides, behind.count, length, unit)
        is_sparse = type(behind) in (Given, Data) and x.count * _SPARSEST < behind.count
        if found and (found[0] == WHOLE or not is_sparse):
            return Source(behind, *found)
    return Source(x, unit)


def cut(x: Instruction, nest: list[Strides], length: int, unit: int) -> Cut | None:
    """What cutting the loop of this unit does. None if it cannot be cut, or not to advantage."""
    parts = [split(strides, length, unit) for strides in nest]
    if None in parts:
        return None
    result, *operands = (part[0] for part in parts if part)
    if type(x) is Paste:
        for own in units_for(x.strides, length, unit):
            if row_strides(x.strides, x.count, length, own):
                return Cut(result, (*operands, own if x.operands[1].count > 1 else WHOLE))
        return None
    if type(x) is Cumulative:
        is_sound = unit % x.length == 0
    elif type(x) is Fold:
        is_sound = result != WHOLE or x.op is ops.total
    elif type(x) is Product:
        is_sound = all(
            y.count <= _MOST_SHARED for y, own in zip(x.operands, operands, strict=True) if not own
        )
    else:
        is_sound = type(x) is Map or operands[1] != WHOLE
    return Cut(result, tuple(operands)) if is_sound and (result or x.count <= _MOST_SHARED) else None

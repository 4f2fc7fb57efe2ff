"""Writes out linear algebra on small matrices as arithmetic, so that machine code need not call Python.

Each entry of a matrix is a vector with an element for each matrix of the stack. The way back has been built
by now, from the same rules as eager code's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.strides import Strides
from ...engine import ops
from .instructions import Call, Instruction, Literal, Map
from .symbols import Symbol, instruction
from .views import gather, joined, spread, strided

_MOST_ROWS = 12
_MOST_WORK = 2 * _MOST_ROWS**3  # rows times the entries of all arguments. Code grows with it


def is_small(x: Call) -> bool:
    """Whether a call is better written out."""
    shapes = x.op.shapes
    if not x.op.function.formula or any(0 in shape for shape in shapes):
        return False
    rows, entries = shapes[0][-1], sum(shape[-2] * shape[-1] for shape in shapes)
    return bool(rows <= _MOST_ROWS and rows * entries <= _MOST_WORK)


def written_out(
    op: Any,
    operands: list[Instruction],
    m: Any,
    emit: Callable[..., Instruction],
    once: Callable[..., Instruction],
) -> Instruction:
    """The results of a call. `m` and `emit` make instructions, and `once` gives the first of equal ones."""

    def entry(operand: Instruction, k: int, size: int) -> Symbol:
        x = once(strided(operand, Strides.run(op.matrices, k, size)))
        return Symbol(emit, Map(ops.identity, 1, x) if type(x) is Literal else x)  # Python raises at 1 / 0

    matrices = [
        [[entry(x, i * width + j, height * width) for j in range(width)] for i in range(height)]
        for x, (*_, height, width) in zip(operands, op.shapes, strict=True)
    ]
    found = np.array(op.function.formula(m, *matrices), object).ravel()
    by_entry = joined([spread(instruction(x), op.matrices) for x in found])
    return gather(by_entry, np.argsort(op.by_matrix()[1].T.ravel()))

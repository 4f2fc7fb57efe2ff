"""Writes out linear algebra on small matrices as arithmetic, so that machine code need not call Python.

Each entry of a matrix is a vector with a member for each matrix of the stack. The way back has been built
by now, from the same rules as eager code's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import ops
from .instructions import Call, Instruction, Literal, Map
from .symbols import Symbol, instruction
from .views import gather, joined, spread

_MOST_WORK = 3500  # rows times entries, as in `solve` with 12 x 12 on both sides. Code grows with it


def is_small(x: Call) -> bool:
    """Whether a call is better written out."""
    if not (x.op.function.formula and x.count and x.operands[0].count):
        return False
    return bool(x.op.shapes[0][-1] * x.operands[0].count <= _MOST_WORK * x.op.matrices)


def written_out(
    op: Any, operand: Instruction, m: Any, emit: Callable[..., Instruction], once: Callable[..., Instruction]
) -> Instruction:
    """The results of a call. `m` and `emit` make instructions, and `once` gives the first of equal ones."""

    def entry(members: np.ndarray) -> Symbol:
        x = once(gather(operand, members))
        return Symbol(emit, Map(ops.identity, 1, x) if type(x) is Literal else x)  # Python raises at 1 / 0

    operands, results = op.by_matrix()
    entries = map(entry, operands.T)
    matrices = [[[next(entries) for _ in range(shape[-1])] for _ in range(shape[-2])] for shape in op.shapes]
    found = np.array(op.function.formula(m, *matrices), object).ravel()
    by_entry = joined([spread(instruction(x), op.matrices) for x in found])
    return gather(by_entry, np.argsort(results.T.ravel()))

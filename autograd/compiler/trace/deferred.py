"""The nodes that only a trace makes: loops, lookups and derivatives, which are computed when compiled.

Each is a *hub*, a node that stands for several numbers, and an `item` node for each number that is used.
Until the program runs, their numbers are placeholders.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays.traced.nodes import Hub
from ...engine.ops import Op


@dataclass(eq=False)
class Loop:
    """One call of `scan`, `while_loop` or `sum_over`."""

    turns: int | None  # None if the last state is the condition for going on
    around: tuple["Loop", ...]
    states: int  # how many pieces it carries
    summed: bool


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Enter(Hub):
    """A loop's state at the start of a turn. The operands are what it is at first."""

    loop: Loop


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class RowOf(Hub):
    """A turn's row of a table."""

    loop: Loop


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Leave(Hub):
    """A loop's last state, then its outputs. The operands are `Enter`, the next state and the outputs."""

    loop: Loop


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Lapses(Hub):
    """The number of a loop's turns on which a condition fails. The operands are `Leave` and the condition."""

    loop: Loop


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Lookup(Hub):
    """A row of a table. The operands are the table and the index."""

    width: int


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Derivative(Hub):
    """The derivative of each result with respect to each variable. The operands are those, in that order."""

    results: int  # how many of the operands, which are pieces
    start: float  # when the function was called
    places: np.ndarray | None = None  # if it gives only some: result * variables + variable, sorted
    only_reach: bool = False  # if it gives 1 for each variable that the gradient reaches, and else 0


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Across(Hub):
    """The sum of each operand over all the rows that are run together."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Opaque(Hub):
    """An operation on arrays."""

    op: Op
    count: int

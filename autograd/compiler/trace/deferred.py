"""The nodes that only a trace makes: loops, lookups and derivatives, which are computed when compiled.

Each is a *hub*, a node that stands for several numbers, and an `item` node for each number that is used.
Until the program runs, their numbers are placeholders.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engine.ops import Op
from ...engine.value import Scalar, Value, record

item = Op("item")  # its operands are a hub and a position
stand_in = Op("stand-in")  # any number of a large argument


@dataclass(eq=False)
class Loop:
    """One call of `scan`, `while_loop` or `sum_over`."""

    turns: int | None  # None if the last state is the condition for going on
    around: tuple["Loop", ...]
    states: int
    summed: bool


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Hub(Op):
    """An operation with several results."""

    name: str = "hub"


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Table(Hub):
    """Its operands, or some plain numbers, as one vector."""

    data: np.ndarray | None = None
    argument: tuple[int, np.ndarray] | None = None  # if the numbers are these members of one of a call's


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

    results: int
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


def hub(op: Op, operands: Sequence[Scalar]) -> Value:
    """A node whose number is yet to be computed."""
    return record(op, math.nan, list(operands), [], [], [])


def items(node: Value, count: int) -> list[Value]:
    """A node for each of a hub's numbers."""
    return [record(item, math.nan, node, 0.0, float(k), 0.0) for k in range(count)]

"""Which variables each member of a result may depend on: the pattern of a Jacobian's zeros."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .instructions import Final, Fold, Gather, Instruction, Map, Product, Row, Stack, State, Sum
from .reverse import Sweep, differentiable

_NEVER = 2**40  # where an empty set starts


class _Sets(NamedTuple):
    """A set of variables for each member. Its bits count from its first, so a band takes little room."""

    first: np.ndarray
    bits: np.ndarray  # of Python's integers

    def at(self, members: np.ndarray) -> "_Sets":
        return _Sets(self.first[members], self.bits[members])

    def union(self, other: "_Sets") -> "_Sets":
        first = np.minimum(self.first, other.first)
        return _Sets(first, self.bits << (self.first - first) | other.bits << (other.first - first))

    def folded(self, bounds: np.ndarray) -> "_Sets":
        """The union of each stretch, from one of `bounds` to the next."""
        found, lengths = _empty(len(bounds) - 1), np.diff(bounds)
        if (filled := lengths > 0).any():
            found.first[filled] = np.minimum.reduceat(self.first, bounds[:-1][filled])
            shifted = self.bits << (self.first - np.repeat(found.first, lengths))
            found.bits[filled] = np.bitwise_or.reduceat(shifted, bounds[:-1][filled])
        return found

    def by_rows(self, length: int) -> "_Sets":
        return self.folded(np.arange(0, len(self.first) + 1, length))


def _empty(count: int) -> _Sets:
    return _Sets(np.full(count, _NEVER), np.zeros(count, object))


def dependence(sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each derivative that may not be 0, row by row."""
    sets: dict[Instruction, _Sets] = {}
    start = 0
    for x in sweep.variables:
        sets[x], start = _Sets(np.arange(start, start + x.count), np.ones(x.count, object)), start + x.count

    def of(x: Instruction) -> _Sets:
        return sets[x] if x in sets else _empty(x.count)

    states, before = [x for x in sweep.steps if type(x) is State], None
    carried = [each for x in states for each in (x, *differentiable(x))]  # go round until these stop growing
    while before != (before := [part.tolist() for x in carried for part in of(x)]):
        for x in sweep.steps:
            operands = [of(each) for each in differentiable(x)]
            sets[x] = _through(x, operands, type(x) in (Map, State, Sum, Final))
    first, bits = of(sweep.result)
    packed = [row.to_bytes(-(-row.bit_length() // 8), "little") for row in bits.tolist()]
    starts = 8 * np.cumsum([0, *map(len, packed)])
    every = np.frombuffer(b"".join(packed), np.uint8)
    filled = np.flatnonzero(every)
    byte, bit = np.nonzero(np.unpackbits(every[filled, None], axis=1, bitorder="little"))
    places = 8 * filled[byte] + bit
    rows = np.searchsorted(starts, places, "right") - 1
    return rows, first[rows] + places - starts[rows]


def _through(x: Instruction, operands: Sequence[_Sets], memberwise: bool) -> _Sets:
    members, first = np.arange(x.count), operands[0]
    if type(x) is Gather:
        starts = np.cumsum([0] + [each.count for each in x.operands])
        return _Sets(*map(np.concatenate, zip(*operands, strict=True))).at(starts[x.which] + x.member)
    if type(x) is Fold:
        return first.folded(x.bounds)
    if type(x) is Product:
        left, right = (each.by_rows(x.depth) for each in operands)
        return left.at(members // len(right.first)).union(right.at(members % len(right.first)))
    if type(x) is Row:
        columns = np.arange(len(first.first)).reshape(-1, x.count).T
        return first.at(columns.ravel()).by_rows(columns.shape[1])
    if type(x) is Stack:
        return first.at(members % len(first.first))
    if not memberwise:
        return first.by_rows(len(first.first)).at(members * 0)
    found, *others = [each for each in operands if each.bits.any()] or [first]
    for each in others:
        found = found.union(each)
    return found.at(members % len(found.first))

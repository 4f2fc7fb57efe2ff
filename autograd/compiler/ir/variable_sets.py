"""`VariableSets`: an array with a set of variables in each place."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_NEVER = 2**40  # where an empty set starts


class VariableSets(NamedTuple):
    """The bits of a set count from its first variable, so a band takes little room. Axes broadcast."""

    first: np.ndarray
    bits: np.ndarray  # of Python's integers

    @staticmethod
    def empty(shape: tuple[int, ...]) -> VariableSets:
        """Sets with no variable."""
        return VariableSets(np.full(shape, _NEVER), np.zeros(shape, object))

    @staticmethod
    def single(variables: np.ndarray) -> VariableSets:
        """Sets of one variable each."""
        return VariableSets(variables, np.ones(variables.shape, object))

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.first.shape

    @property
    def entries(self) -> int:
        """How many variables the sets hold in all."""
        sets = self.bits.ravel().tolist()
        counts = {key: bits.bit_count() for key, bits in {id(x): x for x in sets}.items()}  # many may be one
        return sum(map(counts.__getitem__, map(id, sets)))

    @property
    def fullness(self) -> float:
        """How many a set holds on average."""
        return self.entries / self.bits.size

    def moved(self, move: Callable[..., np.ndarray], *others: VariableSets) -> VariableSets:
        """What a function that only picks and arranges items makes of these arrays."""
        return VariableSets(*map(move, self, *others))

    def at(self, places: np.ndarray) -> VariableSets:
        """Some places along the last axis."""
        return self.moved(lambda x: x[..., places])

    def differs(self, other: VariableSets) -> np.ndarray:
        """Where the sets are not the same."""
        return np.logical_or(self.first != other.first, self.bits != other.bits)  # type: ignore[no-any-return]

    def union(self, other: VariableSets) -> VariableSets:
        """The union in each place."""
        first = np.minimum(self.first, other.first)
        return VariableSets(first, self._from(first) | other._from(first))

    def merged(self, axis: int | tuple[int, ...]) -> VariableSets:
        """The union along some axes, whose length becomes 1."""
        first = self.first.min(axis, keepdims=True)
        if first.shape == self.shape:
            return self
        return VariableSets(first, np.bitwise_or.reduce(self._from(first), axis, keepdims=True, initial=0))

    def accumulated(self, axis: int) -> VariableSets:
        """The union so far along an axis."""
        lowest, first = self.first.min(axis, keepdims=True), np.minimum.accumulate(self.first, axis)
        return VariableSets(first, np.bitwise_or.accumulate(self._from(lowest), axis) >> (first - lowest))

    def folded(self, bounds: np.ndarray) -> VariableSets:
        """The union of each stretch of the last axis, from one of `bounds` to the next."""
        found, lengths = VariableSets.empty((*self.shape[:-1], len(bounds) - 1)), np.diff(bounds)
        if (filled := lengths > 0).any():
            found.first[..., filled] = np.minimum.reduceat(self.first, bounds[:-1][filled], -1)
            shifted = self._from(np.repeat(found.first, lengths, -1))
            found.bits[..., filled] = np.bitwise_or.reduceat(shifted, bounds[:-1][filled], -1)
        return found

    def by_rows(self, length: int) -> VariableSets:
        """The union of each stretch of a length."""
        return self.folded(np.arange(0, self.shape[-1] + 1, length))

    def added_at(self, places: np.ndarray, count: int) -> VariableSets:
        """`count` sets, each the union of all that have it as their place."""
        spread = np.broadcast_shapes(self.shape, places.shape)
        places = np.broadcast_to(places, spread).ravel()
        order = np.argsort(places)
        in_order = self.moved(lambda x: np.broadcast_to(x, spread).ravel()[order])
        return in_order.folded(np.searchsorted(places[order], np.arange(count + 1)))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each variable of each set in turn, the set's place and the variable."""
        packed = [row.to_bytes(-(-row.bit_length() // 8), "little") for row in self.bits.ravel().tolist()]
        starts = 8 * np.cumsum([0, *map(len, packed)])
        every = np.frombuffer(b"".join(packed), np.uint8)
        filled = np.flatnonzero(every)
        byte, bit = np.nonzero(np.unpackbits(every[filled, None], axis=1, bitorder="little"))
        places = 8 * filled[byte] + bit
        rows = np.searchsorted(starts, places, "right") - 1
        return rows, self.first.ravel()[rows] + places - starts[rows]

    def _from(self, first: np.ndarray) -> np.ndarray:
        """The bits, counted from an earlier variable."""
        shifts = self.first - first
        return self.bits << shifts if shifts.any() else self.bits

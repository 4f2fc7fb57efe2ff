"""Where numbers lie: the offsets of a vector's elements, and of a matrix's.

There is one block of memory. A loop whose turns are independent works on a *tile* of rows at a time, one
in each lane of a vector, and each *part* of its work has a *frame* in that block. In a frame, an element
holds a number for every row of the tile. A large argument stays in the caller's array.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...arrays.strides import Strides
from ..ir.instructions import Array


class Strided(Strides):
    """Strides that can be used as the table of their positions would be."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, k: int) -> int:
        return self.at(k)


Offsets = range | Strided | np.ndarray  # a range's elements lie end to end


def strided(start: int, shape: Iterable[int], steps: Iterable[int]) -> Strided:
    """Evenly spaced offsets."""
    merged = Strides.of(start, shape, steps)
    return Strided(merged.start, merged.shape or (1,), merged.steps or (0,))


def tabulated(at: Offsets) -> np.ndarray:
    """The offsets as an array."""
    if isinstance(at, range):
        return np.arange(at.start, at.stop, at.step)
    return at.positions() if isinstance(at, Strided) else at


def separated(at: Offsets, columns: int) -> tuple[Offsets, Offsets] | None:
    """The offset of each row of a matrix, and of each column within a row, if all rows lie alike."""
    if isinstance(at, np.ndarray):
        table = at.reshape(-1, columns)
        down, across = table[:, 0], table[0] - table[0, 0]
        return (down, across) if np.array_equal(table, np.add.outer(down, across)) else None
    shape, steps = ([len(at)], [at.step]) if isinstance(at, range) else (list(at.shape), list(at.steps))
    axis = len(shape) - 1  # the one in which a row ends
    while axis and math.prod(shape[axis:]) < columns:
        axis -= 1
    inner, rest = divmod(columns, math.prod(shape[axis + 1 :]))
    if rest or shape[axis] % inner:
        return None
    return (
        strided(at.start, [*shape[:axis], shape[axis] // inner], [*steps[:axis], steps[axis] * inner]),
        strided(0, [inner, *shape[axis + 1 :]], steps[axis:]),
    )


class Location(NamedTuple):
    """The offset of each element of a vector: in the frame if `local`, else in the `array` or the block."""

    local: bool
    at: Offsets
    array: Array | None = None

    @property
    def start(self) -> int:
        """The first element's offset."""
        return int(self.at[0]) if isinstance(self.at, np.ndarray) else self.at.start

    @property
    def pitch(self) -> int:
        """From one element to the next, where they lie end to end."""
        assert isinstance(self.at, range)
        return self.at.step

    @property
    def step(self) -> int | None:
        """From one element to the next within a run (see `run_length`). None if it takes a table."""
        if isinstance(self.at, range):
            return self.at.step if len(self.at) > 1 else 0
        return self.at.steps[-1] if isinstance(self.at, Strided) else None if len(self.at) > 1 else 0

    @property
    def offsets(self) -> np.ndarray:
        """The offsets as an array."""
        return tabulated(self.at)

    def part(self, start: int, count: int) -> Location:
        """Some consecutive elements."""
        assert not isinstance(self.at, Strided)
        return Location(self.local, self.at[start : start + count], self.array)

    def sliced(self, strides: Strides) -> Location:
        """Some of the elements, which lie end to end."""
        steps = [step * self.pitch for step in strides.steps]
        return self._replace(at=strided(self.start + strides.start * self.pitch, strides.shape, steps))


def run_length(count: int, places: Iterable[Location]) -> int:
    """The longest *runs* into which `count` elements divide, such that strides have one step in each."""
    return math.gcd(count, *(x.at.shape[-1] for x in places if type(x.at) is Strided and len(x.at) > 1))


class Matrix(NamedTuple):
    """Numbers in memory: the one at (i, j) of matrix n has the offset `batch[n] + down[i] + across[j]`."""

    local: bool
    down: np.ndarray
    across: np.ndarray
    batch: np.ndarray = np.zeros(1, np.int64)
    array: Array | None = None

    @property
    def T(self) -> Matrix:
        """The transpose, in the same memory."""
        return Matrix(self.local, self.across, self.down, self.batch, self.array)

    @property
    def origin(self) -> int:
        """The offset of the first number."""
        return int(self.batch[0] + self.down[0] + self.across[0])

    def block(self, rows: slice = slice(None), columns: slice = slice(None)) -> Matrix:
        """Some of the rows and columns."""
        return self._replace(down=self.down[rows], across=self.across[columns])


def as_matrix(place: Location, columns: int, batch: int = 1) -> Matrix | None:
    """A vector as a batch of matrices, unless its elements lie too irregularly."""
    rows = separated(place.at, columns)
    matrices = rows and separated(rows[0], len(rows[0]) // batch)
    if not rows or not matrices:
        return None
    starts, down, across = map(tabulated, (*matrices, rows[1]))
    return Matrix(place.local, down + starts[0], across, starts - starts[0], place.array)


def grid(place: Location, columns: int, batch: int = 1) -> Matrix:
    """Likewise, where the elements lie end to end."""
    found = as_matrix(place, columns, batch)
    assert found
    return found

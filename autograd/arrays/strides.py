"""`Strides`: evenly spaced positions in a vector, described in a few integers however many they are."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

_MOST_BLOCKS = 16


def row_major(shape: Sequence[int]) -> list[int]:
    """The step of each axis of an array whose last axis is the fastest."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@dataclass(frozen=True, slots=True)
class Strides:
    """The positions `start + index @ steps`, for each index into `shape` in row-major order."""

    start: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @staticmethod
    def of(start: int, shape: Iterable[int], steps: Iterable[int]) -> Strides:
        """The same positions in as few axes as can be, so that equal ones compare equal."""
        axes: list[tuple[int, int]] = []
        for length, step in zip(map(int, shape), map(int, steps), strict=True):
            if length != 1 and axes and axes[-1][1] == length * step:
                axes[-1] = axes[-1][0] * length, step
            elif length != 1:
                axes.append((length, step))
        return Strides(int(start), tuple(n for n, _ in axes), tuple(step for _, step in axes))

    @staticmethod
    def run(count: int, start: int = 0, step: int = 1) -> Strides:
        """Positions along one axis."""
        return Strides.of(start, [count], [step])

    @staticmethod
    def permuting(shape: Sequence[int], order: Iterable[int]) -> Strides:
        """The positions that put the axes of an array in another order."""
        steps, order = row_major(shape), list(order)
        return Strides.of(0, [shape[axis] for axis in order], [steps[axis] for axis in order])

    @staticmethod
    def matching(positions: np.ndarray) -> Strides | None:
        """The strides for an array of positions, if each of its axes has one step."""
        start = positions.item(0)
        corners = np.eye(positions.ndim, dtype=int) * (np.array(positions.shape) > 1)
        found = Strides.of(start, positions.shape, [positions[tuple(k)] - start for k in corners])
        return found if np.array_equal(found.positions(), positions.ravel()) else None

    @property
    def count(self) -> int:
        """How many positions there are."""
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest position and the highest."""
        ends = [(length - 1) * step for length, step in zip(self.shape, self.steps, strict=True)]
        return self.start + sum(min(x, 0) for x in ends), self.start + sum(max(x, 0) for x in ends)

    @property
    def is_distinct(self) -> bool:
        """Whether it is plain that no position comes twice."""
        covered = 0
        for step, length in sorted(zip(map(abs, self.steps), self.shape, strict=True)):
            if step <= covered:
                return False
            covered += (length - 1) * step
        return True

    def positions(self) -> np.ndarray:
        """All of them."""
        found = np.array(self.start, np.int64)
        for length, step in zip(self.shape, self.steps, strict=True):
            found = np.add.outer(found, np.arange(length) * step)
        return found.ravel()

    def at(self, k: int) -> int:
        """One of them."""
        return self.start + self._distance(k)

    def shifted(self, by: int) -> Strides:
        """All of them, moved along."""
        return Strides(self.start + by, self.shape, self.steps)

    def inverse(self) -> Strides:
        """If they are each position from 0 up, once: where each of those comes among them."""
        axes = sorted(
            zip(self.steps, self.shape, row_major(self.shape), strict=True), key=lambda x: -abs(x[0])
        )
        start = sum((length - 1) * own for step, length, own in axes if step < 0)
        return Strides.of(start, [x[1] for x in axes], [own if step > 0 else -own for step, _, own in axes])

    def by_rows(self, rows: int) -> tuple[int, Strides] | None:
        """Cut into this many rows: the step from one to the next, and the first. None if they differ."""
        if not self.shape or self.shape[0] % rows:
            return None
        rest = self.shape[0] // rows
        return rest * self.steps[0], Strides.of(self.start, (rest, *self.shape[1:]), self.steps)

    def within(self, outer: Strides) -> Strides | None:
        """`outer.positions()[self.positions()]`, if that has strides."""
        units = row_major(outer.shape)
        axes, pending = [], list(zip(self.shape, self.steps, strict=True))
        while pending:  # an axis that runs through several of the outer ones is cut where they end
            length, step = pending.pop(0)
            whole = min((unit for unit in units if unit > abs(step) > 0), default=0)
            inner = whole // abs(step) if whole and whole % step == 0 else length
            if inner < length and length % inner == 0:
                pending[:0] = (length // inner, step * inner), (inner, step)
            else:
                axes.append((length, step))
        for unit, limit in zip(units, outer.shape, strict=True):
            steps = [abs(step) // unit % limit * (1 if step > 0 else -1) for _, step in axes]
            low, high = Strides(self.start // unit % limit, tuple(n for n, _ in axes), tuple(steps)).span
            if low < 0 or high >= limit:
                return None
        steps = [outer._distance(abs(step)) * (1 if step > 0 else -1) for _, step in axes]
        return Strides.of(outer.at(self.start), [length for length, _ in axes], steps)

    def _distance(self, k: int) -> int:
        found = 0
        for length, step in zip(reversed(self.shape), reversed(self.steps), strict=True):
            k, index = divmod(k, length)
            found += index * step
        return found


def strided_blocks(positions: np.ndarray, starts: np.ndarray) -> list[tuple[Strides, int, Strides]]:
    """Cuts an array of positions, in vectors that begin at `starts`, into a few blocks that have strides.

    For each block: its places in the array, its vector, and its positions in that. Nothing if there are many.
    """
    lines = (np.moveaxis(positions, axis, -1)[(0,) * (positions.ndim - 1)] for axis in range(positions.ndim))
    runs, blocks, steps = [_runs(line, starts) for line in lines], [], row_major(positions.shape)
    if math.prod(map(len, runs)) > _MOST_BLOCKS:
        return []
    for index in product(*runs):
        block, vector = positions[index], bisect(starts, positions[index].item(0)) - 1
        strides = Strides.matching(block)
        if not strides or strides.span[0] < starts[vector] or strides.span[1] >= starts[vector + 1]:
            return []
        places = Strides.of(
            sum(run.start * step for run, step in zip(index, steps, strict=True)), block.shape, steps
        )
        blocks.append((places, vector, strides.shifted(-int(starts[vector]))))
    return blocks


def _runs(line: np.ndarray, starts: np.ndarray) -> list[slice]:
    """The stretches of a line that have one step and one vector, as far as one more than is wanted."""
    runs, start, steps = list[slice](), 0, np.diff(line)
    crosses = np.diff(np.searchsorted(starts, line, "right")) != 0
    while start < len(line) and len(runs) <= _MOST_BLOCKS:
        ends = np.append((steps[start:] != steps[start : start + 1]) | crosses[start:], True)
        runs.append(slice(start, start := start + 1 + int(ends.argmax())))
    return runs

"""Emits matrix products and transposes, for sizes and offsets that are known when compiling."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .llvm import Integer, LLVMFunction, Pointer, Register, spacing

PutVector = Callable[
    [Integer, Integer, Register, int], None
]  # an offset in two terms, a vector, and its used lanes

_FAR = 16_384  # a matrix of more numbers than this is likely in a distant cache, or another core's


class Grid(NamedTuple):
    """Numbers in memory: the one at (i, j) is `down[i] + across[j]` after the start."""

    start: Pointer
    down: np.ndarray
    across: np.ndarray
    is_padded: bool = True  # whether a vector may be read that runs on past its edge

    @property
    def is_far(self) -> bool:
        """Whether it is worth asking for ahead of need."""
        return len(self.down) * len(self.across) > _FAR


def _entries(
    code: LLVMFunction, table: np.ndarray, first: Integer, steps: Iterable[int]
) -> tuple[Integer, list[Integer]]:
    """`table[first + step]` for each step, as a common term and the rest, which is constant if it can be."""
    if (gap := spacing(table)) is None:
        return 0, [code.lookup(table, first + step) for step in steps]
    return code.lookup(table, first), [gap * step for step in steps]


def _exchange(a: Register, b: Register, size: int) -> tuple[Register, Register]:
    """Swap a's odd blocks of `size` lanes with b's even ones: one stage of a transpose."""
    lanes = a.lanes
    low = [k + lanes - size if k & size else k for k in range(lanes)]
    return a.shuffle(b, low), a.shuffle(b, [k + size for k in low])


def lane_sums(vectors: list[Register]) -> Register:
    """A vector of the sum of each one's lanes. There are at most as many as they have lanes."""
    zero = vectors[0].like(0)
    if len(vectors) == 1:
        return vectors[0].sum()
    for size in (1 << stage for stage in range(zero.lanes.bit_length() - 1)):
        pairs = [_exchange(x, y, size) for x, y in zip(vectors[::2], [*vectors[1::2], zero], strict=False)]
        vectors = [low + high for low, high in pairs]
    return vectors[0]


def every(start: Pointer, stride: int) -> Callable[[Integer], Pointer]:
    """Finds evenly spaced rows for `transpose`."""
    return lambda row: start + row * stride


def transpose(
    code: LLVMFunction,
    rows: int,
    columns: int,
    source: Callable[[Integer], Pointer],
    target: Callable[[Integer], Pointer],
    along: Callable[[Integer], Integer] = lambda j: j,
    lanes: int = 0,
) -> None:
    """Copy the number at `source(i) + along(j)` to `target(j) + i`, a square of vectors at a time."""
    lanes = lanes or code.module.lanes(target(0).kind, max(rows, columns))
    for i, height in code.blocks(rows, lanes):
        starts = [source(i + k) for k in range(height)]
        for j, width in code.blocks(columns, lanes):
            offset = along(j)
            square = [(start + offset).load(lanes, width) for start in starts]
            square += [square[0].like(0)] * (lanes - height)
            for size in (1 << stage for stage in range(lanes.bit_length() - 1)):
                for k in range(lanes):
                    if not k & size and k % size < width and k - k % size < height:  # else nobody uses it
                        square[k], square[k + size] = _exchange(square[k], square[k + size], size)
            for k in range(width):
                (target(j + k) + i).store(square[k], height)


def copy(source: Pointer, target: Pointer, length: int) -> None:
    """Copy a run of numbers."""
    lanes = source.code.module.lanes(source.kind, length)
    for start, used in source.code.blocks(length, lanes if length < 4 * lanes else 4 * lanes):
        for at in range(0, used, lanes):
            (target + start + at).store(
                (source + start + at).load(lanes, min(lanes, used - at)), min(lanes, used - at)
            )


def _even_size(length: int, most: int) -> int:
    """A block size up to `most` that leaves no tiny last block."""
    return -(-length // -(-length // max(1, most)))


def _prefetch_next_rows(a: Grid, first: Integer, height: int, k: Integer) -> None:
    """Over all k, ask for each cache line of the block of rows that follows the one at `first`."""
    if a.is_far and spacing(a.across) == 1 and (gap := spacing(a.down)):
        ahead = k * height if gap == len(a.across) else (k & 7) * gap + (k & -8)
        (a.start + first + height * gap + ahead).prefetch()


def broadcast(c: Grid, a: Grid, b: Grid, put: PutVector, lanes: int, lanewise: bool = False) -> None:
    """Hold a block of c in registers; add each number of a, broadcast, times vectors along b's rows.

    If `lanewise`, every number of the three is a vector instead.
    """
    code, rows, columns = c.start.code, len(c.down), len(c.across)
    registers, span = code.module.target.registers, 1 if lanewise else lanes
    wide = _even_size(-(-columns // span), max(registers // 8, 8 // rows))
    high = _even_size(rows, min(8, (registers - wide - 2) // wide))
    for i, height in code.blocks(rows, high):
        (a_row, a_rows), (c_row, c_rows) = (_entries(code, x.down, i, range(height)) for x in (a, c))
        for j, width in code.blocks(columns, wide * span):
            starts = range(0, width, span)
            (b_column, b_columns), (c_column, c_columns) = (
                _entries(code, x.across, j, starts) for x in (b, c)
            )
            corner, outputs = (
                c_row + c_column,
                [row + column for row, column in itertools.product(c_rows, c_columns)],
            )
            for offset in outputs if c.is_far else ():
                (c.start + corner + offset).prefetch(write=True)
            sums = [code.constant(0, c.start.kind, lanes)] * len(outputs)
            for k in code.loop(0, len(a.across), carry=sums):
                left, right = (
                    a.start + a_row + code.lookup(a.across, k),
                    b.start + b_column + code.lookup(b.down, k),
                )
                _prefetch_next_rows(a, a_row, height, k)
                loaded = [
                    (right + column).load(lanes, lanes if b.is_padded else min(lanes, width - start))
                    for column, start in zip(b_columns, starts, strict=True)
                ]
                for row, offset in enumerate(a_rows):
                    factor = (left + offset).load(lanes) if lanewise else (left + offset).load().splat(lanes)
                    for index, vector in enumerate(loaded, row * len(loaded)):
                        sums[index] = factor.fma(vector, sums[index])
            for index, (offset, result) in enumerate(zip(outputs, sums, strict=True)):
                put(
                    corner,
                    offset,
                    result,
                    lanes if lanewise else min(lanes, width - starts[index % len(starts)]),
                )


def inner(c: Grid, a: Grid, b: Grid, put: PutVector, lanes: int) -> None:
    """Run vectors along each dot product, then add up the lanes of several products together."""
    code, rows, columns = c.start.code, len(c.down), len(c.across)
    wide = min(lanes, columns)
    high = _even_size(rows, min(8, (code.module.target.registers - wide - 2) // wide))
    for i, height in code.blocks(rows, high):
        (a_row, a_rows), (c_row, c_rows) = (_entries(code, x.down, i, range(height)) for x in (a, c))
        for j, width in code.blocks(columns, wide):
            b_column, b_columns = _entries(code, b.across, j, range(width))
            sums = [code.constant(0, c.start.kind, lanes)] * (height * width)
            for k, used in code.blocks(len(a.across), lanes, carry=sums):
                left, right = (
                    a.start + a_row + code.lookup(a.across, k),
                    b.start + b_column + code.lookup(b.down, k),
                )
                if a.is_far and spacing(a.across) == 1 and (gap := spacing(a.down)):
                    (a.start + a_row + height * gap + k * height).prefetch()
                loaded = [(right + column).load(lanes, used) for column in b_columns]
                for row, offset in enumerate(a_rows):
                    factor = (left + offset).load(lanes, used)
                    for index, vector in enumerate(loaded, row * width):
                        sums[index] = factor.fma(vector, sums[index])
            corner = c_row + code.lookup(c.across, j)
            for row, offset in enumerate(c_rows):
                put(corner, offset, lane_sums(sums[row * width : (row + 1) * width]), width)

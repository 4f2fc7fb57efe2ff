"""Emits matrix products and transposes, for sizes and strides that are known when compiling."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

from .llvm import Function, Index, Pointer, Register

Put = Callable[[Pointer, Register, int], None]  # an address, a vector, and how many of its lanes are used

_FAR = 16_384  # a matrix of more numbers than this is likely in a distant cache, or another core's


class Matrix(NamedTuple):
    """Numbers in memory: the one at (i, j) is `i * down + j * across` after the start."""

    start: Pointer
    rows: int
    columns: int
    down: int
    across: int

    @property
    def T(self) -> Matrix:
        """The transpose, in the same memory."""
        return Matrix(self.start, self.columns, self.rows, self.across, self.down)

    @property
    def dense_rows(self) -> bool:
        """Whether a vector can be loaded along a row."""
        return self.across == 1 or self.columns == 1

    def upside_down(self) -> Matrix:
        """The same rows, last first."""
        return self._replace(start=self.at(self.rows - 1, 0), down=-self.down)

    def at(self, i: Index, j: Index) -> Pointer:
        """The address of one number."""
        return self.start + i * self.down + j * self.across


def _vectors(length: int, lanes: int) -> list[tuple[int, int]]:
    """The start and used lanes of each vector that it takes to cover a length."""
    return [(start, min(lanes, length - start)) for start in range(0, length, lanes)]


def _exchange(a: Register, b: Register, size: int) -> tuple[Register, Register]:
    """Swap a's odd blocks of `size` lanes with b's even ones: one stage of a transpose."""
    lanes = a.lanes
    low = [k + lanes - size if k & size else k for k in range(lanes)]
    return a.shuffle(b, low), a.shuffle(b, [k + size for k in low])


def strided(start: Pointer, stride: int) -> Callable[[Index], Pointer]:
    """Finds evenly spaced rows for `transpose`."""
    return lambda row: start + row * stride


def transpose(
    code: Function,
    rows: int,
    columns: int,
    source: Callable[[Index], Pointer],
    target: Callable[[Index], Pointer],
) -> None:
    """Copy the number at `source(i) + j` to `target(j) + i`, a square of vectors at a time."""
    lanes = code.module.lanes(source(0).kind, max(rows, columns))
    for i, height in code.blocks(rows, lanes):
        starts = [source(i + k) for k in range(height)]
        for j, width in code.blocks(columns, lanes):
            square = [(start + j).load(lanes, width) for start in starts]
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
    for start, used in source.code.blocks(length, lanes):
        (target + start).store((source + start).load(lanes, used), used)


def store(at: Pointer, result: Register, used: int) -> None:
    """Write a result."""
    at.store(result, used)


def accumulate(at: Pointer, result: Register, used: int) -> None:
    """Add a result to what is there."""
    at.store(result + at.load(result.lanes, used), used)


def multiply(c: Matrix, a: Matrix, b: Matrix, put: Put, scratch: Pointer) -> int:
    """Emit a @ b in whichever way these sizes and strides make cheapest, and `put` each vector of it in c.

    Returns how many numbers of scratch memory that takes.
    """
    code, kind = c.start.code, c.start.kind
    depth = a.columns
    # Each way has its cost in vector instructions. Vectors run along c's rows, or those of its transpose.
    ways: list[tuple[float, Callable[..., int | None], tuple[object, ...]]] = [
        (c.rows * c.columns * depth * 2, _broadcast, (c, a, b, put, 1))
    ]
    for out, left, right in (c, a, b), (c.T, b.T, a.T):
        if not out.dense_rows:
            continue
        lanes, deep_lanes = code.module.lanes(kind, out.columns), code.module.lanes(kind, depth)
        vectors, deep_vectors = -(-out.columns // lanes), -(-depth // deep_lanes)
        cost = out.rows * vectors * (depth + 1)
        if right.dense_rows:
            ways.append((cost, _broadcast, (out, left, right, put, lanes)))
        elif right.T.dense_rows:
            ways.append(
                (cost + 3 * vectors * max(depth, lanes), _repacked, (out, left, right, put, lanes, scratch))
            )
        if left.dense_rows and right.T.dense_rows and deep_lanes > 1:
            ways.append(
                (out.rows * out.columns * (deep_vectors + 2), _inner, (out, left, right, put, deep_lanes))
            )
    _, emit, arguments = min(ways, key=lambda way: way[0])
    return emit(*arguments) or 0


def _even_size(length: int, most: int) -> int:
    """A block size up to `most` that leaves no tiny last block."""
    return -(-length // -(-length // most))


def _broadcast(c: Matrix, a: Matrix, b: Matrix, put: Put, lanes: int) -> None:
    """Hold a block of c in registers; add each number of a, broadcast, times vectors of b."""
    code = c.start.code
    registers = code.module.target.registers
    wide = _even_size(-(-c.columns // lanes), max(registers // 8, 8 // c.rows))
    high = _even_size(c.rows, max(1, min(8, (registers - wide - 2) // wide)))
    for i, height in code.blocks(c.rows, high):
        for j, width in code.blocks(c.columns, wide * lanes):
            vectors = _vectors(width, lanes)
            if c.rows * c.columns > _FAR:
                for row, (start, _) in itertools.product(range(height), vectors):
                    (c.at(i, j) + (row * c.down + start * c.across)).prefetch(write=True)
            sums = [code.constant(0, c.start.kind, lanes)] * (height * len(vectors))
            for k in code.loop(0, a.columns, carry=sums):
                left, right = a.at(i, k), b.at(k, j)
                if a.across == 1 and a.rows * a.columns > _FAR:
                    (a.at(i + height, 0) + k * height).prefetch()  # the next block of rows
                loaded = [(right + start * b.across).load(lanes, used) for start, used in vectors]
                for row in range(height):
                    factor = (left + row * a.down).load().splat(lanes)
                    for index, vector in enumerate(loaded, row * len(vectors)):
                        sums[index] = factor.fma(vector, sums[index])
            corner = c.at(i, j)
            for index, result in enumerate(sums):
                row, (start, used) = index // len(vectors), vectors[index % len(vectors)]
                put(corner + (row * c.down + start * c.across), result, used)


def _repacked(c: Matrix, a: Matrix, b: Matrix, put: Put, lanes: int, scratch: Pointer) -> int:
    """Transpose b into scratch memory first, so that vectors can run along its rows."""
    stride = b.columns + -b.columns % lanes
    packed = Matrix(scratch, b.rows, b.columns, stride, 1)
    transpose(c.start.code, b.columns, b.rows, strided(b.start, b.across), strided(packed.start, stride))
    _broadcast(c, a, packed, put, lanes)
    return b.rows * stride


def _inner(c: Matrix, a: Matrix, b: Matrix, put: Put, lanes: int) -> None:
    """Run vectors along each dot product, then add up the lanes of several products together."""
    code = c.start.code
    for i in code.loop(0, c.rows):
        for j, width in code.blocks(c.columns, lanes):
            zero = code.constant(0, c.start.kind, lanes)
            sums = [zero] * width
            for k, used in code.blocks(a.columns, lanes, carry=sums):
                left, right = a.at(i, k).load(lanes, used), b.at(k, j)
                sums[:] = [left.fma((right + n * b.across).load(lanes, used), sums[n]) for n in range(width)]
            for size in (1 << stage for stage in range(lanes.bit_length() - 1)):
                pairs = [_exchange(x, y, size) for x, y in zip(sums[::2], [*sums[1::2], zero], strict=False)]
                sums = [low + high for low, high in pairs]
            put(c.at(i, j), sums[0], width)

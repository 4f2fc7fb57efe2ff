"""Chooses how to multiply two matrices, going by their sizes and by which way their numbers lie."""

import math
from typing import NamedTuple

import numpy as np

from .layout import Matrix
from .memory import Frame
from .steps import Multiply, Pack, Step

_PANEL_BYTES = 2**18  # of the part of b that stays in a core's own cache while all of a passes by
_PANEL_DEPTH = 512
_PANEL_ROWS = 96  # and columns of a, with fewer of which copying a panel costs more than it saves


class Way(NamedTuple):
    """A product, its cost in vector instructions, and the lanes with which to pack b first, if any."""

    cost: float
    product: Multiply
    packing: int = 0


def with_rows(offsets: np.ndarray, rows: int, step: int = 1) -> np.ndarray:
    """Offsets of elements, as those of each element's rows."""
    return np.ravel(np.add.outer(offsets, step * np.arange(rows)))


def lanes_along(widest: int, *tables: np.ndarray) -> int:
    """The widest vector that can step through all of some offsets."""
    length = len(tables[0])
    (breaks,) = np.nonzero(np.any([np.diff(table) != 1 for table in tables], axis=0))
    if not len(breaks):
        return min(widest, 1 << (length - 1).bit_length())
    return int(np.gcd.reduce([widest, length, *(breaks + 1)]))


def cheapest(c: Matrix, a: Matrix, b: Matrix, widest: int, adding: bool) -> Way:
    """The best way to form a @ b. Vectors may run along c's rows, or along those of its transpose."""
    depth, ways = len(a.across), []
    for out, left, right in (c, a, b), (c.T, b.T, a.T):
        height, width = len(out.down), len(out.across)
        lanes = lanes_along(widest, out.across, right.across)
        ways.append(
            Way(
                height * -(-width // lanes) * (depth + 1),
                Multiply(out, left, right, "broadcast", lanes, adding),
            )
        )
        lanes, packing = lanes_along(widest, out.across), lanes_along(widest, right.down)
        vectors = -(-width // lanes)
        price = height * vectors * (depth + 1) + (
            3 * vectors * max(depth, lanes) if packing > 2 else 1.5 * width * depth
        )
        ways.append(Way(price, Multiply(out, left, right, "broadcast", lanes, adding), packing))
        if (deep := lanes_along(widest, left.across, right.down)) > 1 and _is_contiguous(out.across):
            price = (
                height
                * width
                * (1.1 * -(-depth // deep) + 2)
                * (1 if min(width, deep) * min(height, 2) > 3 else 1.5)
            )
            ways.append(Way(price, Multiply(out, left, right, "inner", deep, adding)))
    return min(ways, key=lambda way: way.cost)


def steps_for(way: Way, frame: Frame) -> list[Step]:
    """The product, after any packing into new memory."""
    product, b = way.product, way.product.b
    if is_blocked(way, frame) and not product.then:
        return _by_panels(way, frame)
    if not way.packing:
        return [product]
    packed = _room(frame, len(b.down), len(b.across), len(b.batch))
    return [Pack(b, packed, way.packing), product._replace(b=packed)]


def is_blocked(way: Way, frame: Frame) -> bool:
    """Whether b is too large for the cache, and read often enough to be taken a panel at a time."""
    _, a, b, kind = way.product[:4]
    is_large = len(b.down) * len(b.across) * frame.hardware.size > 2 * _PANEL_BYTES
    return kind == "broadcast" and is_large and min(len(a.down), len(a.across)) >= _PANEL_ROWS


def _is_contiguous(offsets: np.ndarray) -> bool:
    return bool((np.diff(offsets) == 1).all())


def _room(frame: Frame, height: int, width: int, batch: int) -> Matrix:
    """New memory for matrices whose rows are whole vectors."""
    stride = width + -width % min(frame.hardware.lanes, 1 << (width - 1).bit_length())
    down = frame.reserve(batch * height * stride) + stride * np.arange(height)
    return Matrix(frame.local, down, np.arange(width), height * stride * np.arange(batch))


def _by_panels(way: Way, frame: Frame) -> list[Step]:
    """Cache blocking: copy a panel of b to memory of its own, multiply by that, and go on to the next."""
    product, lanes = way.product, frame.hardware.lanes
    c, a, b = product[:3]
    depth = math.ceil(len(b.down) / math.ceil(len(b.down) / _PANEL_DEPTH))
    width = max(1, _PANEL_BYTES // frame.hardware.size // depth // (4 * lanes)) * 4 * lanes
    panel = _room(frame, depth, width, len(b.batch))
    is_turned = _is_contiguous(a.down) and not _is_contiguous(a.across)
    upright = _room(frame, len(a.down), depth, len(a.batch)) if is_turned else None
    steps: list[Step] = []
    for k in range(0, len(b.down), depth):
        left = a.block(columns=slice(k, k + depth))
        if upright:
            steps.append(Pack(left, left := upright.block(columns=slice(len(left.across))), lanes))
        for j in range(0, len(b.across), width):
            right = b.block(slice(k, k + depth), slice(j, j + width))
            packed = panel.block(slice(len(right.down)), slice(len(right.across)))
            out, adding = c.block(columns=slice(j, j + width)), product.adding or k > 0
            steps.append(Pack(right, packed, lanes_along(lanes, right.down)))
            steps.append(product._replace(c=out, a=left, b=packed, adding=adding))
    return steps


def shares(way: Way, parts: int, line: int) -> list[Way]:
    """A product in parts. Each packs only its own columns, and no two write to one cache line."""
    c, a, b = way.product[:3]

    def pieces(length: int, unit: int = 1) -> list[slice]:
        size = math.ceil(length / (parts * unit)) * unit
        return [slice(start, start + size) for start in range(0, length, size)]

    if len(c.batch) >= parts:
        found = [[x._replace(batch=x.batch[k]) for x in (c, a, b)] for k in pieces(len(c.batch))]
    elif len(c.across) >= parts * line and (way.packing or len(c.across) > len(c.down)):
        found = [[c.block(columns=k), a, b.block(columns=k)] for k in pieces(len(c.across), line)]
    else:
        found = [[c.block(k), a.block(k), b] for k in pieces(len(c.down))]
    return [way._replace(product=way.product._replace(c=c, a=a, b=b)) for c, a, b in found]

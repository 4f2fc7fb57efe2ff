"""Chooses how to multiply two matrices, going by their sizes and by which way their numbers lie."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .steps import Location, Matrix, Multiply, Pack, Step


class Way(NamedTuple):
    """A product, its cost in vector instructions, and the lanes with which to pack b first, if any."""

    cost: float
    product: Multiply
    packing: int = 0


def grid(place: Location, columns: int) -> Matrix:
    """The matrix that has the first row and the first column of a place's elements."""
    offsets = place.offsets.reshape(-1, columns)
    return Matrix(place.local, offsets[:, 0], offsets[0] - offsets[0, 0])


def separated(place: Location, columns: int) -> Matrix | None:
    """Likewise, if all the others lie as those do."""
    found = grid(place, columns)
    regular = type(place.at) is range or np.array_equal(
        place.at, np.add.outer(found.down, found.across).ravel()
    )
    return found if regular else None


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
        if (deep := lanes_along(widest, left.across, right.down)) > 1 and (np.diff(out.across) == 1).all():
            price = (
                height
                * width
                * (1.1 * -(-depth // deep) + 2)
                * (1 if min(width, deep) * min(height, 2) > 3 else 1.5)
            )
            ways.append(Way(price, Multiply(out, left, right, "inner", deep, adding)))
    return min(ways, key=lambda way: way.cost)


def steps_for(way: Way, local: bool, allocate: Callable[[int], int]) -> list[Step]:
    """The product, after any packing into new memory."""
    product = way.product
    if not way.packing:
        return [product]
    depth, width = len(product.b.down), len(product.b.across)
    stride = width + -width % product.lanes
    packed = Matrix(local, allocate(depth * stride) + stride * np.arange(depth), np.arange(width))
    return [Pack(product.b, packed, way.packing), product._replace(b=packed)]


def shares(way: Way, parts: int, line: int) -> list[Way]:
    """A product in parts. Each packs only its own columns, and no two write to one cache line."""
    c, a, b = way.product[:3]
    by_columns = len(c.across) >= parts * line and (way.packing or len(c.across) > len(c.down))
    length = len(c.across if by_columns else c.down)
    unit = line if by_columns else 1
    size = -(-length // (parts * unit)) * unit
    found = []
    for part in (slice(start, start + size) for start in range(0, length, size)):
        if by_columns:
            product = way.product._replace(
                c=c._replace(across=c.across[part]), b=b._replace(across=b.across[part])
            )
        else:
            product = way.product._replace(c=c._replace(down=c.down[part]), a=a._replace(down=a.down[part]))
        found.append(way._replace(product=product))
    return found

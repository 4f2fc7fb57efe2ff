"""Finds the matrix products among a group of dots: those that pair each of some rows with each of others."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...engine.graph import sides_of
from ...engine.value import Value

_FILLED = 0.4  # a product may compute dots that nobody wants, if at least this share are wanted
_FEW = 4  # more products than this of one row each are cheaper as one loop of multiplications


class Block(NamedTuple):
    """Dots that make one product, and the place of each in its result."""

    left: list[list[Any]]
    right: list[list[Any]]
    dots: list[Value]
    rows: np.ndarray
    columns: np.ndarray

    @property
    def T(self) -> "Block":
        """The same dots with their sides swapped."""
        return Block(self.right, self.left, self.dots, self.columns, self.rows)


def blocks(dots: list[Value]) -> tuple[list[Block], list[Value]]:
    """The products, and the dots that are in none."""
    numbers: dict[Hashable, int] = {}
    by_id: dict[int, int] = {}
    sides: list[list[Any]] = []

    def number(side: list[Any]) -> int:
        if id(side) not in by_id:
            kinds = set(map(type, side))
            mixed = (x if type(x) is float else (id(x),) for x in side)
            key = tuple(side if kinds == {float} else mixed if float in kinds else map(id, side))
            by_id[id(side)] = numbers.setdefault((float in kinds, key), len(sides))
            if len(numbers) > len(sides):
                sides.append(side)
        return by_id[id(side)]

    pairs = [(number(a), number(b)) for a, b in map(sides_of, dots)]
    partners: dict[int, dict[int, None]] = defaultdict(dict)
    for left, right in pairs:
        partners[left][right] = None
    rectangles: dict[frozenset[int], list[int]] = defaultdict(list)
    for left, rights in partners.items():
        rectangles[frozenset(rights)].append(left)

    # A triangle, as in causal attention, goes into the rectangle around it.
    merged: list[tuple[list[int], frozenset[int]]] = []
    holder: dict[int, int] = {}
    wanted: dict[int, int] = defaultdict(int)
    for columns, lefts in sorted(rectangles.items(), key=lambda entry: -len(entry[0])):
        k, size = holder.get(min(columns), -1), len(columns) * len(lefts)
        if (
            k >= 0
            and columns <= merged[k][1]
            and wanted[k] + size >= _FILLED * (len(merged[k][0]) + len(lefts)) * len(merged[k][1])
        ):
            merged[k][0].extend(lefts)
        else:
            k = len(merged)
            merged.append((lefts, columns))
            holder.update(dict.fromkeys(columns, k))
        wanted[k] += size

    thin = {
        k
        for k, (lefts, columns) in enumerate(merged)
        if min(len(lefts), len(columns)) == 1 and wanted[k] * len(sides[lefts[0]]) < 1024
    }
    home = {left: (k, row) for k, (lefts, _) in enumerate(merged) for row, left in enumerate(sorted(lefts))}
    found: dict[int, list[tuple[Value, int, int]]] = defaultdict(list)
    loose = []
    for dot, (left, right) in zip(dots, pairs, strict=True):
        k, row = home[left]
        if k in thin and len(thin) > _FEW:
            loose.append(dot)
        else:
            found[k].append((dot, row, right))
    result = []
    for k, elements in found.items():
        own, rows, others = zip(*elements, strict=True)
        lefts, order = sorted(merged[k][0]), sorted(merged[k][1])
        result.append(
            Block(
                [sides[x] for x in lefts],
                [sides[x] for x in order],
                list(own),
                np.array(rows),
                np.searchsorted(order, others),
            )
        )
    return result, loose

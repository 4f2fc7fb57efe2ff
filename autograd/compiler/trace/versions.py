"""Lets a trace write a leaf's `data` without touching the leaf.

A write makes a new node, a *version* of the leaf. Later operations still record the leaf itself, since
arithmetic is not watched. Their operands are put right afterwards, by each node's time of birth.
"""

import math
from bisect import bisect
from collections.abc import Iterable
from operator import is_
from typing import Any

from ...arrays.traced.nodes import Join, Overwrite, Selection, item
from ...engine import ops
from ...engine.graph import backdate, birth_of, links_of, op_of, operands_of, set_sides, sides_of, walk
from ...engine.value import Scalar, Value, apply, record


class Versions:
    """The numbers that a run has written into leaves."""

    def __init__(self) -> None:
        self.of_leaf: dict[int, list[Value]] = {}  # by the leaf's id, oldest first
        self.leaf_of: dict[int, Value] = {}  # by a version's id
        self._times: list[float] = []  # of the writes
        self._done: dict[int, Value] = {}  # by id, the nodes whose operands are right
        self._sides: dict[int, tuple[Any, Any]] = {}  # by id, the operands that were recorded
        self._copies: dict[tuple[int, int], tuple[Any, Any]] = {}  # old and new, by id and count of writes

    def write(self, leaf: Value, new: Scalar) -> None:
        """From now on the leaf stands for this number. Its gradient stops there, as a leaf's does."""
        version = apply(ops.identity, apply(ops.detach, new))
        self.redirect([version])
        self.of_leaf.setdefault(id(leaf), []).append(version)
        self.leaf_of[id(version)] = leaf
        self._times.append(birth_of(version))

    def latest(self, x: Any) -> Any:
        """What a leaf stands for now. Anything else stands for itself."""
        return self.of_leaf[id(x)][-1] if id(x) in self.of_leaf else x

    def exempt(self, node: Value) -> None:
        """Leave a node's operands as they are."""
        self._done[id(node)] = node

    def redirect(self, roots: Iterable[Scalar]) -> None:
        """Make each node behind the roots use the versions that were the latest when it was born."""
        if not self._times:
            return
        for node in walk(roots, lambda x: birth_of(x) > self._times[0] and id(x) not in self._done):
            self._sides[id(node)] = sides_of(node)
            set_sides(node, *(self._as_of(side, birth_of(node)) for side in sides_of(node)))
            self.exempt(node)

    def _as_of(self, side: Any, moment: float) -> Any:
        if id(side) in self.of_leaf:
            versions = self.of_leaf[id(side)]
            written = bisect(versions, moment, key=birth_of)
            return versions[written - 1] if written else side
        if type(side) is float or not (type(side) is list or _only_moves(side)):
            return side
        # Lists are shared, as by the neurons of a layer, and so are their copies.
        if (key := (id(side), bisect(self._times, moment))) not in self._copies:
            self._copies[key] = side, self._copied(side, moment)
        return self._copies[key][1]

    def _copied(self, old: Any, moment: float) -> Any:
        if type(old) is list:
            new = [self._as_of(x, moment) for x in old]
            return old if all(map(is_, new, old)) else new
        if birth_of(old) > self._times[bisect(self._times, moment) - 1]:
            return old
        # Eagerly, an array that was made by moving leaves about holds those very leaves.
        self.redirect([old])
        sides = [self._as_of(side, moment) for side in self._sides.get(id(old), sides_of(old))]
        if all(map(is_, sides, sides_of(old))):
            return old
        op: Any = op_of(old)
        copy = record(op, math.nan, sides[0], [], sides[1], links_of(old)[3])
        inputs = [x for x in operands_of(copy) if isinstance(x, Value)]
        backdate(copy, math.nextafter(max(map(birth_of, inputs)), math.inf))
        self.exempt(copy)
        return copy


def _only_moves(node: Value) -> bool:
    return op_of(node) is item or type(op_of(node)) in (Join, Selection, Overwrite)

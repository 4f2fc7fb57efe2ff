"""Lets a trace write a leaf's `data` without touching the leaf.

A write makes a new node, a *version* of the leaf. Later operations still record the leaf itself, since
arithmetic is not watched. Their operands are put right afterwards, by each node's time of birth.
"""

from bisect import bisect
from collections.abc import Iterable
from typing import Any

from ...engine import ops
from ...engine.graph import birth_of, set_sides, sides_of, walk
from ...engine.value import Scalar, Value, apply


class Versions:
    """The numbers that a run has written into leaves."""

    def __init__(self) -> None:
        self.of_leaf: dict[int, list[Value]] = {}  # by the leaf's id, oldest first
        self.leaf_of: dict[int, Value] = {}  # by a version's id
        self._times: list[float] = []  # of the writes
        self._done: dict[int, Value] = {}  # by id, the nodes whose operands are right
        self._lists: dict[tuple[int, int], tuple[list[Any], list[Any]]] = {}  # old and new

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
            set_sides(node, *(self._as_of(side, birth_of(node)) for side in sides_of(node)))
            self.exempt(node)

    def _as_of(self, side: Any, moment: float) -> Any:
        if type(side) is not list:
            versions = self.of_leaf.get(id(side), ())
            written = bisect(versions, moment, key=birth_of)
            return versions[written - 1] if written else side
        if self.of_leaf.keys().isdisjoint(map(id, side)):
            return side
        key = id(side), bisect(self._times, moment)  # the neurons of a layer go on sharing one list
        if key not in self._lists:
            self._lists[key] = side, [self._as_of(x, moment) for x in side]
        return self._lists[key][1]

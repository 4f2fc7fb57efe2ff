"""What pictures are told of a graph: where a leaf sits in a model, and which nodes make up one call.

A function declares that its nodes are one thing, such as a softmax or a loop, by a tag.
Only the results hold the tag, and the tag holds no node: the rest are found by their age.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .engine.graph import birth_of, op_of
from .engine.value import Value


@dataclass(eq=False, slots=True)
class Place:
    """A part of a model, such as a neuron. It points only to the part around it."""

    kind: str
    name: str = ""
    parent: Place | None = None

    def path(self, last: str = "") -> str:
        """The dotted names from the outermost part down to this one, and then `last`."""
        own = ".".join(filter(None, (self.name, last)))
        return self.parent.path(own) if self.parent else own

    def lies_in(self, other: Place) -> bool:
        """Whether this is `other` or a part of it."""
        return self is other or (self.parent is not None and self.parent.lies_in(other))


class Tag(Place):
    """One call of a function, as the `place` of its results. Its `parent` is a call that returned them too.

    Its nodes are the results and what they depend on, back to the moment `start`.
    """

    __slots__ = ("layer", "start", "turns")

    def __init__(
        self, kind: str, title: str, start: float, turns: Sequence[float] = (), layer: Place | None = None
    ) -> None:
        self.kind, self.name, self.parent, self.start = kind, title, None, start
        self.turns = turns  # for a loop, the moment at which each turn began
        self.layer = layer  # for the call of a layer, where that sits in its model

    def path(self, last: str = "") -> str:
        """Nothing: a call gives no name to its results."""
        return ""


def tag(
    results: Iterable[Any],
    title: str,
    start: float,
    turns: Sequence[float] = (),
    *,
    kind: str = "function",
    layer: Place | None = None,
) -> None:
    """Mark the results of a call that began at the moment `start`. `kind` may also be "loss" or "sum"."""
    mark = Tag(kind, title, start, turns, layer)
    for x in results:
        if isinstance(x, Value) and op_of(x) and birth_of(x) > start:
            if (inner := x.place) is None:
                x.place = mark  # an attribute of a new name would make every node larger
                continue
            while inner.parent:
                inner = inner.parent
            if inner is not mark:
                inner.parent = mark

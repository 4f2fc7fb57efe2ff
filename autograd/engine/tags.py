"""A function declares that its nodes are one thing, such as a softmax or a loop, so that pictures can say so.

Only the results hold the tag, and the tag holds no node: the rest are found by their age.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from .place import Place
from .value import Value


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
        if isinstance(x, Value) and x._op and x._birth > start:
            if (inner := x.place) is None:
                x.place = mark  # an attribute of a new name would make every node larger
                continue
            while inner.parent:
                inner = inner.parent
            if inner is not mark:
                inner.parent = mark

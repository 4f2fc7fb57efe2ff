"""What pictures are told of a graph: where a leaf sits in a model, and which nodes make up one call.

A function declares that its nodes are one thing, such as a softmax or a loop, by a tag.
Only the results hold the tag, and the tag holds no node of the call: those are found by their age.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .engine.graph import birth_of, op_of
from .engine.value import Value, tracer


@dataclass(eq=False)
class Place:
    """A part of a model, such as a neuron. It points only to the part around it."""

    kind: str
    name: str = ""
    parent: Place | None = None
    type_name: str = ""  # such as "Conv2d"

    def path(self, last: str = "") -> str:
        """The dotted names from the outermost part down to this one, and then `last`."""
        own = ".".join(filter(None, (self.name, last)))
        return self.parent.path(own) if self.parent else own

    def title(self) -> str:
        """What every picture calls it: its class and its path, unless that says both, as "layer0" does."""
        said = self.name.lower().startswith(self.type_name.lower())
        return self.path() if said else f"{self.type_name} {self.path()}".strip()

    def lies_in(self, other: Place) -> bool:
        """Whether this is `other` or a part of it."""
        return self is other or (self.parent is not None and self.parent.lies_in(other))


@dataclass(eq=False, kw_only=True)
class Tag(Place):
    """One call of a function, as the `place` of its results. Its `parent` is a call that returned them too.

    Its nodes are the results and what they depend on, back to the moment `start`.
    """

    start: float
    turns: Sequence[float] = ()  # for a loop, the moment at which each turn began
    layer: Place | None = None  # for the call of a layer, where that sits in its model
    given: Sequence[Any] = ()  # what a softmax was given, or a loss's targets
    shape: tuple[int, ...] = ()  # of the results,
    births: list[float | None] = field(default_factory=list)  # and the birth of each, which tells them apart

    def path(self, last: str = "") -> str:
        """Nothing: a call gives no name to its results."""
        return ""

    def title(self) -> str:
        """The function's name, or the layer's title."""
        return self.layer.title() if self.layer else self.name


def tag(
    results: Sequence[Any] | np.ndarray,
    title: str,
    start: float,
    turns: Sequence[float] = (),
    *,
    kind: str = "function",
    layer: Place | None = None,
    given: Sequence[Any] = (),
) -> None:
    """Mark the results of a call that began at the moment `start`. `kind` may also be "loss" or "sum"."""
    if tracer.get():  # nobody draws a trace
        return
    shape, items = (
        (results.shape, results.flat) if isinstance(results, np.ndarray) else ((len(results),), results)
    )
    mark = Tag(kind, title, start=start, turns=turns, layer=layer, given=given, shape=shape)
    for x in items:
        mark.births.append(birth := birth_of(x) if isinstance(x, Value) and op_of(x) else None)
        if birth is not None and birth > start:
            if (inner := x.place) is None:
                x.place = mark  # an attribute of a new name would make every node larger
                continue
            while inner.parent:
                inner = inner.parent
            if inner is not mark:
                inner.parent = mark

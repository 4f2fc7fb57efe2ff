"""Where a leaf sits in a model: what names it in pictures, and what they fold it into."""

from __future__ import annotations

from dataclasses import dataclass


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

"""Attributes that a compiled step reads afresh on each call, and may write, as it does a leaf's `data`."""

from collections.abc import Callable
from typing import Any

from ..engine import ops
from ..engine.graph import op_of, sides_of
from ..engine.value import Value, tracer


class Tracked:
    """Such an attribute. It is kept in the object's `vars`, so it is copied and pickled as any other is.

    `lift(trace, fetch)` gives its stand-in for a trace, and `convert` turns what a step wrote into its type.
    It `moves` if `fit` changes it in machine code, where no trace could read it.
    """

    def __init__(self, lift: Callable[..., Any], convert: Callable[[Any], Any], moves: bool = True) -> None:
        self.lift, self.convert, self.moves = lift, convert, moves

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def stored(self, owner: object) -> Any:
        """What the object holds, whatever a trace has written."""
        try:
            return vars(owner)[self.name]
        except KeyError:
            raise AttributeError(f"{type(owner).__name__!r} object has no attribute {self.name!r}") from None

    def __get__(self, owner: object, _: object = None) -> Any:
        if owner is None:
            return self
        return trace.recall(owner, self, self.lift) if (trace := tracer.get()) else self.stored(owner)

    def __set__(self, owner: object, new: Any) -> None:
        if trace := tracer.get():
            trace.store(owner, self, new)
        else:
            vars(owner)[self.name] = new


class Count(Tracked):
    """A whole number that goes up."""

    def __init__(self) -> None:
        super().__init__(lambda trace, fetch: trace.live(fetch), int)

    def __set__(self, owner: object, new: Any) -> None:
        # (n + 1) + 1 becomes n + 2. Rows that each count one then look alike, and are computed together.
        if _adds_a_number(new) and _adds_a_number(sides_of(new)[0]):
            earlier, more = sides_of(new)
            start, some = sides_of(earlier)
            new = start + (some + more)
        super().__set__(owner, new)


def _adds_a_number(x: Any) -> bool:
    return isinstance(x, Value) and op_of(x) is ops.add and type(sides_of(x)[1]) is float

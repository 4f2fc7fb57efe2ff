"""A function declares that its nodes are one thing, such as a loop, so that pictures can say so."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .graph import is_older, now
from .value import Value


class Tag(NamedTuple):
    """One call of a function: its nodes were born between `start` and `end`."""

    title: str
    start: float
    end: float
    turns: Sequence[float]  # for a loop, the moment at which each turn began


def tag(results: Iterable[Any], title: str, start: float, turns: Sequence[float] = ()) -> None:
    """Mark the results of a call that began at the moment `start`."""
    mark = Tag(title, start, now(), turns)
    for x in results:
        if isinstance(x, Value) and x.op and not is_older(x, start):
            vars(x).setdefault("tags", []).append(mark)

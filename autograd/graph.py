"""Walks over a recorded graph."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from .value import Scalar, Value, clock, operands_of, slopes_of

AGELESS = -(2**63)


def now() -> int:
    """A moment: every node made after it has a smaller stamp."""
    return next(clock)


def is_older(node: Value, moment: float) -> bool:
    """Whether the node existed before the moment."""
    return node._stamp > moment


def ageless(number: float) -> Value:
    """A leaf older than no moment. Its gradient is of no interest, so transforms keep no graph for it."""
    leaf = Value(number)
    leaf._stamp = AGELESS
    return leaf


def nodes(roots: Iterable[Scalar], since: float = math.inf, leaves: bool = True) -> list[Value]:
    """The roots and all that they depend on, in the order made, so operands come before results.

    The walk includes nodes older than the moment `since`, but does not look behind them.
    """
    found = list({root: None for root in roots if isinstance(root, Value) and (leaves or root.op)})
    seen = set(found)
    for node in found:
        if node._stamp < since:
            operands: list[Any] = operands_of(node)
            for x in operands:
                if (type(x) is Value or (leaves and type(x) is not float)) and x not in seen:
                    seen.add(x)
                    found.append(x)
    found.sort(key=attrgetter("_stamp"), reverse=True)
    return found


def first_non_finite(root: Value) -> Value | None:
    """The node where NaN or infinity first appeared in root's graph, or None.

    That is the earliest node whose value is not finite. If all values are finite, it is the node
    that `backward` reached first with a finite gradient and left with one that was not.
    """
    if not isinstance(root, Value):
        raise TypeError(f"first_non_finite takes a Value, got {type(root).__name__}")
    graph = nodes([root])
    for node in graph:
        if not math.isfinite(node.data):
            return node
    for node in reversed(graph):
        for x, slope in zip(operands_of(node), slopes_of(node), strict=True):
            if isinstance(x, Value) and not math.isfinite(x.grad) and not math.isfinite(node.grad * slope):
                return node
    return None

"""Finds the rows of a matrix that would turn a gradient of 0 into NaN.

A hub sends a gradient to all its operands, and 0 times NaN or infinity is NaN. Such rows often go unused, as
under a `where`, so they get a hub of their own, which the way back then never visits.
"""

import math
from itertools import count
from typing import Any

import numpy as np

from ..engine.graph import number, op_of, operands_of, slopes_of, walk
from ..engine.value import Value, tracer
from .array_nodes import ITEM

_DEPTH = 16  # operations behind each item that are searched, on average. All of a deep graph would be slow


def sound_and_spoilt(matrices: Any, axis: int) -> list[np.ndarray]:
    """The positions of the rows (axis -2) or columns (-1) of each of those two kinds that there is.

    A trace has one kind, since compiled code leaves a NaN to eager code.
    """
    positions = np.arange(matrices.shape[axis])
    if tracer.get() or len(positions) < 2:
        return [positions]
    sound = (
        _are_sound(np.asarray(matrices).ravel().tolist())
        if matrices.dtype == object
        else np.isfinite(matrices)
    )
    is_sound = np.moveaxis(sound.reshape(matrices.shape), axis, 0).all(axis=tuple(range(1, matrices.ndim)))
    return [own for own in (positions[is_sound], positions[~is_sound]) if len(own)]


def _are_sound(items: list[Any]) -> np.ndarray:
    """Whether each is finite, and so are the slopes behind it, unlike that of `sqrt(0)`."""
    steep, seen, most = set[int](), count(), _DEPTH * len(items)
    values = [x for x in items if isinstance(x, Value)]
    for node in walk(values, lambda x: op_of(x) is not ITEM and next(seen) < most):
        if not math.isfinite(sum(slopes_of(node))) or (
            steep and not steep.isdisjoint(map(id, operands_of(node)))
        ):
            steep.add(id(node))
    return np.array([math.isfinite(number(x)) and id(x) not in steep for x in items], bool)

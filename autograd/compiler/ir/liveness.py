"""Finds the gradients that are live everywhere whatever the inputs, and so need no masks.

A slice's gradient is live only in the slice. But the slices of a stencil, or those of a loop that fills an
array, usually cover all of it in the end, and that can be seen from their positions alone.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...arrays.strides import Strides
from ...engine import ops
from .instructions import Data, Fold, Gather, Instruction, Literal, Map, Paste

_DEEPEST = 8
_MOST = 2**25  # truths that are kept
_UNKNOWN = np.zeros(1, bool)


class KnownTruths:
    """Works out where conditions surely hold. One truth serves for all."""

    def __init__(self) -> None:
        self._known: dict[Instruction, np.ndarray] = {}
        self._size = 0

    def is_everywhere(self, live: Instruction) -> bool:
        """Whether every element of a condition holds on every call."""
        return (live.count > 1 or type(live) is not Map) and bool(self._truths(live, 0).all())

    def _truths(self, x: Instruction, depth: int) -> np.ndarray:
        if x not in self._known:
            if depth > _DEEPEST or x.count > _MOST // 2:
                return _UNKNOWN
            found = self._pasted(x, depth + 1) if type(x) is Paste else self._computed(x, depth + 1)
            if self._size > _MOST:
                self._known, self._size = {}, 0
            self._known[x], self._size = found, self._size + found.size
        return self._known[x]

    def _pasted(self, x: Instruction, depth: int) -> np.ndarray:
        chain = []
        while type(x) is Paste and x not in self._known:
            chain.append(x)
            x = x.operands[0]
        truths = np.broadcast_to(self._truths(x, depth), chain[0].count).copy()
        for paste in reversed(chain):
            view, piece = _view(truths, paste.strides), self._truths(paste.operands[1], depth)
            if piece.size > 1:
                view[...] = view | piece.reshape(view.shape) if paste.adding else piece.reshape(view.shape)
            elif piece[0] or not paste.adding:
                view[...] = piece[0]
        return truths

    def _computed(self, x: Any, depth: int) -> Any:
        match x:
            case Literal():
                return np.array([x.number != 0])
            case Data():
                return np.not_equal(x.numbers, 0)
            case Map(op=ops.either | ops.both):
                a, b = (self._truths(y, depth) for y in x.operands)
                return np.logical_or(a, b) if x.op is ops.either else np.logical_and(a, b)
            case Gather() if len(x.operands) == 1:
                if (truths := self._truths(x.operands[0], depth)).size == 1:
                    return truths
                return _view(truths, x.strides).flatten() if x.strides else truths[x.element]
            case Fold(op=ops.total) if x.length:
                truths = self._truths(x.operands[0], depth)
                return truths if truths.size == 1 else truths.reshape(-1, x.length).any(axis=1)
        return _UNKNOWN


def _view(truths: np.ndarray, strides: Strides) -> np.ndarray:
    return as_strided(truths[strides.start :], strides.shape, strides.steps)

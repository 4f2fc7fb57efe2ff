"""A path that runs over the rows of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays.traced.nodes import next_pieces, width
from ...engine import ops
from ...engine.graph import numbers, writes
from ...engine.value import Value
from ...transforms.structure import leaves, size
from ..codegen.header import Word
from ..ir.instructions import UNKNOWN_TURNS, Array, Body, Given, Literal, Row, Stack
from ..ir.lowering import Lowering
from ..ir.views import mapped
from ..runtime.kernel import Memory
from ..runtime.memory import aligned
from ..trace.capture import Capture
from .base import BuiltPath

_CHUNK = 2**18  # numbers converted at a time, so that input of any type needs little memory

_NONE = np.arange(0)


class ForRows(BuiltPath):
    """A path that runs over the rows of arrays, which have these widths."""

    def __init__(self, captured: Capture, widths: Sequence[int]) -> None:
        self.widths, self.result_widths = list(widths), list(map(size, leaves(captured.shape)))
        lowering, given = Lowering(body := Body(None)), Given(sum(map(width, captured.shared)))
        self.given = given
        lowering.start_from(captured.shared, given)
        sources, inputs = [Array(count) for count in widths if count], iter(captured.inputs)
        for array in sources:
            lowering.start_from(next_pieces(inputs, array.width), Row(body, array))
        pieces = iter(captured.results)
        super().__init__(captured, lowering, [next_pieces(pieces, n) for n in self.result_widths])
        rows = [mapped(ops.sub, Literal(self.guards), self.held)] * bool(self.guards) + self.results
        targets = [Array(x.count, rare=k < bool(self.guards)) for k, x in enumerate(rows)]
        stacks = [Stack(body, x, array) for x, array in zip(rows, targets, strict=True)]
        self._compile([given], [Literal(0), *stacks], self.deciding, [*sources, *targets])
        self._are_plain = set(map(type, self.values)) <= {Value}  # another kind may change with no write
        self._copied: tuple[Memory | None, float] = None, 0.0  # where their numbers went last, and when

    def _copy_captured(self, memory: Memory) -> None:
        """On a few rows, copying a model's weights takes longer than computing with them."""
        (last, then), latest = self._copied, writes()
        if not (memory is last and latest == then and self._are_plain):
            self.write_captured(memory.numbers, numbers(self.values))
            self._copied = memory, latest

    def run(
        self, arrays: Sequence[np.ndarray], count: int, shared: Sequence[Any]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """An array of shape (count, width) for each result; the rows that failed a guard; and which guard."""
        if [(len(x), x.size) for x in arrays] != [(count, count * n) for n in self.widths]:
            raise ValueError(f"expected {count} rows of widths {self.widths}")
        kernel, arrays = self.kernel, [x for x in arrays if x.size]
        memory = kernel.memory()
        if shared:  # numbers and arrays
            start = kernel.starts[self.given]
            np.concatenate(shared, axis=None, out=memory.numbers[start : start + self.given.count])
        self._copy_captured(memory)
        for where, fetch in self.fetches:
            memory.numbers[where] = np.ravel(fetch())
        results = [_empty(count, n) for n in self.result_widths]
        unmet = np.zeros(count if self.guards else 0)  # for each row, the guards from the first that failed
        outputs, memory.header[Word.WRITTEN] = [unmet, *results], 0
        ready = all(x.dtype == np.float64 and x.flags.c_contiguous and x.flags.aligned for x in arrays)
        chunk = max(1, count if ready else _CHUNK // sum(self.widths))
        for start in range(0, count, chunk):
            rows = slice(start, start + chunk)
            sources = arrays if ready else [np.require(x[rows], np.float64, ["C", "A"]) for x in arrays]
            turns = min(chunk, count - start)
            kernel.run(
                memory, turns, [*sources, *(y[rows] for y in outputs if y.size)], turns / UNKNOWN_TURNS
            )
        failed = np.flatnonzero(unmet) if memory.header[Word.WRITTEN] else _NONE
        kernel.spare.append(memory)
        return results, failed, self.guards - unmet[failed].astype(int) if len(failed) else _NONE


def _empty(count: int, width: int) -> np.ndarray:
    return (
        np.empty((count, width))
        if count * width < 2**14
        else aligned(count * width, allocate=np.empty).reshape(count, width)
    )

"""A path that runs one call at a time, and how arguments and results cross into its memory."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...arrays.traced.nodes import is_short, is_whole, next_pieces
from ...engine.graph import numbers
from ...transforms.sparse import Pattern
from ...transforms.structure import NUMBER, Tree, dimensions, leaves, rebuild, size
from ..ir.instructions import Array, Given
from ..ir.lowering import Lowering
from ..trace.capture import Capture
from ..trace.writes import Writes
from .base import BuiltPath, OutsideLoops

Reader = Callable[[np.ndarray], Any]

_IN_PLACE = 4096  # an argument with fewer numbers is quicker to copy than to point to


class Failed(int):
    """What a path returns in place of results: the number of its guard that failed."""


class ForCall(BuiltPath):
    """A path that runs one call at a time. `run(blocks)` gives the results, or `Failed`."""

    def __init__(self, captured: Capture, blocks: list[Any]) -> None:
        lowering, arrays = Lowering(), [k for k, block in enumerate(blocks) if not is_short(np.size(block))]
        lowering.start_from(
            scalars := [x for x in captured.inputs if not is_whole(x)], given := Given(len(scalars))
        )
        whole = {k: Given(blocks[k].size, Array(1) if _is_read_in_place(blocks[k]) else None) for k in arrays}
        for x, node in zip(whole.values(), filter(is_whole, captured.inputs), strict=True):
            lowering.start_from([node], x)
        parts, places = _outputs(captured.results, captured.shape)
        super().__init__(captured, lowering, parts)
        outputs = [self.held, *self.results]
        in_place = {k: x.array for k, x in whole.items() if x.array}
        copied = {k: x for k, x in whole.items() if not x.array}
        self._compile([given, *whole.values()], outputs, OutsideLoops(self.deciding), list(in_place.values()))

        kernel, guards, values, write_captured = self.kernel, self.guards, self.values, self.write_captured
        spare, plain, fetches, results = kernel.spare, kernel.plain, self.fetches, kernel.outputs[1:]
        read = _reader(self.shape, (results[k] + offset if k < len(results) else 0 for k, offset in places))
        starts, start = {k: kernel.starts[x] for k, x in copied.items()}, kernel.starts[given]
        for k, block in enumerate(blocks):
            if k not in whole:
                starts[k], start = start, start + np.size(block)
        write, offset = _writer(blocks, starts), 8 * kernel.starts[given]

        def run(blocks: Any) -> Any:
            try:
                memory = spare.pop()
            except IndexError:
                memory = kernel.memory()
            array = memory[0]
            write(array, offset, *blocks)
            if values:
                write_captured(array, numbers(values))
            for where, fetch in fetches:
                array[where] = np.ravel(fetch())
            if plain and not in_place:
                held = plain(memory[2])
            else:
                held = kernel.run(
                    memory, 0, [np.require(blocks[k], np.float64, ["C", "A"]) for k in in_place]
                )
            result = read(array) if held == guards else Failed(held)
            spare.append(memory)
            return result

        self.run = partial(_run_and_write, run, captured.writes) if captured.writes else run


def _run_and_write(run: Callable[[Any], Any], writes: Writes, blocks: Any) -> Any:
    result = run(blocks)
    if type(result) is Failed:
        return result
    writes.commit(result[1])
    return result[0]


def _is_read_in_place(argument: np.ndarray) -> bool:
    """One that must be converted anyway is best converted into the kernel's own memory."""
    return argument.size >= _IN_PLACE and argument.dtype == np.float64 and argument.flags.c_contiguous


def _outputs(results: list[Any], shape: Tree) -> tuple[list[list[Any]], list[tuple[int, int]]]:
    """The results in parts, of which each array is one. And for each leaf, its part and its offset."""
    pieces, parts, places, offset = iter(results), [list[Any]()], list[tuple[int, int]](), 0
    for leaf in leaves(shape):
        own = next_pieces(pieces, size(leaf))
        if parts[-1] and own and (is_whole(own[0]) or is_whole(parts[-1][0])):
            parts, offset = [*parts, []], 0
        places.append((len(parts) - 1, offset))
        parts[-1] += own
        offset += size(leaf)
    return parts, places


def _writer(arguments: list[Any], starts: dict[int, int]) -> Callable[..., None]:
    """A function that puts arguments like these at some offsets, called as `Struct.pack_into` is."""
    if not any(isinstance(block, np.ndarray) for block in arguments):
        return struct.Struct(f"{len(arguments)}d").pack_into
    numbers = [(k, start) for k, start in starts.items() if not isinstance(arguments[k], np.ndarray)]
    arrays = [
        (k, slice(start, start + arguments[k].size))
        for k, start in starts.items()
        if isinstance(arguments[k], np.ndarray)
    ]

    def write(memory: np.ndarray, _: int, *blocks: Any) -> None:
        for k, start in numbers:
            memory[start] = blocks[k]
        for k, where in arrays:
            memory[where] = blocks[k].ravel()

    return write


def _reader(shape: Tree, starts: Iterator[int]) -> Reader:
    """A function that takes results of a shape out of memory. It does as little as can be on each call."""
    extent = dimensions(shape)
    start = next(starts) if extent is not None or shape.kind is Pattern else 0
    stop = start + size(shape)
    if shape.kind is float:
        return lambda memory: memory.item(start)
    if shape.kind is bool:
        return lambda memory: memory.item(start) != 0
    if shape.kind is np.bool_:
        return lambda memory: memory[start:stop].reshape(shape.detail) != 0
    if extent is not None and len(extent) == 1:
        return lambda memory: memory[start:stop].copy()
    if extent is not None:
        return lambda memory: memory[start:stop].reshape(extent).copy()
    if shape.kind is Pattern:
        make = shape.detail.maker()
        return lambda memory: make(memory[start:stop].copy())
    readers = [_reader(part, starts) for part in shape.parts]
    if shape.kind is tuple and len(readers) == 2:  # a value and its gradient
        first, second = readers
        return lambda memory: (first(memory), second(memory))
    if shape.kind is tuple:
        return lambda memory: tuple([read(memory) for read in readers])
    outline = shape._replace(parts=(NUMBER,) * len(readers))
    return lambda memory: rebuild(outline, (read(memory) for read in readers))

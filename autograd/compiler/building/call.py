"""A path that runs one call at a time, and how arguments and results cross into its memory."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...engine.graph import numbers
from ...transforms.sparse import Pattern
from ...transforms.structure import NUMBER, Tree, dimensions, rebuild, size
from ..ir.instructions import Array, Given, Instruction, Row, needs, reach
from ..ir.lowering import Lowering
from ..trace.capture import Capture
from ..trace.writes import Writes
from .base import BuiltPath, OutsideLoops, split

Reader = Callable[[np.ndarray], Any]

_LARGE = 4096  # numbers


class Failed(int):
    """What a path returns in place of results: the number of its guard that failed."""


class ForCall(BuiltPath):
    """A path that runs one call at a time. `run(blocks)` gives the results, or `Failed`."""

    def __init__(self, captured: Capture, blocks: list[Any]) -> None:
        lowering, sizes = Lowering(), [np.size(block) for block in blocks]
        large = {k: Given(block.size) for k, block in large_arrays(blocks).items()}
        lowering.arguments.update(large)
        stood_in = len(captured.inputs) < sum(sizes)
        parts = split(
            captured.inputs, [0 if stood_in and k in large else size for k, size in enumerate(sizes)]
        )
        small = [x for k, part in enumerate(parts) if k not in large for x in part]
        lowering.start_from(small, given := Given(len(small)))
        for k, x in large.items():
            lowering.start_from(parts[k], x)
        super().__init__(captured, lowering, [captured.results])
        outputs = [self.held, *self.results]
        in_place = _read_in_place(large, outputs)
        copied = {k: x for k, x in large.items() if k not in in_place}
        self._compile(
            [given, *copied.values()], outputs, OutsideLoops(self.deciding), list(in_place.values())
        )

        kernel, guards, values, write_captured = self.kernel, self.guards, self.values, self.write_captured
        spare, plain, read = kernel.spare, kernel.plain, _reader(self.shape, kernel.outputs[-1])
        starts, start = {k: kernel.starts[x] for k, x in copied.items()}, kernel.starts[given]
        for k, count in enumerate(sizes):
            if k not in large:
                starts[k], start = start, start + count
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


def large_arrays(blocks: Sequence[Any]) -> dict[int, np.ndarray]:
    """The arrays of numbers among a call's arguments that are worth not copying, by position."""
    return {k: x for k, x in enumerate(blocks) if np.size(x) >= _LARGE and x.dtype != bool}


def _read_in_place(large: dict[int, Given], outputs: list[Instruction]) -> dict[int, Array]:
    """Have loops read the caller's own array, for each argument that nothing else reads."""
    users: dict[Instruction, list[Any]] = {x: [] for x in large.values()}
    for x in reach(outputs) if large else ():
        for operand in users.keys() & needs(x):
            users[operand].append(x)
    found = {}
    for k, given in large.items():
        if given not in outputs and all(type(x) is Row for x in users[given]):
            found[k] = Array(1)
            for row in users[given]:
                row.array, row.operands = found[k], ()
    return found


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


def _reader(shape: Tree, start: int) -> Reader:
    """A function that takes results of a shape out of memory. It does as little as can be on each call."""
    stop, extent = start + size(shape), dimensions(shape)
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
    readers = []
    for part in shape.parts:
        readers.append(_reader(part, start))
        start += size(part)
    if shape.kind is tuple and len(readers) == 2:  # a value and its gradient
        first, second = readers
        return lambda memory: (first(memory), second(memory))
    if shape.kind is tuple:
        return lambda memory: tuple([read(memory) for read in readers])
    outline = shape._replace(parts=(NUMBER,) * len(readers))
    return lambda memory: rebuild(outline, (read(memory) for read in readers))

"""A capture as machine code: all that the driver knows of the later stages."""

import struct
from collections.abc import Callable, Container, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import is_older, numbers
from ..engine.value import Value
from ..transforms.sparse import Pattern
from ..transforms.structure import NUMBER, Tree, dimensions, leaves, rebuild, size
from .codegen.header import Word
from .ir.checks import faults, leading
from .ir.instructions import (
    UNKNOWN_TURNS,
    Array,
    Body,
    Given,
    Instruction,
    Literal,
    Product,
    Row,
    Stack,
    needs,
    reach,
)
from .ir.lowering import Lowering
from .ir.program import Program
from .ir.views import mapped
from .runtime.kernel import Kernel
from .runtime.memory import aligned
from .trace.capture import Capture
from .trace.settling import Settling

Reader = Callable[[np.ndarray], Any]

_LARGE = 4096  # numbers
_CHUNK = 2**18  # numbers converted at a time, so that input of any type needs little memory


class Failed(int):
    """What a path returns in place of results: the number of its guard that failed."""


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


class _Path:
    """One way through a function's branches."""

    def __init__(self, captured: Capture, lowering: Lowering, results: list[list[Any]]) -> None:
        trace, self.shape = captured.trace, captured.shape
        roots = [*captured.guards, *captured.results, *trace.checks, *trace.loops]
        lowering.lower(roots, lambda x: is_older(x, trace.start), captured.guards)
        trace.check_size(lowering.size)
        guards = list(map(lowering.single, captured.guards))
        self.results = [lowering.vector(part) for part in results if part]
        checks = list(map(lowering.single, [*trace.checks, *lowering.checks]))
        wrong = faults(checks, self.results, lowering.doubtful, lowering.around)
        conditions = [*guards, *([mapped(ops.equal, wrong, Literal(0))] if wrong else [])]
        self.held, self.guards = leading(conditions), len(conditions)
        self.branches = len(guards)  # a failure beyond these is for eager code to explain
        self.deciding = set(reach(guards, lambda x: () if type(x) is Product else needs(x)))
        self.captured = lowering.captured

    def _compile(
        self,
        given: list[Given],
        outputs: list[Instruction],
        exact: Container[Instruction],
        arrays: Sequence[Array] = (),
    ) -> None:
        self.kernel = Kernel(Program([*given, *(x for x, _ in self.captured)], outputs, arrays, exact))
        self.size, self.values = self.kernel.size, [x for _, own in self.captured for x in own]
        self.write_captured = self.kernel.writer([x for x, _ in self.captured])
        del self.results, self.held, self.deciding, self.captured


class _OutsideLoops:
    """The instructions that run once."""

    def __init__(self, others: Container[Instruction]) -> None:
        self.others = others

    def __contains__(self, x: Any) -> bool:
        return not x.axes or x in self.others


class ForCall(_Path):
    """A path that runs one call at a time. `run(blocks)` gives the results, or `Failed`."""

    def __init__(self, captured: Capture, blocks: list[Any]) -> None:
        lowering, sizes = Lowering(), [np.size(block) for block in blocks]
        large = {k: Given(block.size) for k, block in large_arrays(blocks).items()}
        lowering.arguments.update(large)
        stood_in = len(captured.inputs) < sum(sizes)
        parts = _split(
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
            [given, *copied.values()], outputs, _OutsideLoops(self.deciding), list(in_place.values())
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

        self.run = run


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


class ForRows(_Path):
    """A path that runs over the rows of arrays, which have these widths."""

    def __init__(self, captured: Capture, widths: Sequence[int]) -> None:
        self.widths, self.result_widths = list(widths), list(map(size, leaves(captured.shape)))
        lowering, given = Lowering(body := Body(None)), Given(len(captured.shared))
        self.given = given
        lowering.start_from(captured.shared, given)
        sources = [Array(width) for width in widths if width]
        for array, nodes in zip(sources, filter(None, _split(captured.inputs, widths)), strict=True):
            lowering.start_from(nodes, Row(body, array))
        super().__init__(captured, lowering, _split(captured.results, self.result_widths))
        rows = [mapped(ops.sub, Literal(self.guards), self.held)] * bool(self.guards) + self.results
        targets = [Array(x.count, rare=k < bool(self.guards)) for k, x in enumerate(rows)]
        stacks = [Stack(body, x, array) for x, array in zip(rows, targets, strict=True)]
        self._compile([given], [Literal(0), *stacks], self.deciding, [*sources, *targets])

    def run(
        self, arrays: Sequence[np.ndarray], count: int, shared: Sequence[float]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """An array of shape (count, width) for each result; the rows that failed a guard; and which guard."""
        if [(len(x), x.size) for x in arrays] != [(count, count * width) for width in self.widths]:
            raise ValueError(f"expected {count} rows of widths {self.widths}")
        kernel, arrays = self.kernel, [x for x in arrays if x.size]
        memory = kernel.memory()
        memory.numbers[kernel.starts[self.given] : kernel.starts[self.given] + len(shared)] = shared
        self.write_captured(memory.numbers, numbers(self.values))
        results = [_empty(count, width) for width in self.result_widths]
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


for_call, for_rows = ForCall, ForRows

_NONE = np.arange(0)


def _empty(count: int, width: int) -> np.ndarray:
    return (
        np.empty((count, width))
        if count * width < 2**14
        else aligned(count * width, allocate=np.empty).reshape(count, width)
    )


def _split(items: list[Any], widths: Sequence[int]) -> list[list[Any]]:
    stops = accumulate(widths)
    return [items[stop - width : stop] for stop, width in zip(stops, widths, strict=True)]


def evaluate(hubs: list[Value], is_true: Callable[[Value], bool]) -> list[np.ndarray | None]:
    """The numbers of some hubs, from those of the nodes that are true. None if they vary by turn."""
    lowering = Lowering()
    lowering.lower(hubs, is_true, hubs)
    found = list(map(lowering.whole, hubs))
    outputs = [x for x in found if not x.axes]
    kernel = Kernel(Program([x for x, _ in lowering.captured], outputs, exact=_OutsideLoops(())))
    memory = kernel.memory()
    kernel.writer([x for x, _ in lowering.captured])(
        memory.numbers, numbers(x for _, own in lowering.captured for x in own)
    )
    kernel.run(memory)
    starts = dict(zip(outputs, kernel.outputs, strict=True))
    return [memory.numbers[starts[x] : starts[x] + x.count] if x in starts else None for x in found]


def pattern(hub: Value, is_given: Callable[[Value], bool]) -> np.ndarray:
    """The sorted places of the numbers of a `Derivative` hub that may not be 0."""
    return Lowering().pattern(hub, is_given)


Settling.evaluate, Settling.pattern = evaluate, pattern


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

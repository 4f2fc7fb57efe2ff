"""A capture as machine code: all that the driver knows of the later stages."""

import struct
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import is_older, numbers
from ..engine.value import Value
from ..transforms.structure import NUMBER, Tree, dimensions, leaves, rebuild, size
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
from .ir.views import mapped
from .runtime.kernel import Kernel, Program
from .runtime.memory import aligned
from .trace.capture import Capture
from .trace.settling import Settling

Reader = Callable[[np.ndarray], Any]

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
        given: Given,
        outputs: list[Instruction],
        exact: Container[Instruction],
        arrays: Sequence[Array] = (),
    ) -> None:
        self.kernel = Kernel(Program([given, *(x for x, _ in self.captured)], outputs, arrays, exact))
        self.given = given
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
        lowering, given = Lowering(), Given(len(captured.inputs))
        lowering.start_from(captured.inputs, given)
        super().__init__(captured, lowering, [captured.results])
        self._compile(given, [self.held, *self.results], _OutsideLoops(self.deciding))
        kernel, guards, values, write_captured = self.kernel, self.guards, self.values, self.write_captured
        read, write = _reader(self.shape, kernel.outputs[-1]), _writer(blocks)
        spare, plain = kernel.spare, kernel.plain

        def run(blocks: Any) -> Any:
            try:
                memory = spare.pop()
            except IndexError:
                memory = kernel.memory()
            array = memory[0]
            write(array, start, *blocks)
            if values:
                write_captured(array, numbers(values))
            held = plain(memory[2]) if plain else kernel.run(memory)
            result = read(array) if held == guards else Failed(held)
            spare.append(memory)
            return result

        self.run, start = run, 8 * kernel.starts[given]


class ForRows(_Path):
    """A path that runs over the rows of arrays, which have these widths."""

    def __init__(self, captured: Capture, widths: Sequence[int]) -> None:
        self.widths, self.result_widths = list(widths), list(map(size, leaves(captured.shape)))
        lowering, given = Lowering(body := Body(None)), Given(len(captured.shared))
        lowering.start_from(captured.shared, given)
        sources = [Array(width) for width in widths if width]
        for array, nodes in zip(sources, filter(None, _split(captured.inputs, widths)), strict=True):
            lowering.start_from(nodes, Row(body, array))
        super().__init__(captured, lowering, _split(captured.results, self.result_widths))
        rows = [self.held] * bool(self.guards) + self.results
        targets = [Array(x.count) for x in rows]
        stacks = [Stack(body, x, array) for x, array in zip(rows, targets, strict=True)]
        self._compile(given, [Literal(0), *stacks], self.deciding, [*sources, *targets])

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
        held, *results = outputs = [
            _empty(count, width) for width in (min(1, self.guards), *self.result_widths)
        ]
        ready = all(x.dtype == np.float64 and x.flags.c_contiguous and x.flags.aligned for x in arrays)
        chunk = max(1, count if ready else _CHUNK // sum(self.widths))
        for start in range(0, count, chunk):
            rows = slice(start, start + chunk)
            sources = arrays if ready else [np.require(x[rows], np.float64, ["C", "A"]) for x in arrays]
            turns = min(chunk, count - start)
            kernel.run(
                memory, turns, [*sources, *(y[rows] for y in outputs if y.size)], turns / UNKNOWN_TURNS
            )
        kernel.spare.append(memory)
        failed = np.flatnonzero(held != self.guards) if self.guards else _NONE
        return results, failed, held.ravel()[failed].astype(int) if len(failed) else _NONE


for_call, for_rows = ForCall, ForRows

_NONE = np.arange(0)


def _empty(count: int, width: int) -> np.ndarray:
    return (
        np.empty((count, width))
        if count * width < 2**14
        else aligned(count * width, allocate=np.empty).reshape(count, width)
    )


def _split(items: list[Any], widths: Sequence[int]) -> list[list[Any]]:
    stops = np.cumsum(widths).tolist()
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


Settling.evaluate = evaluate


def _writer(arguments: list[Any]) -> Callable[..., None]:
    """A function that puts arguments like these in memory, called as `Struct.pack_into` is."""
    if not any(isinstance(block, np.ndarray) for block in arguments):
        return struct.Struct(f"{len(arguments)}d").pack_into

    def write(memory: np.ndarray, start: int, *blocks: Any) -> None:
        start //= 8
        for block in blocks:
            if type(block) is not np.ndarray:
                memory[start] = block
                start += 1
            else:
                memory[start : start + block.size] = block.ravel()
                start += block.size

    return write

"""A capture as machine code: all that the driver knows of the later stages."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import constant, operands_of
from ..engine.value import Value, apply
from ..transforms.structure import NUMBER, Tree, dimensions, leaves, rebuild, size
from .codegen.callbacks import raise_if_interrupted
from .ir.program import Lowering
from .runtime.kernels import RowKernel, RowsKernel
from .trace.capture import Capture
from .trace.sums import with_dots

Reader = Callable[[np.ndarray], Any]


class ForCall:
    """A path that runs one call at a time. `run(blocks)` gives the results, or `Failed`."""

    def __init__(self, captured: Capture, blocks: list[Any]) -> None:
        path = Path(Lowering(captured), exact=True)
        self.branches, self.shape, self.size = path.branches, path.shape, len(path.program.code)
        self.run = _runner(path, blocks)


class ForRows:
    """A path that runs over the rows of arrays, which have these widths."""

    def __init__(self, captured: Capture, widths: Sequence[int]) -> None:
        self.path = path = Path(
            Lowering(captured if captured.trace.may_branch else with_dots(captured)), exact=False
        )
        self.branches, self.shape, self.size = path.branches, path.shape, len(path.program.code)
        self.kernel = RowsKernel(path.program, widths, list(map(size, leaves(path.shape))), path.guards)

    def run(
        self, arrays: Sequence[np.ndarray], count: int, shared: Sequence[float]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """An array of shape (count, width) for each result; the rows that failed a guard; and which guard."""
        return self.kernel(arrays, count, self.path.uniforms(shared))


for_call, for_rows = ForCall, ForRows


class Path:
    """One trace, lowered. Unless `exact`, only what decides a guard must have eager's very bits."""

    def __init__(self, lowering: Lowering, exact: bool) -> None:
        captured = lowering.captured
        guards, self.shape = captured.guards, captured.shape
        graph = captured.graph([*guards, *captured.results])
        checks = captured.checks(graph)
        self.branches = len(guards)  # a failure beyond these is for eager code to explain
        self.guards = len(guards) + len(checks)
        counting = _count_leading([*guards, *checks])
        lowering.lower(graph + checks + counting, None if exact else _deciding(guards))
        self.program = lowering.program([counting[-1], *captured.results])
        self.numbers = lowering.numbers()
        self.values = {  # the captured Values, by their place among the uniforms
            place: x
            for place, x in enumerate(lowering.uniforms)
            if place >= len(captured.shared) and type(x) is not str
        }

    def uniforms(self, shared: Sequence[float] = ()) -> list[float]:
        """The uniforms for a call: its shared arguments, and what the captured Values hold now."""
        numbers = [*shared, *self.numbers[len(shared) :]]
        for place, value in self.values.items():
            numbers[place] = value._number
        return numbers


def _count_leading(conditions: list[Value]) -> list[Value]:
    """New nodes, of which the last counts the conditions that hold before any fails."""
    holding, count = constant(1.0), constant(0.0)
    made = [holding, count]
    for condition in conditions:
        holding = apply(ops.both, holding, condition)
        count = count + holding
        made += holding, count
    return made


def _deciding(guards: list[Value]) -> set[Value]:
    """The nodes behind the guards, as far back as a `dot`, whose rounding differs from eager's anyway."""
    found, pending = set(guards), list(guards)
    while pending:
        for x in operands_of(pending.pop()):
            if isinstance(x, Value) and x.op and x not in found and x._op is not ops.dot:
                found.add(x)
                pending.append(x)
    return found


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


def _runner(path: Path, arguments: list[Any]) -> Callable[[Any], Any]:
    """A function from the blocks of a call's arguments to the path's results, or to `Failed`."""
    kernel = RowKernel(path.program)
    run, guards, callbacks, numbers = kernel.run, path.guards, kernel.machine.callbacks, path.numbers
    read, captured = _reader(path.shape, kernel.plan.outputs + 1), list(path.values.values())
    # Each call copies captured[sources[k]] to addresses[k]. One Value may have several addresses.
    (addresses,) = np.nonzero(np.isin(kernel.plan.layout, list(path.values)))
    sources = np.searchsorted(list(path.values), kernel.plan.layout[addresses])
    addresses += kernel.uniforms
    spare: list[tuple[Any, np.ndarray]] = []  # each call in progress has memory of its own
    write = _writer(arguments)

    def runner(blocks: Any) -> Any:
        try:
            address, memory = own = spare.pop()
        except IndexError:
            address, memory = own = kernel.memory(numbers)
        write(memory, 0, *blocks)
        if captured:
            memory[addresses] = np.array([value._number for value in captured])[sources]
        held = run(address)
        if callbacks:
            raise_if_interrupted()
        result = read(memory) if held == guards else Failed(held)
        spare.append(own)
        return result

    return runner


def _writer(arguments: list[Any]) -> Callable[..., None]:
    """A function that puts arguments like these in memory, called as `Struct.pack_into` is."""
    if not any(isinstance(block, np.ndarray) for block in arguments):
        return struct.Struct(f"{len(arguments)}d").pack_into

    def write(memory: np.ndarray, start: int, *blocks: Any) -> None:
        for block in blocks:
            if type(block) is not np.ndarray:
                memory[start] = block
                start += 1
            else:
                memory[start : start + block.size] = block.ravel()
                start += block.size

    return write

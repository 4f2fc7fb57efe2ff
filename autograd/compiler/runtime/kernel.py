"""A program as machine code that Python can call."""

import ctypes
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...tracing import TraceError
from ..codegen.callbacks import listener, raise_if_interrupted
from ..codegen.header import Reason, Word
from ..codegen.llvm import LLVMFunction, LLVMModule, Target
from ..codegen.loops import StepWriter
from ..codegen.pool import WorkQueue, queue_of
from ..ir.expand import expanded
from ..ir.instructions import Data, Given
from ..ir.program import Program, outline
from ..plan.memory import Hardware
from ..plan.planner import MOST_BYTES, Plan, plan
from ..plan.steps import Fork, Repeat, Step, Tiles, cost
from . import machine, threads
from .memory import aligned

_KEPT, _KEPT_SIZE = 32, 200_000  # programs whose code is kept for an equal one, and their most instructions
MOST_MEMORY = 2**33  # bytes that one call may work in
_WAKING_COST = 250_000  # multiply-adds in a call, below which other threads would come too late


class Memory(NamedTuple):
    """What one call at a time works in."""

    numbers: np.ndarray
    header: memoryview  # its first integers
    address: Any


class _Code(NamedTuple):
    """What all the kernels of equal programs share."""

    module: LLVMModule
    plan: Plan  # without its steps and its constants
    constants: list[tuple[int, int | float]]  # offsets, each with a literal or the position of some data
    parts: int  # the most in any step
    cost: float


recent: dict[Hashable, _Code] = {}  # the oldest first


def _written(program: Program, data: list[Data], hardware: Hardware, target: Target) -> _Code:
    reserved = 8 * (Word.ARRAYS + len(program.arrays)) // hardware.size
    planned = plan(program.inputs, expanded(program.outputs, program.exact), hardware, reserved)
    if (needed := planned.size * hardware.size) > MOST_MEMORY:
        raise TraceError(
            f"the function's arrays would take {needed / 2**30:,.0f} GB at once, and the limit is "
            f"{MOST_MEMORY / 2**30:g} GB. Work on a row at a time, with sum_over or vmap"
        )
    code, parts = (
        LLVMFunction(LLVMModule(target), "*float" if hardware.size == 4 else "*double"),
        _most_parts(planned.steps),
    )
    (memory,) = code.arguments
    if parts > 1:
        (queue_of(memory) + WorkQueue.CALLS).increase(1)
    StepWriter(code, memory, code.constant(1, "i64"), program.arrays).write(planned.steps)
    if parts > 1:
        (queue_of(memory) + WorkQueue.CALLS).increase(-1)
    code.finish("run", (memory + planned.outputs[0]).load().to("double"))
    positions = dict(zip(data, range(len(data)), strict=True))
    constants = [(start, positions[x] if isinstance(x, Data) else x.number) for start, x in planned.constants]
    return _Code(code.module, planned._replace(steps=[], constants=[]), constants, parts, cost(planned.steps))


class Kernel:
    """Computes a program. `starts` and `outputs` say where each input and output lies in its memory."""

    def __init__(self, program: Program, dtype: Any = np.float64) -> None:
        self.dtype, self.words, target = np.dtype(dtype), Word.ARRAYS + len(program.arrays), machine.host()
        hardware = Hardware(
            target.vector_bits // 8 // self.dtype.itemsize, self.dtype.itemsize, threads.allowed()
        )
        key, data = outline(program)
        key = key, hardware, target
        code = recent.pop(key, None) or _written(program, data, hardware, target)
        module, self.plan, self.cost, self.size = code.module, code.plan, code.cost, code.plan.instructions
        self.machine = machine.Machine(module)
        if not module.callbacks and self.size < _KEPT_SIZE:
            recent[key] = code
            for stale in list(recent)[:-_KEPT]:
                recent.pop(stale, None)
        self.constants = [
            (start, data[x].numbers if type(x) is int else np.array([x])) for start, x in code.constants
        ]
        self.starts, self.outputs = (
            dict(zip(program.inputs, self.plan.inputs, strict=True)),
            self.plan.outputs,
        )
        # Threads that wait out a callback would take the cores from its own, such as LAPACK's.
        self.workers = 0 if module.callbacks else min(hardware.threads, code.parts) - 1
        self.pool = threads.pool() if code.parts > 1 else None
        self._run = self.machine.function("run", result=ctypes.c_double)
        self.spare: list[Memory] = []  # each call in progress has memory of its own
        # The quickest way to run it, given a memory's address. It returns the first output.
        self.plain: Callable[[Any], float] | None = (
            None if self.pool or module.listens or module.callbacks else self._run
        )

    def memory(self) -> Memory:
        """Memory with the constants in place. Put it in `spare` afterwards."""
        try:
            return self.spare.pop()
        except IndexError:
            numbers = aligned(self.plan.size, self.dtype)
        with np.errstate(over="ignore"):
            for start, constants in self.constants:
                numbers[start : start + len(constants)] = constants
        header = numbers.view(np.uint8)[: 8 * self.words].data.cast("q")
        header[Word.QUEUE] = self.pool.address if self.pool else 0
        return Memory(numbers, header, ctypes.byref(ctypes.c_char.from_buffer(numbers.data)))

    def writer(self, inputs: list[Given]) -> Callable[[np.ndarray, list[float]], None]:
        """A function that puts the numbers for some consecutive inputs in a memory."""
        first = end = self.starts[inputs[0]] if inputs else 0
        layout, size = [], self.dtype.itemsize
        for x in inputs:
            layout.append(f"{size * (self.starts[x] - end)}x{x.count}{self.dtype.char}")
            end = self.starts[x] + x.count
        pack = struct.Struct("".join(layout)).pack_into  # twice as quick as NumPy's conversion of a list
        return lambda memory, numbers: pack(memory.data, size * first, *numbers)

    def run(
        self, memory: Memory, count: int = 0, arrays: Sequence[np.ndarray] = (), work: float = 1
    ) -> float:
        """Run it on contiguous arrays, and give the first output. `count` is the outer loop's length.

        `work` is the share of the plan's estimated cost that this call has.
        """
        header = memory.header
        header[Word.STOP], header[Word.LISTENER], header[Word.COUNT] = 0, listener(), count
        for position, array in enumerate(arrays, Word.ARRAYS):
            header[position] = _address(array)
        if self.pool and self.workers and self.cost * work > _WAKING_COST:
            self.pool.wake(self.workers)
        first: float = self._run(memory.address)
        raise_if_interrupted()
        if header[Word.STOP] == Reason.OUT_OF_MEMORY:
            raise TraceError(
                f"a while loop took so many turns that its states for the gradient would pass "
                f"{MOST_BYTES / 2**30:g} GB, or the memory that there is. See that its condition ends it"
            )
        return first


def _address(array: np.ndarray) -> int:
    if array.flags.carray and array.size:  # four times as quick, but only for what may be written
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def _most_parts(steps: list[Step]) -> int:
    found = [1]
    for step in steps:
        if isinstance(step, (Fork, Tiles)):
            found.append(len(step.parts if isinstance(step, Fork) else step.frames))
        elif isinstance(step, Repeat):
            found.append(_most_parts(step.steps))
    return max(found)

"""A program as machine code that Python can call."""

import ctypes
import struct
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.tracing import TraceError
from ..codegen.callbacks import listener, raise_if_interrupted
from ..codegen.crew import Board, board_of
from ..codegen.header import Reason, Word
from ..codegen.llvm import Function, Module
from ..codegen.loops import Writer
from ..ir.expand import expanded
from ..ir.instructions import Array, Given, Instruction
from ..plan.planner import MOST_BYTES, plan
from ..plan.scope import Hardware
from ..plan.steps import Fork, Repeat, Step, Tiles, cost
from . import machine, threads
from .memory import aligned

_WAKING_COST = 1_000_000  # multiply-adds in a call, below which other threads would come too late


class Program(NamedTuple):
    """What to compute."""

    inputs: list[Given]
    outputs: list[Instruction]
    arrays: Sequence[Array] = ()
    exact: Container[Instruction] = ()  # these must call the C library, as eager code does


class Memory(NamedTuple):
    """What one call at a time works in."""

    numbers: np.ndarray
    header: memoryview  # its first integers
    address: Any


class Kernel:
    """Computes a program. `starts` and `outputs` say where each input and output lies in its memory."""

    def __init__(self, program: Program, dtype: Any = np.float64) -> None:
        self.dtype, module = np.dtype(dtype), Module(machine.host())
        kind, self.words = (
            "float" if self.dtype == np.float32 else "double",
            Word.ARRAYS + len(program.arrays),
        )
        hardware = Hardware(module.lanes(kind), self.dtype.itemsize, threads.allowed())
        outputs = expanded(program.outputs, program.exact)
        self.plan = plan(program.inputs, outputs, hardware, self.words * 8 // hardware.size)
        self.starts, self.outputs = (
            dict(zip(program.inputs, self.plan.inputs, strict=True)),
            self.plan.outputs,
        )
        self.helpers = min(hardware.threads, _most_parts(self.plan.steps)) - 1
        self.crew = threads.crew() if _most_parts(self.plan.steps) > 1 else None
        self.size = self.plan.instructions
        self.cost = cost(self.plan.steps)

        code = Function(module, f"*{kind}")
        (memory,) = code.arguments
        if self.crew:
            (board_of(memory) + Board.CALLS).increase(1)
        Writer(code, memory, code.constant(1, "i64"), program.arrays).write(self.plan.steps)
        if self.crew:
            (board_of(memory) + Board.CALLS).increase(-1)
        code.finish("run", (memory + self.outputs[0]).load().to("double"))
        self.machine = machine.Machine(module)
        self._run = self.machine.function("run", result=ctypes.c_double)
        self.spare: list[Memory] = []  # each call in progress has memory of its own
        # The quickest way to run it, given a memory's address. It returns the first output.
        self.plain: Callable[[Any], float] | None = (
            None if self.crew or module.listens or module.callbacks else self._run
        )

    def memory(self) -> Memory:
        """Memory with the constants in place. Put it in `spare` afterwards."""
        try:
            return self.spare.pop()
        except IndexError:
            numbers = aligned(self.plan.size, self.dtype)
        with np.errstate(over="ignore"):
            for start, constants in self.plan.constants:
                numbers[start : start + len(constants)] = constants
        header = numbers.view(np.uint8)[: 8 * self.words].data.cast("q")
        header[Word.CREW] = self.crew.address if self.crew else 0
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
            header[position] = array.__array_interface__["data"][0]
        if self.crew and self.helpers and self.cost * work > _WAKING_COST:
            self.crew.wake(self.helpers)
        first: float = self._run(memory.address)
        raise_if_interrupted()
        if header[Word.STOP] == Reason.OUT_OF_MEMORY:
            raise TraceError(
                f"a while loop took so many turns that its states for the gradient would pass "
                f"{MOST_BYTES / 2**30:g} GB, or the memory that there is. See that its condition ends it"
            )
        return first


def _most_parts(steps: list[Step]) -> int:
    found = [1]
    for step in steps:
        if isinstance(step, (Fork, Tiles)):
            found.append(len(step.parts if isinstance(step, Fork) else step.frames))
        elif isinstance(step, Repeat):
            found.append(_most_parts(step.steps))
    return max(found)

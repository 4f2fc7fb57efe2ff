"""A Program as machine code that Python can call: on one row, or on the rows of arrays."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..codegen.callbacks import raise_if_interrupted
from ..codegen.emit import Tile
from ..codegen.llvm import Function, Module, Pointer
from ..codegen.matrices import copy, strided, transpose
from ..ir.program import Program
from ..plan.planner import Dense, plan
from . import machine, threads
from .memory import addresses, aligned

_CHUNK = 2**18  # numbers converted at a time, so that input of any type needs little memory
_THREAD_COST = 30_000_000  # multiply-adds that take several times as long as starting a thread


class RowKernel:
    """Runs a program on one row. Its memory holds the inputs, and after a run the outputs."""

    def __init__(self, program: Program) -> None:
        module = Module(machine.host())
        self.plan = plan(program, 1, module.lanes("double"))
        tile = Tile(module, self.plan, 1, "double")
        steps = tile.function(self.plan.forward)
        code = Function(module, "*double")
        (memory,) = code.arguments
        code.call(steps, memory, memory + tile.size, memory)
        code.finish("run", (memory + self.plan.outputs).load())
        self.uniforms = tile.size  # where they start in memory
        self.machine = machine.Machine(module)
        self.run = self.machine.function("run", result=ctypes.c_double)  # it returns the first output

    def memory(self, numbers: Sequence[float]) -> tuple[Any, np.ndarray]:
        """New memory with the uniforms in place, as `run` takes it and as an array."""
        array = aligned(self.uniforms + len(self.plan.layout))
        array[self.uniforms :] = self.plan.arrange(numbers)
        return ctypes.byref(ctypes.c_double.from_buffer(array.data)), array


class RowsKernel:
    """Runs a program on the rows of arrays. The widths split its inputs and outputs among them.

    The first output is apart from those: it counts the guards that held, of `guards` in all.
    """

    def __init__(
        self, program: Program, input_widths: Sequence[int], output_widths: Sequence[int], guards: int
    ) -> None:
        self.plan, self.guards = plan(program), guards
        self.input_widths, self.output_widths = list(input_widths), [int(guards > 0), *output_widths]
        module = Module(machine.host())
        # Several vectors to a tile keep products busy; one keeps a long program's slots in the cache.
        long = self.plan.slots > 2000 and not any(isinstance(step, Dense) for step in self.plan.forward)
        self.rows = module.lanes("double") if long else 32
        tile = Tile(module, self.plan, self.rows, "double")
        steps = tile.function(self.plan.forward)
        code = Function(module, "*double", "*double", "*ptr", "i64")
        slots, uniforms, table, count = code.arguments
        arrays = [(table + k).follow("double") for k in range(len(self.input_widths + self.output_widths))]
        for row in code.loop(0, count, self.rows):
            self._exchange(slots, arrays, self.input_widths, row, inward=True)
            code.call(steps, slots, uniforms, slots)
            results = slots + (self.plan.outputs + (not guards)) * self.rows
            self._exchange(results, arrays[len(input_widths) :], self.output_widths, row, inward=False)
        code.finish("run")
        self.size = tile.size
        self.machine = machine.Machine(module)
        self._run = self.machine.function("run", pointers=3, integers=1)

    def _exchange(
        self, slots: Pointer, arrays: list[Pointer], widths: list[int], row: Any, inward: bool
    ) -> None:
        """Move a tile between the arrays, which go row by row, and slots, which go column by column."""
        rows = self.rows
        for array, width in zip(arrays, widths, strict=False):
            start = array + row * width
            if width == 1:
                copy(start if inward else slots, slots if inward else start, rows)
            elif inward:
                transpose(slots.code, rows, width, strided(start, width), strided(slots, rows))
            else:
                transpose(slots.code, width, rows, strided(slots, rows), strided(start, width))
            slots += width * rows

    def __call__(
        self, inputs: Sequence[np.ndarray], count: int, numbers: Sequence[float]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The outputs, as arrays of shape (count, width); the rows that failed a guard; and which guard."""
        if [(len(x), x.size) for x in inputs] != [(count, count * width) for width in self.input_widths]:
            raise ValueError(f"expected {count} rows of widths {self.input_widths}")
        uniforms, padded = self.plan.arrange(numbers), count + -count % self.rows
        outputs = [
            aligned(padded * width, allocate=np.empty).reshape(padded, width) for width in self.output_widths
        ]
        cost = self.plan.cost() + 30 * sum(self.input_widths + self.output_widths)
        workers = (
            1 if self.machine.callbacks else max(1, min(threads.allowed(), int(count * cost) // _THREAD_COST))
        )
        # A chunk also ends within about 100 ms, so that Ctrl-C is heard.
        most = min(_CHUNK // max(1, sum(self.input_widths)), 2e9 // cost, padded // workers)
        chunk, whole = max(1, int(most) // self.rows) * self.rows, count - count % self.rows
        pending = [(start, min(start + chunk, whole)) for start in range(0, whole, chunk)]
        pending = [(whole, padded)] * (whole < count) + pending[::-1]

        def work(_: int) -> None:
            slots = aligned(self.size)
            for start, stop in threads.drain(pending):
                # The last tile repeats the last row, so the code only ever sees whole tiles.
                rows = slice(start, stop) if stop <= count else np.arange(start, stop).clip(max=count - 1)
                arrays = [np.require(x[rows], np.float64, ["C", "A"]) for x in inputs] + [
                    y[start:] for y in outputs
                ]
                table = addresses(arrays)
                self._run(slots.ctypes.data, uniforms.ctypes.data, table.ctypes.data, stop - start)
                raise_if_interrupted()

        threads.run(work, workers, abandon=pending.clear)
        held, *results = (y[:count] for y in outputs)
        failed = np.flatnonzero(held != self.guards)
        return results, failed, held.ravel()[failed].astype(int)

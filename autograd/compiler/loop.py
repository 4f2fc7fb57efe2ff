"""Emits the training loop: batches, both passes over each tile, and the update of every weight.

With several threads, each takes some tiles of a batch and then updates a share of the weights.
"""

import math
from typing import Any, NamedTuple

from .emit import Tile
from .llvm import Function, Module, Pointer, Register
from .matrices import strided, transpose
from .memory import CACHE_LINE
from .plan import Plan
from .update import Setup, Update

COUNTER_STRIDE = 2 * CACHE_LINE // 8  # keeps the threads' counters off each other's cache lines
_SPINS = 2000  # at a barrier, before letting another thread have the core


class Arguments(NamedTuple):
    """What the loop's `run` takes: first arrays, then integers."""

    memory: Any  # the uniforms, followed by the rest of what `Update` needs
    settings: Any  # the rule's uniforms
    sources: Any  # for training and then for validation, the addresses of X, y and the rows' weights
    order: Any  # row numbers
    batches: Any  # for each, its start in `order`, its size, and 1 if it is for validation
    counters: Any  # how many barriers each thread has reached
    gradients: Any  # the address of each thread's array
    slots: Any  # likewise
    tile_rows: Any  # the row numbers in the tile at hand, which after a NaN is the tile that had it
    sums: Any  # the loss and score of each batch
    thread: Any
    count: Any  # of batches
    steps: Any  # that the optimiser took before


ARRAYS = Arguments._fields.index("thread")


class Loop:
    """Writes the function `run` into a module."""

    def __init__(self, module: Module, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan = setup, plan
        self.tile = Tile(module, plan, setup.rows, setup.kind)
        update = Update(setup, plan, self.tile)
        self.forward = self.tile.function(plan.forward)
        self.backward = self.tile.function(
            [step for step in plan.backward if not any(step is x for x in update.direct)]
        )
        kinds = f"*{setup.kind}", "*double", "*ptr", "*i64", "*i64", "*i64", "*ptr", "*ptr", "*i64", "*double"
        self.code = code = Function(module, *kinds, "i64", "i64", "i64")
        self.given = given = Arguments(*code.arguments)
        self.slots = (given.slots + given.thread).follow(setup.kind)
        common, carry = code.stack(setup.kind, len(update.common)), [given.steps, code.constant(1, "i1")]
        for batch in code.loop(0, given.count, carry=carry):
            start, size, validating = ((given.batches + batch * 3 + k).load() for k in range(3))
            carry[1] = self._sweep(start, size, validating, given.sums + batch * 2, carry[1])
            with code.when(validating == 0, carry):
                carry[0] += 1
                update.prepare(given.settings, carry[0], common)
                self._barrier(carry[0] * 2)
                for thread in range(setup.threads):
                    with code.when(given.thread == thread):
                        update.run(thread, given.memory, common, given.gradients, given.slots)
                self._barrier(carry[0] * 2 + 1)
        code.finish("run")

    def _sweep(
        self, start: Register, size: Register, validating: Register, sums: Pointer, finite: Register
    ) -> Register:
        """Run this thread's tiles of a batch. Once a loss is not finite, skip all the rest."""
        code, given, tile, setup = self.code, self.given, self.tile, self.setup
        gradients = (given.gradients + given.thread).follow(setup.kind)
        zero = code.constant(0, "double")
        carry = [finite, zero, zero]
        stride = (
            setup.threads * setup.rows
        )  # even a short batch gives each thread a tile, for `Update` to read
        for first in code.loop(given.thread * setup.rows, (size < stride).where(stride, size), stride, carry):
            with code.when(carry[0], carry):
                self._gather(given.sources + validating * 3, given.order + start + first, size - first, size)
                code.call(self.forward, self.slots, given.memory, gradients)
                held, loss, score = (
                    tile.sum_rows(self.slots, self.plan.outputs + k).to("double") for k in range(3)
                )
                loss = (held == setup.guards * setup.rows).where(loss, math.nan) + carry[1]
                carry[:] = abs(loss) < math.inf, loss, score + carry[2]
                with code.when(validating == 0):
                    code.call(self.backward, self.slots, given.memory, gradients)
        sums.store(carry[1])
        (sums + 1).store(carry[2])
        return carry[0]

    def _gather(self, source: Pointer, order: Pointer, left: Register, size: Register) -> None:
        """Fill the input slots. A short tile repeats its last row with weight 0."""
        code, given, setup = self.code, self.given, self.setup
        program, x_width, kind, rows = setup.program, setup.x_width, setup.kind, setup.rows
        X, y, weights = ((source + k).follow(kind) for k in range(3))
        weight_slot, share_slot = (self.slots + (program.inputs - k) * rows for k in (2, 1))
        for row in code.loop(0, rows):
            inside = left > row
            index = (order + inside.where(left.like(row), left - 1)).load()
            (given.tile_rows + row).store(index)
            weight = [code.constant(1, kind)]
            with code.when(weights.is_given(), weight):
                weight[0] = (weights + index).load()
            (weight_slot + row).store(inside.where(weight[0], 0.0))
        share = (1 / size.cast("sitofp", kind)).splat(self.tile.lanes)
        for row in code.loop(0, rows, self.tile.lanes):
            (share_slot + row).store(share)
        self._load_columns(X, 0, x_width)
        self._load_columns(y, x_width, program.inputs - 2 - x_width)

    def _load_columns(self, array: Pointer, slot: int, width: int) -> None:
        rows, tile_rows = self.setup.rows, self.given.tile_rows
        slots = strided(self.slots + slot * rows, rows)
        transpose(self.code, rows, width, lambda row: array + (tile_rows + row).load() * width, slots)

    def _barrier(self, count: Register) -> None:
        """Wait until every thread has come this far."""
        code, given = self.code, self.given
        if self.setup.threads == 1:
            return
        (given.counters + given.thread * COUNTER_STRIDE).release(count)
        for other in code.loop(0, self.setup.threads):
            self._wait(given.counters + other * COUNTER_STRIDE, count)

    def _wait(self, counter: Pointer, count: Register) -> None:
        code, spins = self.code, [count.like(0)]
        with code.repeat(spins, lambda: counter.acquire() < count):
            with code.when(spins[0] > _SPINS):
                code.call("SwitchToThread" if "windows" in code.module.target.triple else "sched_yield")
            spins[0] += 1

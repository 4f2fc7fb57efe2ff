"""Emits the training loop: batches, both passes over each tile, and the update of every weight.

The work comes in parts, one for each thread: some tiles of a batch, and then a share of the weights.
One thread can also run all the parts in turn, and gets the same bits.
"""

import math
from typing import Any, NamedTuple

from ..plan.planner import Plan
from ..runtime.memory import CACHE_LINE
from .emit import Tile
from .llvm import Function, Index, Module, Pointer, Register
from .matrices import strided, transpose
from .update import Setup, Update

COUNTER_STRIDE = 2 * CACHE_LINE // 8  # keeps the threads' counters off each other's cache lines
_SPINS = 200_000  # at a barrier, before giving up the core, which a busy machine is slow to give back


class Arguments(NamedTuple):
    """What the loop's `run` takes: first arrays, then integers."""

    memory: Any  # the uniforms, followed by the rest of what `Update` needs
    settings: Any  # the rule's uniforms
    sources: Any  # for training and then for validation, the addresses of X, y and the rows' weights
    order: Any  # row numbers
    batches: Any  # for each, its start in `order`, its size, and 1 if it is for validation
    counters: Any  # how many barriers each thread has reached
    gradients: Any  # the address of each part's array
    slots: Any  # likewise
    tile_rows: Any  # likewise: the row numbers in the tile at hand, which after a NaN is the tile that had it
    sums: Any  # likewise: the loss and score of each batch
    thread: Any
    alone: Any  # 1 if thread 0 runs all the parts
    start: Any  # the range of batches to run
    stop: Any
    steps: Any  # that the optimiser took before


ARRAYS = Arguments._fields.index("thread")


class Loop:
    """Writes the function `run` into a module."""

    slots: Pointer  # those of the part being swept
    tile_rows: Pointer

    def __init__(self, module: Module, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan = setup, plan
        self.tile = Tile(module, plan, setup.rows, setup.kind)
        update = Update(setup, plan, self.tile)
        self.forward = self.tile.function(plan.forward)
        self.backward = self.tile.function(
            [step for step in plan.backward if not any(step is x for x in update.direct)]
        )
        kinds = f"*{setup.kind}", "*double", "*ptr", "*i64", "*i64", "*i64", *["*ptr"] * 4
        self.code = code = Function(module, *kinds, *["i64"] * 5)
        self.given = given = Arguments(*code.arguments)
        common, carry = code.stack(setup.kind, len(update.common)), [given.steps, code.constant(1, "i1")]
        parts = (
            (given.thread, given.thread + given.alone * (setup.threads - 1) + 1)
            if setup.threads > 1
            else (0, 1)
        )
        # `carry` is the optimiser's steps so far, and whether every loss has been finite.
        for batch in code.loop(given.start, given.stop, carry=carry):
            for part in code.loop(parts[0], parts[1], carry=carry):
                carry[1] = self._sweep(batch, part, carry[1])
            with code.when((given.batches + batch * 3 + 2).load() == 0, carry):
                carry[0] += 1
                update.prepare(given.settings, carry[0], common)
                self._barrier(carry[0] * 2)
                for part in range(setup.threads):
                    with code.when((given.thread == part) | (given.alone == 1)):
                        update.run(part, given.memory, common, given.gradients, given.slots)
                self._barrier(carry[0] * 2 + 1)
        code.finish("run")

    def _sweep(self, batch: Register, part: Index, finite: Register) -> Register:
        """Run one part's tiles of a batch. Once a loss is not finite, skip all the rest."""
        code, given, tile, setup = self.code, self.given, self.tile, self.setup
        start, size, validating = ((given.batches + batch * 3 + k).load() for k in range(3))
        gradients, self.slots = (
            (table + part).follow(setup.kind) for table in (given.gradients, given.slots)
        )
        self.tile_rows, sums = (
            (given.tile_rows + part).follow("i64"),
            (given.sums + part).follow("double") + batch * 2,
        )
        zero = code.constant(0, "double")
        carry = [finite, zero, zero]  # then the sums of the loss and of the score
        stride = setup.threads * setup.rows  # even a short batch gives each part a tile, for `Update`
        for first in code.loop(part * setup.rows, (size < stride).where(stride, size), stride, carry):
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
        code, setup = self.code, self.setup
        program, x_width, kind, rows = setup.program, setup.x_width, setup.kind, setup.rows
        X, y, weights = ((source + k).follow(kind) for k in range(3))
        weight_slot, share_slot = (self.slots + (program.inputs - k) * rows for k in (2, 1))
        for row in code.loop(0, rows):
            inside = left > row
            index = (order + inside.where(left.like(row), left - 1)).load()
            (self.tile_rows + row).store(index)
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
        rows, tile_rows = self.setup.rows, self.tile_rows
        slots = strided(self.slots + slot * rows, rows)
        transpose(self.code, rows, width, lambda row: array + (tile_rows + row).load() * width, slots)

    def _barrier(self, count: Register) -> None:
        """Wait until every thread has come this far."""
        code, given = self.code, self.given
        if self.setup.threads == 1:
            return
        with code.when(given.alone == 0):
            (given.counters + given.thread * COUNTER_STRIDE).release(count)
            for other in code.loop(0, self.setup.threads):
                self._wait(given.counters + other * COUNTER_STRIDE, count)

    def _wait(self, counter: Pointer, count: Register) -> None:
        code, spins = self.code, [count.like(0)]
        with code.repeat(spins, lambda: counter.acquire() < count):
            with code.when(spins[0] > _SPINS):
                code.call("SwitchToThread" if "windows" in code.module.target.triple else "sched_yield")
            spins[0] += 1

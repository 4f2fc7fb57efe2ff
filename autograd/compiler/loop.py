"""Emits the training loop: batches, both passes over each tile, and the update of every weight.

With several threads, each takes some tiles of a batch and then updates a share of the weights.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .emit import Tile, number, operate
from .llvm import Function, Index, Module, Pointer, Register
from .matrices import strided, transpose
from .memory import CACHE_LINE
from .plan import PADDING, Plan
from .program import Program

COUNTER_STRIDE = 2 * CACHE_LINE // 8  # keeps the threads' counters off each other's cache lines
_SPINS = 2000  # at a barrier, before letting another thread have the core


class Setup(NamedTuple):
    """All that the loop's code depends on."""

    program: Program  # inputs: x, y, the row's weight, 1 / batch size. Outputs: guards held, loss, score
    guards: int
    trained: int  # this many uniforms come first, and are the weights
    x_width: int
    rule: Program  # inputs: step, weight, gradient, state. Outputs: weight, state
    kind: str
    rows: int  # in a tile
    threads: int


class Arguments(NamedTuple):
    """What the loop's `run` takes: first arrays, then integers."""

    uniforms: Any
    state: Any  # the optimiser's: an array like `uniforms` for each name
    trainable: Any  # like `uniforms`: 1 where the rule applies
    settings: Any  # the rule's uniforms
    sources: Any  # for training and then for validation, the addresses of X, y and the rows' weights
    order: Any  # row numbers
    batches: Any  # for each, its start in `order`, its size, and 1 if it is for validation
    gradients: Any  # the address of each thread's array
    counters: Any  # how many barriers each thread has reached
    slots: Any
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
        self.forward, self.backward = self.tile.function(plan.forward), self.tile.function(plan.backward)
        own = f"*{setup.kind}"
        kinds = [own, own, own, "*double", "*ptr", "*i64", "*i64", "*ptr", "*i64", own, "*i64", "*double"]
        self.code = code = Function(module, *kinds, "i64", "i64", "i64")
        self.given = given = Arguments(*code.arguments)
        carry = [given.steps, code.constant(1, "i1")]
        for batch in code.loop(0, given.count, carry=carry):
            start, size, validating = ((given.batches + batch * 3 + k).load() for k in range(3))
            carry[1] = self._sweep(start, size, validating, given.sums + batch * 2, carry[1])
            with code.when(validating == 0, carry):
                carry[0] += 1
                self._barrier(carry[0] * 2)
                self._update(carry[0])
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
        for first in code.loop(given.thread * setup.rows, size, setup.threads * setup.rows, carry):
            with code.when(carry[0], carry):
                self._gather(given.sources + validating * 3, given.order + start + first, size - first, size)
                code.call(self.forward, given.slots, given.uniforms, gradients)
                held, loss, score = (
                    tile.sum_rows(given.slots, self.plan.outputs + k).to("double") for k in range(3)
                )
                loss = (held == setup.guards * setup.rows).where(loss, math.nan) + carry[1]
                carry[:] = abs(loss) < math.inf, loss, score + carry[2]
                with code.when(validating == 0):
                    code.call(self.backward, given.slots, given.uniforms, gradients)
        sums.store(carry[1])
        (sums + 1).store(carry[2])
        return carry[0]

    def _gather(self, source: Pointer, order: Pointer, left: Register, size: Register) -> None:
        """Fill the input slots. A short tile repeats its last row with weight 0."""
        code, given, (program, _, _, x_width, _, kind, rows, _) = self.code, self.given, self.setup
        X, y, weights = ((source + k).follow(kind) for k in range(3))
        weight_slot, share_slot = (given.slots + (program.inputs - k) * rows for k in (2, 1))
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
        slots = strided(self.given.slots + slot * rows, rows)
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

    def _update(self, step: Register) -> None:
        """Apply the optimiser's rule to this thread's share of the weights, and clear their gradients."""
        code, given, setup, plan = self.code, self.given, self.setup, self.plan
        rule, kind, lanes = setup.rule, setup.kind, code.module.lanes(setup.kind)
        gradients = [(given.gradients + thread).follow(kind) for thread in range(setup.threads)]
        for copy, home in self._copies():
            (gradients[0] + home).store((gradients[0] + home).load() + (gradients[0] + copy).load())

        # What is the same for all weights is computed once, and in double precision.
        once = {~k: (given.settings + k).load() for k in range(rule.uniforms)} | {
            0: step.cast("sitofp", "double")
        }
        for index, (op, *operands) in list(enumerate(rule.code))[rule.inputs :]:
            if all(x in once for x in operands):
                once[index] = operate(op, [once[x] for x in operands], "double")
        results = {index: number(x, "double").to(kind).splat(lanes) for index, x in once.items()}

        length = len(plan.layout) - PADDING
        share = -(-length // (PADDING * setup.threads)) * PADDING
        start, stop = given.thread * share, given.thread * share + share
        for at in code.loop(start, (stop < length).where(stop, length), lanes):
            memory = [
                given.uniforms + at,
                *(given.state + at + k * len(plan.layout) for k in range(rule.inputs - 3)),
            ]
            before = [address.load(lanes) for address in memory]
            first, *others = ((array + at).load(lanes) for array in gradients)
            results.update(enumerate([before[0], sum(others, first), *before[1:]], start=1))
            for index, (op, *operands) in enumerate(rule.code):
                if index not in results:
                    results[index] = operate(op, [results[x] for x in operands], kind)
            after = [number(results[output], kind) for output in rule.outputs]
            if (plan.layout >= setup.trained).any():
                after[0] = ((given.trainable + at).load(lanes) != 0).where(after[0], before[0])
            for address, result in zip(memory, after, strict=True):
                address.store(result)
            for array in gradients:
                (array + at).store(first.like(0))

        for copy, home in self._copies():
            (given.uniforms + copy).store((given.uniforms + home).load())

    def _copies(self) -> Iterator[tuple[Index, Index]]:
        """Loop over the weights that have a second address, giving that and their home."""
        copies = self.plan.copies(self.setup.trained)
        homes = self.plan.home[self.plan.layout[copies]].tolist()
        for k in self.code.loop(0, len(copies)):
            yield self.code.lookup(copies, k), self.code.lookup(homes, k)

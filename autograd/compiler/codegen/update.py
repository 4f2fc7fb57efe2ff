"""Emits the optimiser's step, which the threads share out among themselves.

If each thread has just one tile of the batch, a dense block's gradient never reaches memory: the rule
runs on the product's results while they are in registers. That halves the traffic of a large net.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..ir.program import Program
from ..plan.planner import PADDING, Outer, Plan, SumRows, Weights
from .emit import Tile, as_number, operate
from .llvm import Function, Index, Pointer, Register
from .matrices import Matrix, multiply, strided, transpose

_CACHED = 2048  # weights that surely stay in the nearest cache


class Setup(NamedTuple):
    """All that the training loop's code depends on."""

    program: Program  # inputs: x, y, the row's weight, 1 / batch size. Outputs: guards held, loss, score
    guards: int
    trained: int  # this many uniforms come first, and are the weights
    x_width: int
    rule: Program  # inputs: step, weight, gradient, state. Outputs: weight, state
    kind: str
    batch: int
    threads: int = 1
    rows: int = 1  # in a tile


def _span(weights: Weights) -> slice:
    last = (weights.n_out - 1) * weights.out_stride + (weights.n_in - 1) * weights.in_stride
    return slice(weights.start, weights.start + last + 1)


def _direct_blocks(setup: Setup, plan: Plan) -> list[Outer]:
    """The products that give the whole gradient of their weights at once, with no others in between."""
    if setup.batch > setup.threads * setup.rows or plan.copies(setup.trained):
        return []
    blocks, sources = [step for step in plan.backward if isinstance(step, Outer)], np.zeros(len(plan.layout))
    for step in plan.backward:
        if isinstance(step, (Outer, SumRows)):
            sources[_span(step.weights) if isinstance(step, Outer) else step.uniforms] += 1
    return [
        block
        for block in blocks
        if sources[span := _span(block.weights)].max() == 1
        and np.count_nonzero(plan.layout[span] >= 0) == block.weights.n_out * block.weights.n_in
    ]


def _share(length: int, thread: int, threads: int) -> tuple[int, int]:
    """Where a thread's part of a length starts, and its size. No two parts share a cache line."""
    size = -(-length // (PADDING * threads)) * PADDING
    return thread * size, max(0, min(size, length - thread * size))


class Update:
    """Writes the step. Its memory is equal rows: the uniforms, 1 where those are trained, and the state."""

    def __init__(self, setup: Setup, plan: Plan, tile: Tile) -> None:
        self.setup, self.plan, self.tile = setup, plan, tile
        self.direct = _direct_blocks(setup, plan)
        self.masked = bool((plan.layout >= setup.trained).any())
        rule = setup.rule
        self.common = [*range(-rule.uniforms, 0), 0]  # the rule's operands that are the same for all weights
        for index in range(rule.inputs, len(rule.code)):
            if set(rule.code[index][1:]).issubset(self.common):
                self.common.append(index)

    def prepare(self, settings: Pointer, step: Register, common: Pointer) -> None:
        """Compute what is the same for all weights, in double precision."""
        known = {0: step.cast("sitofp", "double")}
        for position, index in enumerate(self.common):
            if index < 0:
                known[index] = (settings + ~index).load()
            elif index > 0:
                op, *operands = self.setup.rule.code[index]
                known[index] = operate(op, [known[x] for x in operands], "double")
            (common + position).store(as_number(known[index], "double").to(self.setup.kind))

    def run(self, thread: int, memory: Pointer, common: Pointer, gradients: Pointer, slots: Pointer) -> None:
        """One thread's share. `gradients` and `slots` hold the address of each thread's array."""
        code, (kind, threads) = memory.code, (self.setup.kind, self.setup.threads)
        sums, tiles = ([(table + k).follow(kind) for k in range(threads)] for table in (gradients, slots))
        for copy, home in self._copies(code):
            (sums[0] + home).store((sums[0] + home).load() + (sums[0] + copy).load())
        start, known = 0, self._load(common)
        spans = sorted((span.start, span.stop) for span in (_span(block.weights) for block in self.direct))
        for stop, following in [*spans, (len(self.plan.layout), 0)]:
            if len(used := np.flatnonzero(self.plan.layout[start:stop] >= 0)):
                offset, size = _share(int(used[-1] - used[0]) + 1, thread, threads)
                first = start + int(used[0]) + offset
                for at, count in code.blocks(size, code.module.lanes(kind, max(1, size))):
                    lanes = code.module.lanes(kind, count)
                    first_sum, *others = ((array + first + at).load(lanes, count) for array in sums)
                    self._apply(memory + first + at, known, sum(others, first_sum), count)
                    for array in sums:
                        (array + first + at).store(first_sum.like(0), count)
            start = following
        for block in self.direct:
            self._block(block, thread, memory, common, tiles)
        for copy, home in self._copies(code):
            (memory + copy).store((memory + home).load())

    def _load(self, common: Pointer) -> dict[int, Register]:
        return {index: (common + position).load() for position, index in enumerate(self.common)}

    def _apply(self, weights: Pointer, common: dict[int, Register], gradient: Register, used: int) -> None:
        """Run the rule on a vector of weights."""
        rule, kind, lanes, pitch = self.setup.rule, self.setup.kind, gradient.lanes, len(self.plan.layout)
        places = [weights, *(weights + row * pitch for row in range(2, rule.inputs - 1))]
        before = [place.load(lanes, used) for place in places]
        known = dict(enumerate([before[0], gradient, *before[1:]], start=1))

        def get(index: int) -> Register:
            return known[index] if index in known else common[index].splat(lanes)

        for index in range(rule.inputs, len(rule.code)):
            if index not in common:
                known[index] = operate(rule.code[index][0], list(map(get, rule.code[index][1:])), kind)
        after = [as_number(get(output), kind) for output in rule.outputs]
        if self.masked:
            after[0] = ((weights + pitch).load(lanes, used) != 0).where(after[0], before[0])
        for place, result in zip(places, after, strict=True):
            place.store(result, used)

    def _block(
        self, block: Outer, thread: int, memory: Pointer, common: Pointer, tiles: Sequence[Pointer]
    ) -> None:
        """Form the gradient of a thread's share of a block, from every thread's tile, and apply it."""
        setup, rows = self.setup, self.setup.rows
        start, height, width, down, across = block.weights
        left, right = block.gradients, block.inputs
        if across > down:  # so that threads divide the rows in memory lengthwise
            height, width, down, across, left, right = width, height, across, down, right, left
        offset, width = _share(width, thread, setup.threads)
        if not width:
            return
        code = Function(memory.code.module, *[f"*{setup.kind}"] * (3 + 2 * setup.threads))
        weights, known, scratch, *sides = code.arguments
        known, taken = self._load(known), 0
        if setup.threads == 1:
            a, b = Matrix(sides[0], height, rows, rows, 1), Matrix(sides[1], rows, width, 1, rows)
        else:
            a = self._stack(sides[::2], height, scratch).T
            b = self._stack(sides[1::2], width, scratch + a.columns * a.across)
            taken = a.columns * (a.across + b.down)
        c = Matrix(weights, height, width, down, across)
        if height * width > _CACHED:  # start with the rows that the forward pass left in the cache
            c, a = c.upside_down(), a.upside_down()
        more = multiply(
            c,
            a,
            b,
            lambda at, gradient, used: self._apply(at, known, gradient, used),
            scratch + taken,
        )
        self.tile.reserve(taken + more)
        operands = [tile + slot * rows for tile in tiles for slot in (left, right + offset)]
        own = tiles[thread] + self.tile.scratch
        memory.code.call(code.finish(), memory + (start + offset * across), common, own, *operands)

    def _stack(self, sides: Sequence[Pointer], count: int, scratch: Pointer) -> Matrix:
        """Runs of `count` slots from each tile, as one matrix with a row for each row of the batch."""
        rows, stride = self.setup.rows, count + -count % PADDING
        for tile, side in enumerate(sides):
            transpose(
                side.code, count, rows, strided(side, rows), strided(scratch + tile * rows * stride, stride)
            )
        return Matrix(scratch, len(sides) * rows, count, stride, 1)

    def _copies(self, code: Function) -> Iterator[tuple[Index, Index]]:
        """Loop over the weights that have a second address, giving that and their home."""
        copies = self.plan.copies(self.setup.trained)
        homes = self.plan.home[self.plan.layout[copies]].tolist()
        for k in code.loop(0, len(copies)):
            yield code.lookup(copies, k), code.lookup(homes, k)

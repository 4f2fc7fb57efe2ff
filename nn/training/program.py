"""Gradient descent as one program: a scan over batches, of a sum over rows, its gradient and a rule."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import Capture, Program, ir
from autograd.engine import ops
from autograd.engine.graph import is_older

from ..optimizers import MISSED
from .objective import Traced
from .rules import TracedRule

WEIGHTS, BUFFERS = range(2)  # the parts of a state that are not the rule's memory, which goes by name


class Settings(NamedTuple):
    """All about a run that its program depends on, besides the traces."""

    x: int  # numbers in a row
    y: int
    weighted: bool
    batch: int  # the most rows in one
    held_out: int
    dtype: np.dtype
    clip_norm: float | None
    lagging: bool  # whether each weight has a count of steps of its own


class Carried(NamedTuple):
    """A vector that goes from step to step: one part of the state, for some weights or buffers."""

    part: int | str
    values: list[Value]
    given: ir.Given  # before the first step
    state: ir.State


class _BatchLoop:
    """One traced row, as a loop over those of a batch."""

    def __init__(
        self, captured: Capture, settings: Settings, most: int, steps: ir.Body, draw: ir.Instruction
    ):
        order, bounds, sizes = ir.Array(1), ir.Array(2), ir.Array(1)
        X, y, weights = ir.Array(settings.x), ir.Array(settings.y), ir.Array(1)
        self.captured, self.arrays = captured, [order, bounds, sizes, X, y, weights]
        self.body = body = ir.Body(most, ir.BatchRows(steps, bounds, order))
        self.lowering, self.size = ir.Lowering(body), ir.Row(steps, sizes)
        weight = ir.Row(body, weights) if settings.weighted else ir.Literal(1)
        position, start = ir.Row(body, ir.Data(np.arange(most))), 0
        for x in ir.Row(body, X), ir.Row(body, y), weight, position, draw, self.size:
            self.lowering.start_from(captured.inputs[start : start + x.count], x)
            start += x.count

    def lower(self) -> tuple[ir.Instruction, ir.Instruction]:
        """The row's loss and score."""
        results, trace, lowering = self.captured.results, self.captured.trace, self.lowering
        lowering.lower([*results, *trace.checks, *trace.loops], lambda x: is_older(x, trace.start))
        return lowering.single(results[0]), lowering.single(results[1])

    def sums(self, loss: ir.Instruction, score: ir.Instruction) -> list[ir.Instruction]:
        """The batch's loss and score. The loss is NaN if any row needs eager code to explain it."""
        lowering = self.lowering
        checks = list(map(lowering.single, [*self.captured.trace.checks, *lowering.checks]))
        if wrong := ir.faults(checks, [loss], False, lowering.around):
            loss = ir.mapped(ops.select, wrong, ir.Literal(math.nan), loss)
        return [ir.Sum(self.body, loss), ir.Sum(self.body, score)]


class ProgramWriter:
    """Writes the program that trains some weights. Those that the loss does not reach are left alone.

    Its arrays are each step's number, rate and draw; each step's sums; and those of each `_BatchLoop`.
    """

    def __init__(self, training: Traced, weights: Iterable[Value], settings: Settings) -> None:
        self.training, self.settings = training, settings
        self.steps, self.counts, self.sums = ir.Body(None), ir.Array(3), ir.Array(4)
        self.step, self.rate, self.draw = (ir.pick(ir.Row(self.steps, self.counts), k) for k in range(3))
        self.run = ir.Run(self.steps)
        self.carried: list[Carried] = []
        self.fixed: list[tuple[ir.Given, list[Value]]] = []  # the Values that it reads and never changes
        self.parts = dict.fromkeys(filter(training.reached.__contains__, map(id, weights)), WEIGHTS)  # by id
        self.parts |= dict.fromkeys(map(id, training.buffers), BUFFERS)

    def program(self, rule: TracedRule, validation: Traced | None) -> Program:
        """Its outputs after the first are those of `carried`, after the last step."""
        rows = _BatchLoop(self.training.captured, self.settings, self.settings.batch, self.steps, self.draw)
        rows.lowering.kinds, rows.lowering.wrap = self.parts, self._wrap
        if self.training.buffers:
            rows.lowering.vector(self.training.buffers)
        loss, score = rows.lower()
        weights, buffers = ([x for x in self.carried if x.part == part] for part in (WEIGHTS, BUFFERS))
        gradients = self._gradients(rows, loss, weights)
        sums, arrays = rows.sums(loss, score), rows.arrays
        for block, gradient in zip(weights, gradients, strict=True):
            self._apply(rule, rows.lowering, block, gradient)
        self._track(rows, buffers)
        self.fixed += [entry for entry in rows.lowering.captured if id(entry[1][0]) not in self.parts]
        if validation:
            held_out = _BatchLoop(
                validation.captured, self.settings, self.settings.held_out, self.steps, self.draw
            )
            sums, arrays = sums + self._validate(held_out, weights + buffers), arrays + held_out.arrays
        else:
            sums += ir.Literal(0), ir.Literal(0)
        return Program(
            [*(given for given, _ in self.fixed), *(x.given for x in self.carried)],
            [ir.Stack(self.steps, ir.joined(sums), self.sums), *(x.state.final for x in self.carried)],
            [self.counts, self.sums, *arrays],
        )

    def _wrap(self, given: ir.Given, values: list[Value]) -> ir.Instruction:
        """What stands for some Values that the loss reads."""
        part = self.parts.get(id(values[0]))
        return given if part is None else self._carry(part, values, given)

    def _carry(self, part: int | str, values: list[Value], given: ir.Given) -> ir.State:
        self.carried.append(Carried(part, values, given, ir.State(self.run, given, frozenset())))
        return self.carried[-1].state

    def _gradients(
        self, rows: _BatchLoop, loss: ir.Instruction, weights: list[Carried]
    ) -> list[ir.Instruction]:
        """Those of the batch's mean loss."""
        if not weights:
            return []
        share = ir.Gradient(ir.mapped(ops.div, ir.Literal(1), rows.size))
        gradients = ir.Sweep(ir.Sum(rows.body, loss), [x.state for x in weights], rows.lowering)(share)
        return gradients if self.settings.clip_norm is None else _clipped(gradients, self.settings.clip_norm)

    def _apply(
        self, rule: TracedRule, lowering: ir.Lowering, block: Carried, gradient: ir.Instruction
    ) -> None:
        """Move a block of weights, and their memory, by the rule."""
        step, weights, captured = self.step, block.state, rule.captured
        if self.settings.lagging:
            missed = self._carry(MISSED, block.values, ir.Given(weights.count))
            missed.close(missed)
            step = ir.mapped(ops.sub, step, missed)
        memory = [self._carry(name, block.values, ir.Given(weights.count)) for name in rule.names]
        operands = [step, self.rate, weights, gradient, *memory]
        after = lowering.on_vectors(captured.inputs, operands, captured.results, captured.trace.start)
        for old, new in zip([weights, *memory], after, strict=True):
            old.close(ir.spread(new, old.count))

    def _track(self, rows: _BatchLoop, buffers: list[Carried]) -> None:
        """Move the running statistics to what the row kept."""
        kept = dict(zip(map(id, self.training.buffers), self.training.captured.results[2:], strict=True))
        for block in buffers:
            new = rows.lowering.vector([kept[id(x)] for x in block.values])
            if rows.body in new.axes:
                raise TraceError(
                    "a running statistic differs from row to row, which cannot be compiled. Use batch_mean"
                )
            block.state.close(new)

    def _validate(self, held_out: _BatchLoop, blocks: list[Carried]) -> list[ir.Instruction]:
        """The sums over the held-out rows, with the weights and statistics as they are after the step."""
        for block in blocks:
            assert block.state.next
            held_out.lowering.bind(block.values, block.state.next)
        sums = held_out.sums(*held_out.lower())
        self.fixed += held_out.lowering.captured
        return sums


def _clipped(gradients: list[ir.Instruction], most: float) -> list[ir.Instruction]:
    """The gradients, scaled down together to a norm of at most `most`, as by PyTorch's `clip_grad_norm_`."""
    count = sum(x.count for x in gradients)
    shares = [ir.mapped(ops.mul, ir.mapped(ops.absolute, x), ir.Literal(1 / count)) for x in gradients]
    # In units of the mean size, no square overflows.
    unit = ir.mapped(ops.maximum, ir.total(ir.joined(list(map(ir.total, shares)))), ir.Literal(1))
    per_unit = ir.mapped(ops.div, ir.Literal(1), unit)
    scaled = [ir.mapped(ops.mul, x, per_unit) for x in gradients]
    norm = ir.mapped(ops.root, ir.total(ir.joined([ir.Product(x, x, x.count) for x in scaled])))
    padded = ir.mapped(ops.add, norm, ir.mapped(ops.mul, per_unit, ir.Literal(1e-6)))
    scale = ir.mapped(ops.minimum, ir.mapped(ops.div, ir.Data(most), padded), unit)
    return [ir.mapped(ops.mul, x, scale) for x in scaled]

"""Gradient descent as one program: a scan over batches, of a sum over rows, its gradient and a rule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import Capture, Kernel, Program, ir
from autograd.engine import ops
from autograd.engine.graph import is_older, nodes, numbers, op_of

from ..data import Rows


class State(NamedTuple):
    """All that training changes."""

    weights: np.ndarray
    memory: dict[str, np.ndarray]  # the rule's state
    steps: int
    buffers: np.ndarray = np.zeros(0)  # running statistics


class Batches(NamedTuple):
    """Some steps of training. Each has a start in `order` and a size, for its rows and for validation after it."""

    order: np.ndarray
    training: np.ndarray
    validation: np.ndarray


class TracedRule(NamedTuple):
    """An optimiser's rule. Its inputs are the step, the rate, a weight, its gradient and its memory by name."""

    captured: Capture  # the results are the next weight and the next memory
    names: list[str]


class Shapes(NamedTuple):
    """All about the data that the program depends on."""

    x: int  # numbers in a row
    y: int
    weighted: bool
    batch: int  # the most rows in one
    held_out: int
    dtype: np.dtype


class _Rows:
    """One traced row, as a loop over those of a batch."""

    def __init__(
        self,
        captured: Capture,
        shapes: Shapes,
        most: int,
        steps: ir.Body,
        order: ir.Array,
        step: ir.Instruction,
    ) -> None:
        bounds, sizes = ir.Array(2), ir.Array(1)
        X, y, weights = ir.Array(shapes.x), ir.Array(shapes.y), ir.Array(1)
        self.captured, self.arrays = captured, [bounds, sizes, X, y, weights]
        self.body = body = ir.Body(most, ir.Batches(steps, bounds, order))
        self.lowering, self.size = ir.Lowering(body), ir.Row(steps, sizes)
        weight = ir.Row(body, weights) if shapes.weighted else ir.Literal(1)
        start = 0
        for x in (
            ir.Row(body, X),
            ir.Row(body, y),
            weight,
            ir.Row(body, ir.Data(np.arange(most))),
            step,
            self.size,
        ):
            self.lowering.start_from(captured.inputs[start : start + x.count], x)
            start += x.count

    def lower(self) -> list[ir.Instruction]:
        """The row's results."""
        trace, lowering = self.captured.trace, self.lowering
        lowering.lower(
            [*self.captured.results, *trace.checks, *trace.loops], lambda x: is_older(x, trace.start)
        )
        return list(map(lowering.single, self.captured.results))

    def sums(self, loss: ir.Instruction, score: ir.Instruction) -> list[ir.Instruction]:
        """The batch's loss and score. The loss is NaN if any row needs eager code to explain it."""
        lowering = self.lowering
        checks = list(map(lowering.single, [*self.captured.trace.checks, *lowering.checks]))
        if wrong := ir.faults(checks, [loss], False, lowering.around):
            loss = ir.mapped(ops.select, wrong, ir.Literal(math.nan), loss)
        return [ir.Sum(self.body, loss), ir.Sum(self.body, score)]


class Descent:
    """Trains `weights` in machine code. Those that the loss does not reach are left alone.

    A capture's inputs are a row of X and of y, its weight and position, the step and the batch's size.
    Its results are a row's weighted loss and score and, in training, the next number of each buffer.
    """

    def __init__(
        self,
        training: Capture,
        validation: Capture | None,
        rule: TracedRule,
        weights: Sequence[Value],
        buffers: Sequence[Value],
        shapes: Shapes,
        clip_norm: float | None = None,
    ) -> None:
        self.names, self.shapes = rule.names, shapes
        steps, order, settings, sums = ir.Body(None), ir.Array(1), ir.Array(2), ir.Array(4)
        step, rate = (ir.pick(ir.Row(steps, settings), k) for k in range(2))
        run, rows = ir.Run(steps), _Rows(training, shapes, shapes.batch, steps, order, step)
        lowering = rows.lowering

        positions = dict(zip(map(id, weights), range(len(weights)), strict=True))
        kinds = dict.fromkeys(
            positions.keys() & ir.reached(training.results[0], training.trace.start), "weight"
        )
        kinds |= dict.fromkeys(map(id, buffers), "buffer")
        carried: dict[str, list[tuple[ir.State, list[Value]]]] = {"weight": [], "buffer": []}

        def carry(given: ir.Given, values: list[Value]) -> ir.Instruction:
            if not (kind := kinds.get(id(values[0]))):
                return given
            carried[kind].append((ir.State(run, given, frozenset()), values))
            return carried[kind][-1][0]

        lowering.kinds, lowering.wrap = kinds, carry
        if buffers:
            lowering.vector(buffers)
        loss, score, *_ = rows.lower()

        states = [state for state, _ in carried["weight"]]
        share = ir.Gradient(ir.mapped(ops.div, ir.Literal(1), rows.size))
        gradients = ir.Sweep(ir.Sum(rows.body, loss), states, lowering)(share) if states else []
        if clip_norm is not None and gradients:
            gradients = _clipped(gradients, clip_norm)
        table, arrays = rows.sums(loss, score), [order, settings, sums, *rows.arrays]

        # Each list holds a vector for each of `states`: the weights first, and then each name's memory.
        given: list[list[ir.Given]] = [[state.operands[0] for state in states], *([] for _ in rule.names)]  # type: ignore[misc]
        finals: list[list[ir.Instruction]] = [[] for _ in given]
        for state, gradient in zip(states, gradients, strict=True):
            for own in given[1:]:
                own.append(ir.Given(state.count))
            before = [state, *(ir.State(run, own[-1], frozenset()) for own in given[1:])]
            operands = [step, rate, state, gradient, *before[1:]]
            after = lowering.abreast(
                rule.captured.inputs, operands, rule.captured.results, rule.captured.trace.start
            )
            for own, old, new in zip(finals, before, after, strict=True):
                own.append(old.close(ir.spread(new, old.count)))
        kept = dict(zip(map(id, buffers), training.results[2:], strict=True))
        statistics = [
            state.close(_one_row(rows, lowering.vector([kept[id(x)] for x in own])))
            for state, own in carried["buffer"]
        ]

        captured = [entry for entry in lowering.captured if id(entry[1][0]) not in kinds]
        if validation:
            held_out = _Rows(validation, shapes, shapes.held_out, steps, order, step)
            for state, values in (*carried["weight"], *carried["buffer"]):
                assert state.next
                held_out.lowering.bind(values, state.next)
            table += held_out.sums(*held_out.lower())
            arrays, captured = arrays + held_out.arrays, captured + held_out.lowering.captured
        self.others = [x for _, values in captured for x in values]
        if (older := list(filter(op_of, self.others))) and not positions.keys().isdisjoint(
            map(id, nodes(older))
        ):
            raise TraceError(
                "the loss uses a Value that was computed from the weights before this row, which cannot be "
                "compiled. Compute it inside forward"
            )

        given.append([state.operands[0] for state, _ in carried["buffer"]])  # type: ignore[misc]
        finals.append(statistics)
        inputs, outputs = [x for own in given for x in own], [x for own in finals for x in own]
        program = Program(
            [*(x for x, _ in captured), *inputs],
            [ir.Stack(steps, ir.joined([*table, ir.Literal(0), ir.Literal(0)][:4]), sums), *outputs],
            arrays,
        )
        self.kernel = kernel = Kernel(program, shapes.dtype)
        self.write_others = kernel.writer([x for x, _ in captured])
        starts = kernel.starts | dict(zip(outputs, kernel.outputs[1:], strict=True))
        self.before, self.after = (
            [_offsets([(starts[x], x.count) for x in own]) for own in each] for each in (given, finals)
        )  # type: ignore[attr-defined]
        self.trained = np.array(
            [positions[id(x)] for _, values in carried["weight"] for x in values], np.intp
        )
        order_of = dict(zip(map(id, buffers), range(len(buffers)), strict=True))
        self.kept = np.array([order_of[id(x)] for _, values in carried["buffer"] for x in values], np.intp)

    def advance(
        self, state: State, sources: Sequence[Rows], batches: Batches, rates: np.ndarray | float
    ) -> tuple[State, np.ndarray]:
        """Take some steps. Gives the state after them, and each one's sums of the loss and the score."""
        count, dtype, validates = len(batches.training), self.shapes.dtype, bool(self.shapes.held_out)
        settings, sums = np.empty((count, 2), dtype), np.empty((count, 4), dtype)
        arrays = [np.require(batches.order, np.int64, ["C", "A"]), settings, sums]
        for bounds, rows in zip(batches[1 : 2 + validates], sources, strict=False):
            self._check(rows)
            weights = (
                rows.weights
                if rows.weights is not None or not self.shapes.weighted
                else np.ones(len(rows.X), dtype)
            )
            arrays += (
                np.require(bounds, np.int64, ["C", "A"]),
                bounds[:, 1].astype(dtype),
                rows.X,
                rows.y,
                rows.y if weights is None else weights,
            )
        memory = self.kernel.memory()
        parts = [
            state.weights,
            *(state.memory.get(name, np.zeros(len(state.weights))) for name in self.names),
            state.buffers,
        ]
        members = [self.trained] * (1 + len(self.names)) + [self.kept]
        with np.errstate(over="ignore"):
            settings[:, 0], settings[:, 1] = np.arange(state.steps + 1, state.steps + count + 1), rates
            self.write_others(memory.numbers, numbers(self.others))
            for part, own, offsets in zip(parts, members, self.before, strict=True):
                memory.numbers[offsets] = part[own]
        self.kernel.run(memory, count, arrays, count / ir.UNKNOWN_TURNS)
        parts = [part.copy() for part in parts]
        for part, own, offsets in zip(parts, members, self.after, strict=True):
            part[own] = memory.numbers[offsets]
        self.kernel.spare.append(memory)
        after = state.memory | dict(zip(self.names, parts[1:-1], strict=True))
        return State(parts[0], after, state.steps + count, parts[-1]), sums.astype(float, copy=False)

    def _check(self, rows: Rows) -> None:
        """Machine code trusts these."""
        count, shapes = len(rows.X), self.shapes
        for x, shape in zip(rows, [(count, shapes.x), (count, shapes.y), (count,)], strict=True):
            if x is not None and not (
                x.shape == shape and x.dtype == shapes.dtype and x.flags.c_contiguous and x.flags.aligned
            ):
                raise ValueError("the rows must be contiguous float arrays of matching shapes")


def _offsets(stretches: list[tuple[int, int]]) -> np.ndarray:
    return np.concatenate([np.arange(0), *(np.arange(start, start + count) for start, count in stretches)])


def _one_row(rows: _Rows, x: ir.Instruction) -> ir.Instruction:
    if rows.body in x.axes:
        raise TraceError(
            "a running statistic differs from row to row, which cannot be compiled. Use batch_mean"
        )
    return x


def _clipped(gradients: list[ir.Instruction], most: float) -> list[ir.Instruction]:
    """The gradients, scaled down together to a norm of at most `most`, as PyTorch's `clip_grad_norm_` does."""
    norm = ir.mapped(ops.root, ir.total(ir.joined([ir.Product(x, x, x.count) for x in gradients])))
    scale = ir.mapped(ops.div, ir.Data(most), ir.mapped(ops.add, norm, ir.Literal(1e-6)))
    return [ir.mapped(ops.mul, x, ir.mapped(ops.minimum, scale, ir.Literal(1))) for x in gradients]

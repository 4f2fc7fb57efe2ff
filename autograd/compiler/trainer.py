"""Gradient descent in machine code, on any function of one row and with any scalar update rule."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import is_older, nodes
from ..pullback import Pullback
from ..tracing import TraceError
from ..value import Scalar, Value, operands_of
from . import machine, threads
from .callbacks import raise_if_interrupted
from .capture import capture
from .llvm import Module
from .loop import ARRAYS, COUNTER_STRIDE, Arguments, Loop, Setup
from .memory import addresses, aligned
from .plan import Plan, plan
from .program import Lowering, Program, weights_of
from .rowwise import CACHED_PROGRAMS, single_path

Objective = Callable[[list[Value], list[Value]], tuple[Scalar, Scalar]]  # (x, y) -> (loss, score)
Rule = Callable[[Any, Any, dict[str, Any], Any], Any]  # (weight, gradient, state, step) -> weight

_TILE_ROWS = 64
_THREAD_ROWS = 32  # a thread needs this many rows of a batch to repay fetching the others' gradients,
_THREAD_COST = 200_000  # and this many multiply-adds to repay waiting for them


class Rows(NamedTuple):
    """Examples, as contiguous arrays of one float type."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


class State(NamedTuple):
    """All that training changes."""

    weights: np.ndarray
    memory: dict[str, np.ndarray]  # the rule's state
    steps: int


class Outcome(NamedTuple):
    """What came of some batches."""

    state: State
    sums: np.ndarray  # for each batch, the weighted sums of the loss and the score
    suspects: list[int]  # rows, among which is one whose loss was not finite, if there was any


class Trainer:
    """Trains `weights` to lower the mean of an objective's loss over batches of rows.

    `sources` are the training rows and the validation rows. `first` is the training row to trace.
    """

    numbers: list[float]
    setup: Setup

    def __init__(
        self,
        objective: Objective,
        rule: Rule,
        weights: Sequence[Value],
        sources: Sequence[Rows],
        first: int,
        batch: int,
        previous: "Trainer | None" = None,
    ) -> None:
        X, y, _ = sources[0]
        self.sources, width = sources, X.shape[1]
        if not all(_is_like(rows, X, y) for rows in sources):
            raise ValueError("the rows must be contiguous float arrays of matching shapes")

        def weighted(row: list[Value]) -> list[Scalar]:
            return [x * row[-2] for x in objective(row[:width], row[width:-2])]

        row = [*X[first].tolist(), *y[first].tolist(), 1.0, 1.0]
        lowering, path = single_path(weighted, row, weights, previous.forward if previous else None)
        self.forward: Program = path.program
        self.names, rule_program, self.settings = _trace_rule(rule)
        if previous and previous.forward == path.program and previous.repeatable(len(weights)):
            program, self.numbers = (
                previous.setup.program,
                path.numbers + previous.numbers[len(path.numbers) :],
            )
        else:
            program, self.numbers = _with_gradients(lowering, path.program), lowering.numbers()
        kind = "float" if X.dtype == np.float32 else "double"
        setup = Setup(program, path.guards, len(weights), width, rule_program, kind, 0, 0)
        self.setup, self.plan, self.machine, self.size = _compile(setup, batch, threads.allowed())
        self.run = self.machine.function("run", ARRAYS, len(Arguments._fields) - ARRAYS)

    def repeatable(self, trained: int) -> bool:
        """Whether the same forward program has the same gradient: a user's own derivative may have changed."""
        return self.setup.trained == trained and not self.machine.callbacks

    def advance(self, state: State, order: np.ndarray, batches: np.ndarray) -> Outcome:
        """Run batches, each given by its start in `order`, its size, and 1 if it is only for validation."""
        setup, layout, dtype = self.setup, self.plan.layout, self.sources[0].X.dtype
        homes, workers = self.plan.home[: setup.trained], range(setup.threads)
        memory = aligned(len(self.names) * len(layout), dtype).reshape(-1, len(layout))
        with np.errstate(over="ignore"):
            uniforms = self.plan.arrange(np.append(state.weights, self.numbers[setup.trained :]), dtype)
            for name, array in zip(self.names, memory, strict=True):
                array[homes] = state.memory.get(name, 0.0)
        gradients = [aligned(len(layout), dtype) for _ in workers]
        counters = aligned(COUNTER_STRIDE * setup.threads, np.int64)
        sources = np.array(
            [0 if x is None else x.ctypes.data for rows in self.sources for x in rows], np.uintp
        )
        order, batches = np.require(order, np.int64, "CA"), np.require(batches, np.int64, "CA")
        trainable = (layout < setup.trained).astype(dtype)
        common = [
            uniforms,
            memory,
            trainable,
            self.settings,
            sources,
            order,
            batches,
            addresses(gradients),
            counters,
        ]
        tiles = [aligned(setup.rows, np.int64) for _ in workers]
        sums = np.empty((setup.threads, len(batches), 2))

        def work(thread: int) -> None:
            arrays = [*common, aligned(self.size, dtype), tiles[thread], sums[thread], *gradients]
            self.run(*(array.ctypes.data for array in arrays[:ARRAYS]), thread, len(batches), state.steps)
            raise_if_interrupted()

        # A thread that never started must not leave the others waiting.
        threads.run(work, setup.threads, abandon=lambda: counters.fill(np.iinfo(np.int64).max))
        kept = {name: array[homes].astype(float) for name, array in zip(self.names, memory, strict=True)}
        steps = state.steps + len(batches) - int(batches[:, 2].sum())
        suspects = [row for k in workers if not np.isfinite(sums[k]).all() for row in tiles[k].tolist()]
        with np.errstate(invalid="ignore", over="ignore"):
            return Outcome(
                State(uniforms[homes].astype(float), state.memory | kept, steps), sums.sum(0), suspects
            )


def _is_like(rows: Rows, X: np.ndarray, y: np.ndarray) -> bool:
    count = len(rows.X)
    shapes = (count, X.shape[1]), (count, y.shape[1]), (count,)
    return X.dtype in (np.float32, np.float64) and all(
        x is None or (x.shape == shape and x.dtype == X.dtype and x.flags.c_contiguous and x.flags.aligned)
        for x, shape in zip(rows, shapes, strict=True)
    )


def _with_gradients(lowering: Lowering, forward: Program) -> Program:
    """Extend the program with the gradient of its loss.

    A dense block's weights get no nodes of their own, which would be one for each weight: the plan
    forms their gradient as one product, from that of the block's outputs.
    """
    captured = lowering.captured
    trace, loss, weights = captured.trace, captured.results[0], set(captured.shared)
    graph = captured.graph([loss])
    older = [node for node in graph if is_older(node, trace.start)]
    if not weights.isdisjoint(nodes(older)):
        raise TraceError(
            "the loss uses a Value that was computed from the weights before this row, which cannot be "
            "compiled. Compute it inside forward"
        )
    blocks: dict[Value, Scalar] = {
        node: 0.0
        for node in graph[len(older) :]
        if (side := weights_of(node)) and not weights.isdisjoint(operands_of(node)[side.start : side.stop])
    }

    def take_over(node: Value, gradient: Scalar) -> range | None:
        if node in blocks:
            blocks[node] = gradient
        return weights_of(node)

    with trace.watching():
        gradients = Pullback(graph[len(older) :], weights)(loss, captured.inputs[-1], take_over) | blocks
    lowering.lower(captured.graph(gradients.values()))
    return lowering.program((), gradients.items(), len(forward.code))._replace(outputs=forward.outputs)


def _trace_rule(rule: Rule) -> tuple[list[str], Program, np.ndarray]:
    """The names in a rule's state, its program, and the numbers in that, which may change between runs."""
    memory: dict[str, Any] = {}

    def update(inputs: list[Value], _: object) -> list[Any]:
        nonlocal memory
        step, weight, gradient, *before = inputs
        memory = defaultdict(float, zip(names, before, strict=True))
        return [rule(weight, gradient, memory, step), *memory.values()]

    names: list[str] = []
    while True:  # the first run finds the names
        captured = capture(update, [1.0] * (3 + len(names)), may_branch=False)
        if names == list(memory):
            break
        names = list(memory)
    lowering = Lowering(captured)
    lowering.lower(captured.graph(captured.results), exact=None)
    return names, lowering.program(captured.results)._replace(constants=()), np.array(lowering.numbers())


@functools.lru_cache(CACHED_PROGRAMS)
def _compile(setup: Setup, batch: int, cores: int) -> tuple[Setup, Plan, machine.Machine, int]:
    """Choose the tile and the threads, and build the loop. Gives the size of a thread's slots too."""
    module, planned = Module(machine.host()), plan(setup.program, padded=batch == 1)
    shareable = not planned.copies(setup.trained) and all(type(op) is str for op, *_ in setup.program.code)
    workers = max(
        1, min(cores if shareable else 1, batch // _THREAD_ROWS, int(batch * planned.cost()) // _THREAD_COST)
    )
    tiles = workers * -(-batch // (workers * _TILE_ROWS))
    rows = -(-batch // tiles)
    setup = setup._replace(rows=rows + -rows % module.lanes(setup.kind, rows), threads=workers)
    size = Loop(module, setup, planned).tile.size
    return setup, planned, machine.Machine(module), size

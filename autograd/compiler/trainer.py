"""Gradient descent in machine code, on any function of one row and with any scalar update rule."""

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.graph import number
from ..engine.value import Value
from .codegen.callbacks import raise_if_interrupted
from .codegen.llvm import Module
from .codegen.loop import ARRAYS, COUNTER_STRIDE, Arguments, Loop
from .codegen.update import Setup
from .ir.descent import differentiated, lowered_rule
from .ir.program import Program
from .plan.planner import Plan, plan
from .runtime import machine, threads
from .runtime.memory import addresses, aligned
from .trace.capture import Capture

_TILE_ROWS = 64
_THREAD_ROWS = 8  # a thread needs this many rows of a batch to fill its vectors,
_THREAD_COST = 300_000  # and this many multiply-adds to repay waiting for the others
_MOST_THREADS = 8  # each reads what all the others computed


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


class TracedRule(NamedTuple):
    """An optimiser's rule. Its inputs are the step, a weight, its gradient and its memory under each name."""

    captured: Capture  # the results are the next weight and the next memory
    names: list[str]


class Trainer:
    """Trains `weights` to lower the mean of a loss over batches of rows.

    The capture's inputs are a row of X, a row of y, the row's weight, and a scale for the gradient. Its
    results are the weighted loss and score. `sources` are the training rows and the validation rows.
    """

    pace: threads.Pace
    captured: Capture
    weights: list[Value]
    gradient: tuple[Program, int, list[Any]]
    key: Hashable
    built: tuple[Setup, Plan, machine.Machine, int]

    def __init__(
        self,
        captured: Capture,
        rule: TracedRule,
        weights: Sequence[Value],
        sources: Sequence[Rows],
        batch: int,
        previous: "Trainer | None" = None,
    ) -> None:
        X, y, _ = sources[0]
        if not all(_is_like(rows, X, y) for rows in sources):
            raise ValueError("the rows must be contiguous float arrays of matching shapes")
        self.captured, self.weights, self.sources = captured, list(weights), sources
        if previous and not (
            previous.captured is captured
            and len(previous.weights) == len(weights)
            and all(map(operator.is_, previous.weights, weights))
        ):
            previous = None
        self.pace = previous.pace if previous else threads.Pace()
        self.gradient = previous.gradient if previous else differentiated(captured, self.weights)
        program, guards, others = self.gradient
        self.others = [float.fromhex(x) if type(x) is str else number(x) for x in others]
        self.names, (rule_program, self.settings) = rule.names, lowered_rule(rule.captured)
        kind, cores = "float" if X.dtype == np.float32 else "double", threads.allowed()
        setup = Setup(program, guards, len(weights), X.shape[1], rule_program, kind, batch)
        self.key = setup, cores
        is_built = previous and previous.key == self.key
        self.built = previous.built if previous and is_built else _remembered_build(setup, cores)
        self.setup, self.plan, self.machine, self.size = self.built
        self.run = self.machine.function("run", ARRAYS, len(Arguments._fields) - ARRAYS)

    def advance(self, state: State, order: np.ndarray, batches: np.ndarray) -> Outcome:
        """Run batches, each given by its start in `order`, its size, and 1 if it is only for validation."""
        setup, dtype, pitch = self.setup, self.sources[0].X.dtype, len(self.plan.layout)
        homes, parts = self.plan.home[: setup.trained], range(setup.threads)
        memory = aligned((2 + len(self.names)) * pitch, dtype).reshape(-1, pitch)
        with np.errstate(over="ignore"):
            memory[0] = self.plan.arrange(np.append(state.weights, self.others))
            memory[1, homes] = 1  # marks what is trained
            for name, row in zip(self.names, memory[2:], strict=True):
                row[homes] = state.memory.get(name, 0.0)
        sources = [0 if x is None else x.ctypes.data for rows in self.sources for x in rows]
        order, batches = (np.require(x, np.int64, ["C", "A"]) for x in (order, batches))
        counters = aligned(COUNTER_STRIDE * setup.threads, np.int64)
        gradients, slots = ([aligned(size, dtype) for _ in parts] for size in (pitch, self.size))
        tiles, sums = [aligned(setup.rows, np.int64) for _ in parts], np.empty((len(parts), len(batches), 2))
        arrays = [memory, self.settings, np.array(sources, np.uintp), order, batches, counters]
        arrays += map(addresses, (gradients, slots, tiles, list(sums)))

        def steps_after(count: int) -> int:
            return state.steps + count - int(batches[:count, 2].sum())

        def work(*integers: int, held: object = (gradients, slots, tiles, sums)) -> None:
            self.run(*addresses(arrays).tolist(), *integers)  # `held` keeps those alive after a second Ctrl-C

        def run(start: int, stop: int, alone: bool) -> None:
            steps = steps_after(start)
            threads.run(
                lambda thread: work(thread, alone, start, stop, steps),
                1 if alone else setup.threads,
                abandon=lambda: counters.fill(np.iinfo(np.int64).max),  # so that none waits for ever
            )

        if setup.threads > 1:
            self.pace.run(run, len(batches))
        else:
            run(0, len(batches), alone=True)
        raise_if_interrupted()
        weights, _, *kept = memory[:, homes].astype(float, order="C")
        after = State(
            weights, state.memory | dict(zip(self.names, kept, strict=True)), steps_after(len(batches))
        )
        suspects = [row for k in parts if not np.isfinite(sums[k]).all() for row in tiles[k].tolist()]
        with np.errstate(invalid="ignore", over="ignore"):
            return Outcome(after, sums.sum(axis=0), suspects)


def _is_like(rows: Rows, X: np.ndarray, y: np.ndarray) -> bool:
    count = len(rows.X)
    shapes = (count, X.shape[1]), (count, y.shape[1]), (count,)
    return X.dtype in (np.float32, np.float64) and all(
        x is None or (x.shape == shape and x.dtype == X.dtype and x.flags.c_contiguous and x.flags.aligned)
        for x, shape in zip(rows, shapes, strict=True)
    )


def _build(setup: Setup, cores: int) -> tuple[Setup, Plan, machine.Machine, int]:
    """Choose the tile and the threads, and build the loop. Gives the size of a thread's slots too."""
    module, batch = Module(machine.host()), setup.batch
    planned = plan(setup.program, batch, module.lanes(setup.kind))
    shareable = not planned.copies(setup.trained) and all(
        type(op) is str for op, *_ in setup.program.code + setup.rule.code
    )
    worthwhile = min(batch // _THREAD_ROWS, int(batch * planned.cost()) // _THREAD_COST, _MOST_THREADS)
    workers = max(1, min(cores, worthwhile)) if shareable else 1
    tiles = workers * -(-batch // (workers * _TILE_ROWS))
    rows = -(-batch // tiles)
    setup = setup._replace(rows=rows + -rows % module.lanes(setup.kind, rows), threads=workers)
    size = Loop(module, setup, planned).tile.size
    return setup, planned, machine.Machine(module), size


_remembered_build = functools.lru_cache(32)(_build)

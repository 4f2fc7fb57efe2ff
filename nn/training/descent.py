"""Runs the program of gradient descent: puts a `TrainingState` in its memory, and takes the next one out."""

from collections.abc import Sequence

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import Kernel, ir
from autograd.engine.graph import nodes, numbers, op_of

from ..data import Dataset, Examples
from ..optimizers import MISSED
from .objective import Traced
from .program import BUFFERS, WEIGHTS, ProgramWriter, Settings
from .rules import TracedRule
from .state import Batches, Outcome, TrainingState
from .trainee import addresses


class Descent:
    """Trains `weights` in machine code, and keeps `buffers` up to date."""

    def __init__(
        self,
        training: Traced,
        validation: Traced | None,
        rule: TracedRule,
        weights: Sequence[Value],
        buffers: Sequence[Value],
        settings: Settings,
    ) -> None:
        if not set(buffers).issuperset(training.buffers):
            raise TraceError("a BatchNorm outside the model cannot be compiled. Keep it in an attribute")
        writer = ProgramWriter(training, weights, settings)
        program = writer.program(rule, validation)
        self.fixed = [x for _, values in writer.fixed for x in values]
        results = list(filter(op_of, self.fixed))
        if results and not {*weights, *training.buffers}.isdisjoint(nodes(results)):
            raise TraceError(
                "the loss uses a Value that was computed from the weights before this row, which cannot be "
                "compiled. Compute it inside forward"
            )
        self.settings, self.names = settings, [*rule.names, *[MISSED] * settings.lagging]
        self.kernel = Kernel(program, settings.dtype)
        self.write_fixed = self.kernel.writer([given for given, _ in writer.fixed])
        self._lay_out(writer, weights, buffers)

    def _lay_out(self, writer: ProgramWriter, weights: Sequence[Value], buffers: Sequence[Value]) -> None:
        """Find where each number of a state, laid end to end, lies in memory before and after a run."""
        parts: list[int | str] = [WEIGHTS, *self.names, BUFFERS]
        starts = {part: k * len(weights) for k, part in enumerate(parts)}
        ids = _ids([*weights, *buffers])
        sorter, ids = np.argsort(ids), np.sort(ids)
        before, after = np.full((2, starts[BUFFERS] + len(buffers)), -1)
        members: dict[int, np.ndarray] = {}  # weights and their memory share one list of Values
        for (part, values, given, _), final in zip(writer.carried, self.kernel.outputs[1:], strict=True):
            if isinstance(part, int):
                found = sorter[np.searchsorted(ids, _ids(values))]
                members[id(values)] = found - len(weights) * (part == BUFFERS)
            own, offsets = starts[part] + members[id(values)], np.arange(len(values))
            before[own], after[own] = self.kernel.starts[given] + offsets, final + offsets
        self.unreached = before[: len(weights)] < 0 if before[: len(weights)].min() < 0 else None
        self.carried = np.flatnonzero(before >= 0) if before.min() < 0 else slice(None)
        self.before, self.after = before[self.carried], after[self.carried]

    def advance(
        self, state: TrainingState, data: Dataset, batches: Batches, rates: np.ndarray | float
    ) -> Outcome:
        """Take some steps."""
        kernel, count, size = self.kernel, len(batches.training), len(state.weights)
        counts, sums = np.empty((count, 3), kernel.dtype), np.empty((count, 4), kernel.dtype)
        arrays = [counts, sums, *self._arrays(data.training, batches.order, batches.training)]
        if self.settings.held_out:
            arrays += self._arrays(data.validation, data.held_out, batches.validation)
        remembered = [state.memory[name] if name in state.memory else np.zeros(size) for name in self.names]
        flat, memory = np.concatenate([state.weights, *remembered, state.buffers]), kernel.memory()
        with np.errstate(over="ignore"):
            counts[:, 0] = np.arange(state.steps + 1, state.steps + 1 + count)
            counts[:, 1], counts[:, 2] = rates, np.arange(state.draws + 1, state.draws + 1 + count)
            self.write_fixed(memory.numbers, numbers(self.fixed))
            memory.numbers[self.before] = flat[self.carried]
        kernel.run(memory, count, arrays, count / ir.UNKNOWN_TURNS)
        flat[self.carried] = memory.numbers.take(self.after)
        kernel.spare.append(memory)
        after = state.memory | {name: flat[k * size : (k + 1) * size] for k, name in enumerate(self.names, 1)}
        if self.unreached is not None:
            after[MISSED] = after.get(MISSED, 0.0) + count * self.unreached
        buffers = flat[len(flat) - len(state.buffers) :]
        following = TrainingState(flat[:size], after, state.steps + count, buffers, state.draws + count)
        return Outcome(following, sums.astype(float, copy=False))

    def _arrays(self, rows: Examples, order: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
        """What a loop over rows reads. Machine code trusts the types and shapes that `prepare` gave."""
        weights = rows.weights
        if weights is None:
            weights = np.ones(len(rows.X), rows.X.dtype) if self.settings.weighted else rows.y  # not read
        return [order, bounds, bounds[:, 1].astype(rows.X.dtype), rows.X, rows.y, weights]


def _ids(values: Sequence[Value]) -> np.ndarray:
    """Searching these takes a third of the time of a dict."""
    return np.frombuffer(addresses(values), np.uintp)

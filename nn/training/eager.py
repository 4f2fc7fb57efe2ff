"""The engine that walks the graph in Python, a batch at a time, the way one would by hand."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from autograd import TraceError, Value, total
from autograd.engine.graph import as_value, number
from autograd.engine.value import NO_GRADIENT

from ..data import Dataset, Examples
from ..modes import EagerBatch
from ..optimizers import MISSED
from .state import Batches, Outcome, TrainingState
from .trainee import Trainee


class EagerEngine:
    """Runs one batch at a time. Trying some `suspects` first finds a bad row of a long batch sooner."""

    def __init__(self, trainee: Trainee, data: Dataset) -> None:
        self.trainee, self.data = trainee, data

    def advance(self, state: TrainingState, batches: Batches, suspects: Sequence[int] = ()) -> Outcome:
        """Take one step, and validate if that follows it."""
        trainee, ((start, size),), sums = self.trainee, batches.training.tolist(), np.zeros((1, 4))
        trainee.restore(state)
        chosen, batch = batches.order[start : start + size].tolist(), EagerBatch(size, state.draws + 1)
        with _fresh_gradients([*trainee.held.weights, *trainee.weights]):
            sums[0, :2], bad = self._sums(self.data.training, chosen, batch, suspects)
            if bad:
                return Outcome(state, sums, bad)
            self._step()
        batch.commit()
        return self.validated(Outcome(trainee.state()._replace(draws=state.draws + 1), sums), batches)

    def validated(self, trained: Outcome, batches: Batches, suspects: Sequence[int] = ()) -> Outcome:
        """The outcome of one step, with the sums of the validation that follows it."""
        ((start, size),), sums = batches.validation.tolist(), trained.sums.copy()
        if size and trained.state.is_finite():
            self.trainee.restore(trained.state)
            chosen = self.data.held_out[start : start + size].tolist()
            batch = EagerBatch(size, trained.state.draws, training=False)
            sums[0, 2:], bad = self._sums(self.data.validation, chosen, batch, suspects)
            return Outcome(trained.state, sums, bad)
        return trained

    def _sums(
        self, rows: Examples, chosen: list[int], batch: EagerBatch, suspects: Sequence[int]
    ) -> tuple[list[float], list[int]]:
        """The sums of the loss and the score, and the row whose loss is not finite, if there is one."""
        objective = self.trainee.objective
        if 0 < len(suspects) < len(chosen):
            trial = EagerBatch(len(suspects), batch.step, batch.training)
            for row, (loss, _) in zip(suspects, objective.over(rows, suspects, trial), strict=True):
                if not math.isfinite(number(loss)) and not (trial.means or trial.sites):
                    return [number(loss), math.nan], [row]
        loss_sum, score_sum, entangled = 0.0, 0.0, []
        for row, (loss, score) in zip(chosen, objective.over(rows, chosen, batch), strict=True):
            if not math.isfinite(number(loss)):
                return [number(loss), math.nan], [row]
            loss_sum, score_sum = loss_sum + number(loss), score_sum + number(score)
            if batch.training and batch.means:  # the rows share one graph, which is walked once
                entangled.append(loss)
            elif batch.training:
                as_value(loss * (1 / len(chosen))).backward()
        if entangled:
            as_value(total(entangled) * (1 / len(chosen))).backward()
        return [loss_sum, score_sum], []

    def _step(self) -> None:
        optimizer, weights, most = self.trainee.optimizer, self.trainee.weights, self.trainee.clip_norm
        for weight in weights:
            if weight.grad is NO_GRADIENT and id(weight) in self._within_reach:
                weight.grad += 0.0
        reached = [weight for weight in weights if weight.grad is not NO_GRADIENT]
        if most is not None:
            scale = min(most / (math.hypot(*[x.grad for x in reached]) + 1e-6), 1.0)
            for weight in reached:
                weight.grad *= scale
        if reached:
            optimizer.step()
        else:  # `step` would take this for a forgotten `backward`
            optimizer.state[MISSED] = optimizer.state.get(MISSED, 0.0) + np.ones(len(weights))
            optimizer.steps += 1

    @cached_property
    def _within_reach(self) -> set[int]:
        """As in compiled code and PyTorch, a weight that `where` or `take` passed over has gradient 0."""
        objective = self.trainee.objective
        try:
            return objective.traced(self.data.training, self.data.first, training=True).reached
        except TraceError:
            return set()


@contextmanager
def _fresh_gradients(weights: list[Value]) -> Iterator[None]:
    """Start from zero, and then put back the gradients that were there: machine code leaves them alone."""
    before = [weight.grad for weight in weights]
    try:
        for weight in weights:
            weight.grad = NO_GRADIENT
        yield
    finally:
        for weight, grad in zip(weights, before, strict=True):
            weight.grad = grad

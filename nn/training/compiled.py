"""The engine that runs many batches at a time, in machine code."""

import math
from typing import NamedTuple

import numpy as np

from autograd import TraceError, Value
from autograd.tracing.collector import collector_paused

from ..data import Dataset
from ..optimizers import MISSED, Optimizer
from .descent import Descent
from .objective import Traced
from .program import Settings
from .rules import TracedRule, traced_rule
from .state import Batches, Outcome, TrainingState
from .trainee import Trainee, are_same

_SUSPECTS = 16
_MOST_KEPT = 4  # programs for one trace: a stream of batches may come in a few sizes


class _Built(NamedTuple):
    """A `Descent`, and all that it was built for besides the training trace that keeps it."""

    descent: Descent
    settings: Settings
    rule: TracedRule
    validation: Traced | None
    weights: list[Value]
    buffers: list[Value]


class CompiledEngine:
    """The same training as `EagerEngine`'s. Making one raises a `TraceError` if it cannot be compiled."""

    def __init__(self, trainee: Trainee, data: Dataset, batch_size: int) -> None:
        optimizer = trainee.optimizer
        self.optimizer, self.data = optimizer, data
        if getattr(optimizer.step, "__func__", None) is not Optimizer.step:
            raise TraceError(f"{type(optimizer).__name__} has its own step(). Write rule() instead")
        objective, rows, held_out = trainee.objective, data.training, len(data.held_out)
        training = objective.traced(rows, data.first, training=True)
        validation = objective.traced(rows, data.first, training=False) if held_out else None
        settings = Settings(
            x=math.prod(rows.X.shape[1:]),
            y=math.prod(rows.y.shape[1:]),
            weighted=rows.weights is not None,
            batch=batch_size if batch_size < data.size else _rounded(batch_size),
            held_out=held_out,
            dtype=rows.X.dtype,
            clip_norm=trainee.clip_norm,
            lagging=_is_lagging(trainee, training),
        )
        self.descent = _descent(trainee, training, validation, traced_rule(optimizer), settings)

    def advance(self, state: TrainingState, batches: Batches) -> Outcome:
        """Run some batches."""
        optimizer, steps = self.optimizer, range(state.steps + 1, state.steps + 1 + len(batches.training))
        rates = np.array(list(map(optimizer.rate_at, steps))) if optimizer.scheduled else optimizer.rate_at(1)
        return self.descent.advance(state, self.data, batches, rates)

    def suspects(self, state: TrainingState, batches: Batches, validating: bool) -> list[int]:
        """A few rows of one batch, among which is one whose loss is not finite, if there is any."""
        ((start, size),) = (batches.validation if validating else batches.training).tolist()
        while size > _SUSPECTS:
            bounds = np.array([[start, size // 2]])
            half = batches._replace(validation=bounds) if validating else batches._replace(training=bounds)
            is_finite = np.isfinite(self.advance(state, half).sums[0, 2 * validating])
            start, size = (start + size // 2, size - size // 2) if is_finite else (start, size // 2)
        return list((self.data.held_out if validating else batches.order)[start : start + size].tolist())


def _rounded(rows: int) -> int:
    """Room for a table that is one batch. The next may have a few more rows, and need no new program."""
    return rows if rows <= 8 else -(-rows // 16) * 16


def _is_lagging(trainee: Trainee, training: Traced) -> bool:
    """Whether the loss reaches a weight that earlier steps missed."""
    if (missed := trainee.optimizer.state.get(MISSED)) is None:
        return False
    return any(id(trainee.weights[k]) in training.reached for k in np.flatnonzero(missed).tolist())


def _descent(
    trainee: Trainee, training: Traced, validation: Traced | None, rule: TracedRule, settings: Settings
) -> Descent:
    """The program from an earlier call or epoch if that still fits, or else a new one."""
    kept: list[_Built] = training.built
    for built in kept:
        if (
            built.settings == settings
            and built.validation is validation
            and (built.rule is rule or built.rule.formula == rule.formula)
            and are_same(built.weights, trainee.weights)
            and are_same(built.buffers, trainee.buffers)
        ):
            return built.descent
    with collector_paused():
        descent = Descent(training, validation, rule, trainee.weights, trainee.buffers, settings)
    kept[:] = _Built(descent, settings, rule, validation, trainee.weights, trainee.buffers), *kept
    del kept[_MOST_KEPT:]
    return descent

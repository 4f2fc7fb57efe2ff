"""One run of `fit`: it advances in stretches of batches, each about a tenth of a second long."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from .descent import Batches, State
from .engines import Compiled, Eager, Outcome, is_finite, restore, state_of
from .history import History, Stopping
from .schedule import Schedule

_STRETCH = 0.1  # seconds between chances to hear Ctrl-C


class DivergenceError(ArithmeticError):
    """The loss or the weights stopped being finite. The model holds the last weights that were."""


class Run:
    """Trains stretch by stretch. `state` is always that of a completed step."""

    def __init__(self, eager: Eager, schedule: Schedule, stopping: Stopping) -> None:
        self.eager, self.schedule, self.stopping = eager, schedule, stopping
        self.compiled: Compiled | None = None
        self.history = History()
        self.state = state_of(eager.optimizer)
        self.best: Callable[[], State] | None = None  # finds the best epoch's state, when it is wanted
        self.done = 0  # batches
        self.sums: list[np.ndarray] = []  # of the batches of the epoch in progress
        self.span = 1  # how many batches to try at once
        self.trouble_before = 0  # a batch before this one is known not to be finite

    def advance(self, end: int) -> None:
        """Run a stretch of the batches before `end`."""
        began, schedule = time.perf_counter(), self.schedule
        count = min(self.span if self.compiled else 1, end - self.done)
        if self.done < self.trouble_before:
            count = min(count, max(1, (self.trouble_before - self.done) // 2))
        batches = schedule.stretch(self.done, self.done + count)
        count = len(batches.training)
        engine = self.compiled or self.eager
        outcome = engine.advance(self.state, batches)
        if not _is_sound(outcome):
            if count > 1:
                self.trouble_before = self.done + count
                return
            outcome = self._explain(outcome, batches)

        means, sums = self._epochs(outcome.sums)
        stopping = self.stopping.after(means[:, 0], means[:, 2 if len(self.eager.data.validation) else 0])

        def state_after(epoch: int, state: State = self.state, done: int = self.done) -> State:
            steps = epoch * schedule.per_epoch - done
            part = Batches(batches.order, batches.training[:steps], batches.validation[:steps])
            return outcome.state if steps >= count else engine.advance(state, part).state

        if stopping.best_epoch > self.stopping.best_epoch:
            self.best = partial(state_after, stopping.best_epoch)
        self.state = state_after(stopping.epochs) if stopping.stopped else outcome.state
        self._record(means[: stopping.epochs - self.stopping.epochs])
        self.done = stopping.epochs * schedule.per_epoch if stopping.stopped else self.done + count
        self.stopping, self.sums = stopping, sums
        self.span = max(1, int(count * _STRETCH / (time.perf_counter() - began)))

    def store(self) -> None:
        """Put the state into the model and the optimiser, whole even if Ctrl-C comes meanwhile."""
        try:
            restore(self.eager.optimizer, self.state)
        except KeyboardInterrupt:
            self.store()
            raise

    def _explain(self, outcome: Outcome, batch: Batches) -> Outcome:
        """Let eager code judge a batch that was not finite: it raises if a row was bad."""
        if self.compiled and _has_trained(outcome):
            return self.eager.validated(
                outcome, batch, self.compiled.suspects(self.state, batch, validating=True)
            )
        if self.compiled:
            outcome = self.eager.advance(
                self.state, batch, self.compiled.suspects(self.state, batch, validating=False)
            )
        largest = np.finfo(self.eager.data.sources[0].X.dtype).max
        if _has_trained(outcome) and abs(outcome.state.weights).max() <= largest:
            return outcome
        cause = f"the loss of row {outcome.bad[0]} is" if outcome.bad else "a gradient or weight is"
        raise DivergenceError(
            f"training diverged in epoch {self.done // self.schedule.per_epoch + 1}: {cause} not finite. "
            f"Try a learning rate below {self.eager.optimizer.lr:g}, or scale the inputs and targets; "
            "first_non_finite(loss) finds an operation that left its domain"
        )

    def _epochs(self, latest: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The mean loss and score, in training and validation, of each finished epoch; and what is left."""
        per_epoch, data = self.schedule.per_epoch, self.eager.data
        finished = (self.done % per_epoch + len(latest)) // per_epoch
        if not finished:
            return np.empty((0, 4)), [*self.sums, latest]
        sums = np.concatenate([*self.sums, latest])
        with np.errstate(over="ignore"):
            totals = sums[: finished * per_epoch].reshape(finished, per_epoch, 4).sum(axis=1)
        return totals / np.repeat([len(data.training), len(data.validation) or 1], 2), [
            sums[finished * per_epoch :]
        ]

    def _record(self, means: np.ndarray) -> None:
        history, classifies = self.history, self.eager.objective.classifies
        loss, accuracy, val_loss, val_accuracy = means.T
        history.loss += loss.tolist()
        history.accuracy += accuracy.tolist() if classifies else []
        if len(self.eager.data.validation):
            history.val_loss += val_loss.tolist()
            history.val_accuracy += val_accuracy.tolist() if classifies else []


def _has_trained(outcome: Outcome) -> bool:
    return bool(np.isfinite(outcome.sums[:, :2]).all()) and is_finite(outcome.state)


def _is_sound(outcome: Outcome) -> bool:
    return bool(np.isfinite(outcome.sums).all()) and is_finite(outcome.state)

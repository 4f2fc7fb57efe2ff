"""One run of `fit`: it advances in stretches of batches, each about a tenth of a second long."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler import or_eagerly

from ..data import all_finite
from .compiled import CompiledEngine
from .eager import EagerEngine
from .history import History, Stopping
from .schedule import Schedule
from .state import Batches, Outcome, TrainingState
from .trainee import Trainee

EpochCallback = Callable[[int, History], Any]

_STRETCH = 0.1  # seconds between chances to hear Ctrl-C


class DivergenceError(ArithmeticError):
    """The loss or the weights stopped being finite. The model holds the last weights that were."""


class TrainingRun:
    """Trains stretch by stretch. `state` is always that of a completed step."""

    def __init__(self, trainee: Trainee, schedule: Schedule, stopping: Stopping, compile: bool) -> None:
        self.trainee, self.schedule, self.stopping, self.compile = trainee, schedule, stopping, compile
        self.data, self.history = schedule.data, History()
        trained_on, held_out = float(self.data.size), float(len(self.data.held_out) or 1)
        self.rows = np.array([trained_on, trained_on, held_out, held_out])  # behind each of an epoch's sums
        self.eager = EagerEngine(trainee, self.data)
        self.compiled: CompiledEngine | None = None
        self.state = trainee.state()
        self.is_stored = True  # whether the model holds that state, or what a callback has made of it
        self.best: Callable[[], TrainingState] | None = (
            None  # finds the best epoch's state, when it is wanted
        )
        self.done = 0  # batches
        self.sums: np.ndarray | None = None  # of the batches so far, if an epoch is in progress
        self.span = 1  # how many batches to try at once
        self.trouble_before = 0  # a batch before this one is known not to be finite

    def choose_engine(self) -> None:
        """Get ready to train the model as it is now: in machine code, if that can be."""
        self.trainee.check_weights(self.data)
        self.eager, self.compiled = EagerEngine(self.trainee, self.data), None
        if self.compile:
            with or_eagerly():
                self.compiled = CompiledEngine(self.trainee, self.data, self.schedule.batch_size)
        self.compile = self.compiled is not None

    def advance(self, end: int) -> None:
        """Run a stretch of the batches before `end`."""
        began, per_epoch = time.perf_counter(), self.schedule.per_epoch
        self.is_stored, most = False, min(self.span if self.compiled else 1, end - self.done)
        if self.done < self.trouble_before:
            most = min(most, max(1, (self.trouble_before - self.done) // 2))
        batches = self.schedule.stretch(self.done, most)
        count, outcome = len(batches.training), (self.compiled or self.eager).advance(self.state, batches)
        if not (all_finite(outcome.sums) and outcome.state.is_finite()):
            if count > 1:
                self.trouble_before = self.done + count
                return
            outcome = self._explain(outcome, batches)

        means, sums = self._epochs(outcome.sums)
        loss, _, val_loss, _ = means
        stopping = self.stopping.after(loss, val_loss if len(self.data.held_out) else loss)
        if stopping.patience and val_loss and _is_meaningless(val_loss[-1], stopping):
            self.state = outcome.state
            row = f", first for {self.data.validation.name} {outcome.bad[0]}" if outcome.bad else ""
            raise DivergenceError(
                f"the validation loss is {val_loss[-1]} in epoch {stopping.epochs}{row}, so patience cannot "
                "tell which epoch is best. first_non_finite(loss) finds an operation that left its domain"
            )
        if stopping.best_epoch > self.stopping.best_epoch:
            self.best = self._state_after(stopping.best_epoch, batches, outcome)
        self.state = (
            self._state_after(stopping.epochs, batches, outcome)() if stopping.stopped else outcome.state
        )
        self._record(means, stopping.epochs - self.stopping.epochs)
        self.done = stopping.epochs * per_epoch if stopping.stopped else self.done + count
        self.stopping, self.sums = stopping, sums
        self.span = max(1, int(count * _STRETCH / (time.perf_counter() - began)))

    def go_back(self, state: TrainingState) -> None:
        """End the run on an earlier state."""
        self.is_stored, self.state = False, state

    def store(self) -> None:
        """Put the state into the model and the optimiser, whole even if Ctrl-C comes meanwhile."""
        try:
            if not self.is_stored:
                self.trainee.restore(self.state)
                self.is_stored = True
        except KeyboardInterrupt:
            self.store()
            raise

    def call_back(self, callback: EpochCallback) -> bool:
        """Show the callback the model as it stands, and take up whatever it changes. True means stop."""
        if self.best:  # find it now: after the callback, running its stretch again may give another
            best = self.best()
            self.best = lambda: best
        self.store()
        answer = callback(self.stopping.epochs, self.history)
        if self.trainee.look_again():
            self.best = None  # those weights are no longer the ones being trained
        self.state = self.trainee.state()
        return answer is True or answer is np.True_

    def _state_after(self, epoch: int, batches: Batches, outcome: Outcome) -> Callable[[], TrainingState]:
        """The state after an epoch of this stretch. Unless that was its last, it must be run again."""
        steps, engine = epoch * self.schedule.per_epoch - self.done, self.compiled or self.eager
        start, last = self.state, outcome.state
        if steps >= len(batches.training):
            return lambda: last
        return lambda: engine.advance(start, batches.first(steps)).state

    def _explain(self, outcome: Outcome, batch: Batches) -> Outcome:
        """Let eager code judge a batch that was not finite: it raises if a row was bad."""
        if self.compiled and _has_trained(outcome):
            suspects = self.compiled.suspects(self.state, batch, validating=True)
            return self.eager.validated(outcome, batch, suspects)
        if self.compiled:
            suspects = self.compiled.suspects(self.state, batch, validating=False)
            outcome = self.eager.advance(self.state, batch, suspects)
        if (
            _has_trained(outcome)
            and abs(outcome.state.weights).max() <= np.finfo(self.data.training.X.dtype).max
        ):
            return outcome
        cause = f"the loss of row {outcome.bad[0]} is" if outcome.bad else "a gradient or weight is"
        raise DivergenceError(
            f"training diverged in epoch {self.done // self.schedule.per_epoch + 1}: {cause} not finite. "
            f"Try a learning rate below {self.trainee.optimizer.rate_at(self.state.steps + 1):g}, or scale "
            "the inputs and targets; first_non_finite(loss) finds an operation that left its domain"
        )

    def _epochs(self, sums: np.ndarray) -> tuple[list[list[float]], np.ndarray | None]:
        """The mean loss and score, in training and validation, of each finished epoch; and what is left."""
        per_epoch, steps = self.schedule.per_epoch, len(sums)
        if per_epoch > 1:
            # Added strictly in order, so that the bits do not depend on where the stretches end.
            with np.errstate(over="ignore"):
                sums[0] += 0.0 if self.sums is None else self.sums
                sums = sums.reshape(-1, min(steps, per_epoch), 4).cumsum(axis=1)[:, -1]
        if (self.done + steps) % per_epoch:
            return [[], [], [], []], sums[0]
        return (sums / self.rows).T.tolist(), None

    def _record(self, means: list[list[float]], epochs: int) -> None:
        history, classifies = self.history, self.trainee.objective.classifies
        loss, accuracy, val_loss, val_accuracy = means
        history.loss += loss[:epochs]
        history.accuracy += accuracy[:epochs] if classifies else []
        if len(self.data.held_out):
            history.val_loss += val_loss[:epochs]
            history.val_accuracy += val_accuracy[:epochs] if classifies else []


def _has_trained(outcome: Outcome) -> bool:
    return all_finite(outcome.sums[:, :2]) and outcome.state.is_finite()


def _is_meaningless(val_loss: float, stopping: Stopping) -> bool:
    """NaN is neither better nor worse. Infinity is worse, unless the run would end on nothing else."""
    return math.isnan(val_loss) or (stopping.stopped and not stopping.best_epoch and math.isinf(val_loss))

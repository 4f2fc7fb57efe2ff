"""`Recording`: a model's weights at moments through its training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from autograd.engine.graph import numbers, set_numbers

from ..arguments import count
from ..losses import Loss
from ..module import Module
from ..optimizers import Optimizer
from ..training.fit import fit
from ..training.history import History
from ..training.run import DivergenceError
from .parts import check_model, layers_of

_NOTED_BY_FIT = "_threshold", "_columns", "_targets", "_steps_fitted"


class _Moment(NamedTuple):
    epoch: int
    numbers: np.ndarray  # the weights, and then the running statistics
    updates: list[float]  # how far each layer moved in an epoch, since the call before this one


class Recording:
    """Keeps copies of a model's weights: now, and each time it is called. Pass it to `fit` as `callback`.

    In a loop of your own, call it after each epoch. It keeps at most `frames` copies, evenly spread,
    with the first and the latest among them.
    """

    def __init__(self, model: Module, frames: int = 60) -> None:
        self.model, self._most = check_model(model), count("frames", frames, least=2)
        self._values = [*model.parameters(), *model.buffers()]
        self.layers = layers_of(model)
        self._frames = [_Moment(0, np.array(numbers(self._values)), [np.nan] * len(self.layers))]
        self._calls, self._stride = 0, 1
        self._run: History | None = None
        self._earlier = 0  # the epochs before that run

    @property
    def epochs(self) -> list[int]:
        """After how many epochs each copy was made. A second `fit` counts on from the first."""
        return [frame.epoch for frame in self._frames]

    def __call__(self, epoch: int | None = None, history: History | None = None) -> None:
        latest, before, _ = self._frames[-1]
        if history is not self._run:
            self._run, self._earlier = history, latest
        epoch = latest + 1 if epoch is None else self._earlier + count("epoch", epoch, least=0)
        if self._calls % self._stride:  # the last was kept only for being the latest
            self._frames.pop()
        elif len(self._frames) == self._most:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
        now = np.array(numbers(self._values))
        with np.errstate(all="ignore"):
            moved = (now - before) / max(1, epoch - latest)
            self._frames.append(_Moment(epoch, now, [layer.size(moved) for layer in self.layers]))
        self._calls += 1

    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each layer and copy, the root mean square of the weights, and of their change in an epoch."""
        _, copies, updates = map(np.array, zip(*self._frames, strict=True))
        return np.array([layer.size(copies) for layer in self.layers]), updates.T

    def finite(self) -> "Recording":
        """A recording of the copies so far, without any in which training had diverged."""
        part = copy.copy(self)
        part._frames = [frame for frame in self._frames if np.isfinite(frame.numbers).all()] or self._frames[
            :1
        ]
        return part

    def load(self, frame: int) -> None:
        """Put one of the copies into the model."""
        set_numbers(self._values, self._frames[frame].numbers.tolist())


@contextmanager
def borrowed(recording: Recording) -> Iterator[Module]:
    """The model, to load copies into. Afterwards it is as it was."""
    model = recording.model
    values = [*model.parameters(), *model.buffers()]
    if set(map(id, values)) != set(map(id, recording._values)):
        raise ValueError("the model's layers have changed since its Recording began: start a new one")
    before, noted = numbers(values), {name: getattr(model, name) for name in _NOTED_BY_FIT}
    try:
        yield model
    finally:
        set_numbers(values, before)
        vars(model).update(noted)  # what `fit` notes of its data


class _GradientKeeper(Optimizer):
    """Keeps each gradient and moves nothing, so that `fit` computes gradients in machine code."""

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        state["grad"] = grad
        return weight


def gradients_of(recording: Recording, X: Any, y: Any, loss: Loss | None) -> np.ndarray:
    """The gradient of the mean loss, with a row for each copy. From the first that is not finite, NaN."""
    if not recording.layers:
        raise ValueError(f"{type(recording.model).__name__} has no weights")
    frames, reader = len(recording.epochs), _GradientKeeper(recording.model.parameters(), lr=0.0)
    found = np.full((frames, len(reader.params)), np.nan)

    def next_frame(done: int, _: Any) -> None:
        found[done - 1] = reader.state.get("grad", 0.0)
        recording.load(done % frames)

    with borrowed(recording) as model, suppress(DivergenceError):
        recording.load(0)
        options: dict[str, Any] = {"epochs": frames, "batch_size": None, "progress": False}
        fit(model, X, y, loss=loss, optimizer=reader, callback=next_frame, **options)
    if np.isnan(found).all():
        raise ValueError("the loss or its gradient is not finite: first_non_finite(loss) finds where")
    return found

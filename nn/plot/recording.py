"""`Recording`: a model's weights at moments through its training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from autograd.engine.graph import numbers, set_numbers

from ..arguments import count
from ..module import Module
from ..training.history import History
from .parts import check_model

_NOTED_BY_FIT = "_threshold", "_columns", "_targets", "_steps_fitted"


class Recording:
    """Keeps copies of a model's weights: now, and each time it is called. Pass it to `fit` as `callback`.

    In a loop of your own, call it after each epoch. It keeps at most `frames` copies, evenly spread,
    with the first and the latest among them.
    """

    def __init__(self, model: Module, frames: int = 60) -> None:
        self.model, self._most = check_model(model), count("frames", frames, least=2)
        self._values = [*model.parameters(), *model.buffers()]
        self._frames = [(0, np.array(numbers(self._values)))]
        self._calls, self._stride = 0, 1
        self._run: History | None = None
        self._earlier = 0  # the epochs before that run

    @property
    def epochs(self) -> list[int]:
        """After how many epochs each copy was made. A second `fit` counts on from the first."""
        return [epoch for epoch, _ in self._frames]

    def __call__(self, epoch: int | None = None, history: History | None = None) -> None:
        latest = self._frames[-1][0]
        if history is not self._run:
            self._run, self._earlier = history, latest
        epoch = latest + 1 if epoch is None else self._earlier + count("epoch", epoch, least=0)
        if self._calls % self._stride:  # the last was kept only for being the latest
            self._frames.pop()
        elif len(self._frames) == self._most:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._frames.append((epoch, np.array(numbers(self._values))))
        self._calls += 1

    def finite(self) -> "Recording":
        """A recording of the copies so far, without any in which training had diverged."""
        part = copy.copy(self)
        part._frames = [frame for frame in self._frames if np.isfinite(frame[1]).all()] or self._frames[:1]
        return part

    def load(self, frame: int) -> None:
        """Put one of the copies into the model."""
        set_numbers(self._values, self._frames[frame][1].tolist())


@contextmanager
def borrowed(recording: Recording) -> Iterator[Module]:
    """The model, to load copies into. Afterwards it is as it was."""
    model = recording.model
    values = [*model.parameters(), *model.buffers()]
    if set(values) != set(recording._values):
        raise ValueError("the model's layers have changed since its Recording began: start a new one")
    before, noted = numbers(values), {name: getattr(model, name) for name in _NOTED_BY_FIT}
    try:
        yield model
    finally:
        set_numbers(values, before)
        vars(model).update(noted)  # what `fit` notes of its data

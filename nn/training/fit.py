"""`fit`: train a model on a table."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import TraceError
from autograd.compiler import warn_eager
from autograd.engine.graph import nodes

from ..arguments import count
from ..data import prepare
from ..losses import Loss
from ..metrics import note_threshold
from ..module import Module
from ..optimizers import Adam, Optimizer
from .engines import Eager, Objective, state_of
from .history import History, Patience, Stopping
from .progress import Progress
from .run import Run
from .schedule import Schedule


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    shuffle: bool = True,
    seed: Any = None,
    validation: Any = None,
    sample_weight: Any = None,
    patience: int | Patience | None = None,
    target_loss: float | None = None,
    callback: Callable[[int, History], Any] | None = None,
    progress: bool | None = None,
    compile: bool = True,
    dtype: Any = "float64",
) -> History:
    """Train a model on the rows of X and y, by the mean of `loss(output, target)` over each batch.

    - `loss`: by default cross-entropy for a sigmoid or softmax output, else `mse`.
    - `optimizer`: by default `Adam(model.parameters())`.
    - `batch_size`: None is the whole set. `seed` fixes the shuffling and the validation split.
    - `validation`: a fraction of the rows to hold out, or a pair `(X, y)`.
    - `sample_weight`: each row's share of the loss; only the ratios matter.
    - `patience`: stop after this many epochs without a lower validation loss (or training loss, if
      there is no validation), and go back to the best weights.
    - `target_loss`: stop once an epoch's training loss is this low.
    - `callback(epoch, history)`: runs after each epoch, counted from 1. It may change the model and
      the optimiser, and return True to stop.
    - `progress`: None shows a bar in a terminal or notebook, once the run has taken a second.
    - `compile`: False walks the graph in Python, and reaches the same weights.
    - `dtype`: "float32" trades digits for speed in compiled code.

    After Ctrl-C or a `DivergenceError`, the model and the optimiser hold a completed, finite step.
    """
    _check(model, loss, optimizer, callback, dtype)
    epochs, rng = count("epochs", epochs, least=0), np.random.default_rng(seed)
    stopping = _stopping(patience, target_loss)
    data = prepare(X, y, validation, sample_weight, dtype, rng)
    rows = len(data.training)
    batch = rows if batch_size is None else min(rows, count("batch_size", batch_size))
    eager = Eager(Objective(model, loss), optimizer or Adam(model.parameters()), data)
    schedule = Schedule(data, batch, epochs, rng if shuffle else None)
    run, bar = Run(eager, schedule, stopping), Progress(progress, epochs)
    # A callback may change anything, so the snapshot is checked after each.
    initial, last_epochs = run.state, range(max(1, epochs) if callback is None else 1, epochs + 1)
    try:
        for end in (epoch * schedule.per_epoch for epoch in last_epochs):
            if optimizer is not None:
                _check_weights(eager)
            try:
                run.compiled = eager.compiled(batch) if compile else None
            except TraceError as error:
                warn_eager(error)
                run.compiled, compile = None, False
            while run.done < end and not run.stopping.stopped:
                run.advance(end)
                bar.show(run.done / schedule.per_epoch, run.history)
            note_threshold(model, eager.objective.loss, data.sources[0].y)
            stop = callback is not None and _call_back(callback, run, follow_model=optimizer is None)
            if stop or run.stopping.stopped:
                break
        if run.best:
            run.state = run.best()
    except ValueError:
        if not run.stopping.epochs:  # a bad row shows in the first epoch, and leaves no trace
            run.state = initial
        raise
    finally:
        run.store()
        bar.close()
    return run.history


def _check(model: Any, loss: Any, optimizer: Any, callback: Any, dtype: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, got {type(model).__name__}")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer must be an optimiser such as Adam(model.parameters()), got {optimizer!r}")
    for name, function in ("loss", loss), ("callback", callback):
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, got {function!r}")
    if dtype not in ("float64", "float32", np.float64, np.float32, float):
        raise ValueError(f'dtype must be "float64" or "float32", got {dtype!r}')


def _stopping(patience: int | Patience | None, target_loss: float | None) -> Stopping:
    if not isinstance(patience, Patience | None):
        patience = Patience(count("patience", patience))
    if target_loss is not None and (not isinstance(target_loss, numbers.Real) or math.isnan(target_loss)):
        raise ValueError(f"target_loss must be a number, got {target_loss!r}")
    return Stopping(patience, None if target_loss is None else float(target_loss))


def _check_weights(eager: Eager) -> None:
    """An optimiser may move the model's weights, and any others that the loss uses."""
    strays = set(eager.optimizer.params).difference(eager.objective.model.parameters())
    if not strays:
        return
    undo = eager.objective.snapshot().undo()  # this run of the model is not one of training's
    try:
        loss, _ = eager.evaluate(eager.data.training[0])
    finally:
        undo()
    if not strays.issubset(nodes([loss])):
        raise ValueError(
            "the optimiser holds weights that are not this model's: build it from model.parameters()"
        )


def _call_back(callback: Callable[[int, History], Any], run: Run, follow_model: bool) -> bool:
    """Show the callback the model as it stands, and take up whatever it changes. True means stop."""
    eager, before = run.eager, list(run.eager.optimizer.params)
    run.store()
    try:
        answer = callback(run.stopping.epochs, run.history)
    finally:
        run.state, eager.snapshot, eager.reached = state_of(eager.optimizer), None, None
    if follow_model and set(weights := eager.objective.model.parameters()) != set(eager.optimizer.params):
        eager.optimizer = Adam(weights)
        run.state = state_of(eager.optimizer)
    if list(map(id, eager.optimizer.params)) != list(map(id, before)):
        run.best = None  # those weights are no longer the ones being trained
    return answer is True or answer is np.True_

"""`fit`: train a model on a table."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import amount, count
from ..data import Dataset, prepare
from ..labels import Columns, columns_of, order_of, target_order
from ..layers.norms import LONE_ROW
from ..losses import Loss
from ..metrics import note_threshold
from ..modes import EagerBatch
from ..module import Module
from ..optimizers import Optimizer
from .history import History, Patience, Stopping
from .objective import Objective
from .progress import Progress
from .run import EpochCallback, TrainingRun
from .schedule import Schedule
from .trainee import Trainee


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
    callback: EpochCallback | None = None,
    every: int = 1,
    clip_norm: float | None = None,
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
      the optimiser, and return True to stop. With `every`, it runs only after each multiple of that.
    - `clip_norm`: scale each step's gradients down together, to a norm of at most this.
    - `progress`: None shows a bar in a terminal or notebook, once the run has taken a second.
    - `compile`: False walks the graph in Python, and reaches the same weights.
    - `dtype`: "float32" trades digits for speed in compiled code.

    After Ctrl-C or a `DivergenceError`, the model and the optimiser hold a completed, finite step.
    """
    objective = Objective(model, loss)
    _check(optimizer, callback, dtype)
    epochs, every = count("epochs", epochs, least=0), count("every", every)
    clip_norm = None if clip_norm is None else amount("clip_norm", clip_norm)
    stopping, rng = _stopping(patience, target_loss), _generator(seed)
    columns, targets = _columns(model, X), target_order(y, model._targets)
    data = prepare(X, y, validation, sample_weight, dtype, columns, targets, rng)
    batch = data.size if batch_size is None else min(data.size, count("batch_size", batch_size))
    objective.targets = data.training.y
    trainee = Trainee(objective, optimizer, clip_norm)
    if trainee.held.norms and (data.size - 1) % batch == 0:
        _check_lone_row(objective, data, batch)
    schedule = Schedule(data, batch, epochs, rng() if shuffle and batch < data.size else None)
    run = TrainingRun(trainee, schedule, stopping, compile)
    is_signed = data.training.y.min() < 0

    def note() -> None:
        """Tell the model what its inputs are called, and what its outputs mean."""
        note_threshold(model, objective.loss, is_signed)
        if columns:  # names that it had before may no longer fit
            vars(model)["_columns"] = columns if len(columns) == data.training.X.shape[1] else None
        if targets:
            vars(model)["_targets"] = targets

    _train(run, epochs, callback, every, note, Progress(progress, epochs))
    return run.history


def _train(
    run: TrainingRun,
    epochs: int,
    callback: EpochCallback | None,
    every: int,
    note: Callable[[], None],
    bar: Progress,
) -> None:
    """Go from one callback to the next. However that ends, leave a completed step in the model."""
    initial, per_epoch = run.state, run.schedule.per_epoch
    between = max(1, epochs) if callback is None else every
    try:
        for first in range(0, epochs, between):
            run.choose_engine()
            end = min(first + between, epochs) * per_epoch
            while run.done < end and not run.stopping.stopped:
                run.advance(end)
                bar.show(run.done / per_epoch, run.history)
            if callback is not None and run.stopping.epochs == first + between:
                note()
                if run.call_back(callback):
                    break
            if run.stopping.stopped:
                break
        if run.best:
            run.go_back(run.best())
    except ValueError:
        if not run.stopping.epochs:  # a bad row shows in the first epoch, and leaves no trace
            run.go_back(initial)
        raise
    finally:
        run.store()
        if run.state is not initial:
            note()
        bar.close()


def _generator(seed: Any) -> Callable[[], np.random.Generator]:
    """Making a generator takes as long as a small step, so without a seed it waits until it is wanted."""
    if seed is None:
        return np.random.default_rng
    rng = np.random.default_rng(seed)
    return lambda: rng


def _columns(model: Module, X: Any) -> Columns:
    """The names of the model's inputs. It keeps those that it has, unless they were only numbers."""
    names, known = columns_of(X), model._columns
    return names if names and order_of(names, known, "X must match") is None else known


def _check_lone_row(objective: Objective, data: Dataset, batch: int) -> None:
    """A BatchNorm can train on one image, but not on one flat row."""
    undo = objective.version.snapshot.undo()  # this run of the model is not one of training's
    try:
        next(objective.over(data.training, [data.first], EagerBatch(1, 1)))
    except ValueError as error:
        if LONE_ROW not in str(error):
            raise
        raise ValueError(
            f"{LONE_ROW}, which {data.size} training rows in batches of {batch} would leave. "
            "Choose another batch_size, or leave out a row"
        ) from None
    finally:
        undo()


def _check(optimizer: Any, callback: Any, dtype: Any) -> None:
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer must be an optimiser such as Adam(model.parameters()), got {optimizer!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")
    if dtype not in ("float64", "float32", np.float64, np.float32, float):
        raise ValueError(f'dtype must be "float64" or "float32", got {dtype!r}')


def _stopping(patience: int | Patience | None, target_loss: float | None) -> Stopping:
    if not isinstance(patience, Patience | None):
        patience = Patience(count("patience", patience))
    if target_loss is not None and (not isinstance(target_loss, numbers.Real) or math.isnan(target_loss)):
        raise ValueError(f"target_loss must be a number, got {target_loss!r}")
    return Stopping(patience, None if target_loss is None else float(target_loss))

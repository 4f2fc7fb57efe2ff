"""`Module.predict`: a model's outputs for many rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd import TraceError, Value
from autograd.arrays.array import value_array
from autograd.compiler import Capture, ForRows, Paths, Snapshot, capture, or_eagerly
from autograd.engine.graph import as_value, number
from autograd.engine.value import Scalar
from autograd.tracing import line_of, needs_graph, own_context, setting
from autograd.tracing.cuts import cut_listener, for_the_graph
from autograd.tracing.keys import plain_numbers
from autograd.transforms.structure import as_array, flatten_results, pack

from . import modes
from .data import table
from .rows import as_row

if TYPE_CHECKING:
    from .module import Module


def paths_of(model: Module) -> Paths:
    """What has been compiled for a model. The model holds it, so that both go together."""
    paths: Paths = vars(model).get("_paths") or vars(model).setdefault("_paths", Paths())
    return paths


@contextmanager
def traced_or_eager(first_row: Callable[[], Any], snapshot: Snapshot) -> Iterator[None]:
    """Turn an error of tracing into a `TraceError`, unless running the first row eagerly fails too."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        undo = snapshot.undo()
        try:
            first_row()
        except Exception as eager_error:
            raise eager_error from eager_error.__cause__
        finally:
            undo()
        raise TraceError(f"{line_of(error)} fails when traced: {error}") from error


def predict(model: Module, X: Any) -> np.ndarray:
    """The outputs as an array of floats, or of Values if their graph is wanted."""
    if _holds_values(X):  # as a plain array, so that its numbers become Values too
        rows = np.asarray(as_array(X))
        rows, find = rows.reshape(len(rows), -1) if rows.ndim < 2 else rows, _as_graph
    else:
        rows, find = table("X", X, columns=model._columns), _outputs
    try:
        outputs = find(model, rows)
    except (IndexError, ValueError) as error:
        if len(rows) > 1 and np.ndim(X) == 1:
            error.args = (
                f"predict takes rows, and read these {len(rows)} numbers as one column: {error}. "
                "For one row x, use predict([x])",
            )
        raise
    return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs


class _Predictor(NamedTuple):
    """A model as machine code."""

    code: ForRows
    shape: tuple[int, ...]  # of a row's outputs
    draws: bool  # whether it has Noise, and so reads each row's position and the step


def _outputs(model: Module, X: np.ndarray) -> np.ndarray:
    if not (count := len(X)):
        return _eagerly(model, np.ones((1, *X.shape[1:])), [0], _next_call(model))[:0]
    if needs_graph.get():
        return _as_graph(model, X)
    if listen := cut_listener.get():
        listen("predict")
    predictor = None
    with or_eagerly():
        make = partial(_compiled, model, X)
        predictor = paths_of(model).single([model], X.shape[1:], make, count, patient=count == 1)
    if predictor:
        outputs, draws = _run(model, X, predictor), predictor.draws
    else:
        outputs, draws = _eagerly(model, X, range(count), batch := _next_call(model)), batch.sites > 0
    if draws:
        vars(model)["_predictions"] = model._predictions + 1
    return outputs


def _next_call(model: Module) -> modes.Batch:
    """Noise takes each call for a step. These count down, so that none is a step of training."""
    return modes.Batch(-model._predictions, training=False)


def _run(model: Module, X: np.ndarray, predictor: _Predictor) -> np.ndarray:
    count, arrays = len(X), [X.reshape(len(X), -1)]
    if predictor.draws:
        arrays.append(np.column_stack([np.arange(count), np.full(count, _next_call(model).step)]))
    (numbers,), failed, _ = predictor.code.run(arrays, count, ())
    outputs = numbers.reshape(count, *predictor.shape)
    if len(failed):
        outputs[failed] = _eagerly(model, X, failed.tolist(), _next_call(model))
    return outputs


def _compiled(model: Module, X: np.ndarray, snapshot: Snapshot) -> tuple[Capture, _Predictor]:
    seen = []

    def forward(inputs: list[Value], _: object) -> list[Scalar]:
        *x, position, step = inputs
        with setting(modes.current, batch := modes.Batch(step, position, training=False)):
            results, shape = _results(model(value_array(x, X.shape[1:])))
        seen.append((shape, batch.sites > 0))
        return results

    model._prepare()
    with traced_or_eager(lambda: _eagerly(model, X, [0], _next_call(model)), snapshot):
        row = X[0].astype(float).ravel().tolist()
        captured = capture(forward, [*row, 0.0, 0.0], may_branch=False, snapshot=snapshot)
        shape, draws = seen[0]
        return captured, _Predictor(ForRows(captured, [len(row), 2] if draws else [len(row)]), shape, draws)


def _results(output: Any) -> tuple[list[Scalar], tuple[int, ...]]:
    """One row's outputs and their shape: an array keeps its own, and anything else is flat."""
    results, _ = flatten_results(output)
    return results, output.shape if isinstance(output, np.ndarray) and output.ndim else (len(results),)


def _holds_values(X: Any) -> bool:
    if isinstance(X, (list, tuple)):
        return any(map(_holds_values, X))
    if isinstance(X, np.ndarray) and X.dtype == object:
        return any(isinstance(x, Value) for x in X.flat)
    return isinstance(X, Value)


def _as_graph(model: Module, X: np.ndarray) -> np.ndarray:
    call = partial(_eagerly, model, X, range(len(X)), modes.Batch(training=False), as_value)
    outputs: np.ndarray = for_the_graph([X], call)
    return outputs


@own_context
def _eagerly(
    model: Module, X: np.ndarray, rows: Sequence[int], batch: modes.Batch, read: Callable[[Any], Any] = number
) -> np.ndarray:
    outputs: list[Any] = []
    model._prepare()
    with plain_numbers(), setting(needs_graph, True), setting(modes.current, batch):
        for row in rows:
            batch.begin(row)
            results, shape = _results(model(as_row(X[row])))
            outputs += map(read, results)
    return pack(outputs, (len(rows), *shape))

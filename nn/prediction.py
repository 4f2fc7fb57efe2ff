"""`Module.predict`: a model's outputs for many rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import Capture, ForRows, Paths, Snapshot, capture, or_eagerly
from autograd.engine.graph import as_value, constant, number
from autograd.engine.value import Scalar
from autograd.tracing import line_of, needs_graph, setting
from autograd.tracing.cuts import cut_listener
from autograd.tracing.keys import plain_numbers
from autograd.transforms.structure import as_array, flatten_results, pack

from . import modes
from .data import table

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
    try:
        outputs = _outputs(model, X)
    except ValueError as error:
        if getattr(X, "ndim", None) == 1 or (isinstance(X, (list, tuple)) and not any(map(np.iterable, X))):
            error.add_note("A flat sequence is read as one column. For one row x, use predict([x])")
        raise
    return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs


def _outputs(model: Module, X: Any) -> np.ndarray:
    if _holds_values(X):
        X = as_array(X)
        return _eagerly(model, X.reshape(len(X), -1) if X.ndim < 2 else X, keep_graph=True)
    if not len(X := table("X", X, columns=model._columns)):
        return _eagerly(model, np.ones((1, *X.shape[1:])))[:0]
    if needs_graph.get():
        return _eagerly(model, X, keep_graph=True)
    if listen := cut_listener.get():
        listen("predict")
    code = None
    with or_eagerly():
        make = partial(_compiled, model, X)
        code, output_shape = paths_of(model).single([model], X.shape[1:], make, len(X), patient=len(X) == 1)
    if not code:
        return _eagerly(model, X)
    (numbers,), failed, _ = code.run([X.reshape(len(X), -1)], len(X), ())
    outputs: np.ndarray = numbers.reshape(len(X), *output_shape)
    if len(failed):
        outputs[failed] = _eagerly(model, X[failed])
    return outputs


def _compiled(model: Module, X: np.ndarray, snapshot: Snapshot) -> tuple[Capture, Any]:
    shapes = []

    def forward(x: list[Value], _: object) -> list[Scalar]:
        with setting(modes.current, None):
            results, shape = _results(model(in_shape(x, X.shape[1:])))
        shapes.append(shape)
        return results

    model._prepare()
    with traced_or_eager(lambda: _eagerly(model, X[:1]), snapshot):
        row = X[0].astype(float).ravel().tolist()
        captured = capture(forward, row, may_branch=False, snapshot=snapshot)
        return captured, (ForRows(captured, [len(row)]), shapes[-1])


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


def in_shape(xs: list[Value], shape: tuple[int, ...]) -> Any:
    """A row as a module gets it: a list if it is flat, and otherwise an array."""
    return xs if len(shape) == 1 else pack(xs, shape)


def as_inputs(row: np.ndarray) -> Any:
    """A row as Values. They are not leaves, so a module that keeps one has not gained a weight."""
    xs = [x if isinstance(x, Value) else constant(float(x)) for x in row.ravel().tolist()]
    return in_shape(xs, row.shape)


def _eagerly(model: Module, X: np.ndarray, keep_graph: bool = False) -> np.ndarray:
    outputs: list[Any] = []
    model._prepare()
    with plain_numbers(), setting(needs_graph, True), setting(modes.current, None):
        for row in X:
            results, shape = _results(model(as_inputs(row)))
            outputs += map(as_value if keep_graph else number, results)
    return pack(outputs, (len(X), *shape))

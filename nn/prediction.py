"""`Module.predict`: a model's outputs for many rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import map_rows
from autograd.engine.graph import as_value, constant, number
from autograd.engine.tracing import line_of, needs_graph, setting
from autograd.transforms.structure import as_array, flatten_results, pack

from .data import table
from .module import Module


def warn_eager(error: TraceError, stacklevel: int) -> None:
    """Tell the user why their model is slow, and what would make it fast."""
    warnings.warn(f"running eagerly, which is far slower: {error}", RuntimeWarning, stacklevel + 1)


@contextmanager
def traced_or_eager(first_row: Callable[[], Any]) -> Iterator[None]:
    """Turn an error of tracing into a `TraceError`, unless running the first row eagerly fails too."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        try:
            first_row()
        except Exception as eager_error:
            raise eager_error from eager_error.__cause__
        raise TraceError(f"{line_of(error)} fails when traced: {error}") from error


def predict(model: Module, X: Any) -> np.ndarray:
    """The outputs as an array of floats, or of Values if their graph is wanted."""
    try:
        outputs = _outputs(model, X)
    except ValueError as error:
        if getattr(X, "ndim", None) == 1 or (isinstance(X, (list, tuple)) and not any(map(np.iterable, X))):
            error.add_note("A flat sequence is read as one column. For one row x, use predict([x])")
        raise
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def _outputs(model: Module, X: Any) -> np.ndarray:
    if _holds_values(X):
        X = as_array(X)
        outputs = _eagerly(model, X.reshape(len(X), -1), keep_graph=True)
    elif not len(X := table("X", X)):
        outputs = _eagerly(model, np.ones((1, X.shape[1])))[:0]
    elif needs_graph.get() or len(X) == 1:  # tracing one row would take longer than computing it
        outputs = _eagerly(model, X, keep_graph=needs_graph.get())
    else:
        try:
            with traced_or_eager(lambda: _eagerly(model, X[:1])):
                outputs, failed = map_rows(model, X)
        except TraceError as error:
            warn_eager(error, stacklevel=4)
            outputs, failed = _eagerly(model, X), np.arange(0)
        if len(failed):
            outputs[failed] = _eagerly(model, X[failed])
    return outputs


def _holds_values(X: Any) -> bool:
    if isinstance(X, (list, tuple)):
        return any(map(_holds_values, X))
    if isinstance(X, np.ndarray) and X.dtype == object:
        return any(isinstance(x, Value) for x in X.flat)
    return isinstance(X, Value)


def as_inputs(row: np.ndarray) -> list[Value]:
    """A row as Values. They are not leaves, so a module that keeps one has not gained a weight."""
    return [x if isinstance(x, Value) else constant(float(x)) for x in row.tolist()]


def _eagerly(model: Module, X: np.ndarray, keep_graph: bool = False) -> np.ndarray:
    outputs: list[Any] = []
    with setting(needs_graph, True):
        for row in X:
            results, _ = flatten_results(model(as_inputs(row)))
            outputs += map(as_value if keep_graph else number, results)
    return pack(outputs, (len(X), -1))

"""Functions of one row that have a single path. They are traced afresh for each use, so never stale."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..tracing import TraceError
from ..value import Value
from .capture import capture
from .kernels import RowsKernel
from .paths import Path
from .program import Lowering, Program
from .sums import gather_dots

RowFunction = Callable[[list[Value]], Any]

CACHED_PROGRAMS = 16


def single_path(
    function: RowFunction, row: list[float], weights: Sequence[Value] = (), known: Program | None = None
) -> tuple[Lowering, Path]:
    """Trace a function that must not branch, or raise `TraceError`. The weights are its first uniforms.

    Unless it gives the `known` program, a second trace checks that it keeps no state between calls.
    """

    def trace() -> tuple[Lowering, Path]:
        captured = capture(lambda inputs, _: function(inputs), row, may_branch=False)
        captured.shared = list(weights)
        gather_dots(captured)
        lowering = Lowering(captured)
        return lowering, Path(lowering, exact=False)

    lowering, path = trace()
    if path.program != known:
        again = trace()[1]
        if again.program != path.program or not np.array_equal(again.numbers, path.numbers, equal_nan=True):
            raise TraceError(
                "two calls on the same row compute different things, which cannot be compiled. "
                "Pass whatever changes from call to call in as data"
            )
    return lowering, path


@functools.lru_cache(CACHED_PROGRAMS)
def _kernel(program: Program, guards: int) -> RowsKernel:
    return RowsKernel(program, [program.inputs], [len(program.outputs) - 1], guards)


def map_rows(function: RowFunction, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The function's results for each row of X, and the rows for which only eager code can give them."""
    _, path = single_path(function, X[0].astype(float).tolist())
    (results,), failed, _ = _kernel(path.program, path.guards)([X], len(X), path.numbers)
    return results, failed

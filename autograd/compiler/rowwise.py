"""Functions of one row that have a single path. They are traced afresh for each use, so never stale."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..graph import is_older
from ..tracing import TraceError
from ..value import Value
from .capture import Capture, capture
from .kernels import RowsKernel
from .paths import Path
from .program import Lowering
from .sums import gather_dots

T = TypeVar("T")
RowFunction = Callable[[list[Value]], Any]

_REMEMBERED = 32
recent: dict[Hashable, Any] = {}  # the oldest first


def remembered(key: Hashable, build: Callable[[], T]) -> T:
    """What `build` gave for this key, if that was lately. Unlike `lru_cache`, it keeps no graph alive."""
    found: T = recent.pop(key, None) or build()
    recent[key] = found
    for stale in list(recent)[:-_REMEMBERED]:
        recent.pop(stale, None)
    return found


class _Numbering(dict[Any, Any]):
    """Numbers each Value as it first appears. A constant stands for itself."""

    def __missing__(self, x: Any) -> Any:
        return x.hex() if type(x) is float else self.setdefault(x, len(self))


def _outline(captured: Capture, weights: Sequence[Value]) -> tuple[Hashable, list[Value], list[Value]]:
    """The graph as plain data, equal for graphs that compile alike; the Values that it captures; its nodes.

    Making this takes a tenth as long as lowering does.
    """
    trace = captured.trace
    roots = [*captured.results, *trace.guards]
    young = [node for node in captured.graph(roots) if not is_older(node, trace.start)]
    computed = dict.fromkeys([*captured.inputs, *young])
    numbering = _Numbering(zip([*computed, *weights], itertools.count()))
    lists: dict[int, Hashable] = {}  # a layer's dots share one list of inputs

    def side(x: Any) -> Any:
        if type(x) is not list:
            return numbering[x]
        return lists.get(id(x)) or lists.setdefault(id(x), tuple(map(numbering.__getitem__, x)))

    steps = tuple(
        [(node._op, side(node._a), side(node._b)) for node in list(computed)[len(captured.inputs) :]]
    )
    ends, leaves = side(roots), list(numbering)[len(computed) :]
    older = tuple(k for k, x in enumerate(leaves[len(weights) :]) if type(x) is Value)
    return (len(captured.inputs), len(weights), len(captured.results), steps, ends, older), leaves, young


class SinglePath:
    """A trace of a function that must not branch. `weights` come first among its captured `leaves`.

    Unless it has the `known` outline, a second trace checks that the function keeps no state.
    """

    def __init__(
        self, function: RowFunction, row: list[float], weights: Sequence[Value] = (), known: Hashable = None
    ) -> None:
        self.captured = capture(lambda inputs, _: function(inputs), row, may_branch=False)
        self.outline, self.leaves, self.graph = _outline(self.captured, weights)
        if self.outline != known:
            outline, leaves, _ = _outline(self.captured.again(), weights)
            first, second = (
                np.array([x._data for x in own[len(weights) :]]) for own in (self.leaves, leaves)
            )
            if outline != self.outline or first.tobytes() != second.tobytes():
                raise TraceError(
                    "two calls on the same row compute different things, which cannot be compiled. "
                    "Pass whatever changes from call to call in as data"
                )

    def lowering(self) -> Lowering:
        """Start a program whose first uniforms are the leaves."""
        self.captured.shared = self.leaves
        gather_dots(self.captured)
        return Lowering(self.captured)


def map_rows(function: RowFunction, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The function's results for each row of X, and the rows for which only eager code can give them."""
    traced = SinglePath(function, X[0].astype(float).tolist())

    def build() -> tuple[RowsKernel, list[float]]:
        path = Path(traced.lowering(), exact=False)
        kernel = RowsKernel(path.program, [X.shape[1]], [len(traced.captured.results)], path.guards)
        return kernel, path.numbers[len(traced.leaves) :]

    kernel, constants = remembered(("rows", traced.outline), build)
    (results,), failed, _ = kernel([X], len(X), [x._data for x in traced.leaves] + constants)
    return results, failed

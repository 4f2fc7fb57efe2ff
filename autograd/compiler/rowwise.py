"""Functions of one row that have a single path. They are traced afresh for each use, so never stale."""

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..engine.graph import is_older
from ..engine.tracing import TraceError
from ..engine.value import Value
from .build import Path
from .ir.program import Lowering
from .runtime.kernels import RowsKernel
from .trace.capture import Capture, capture
from .trace.sums import with_dots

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


class Outline(NamedTuple):
    """A graph as plain data: equal for graphs that compile alike, and far quicker to make than a Program."""

    inputs: int
    weights: int
    results: int
    steps: tuple[Any, ...]  # each node's operation and operands
    ends: Any  # the results, and then the guards
    inner: tuple[int, ...]  # which captured Values are not leaves


def _outline(captured: Capture, graph: list[Value], weights: Sequence[Value]) -> tuple[Outline, list[Value]]:
    """The outline of a capture's own nodes, and the other Values that those use, the weights first."""
    numbering = _Numbering(zip([*captured.inputs, *graph, *weights], itertools.count()))
    lists: dict[int, Hashable] = {}  # a layer's dots share one list of inputs

    def numbered(x: Any) -> Any:
        if type(x) is not list:
            return numbering[x]
        return lists.get(id(x)) or lists.setdefault(id(x), tuple(map(numbering.__getitem__, x)))

    steps = tuple([(node._op, numbered(node._a), numbered(node._b)) for node in graph])
    ends = numbered([*captured.results, *captured.guards])
    leaves = list(numbering)[len(captured.inputs) + len(graph) :]
    inner = tuple([k for k, x in enumerate(leaves[len(weights) :]) if x.op])
    return Outline(len(captured.inputs), len(weights), len(captured.results), steps, ends, inner), leaves


def _own_nodes(captured: Capture) -> list[Value]:
    inputs, trace = set(captured.inputs), captured.trace
    graph = captured.graph([*captured.results, *captured.guards])
    return [node for node in graph if not is_older(node, trace.start) and node not in inputs]


def _alike(a: Value, b: Value) -> bool:
    """Whether two runs captured one Value, or each made a leaf of the same number."""
    return a is b or (not a.op and not b.op and a._number.hex() == b._number.hex())


class SinglePath:
    """A trace of a function that must not branch. `weights` come first among the `leaves` that it captures.

    Unless it has the `known` outline, a second trace checks that the function keeps no state.
    """

    def __init__(
        self, function: RowFunction, row: list[float], weights: Sequence[Value] = (), known: Hashable = None
    ) -> None:
        self.captured = capture(lambda inputs, _: function(inputs), row, may_branch=False)
        self.graph = _own_nodes(self.captured)
        self.outline, self.leaves = _outline(self.captured, self.graph, weights)
        if self.outline != known:
            again = self.captured.again()
            outline, leaves = _outline(again, _own_nodes(again), weights)
            others = self.leaves[len(weights) :], leaves[len(weights) :]
            if outline != self.outline or not (all(map(operator.is_, *others)) or all(map(_alike, *others))):
                raise TraceError(
                    "two calls on the same row compute different things, which cannot be compiled. "
                    "Pass whatever changes from call to call in as data"
                )

    def lowering(self) -> Lowering:
        """Start a program whose first uniforms are the leaves."""
        return Lowering(with_dots(replace(self.captured, shared=self.leaves)))


def map_rows(function: RowFunction, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The function's results for each row of X, and the rows for which only eager code can give them."""
    traced = SinglePath(function, X[0].astype(float).tolist())

    def build() -> tuple[RowsKernel, list[float]]:
        path = Path(traced.lowering(), exact=False)
        kernel = RowsKernel(path.program, [X.shape[1]], [len(traced.captured.results)], path.guards)
        return kernel, path.numbers[len(traced.leaves) :]

    kernel, constants = remembered(("rows", traced.outline), build)
    (results,), failed, _ = kernel([X], len(X), [x._number for x in traced.leaves] + constants)
    return results, failed

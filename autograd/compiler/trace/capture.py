"""Stage 1: run a function once on Values, and keep its graph and what that run relied on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import constant, nodes
from ...engine.tracing import Trace, TraceError
from ...engine.value import Scalar, Value, apply
from ...transforms.structure import Tree, flatten_results
from .randomness import Generators


@dataclass
class Capture:
    """The graph of one run."""

    trace: Trace
    inputs: list[Value]  # these differ from row to row
    shared: list[Value]  # these leaves stand for arguments that all rows share
    guards: list[Value]
    results: list[Scalar]
    shape: Tree  # of the results
    again: Callable[[], "Capture"]  # repeats the run

    def graph(self, roots: Iterable[Scalar]) -> list[Value]:
        """The inner nodes behind `roots`, operands first."""
        found = nodes(roots, since=self.trace.start, leaves=False)
        self.trace.check_size(len(found))
        return found

    def checks(self, graph: list[Value]) -> list[Value]:
        """Conditions that fail where a user's own operation gave NaN, which is how it reports an error."""
        return [apply(ops.equal, node, node) for node in graph if type(node._op) is CustomOp]


def capture(
    function: Callable[[list[Value], list[Value]], Any],
    row: Sequence[float],
    shared: Sequence[float] = (),
    *,
    may_branch: bool,
) -> Capture:
    """Trace `function(row, shared)`, which gets the numbers as lists of Values."""

    run = partial(_run, function, row, shared, may_branch)
    generators = Generators([function])
    captured = run()
    if line := generators.find_draw(run):
        raise TraceError(
            f"{line} draws random numbers, which cannot be compiled. "
            "Draw them outside, and pass them in as data"
        )
    return captured


def _run(
    function: Callable[..., Any], row: Sequence[float], shared: Sequence[float], may_branch: bool
) -> Capture:
    trace = Trace(may_branch)
    inputs, leaves = list(map(constant, row)), list(map(Value, shared))
    with trace.watching():
        results, shape = flatten_results(function(list(inputs), list(leaves)))
    return Capture(
        trace,
        inputs,
        leaves,
        list(trace.guards),
        results,
        shape,
        partial(_run, function, row, shared, may_branch),
    )

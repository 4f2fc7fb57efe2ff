"""What a path needs whether it runs a call or rows: its results and guards, lowered and compiled."""

from collections.abc import Container, Sequence
from typing import Any

from ...arrays.traced.nodes import is_short, width
from ...engine import ops
from ...engine.graph import is_older
from ..ir.checks import faults, leading
from ..ir.instructions import Array, Given, Instruction, Literal, Product, needs, reachable
from ..ir.lowering import Lowering
from ..ir.program import Program
from ..ir.views import mapped
from ..runtime.kernel import Kernel
from ..trace.capture import Capture


class BuiltPath:
    """One way through a function's branches."""

    def __init__(self, captured: Capture, lowering: Lowering, results: list[list[Any]]) -> None:
        trace, self.shape = captured.trace, captured.shape
        roots = [*captured.guards, *captured.results, *trace.checks, *trace.loops]
        self.fetched = {Given(width(node)): fetch for node, fetch in trace.fetched}
        for given, (node, _) in zip(self.fetched, trace.fetched, strict=True):
            lowering.start_from([node], given)
        lowering.lower(roots, lambda x: is_older(x, trace.start), captured.guards)
        trace.check_size(lowering.size)
        guards = list(map(lowering.single, captured.guards))
        self.results = [lowering.flat(part) for part in results if part]
        checks = list(map(lowering.single, [*trace.checks, *lowering.checks]))
        wrong = faults(checks, self.results, lowering.may_make_nan, lowering.around)
        conditions = [*guards, *([mapped(ops.equal, wrong, Literal(0))] if wrong else [])]
        self.held, self.guards = leading(conditions), len(conditions)
        self.branches = len(guards)  # a failure beyond these is for eager code to explain
        self.deciding = set(reachable(guards, lambda x: () if type(x) is Product else needs(x)))
        self.captured = lowering.captured

    def _compile(
        self,
        given: list[Given],
        outputs: list[Instruction],
        exact: Container[Instruction],
        arrays: Sequence[Array] = (),
    ) -> None:
        self.kernel = Kernel(
            Program([*given, *self.fetched, *(x for x, _ in self.captured)], outputs, arrays, exact)
        )
        self.size, self.values = self.kernel.size, [x for _, own in self.captured for x in own]
        self.write_captured = self.kernel.writer([x for x, _ in self.captured])
        self.fetches = [
            (slice(start := self.kernel.starts[x], start + x.count), f) for x, f in self.fetched.items()
        ]
        del self.fetched, self.results, self.held, self.deciding, self.captured


class OutsideLoops:
    """The short instructions that run once, and some others."""

    def __init__(self, others: Container[Instruction]) -> None:
        self.others = others

    def __contains__(self, x: Any) -> bool:
        return (not x.axes and is_short(x.count)) or x in self.others

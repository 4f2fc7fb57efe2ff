"""Traces an optimiser's rule. `step` runs it on arrays, and compiled code on one weight at a time."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from autograd import TraceError, Value
from autograd.compiler import BOOKKEEPING, Capture, Paths, Snapshot, capture
from autograd.engine.graph import nodes, number
from autograd.tracing import is_library, line_of, quoted, refusal
from autograd.transforms.structure import flatten, pack

from ..optimizers import Optimizer

BOOKKEEPING[Optimizer] = {"_paths"}

_SAMPLE = [1.0, 0.125, 0.5, -0.75]  # a step, a rate, a weight and a gradient


class TracedRule(NamedTuple):
    """An optimiser's rule, of the step, the rate, a weight, its gradient and its memory by name."""

    captured: Capture  # the results are the next weight and the next memory
    names: list[str]
    formula: list[Any]  # equal for two rules that compute the same, so that one program serves both


def traced_rule(optimizer: Optimizer) -> TracedRule:
    """The rule as it is now, or a `TraceError` if it is not one formula for each weight alone."""
    paths = vars(optimizer).get("_paths") or vars(optimizer).setdefault("_paths", Paths())
    rule: TracedRule = paths.single([optimizer.rule], None, lambda snapshot: _trace(optimizer, snapshot))
    return rule


def _trace(optimizer: Optimizer, snapshot: Snapshot) -> tuple[Capture, TracedRule]:
    names: list[str] = []

    def update(inputs: list[Any], _: object = None) -> list[Any]:
        step, rate, weight, gradient, *before = inputs
        memory: dict[str, Any] = defaultdict(float, zip(names, before, strict=False))
        moved = optimizer.rule_at(rate, weight, gradient, memory, step)
        names[:] = memory
        return [moved, *memory.values()]

    def side_by_side(inputs: list[Value], _: object) -> list[Any]:
        step, rate, *pairs = inputs
        arrays = [pack(pairs[k : k + 2], (2,)) for k in range(0, len(pairs), 2)]
        return [x for result in update([step, rate, *arrays]) for x in (flatten(result)[0] * 2)[:2]]

    try:
        first = capture(update, _SAMPLE, may_branch=False, snapshot=snapshot)
        row = _SAMPLE + [0.0] * len(names)
        captured = capture(update, row, may_branch=False, snapshot=snapshot) if names else first
        if not is_library(getattr(optimizer.rule, "__module__", None)):
            doubled = [*row[:2], *(x for x in row[2:] for _ in range(2))]
            pair = capture(side_by_side, doubled, may_branch=False, snapshot=snapshot)
            if not (_agree(first, captured) and _agree(first, pair, 2) and _are_apart(pair)):
                raise refusal(
                    quoted(snapshot.found.start.line),
                    "is a rule that uses more than one weight's own numbers",
                    "Keep its memory in `state`, where each entry starts at 0, and count with `step`",
                )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise TraceError(f"{line_of(error)} fails when traced: {error}") from error
    return captured, TracedRule(captured, names, [*names, *captured.outline(by_identity=True)])


def _agree(one: Capture, other: Capture, copies: int = 1) -> bool:
    want, got = np.repeat(list(map(number, one.results)), copies), list(map(number, other.results))
    return len(want) == len(got) and np.allclose(got, want, rtol=1e-12, atol=0, equal_nan=True)


def _are_apart(pair: Capture) -> bool:
    """Whether nothing that either of two weights gets depends on the other's numbers, at any step."""
    return all(
        set(pair.inputs[3 - own :: 2]).isdisjoint(nodes(pair.results[own::2], since=pair.trace.start))
        for own in range(2)
    )

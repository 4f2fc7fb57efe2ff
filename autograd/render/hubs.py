"""Reads an operation on arrays as plain nodes: each result has all the operands, and a true slope for each.

The engine joins them through a hub, whose numbers are bookkeeping and must not be shown.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays.array_nodes import ITEM
from ..engine.graph import birth_of, number, op_of, operands_of, slopes_of
from ..engine.value import Scalar, Value
from ..tags import Tag

MOST_RESULTS, MOST_SLOPES = 400, 250_000  # each result costs a vector-Jacobian product


@dataclass
class Hubs:
    """What takes the place of a graph's hubs."""

    results: dict[Value, list[Value]] = field(default_factory=lambda: defaultdict(list))  # of each hub
    wiring: dict[int, tuple[list[Scalar], list[float]]] = field(default_factory=dict)  # by a result's id
    stale: list[Value] = field(default_factory=list)  # results whose operands have changed
    summed: list[Value] = field(default_factory=list)  # results whose Jacobian was too large to work out

    def tags(self) -> dict[Tag, list[Value]]:
        """A tag for each call, so that it draws as one box."""
        return {
            Tag("function", hub.op, start=birth_of(hub)): results for hub, results in self.results.items()
        }


def _sent(cotangents: dict[Value, float]) -> list[float]:
    """What backward sends to the operands when the results have these gradients."""
    gathered: Any = 0.0
    for result, cotangent in cotangents.items():
        gathered += cotangent * slopes_of(result)[0]
    return list(gathered.shares)


def unhub(graph: list[Value]) -> Hubs:
    """Wire the results of each hub in a graph to its operands."""
    hubs = Hubs()
    for node in graph:
        if op_of(node) is ITEM:
            hubs.results[node.inputs[0]].append(node)
    for hub, results in hubs.results.items():
        operands, position = operands_of(hub), slopes_of(results[0])[0]
        held = position.call.numbers  # type: ignore[attr-defined]
        hubs.stale += [] if np.array_equal(held, list(map(number, operands)), equal_nan=True) else results
        if len(results) == 1 or (
            len(results) <= MOST_RESULTS and len(results) * len(operands) <= MOST_SLOPES
        ):
            hubs.wiring |= {id(result): (operands, _sent({result: 1.0})) for result in results}
            continue
        # One result stands for them all, with slopes that send what they sent together.
        largest = max(results, key=lambda result: abs(result.grad))
        sent = _sent({result: result.grad / (largest.grad or 1.0) for result in results})
        hubs.wiring |= {id(result): ([0.0], [0.0]) for result in results}
        hubs.wiring[id(largest)] = operands, sent
        hubs.summed += results
    return hubs

"""The derivatives of several results as numbers, from the slopes that the graph recorded.

`backward` gives one result's derivatives for each sweep. For many results, one forward sweep is cheaper:
it carries each node's derivatives with respect to all the variables, its *tangent*.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from ..arrays.array_nodes import ITEM
from ..engine.graph import links_of, nodes, op_of, operands_of
from ..engine.value import Scalar, Value

# Derivatives by the position of the variable: a dict while they are few, and then an array of all.
Slopes: TypeAlias = dict[int, Any] | np.ndarray

ROOM = 2**22  # tangents that could hold more numbers than this in all are dropped after their last use


def derivatives(results: Sequence[Scalar], variables: list[Value], graph: list[Value]) -> list[Slopes]:
    """A row for each result. `graph` has the nodes behind the results, operands first."""
    # An operation on arrays has only a rule for the way back.
    if 2 * len(variables) > len(results) ** 2 or ITEM in map(op_of, graph):
        return _backward(results, variables, graph)
    rows = _forward(results, variables, graph)
    # The two directions agree only on finite numbers. NaN and infinity follow `backward`'s rules.
    if doubtful := _not_finite(rows):
        for k, row in zip(doubtful, _backward([results[k] for k in doubtful], variables, graph), strict=True):
            rows[k] = row
    return rows


def _not_finite(rows: list[Any]) -> list[int]:
    """The positions of the rows that may hold NaN or infinity."""
    arrays = [row for row in rows if type(row) is not dict]
    finite = iter(np.all(np.isfinite(arrays), axis=1) if arrays else ())
    return [
        k
        for k, row in enumerate(rows)
        if not (math.isfinite(sum(row.values())) if type(row) is dict else next(finite))
    ]


@contextmanager
def gradients_kept(graph: list[Value]) -> Iterator[None]:
    """A block after which these nodes have the `grad` that they had."""
    before = [node.grad for node in graph]
    try:
        yield
    finally:
        for node, grad in zip(graph, before, strict=True):
            node.grad = grad


def by_backward(result: Scalar, wanted: list[Value]) -> list[float]:
    """What `backward` leaves in some nodes, starting from 0."""
    for node in wanted:
        node.grad = 0.0
    if isinstance(result, Value):
        result.backward()
    return [node.grad for node in wanted]


def _backward(results: Sequence[Scalar], variables: list[Value], graph: list[Value]) -> list[Slopes]:
    with gradients_kept(graph):
        if len(results) == 1 or len(results) * len(variables) <= 4 * len(graph):
            return [np.array(by_backward(result, variables)) for result in results]
        positions, rows = {id(x): k for k, x in enumerate(variables)}, list[Slopes]()
        for result in results:  # with so many variables, visit only those that each one uses
            own = [x for x in nodes([result]) if id(x) in positions]
            rows.append(dict(zip([positions[id(x)] for x in own], by_backward(result, own), strict=True)))
        return rows


@np.errstate(all="ignore")
def _forward(results: Sequence[Scalar], variables: list[Value], graph: list[Value]) -> list[Slopes]:
    """The tangent of each result. Nodes that depend on no variable have none, and cost one look.

    A slope stands left of `*`, where even a flat side's is a plain 0 that cannot hide an infinity.
    """
    tangents: dict[int, Any] = {id(x): {k: 1.0} for k, x in enumerate(variables)}
    tangent_of: Any = tangents.get
    width, few = len(variables), 8 + len(variables) // 16
    spent = _last_uses(graph, results) if len(graph) * width > ROOM else None
    for node in filter(op_of, graph):
        a, da, b, db = links_of(node)
        if type(a) is list:
            terms = [
                (slope, tangents[x])
                for x, slope in zip(map(id, a + b), da + db, strict=True)
                if x in tangents
            ]
            if terms:
                tangents[id(node)] = _combined(terms, width, few)
        else:  # the same for one or two operands, spelt out since this is the whole cost
            first, second = tangent_of(id(a)), tangent_of(id(b))
            if first is None:
                first, da, second = second, db, None
            if type(first) is dict and type(second) is not np.ndarray:
                if da != 1.0 or second:
                    first = first.copy()
                    for k in first if da != 1.0 else ():
                        first[k] = da * first[k]
                    for k in second or ():
                        first[k] = first.get(k, 0.0) + db * second[k]
                tangents[id(node)] = first if len(first) <= few else _spread(first, np.zeros(width))
            elif second is not None:
                tangents[id(node)] = _combined([(da, first), (db, second)], width, few)
            elif first is not None:
                tangents[id(node)] = first if da == 1.0 else first * da
        for x in spent.pop(id(node), ()) if spent else ():
            tangents.pop(x, None)
    return [tangent_of(id(result), {}) for result in results]


def _combined(terms: list[tuple[float, Any]], width: int, few: int) -> Slopes:
    """The sum of each slope times its tangent."""
    entries: dict[int, float] = {}
    slopes, arrays = [], []
    for slope, tangent in terms:
        if type(tangent) is dict:
            for k in tangent:
                entries[k] = entries.get(k, 0.0) + slope * tangent[k]
        else:
            slopes.append(slope)
            arrays.append(tangent)
    if not arrays:
        return entries if len(entries) <= few else _spread(entries, np.zeros(width))
    if len(arrays) == 1:
        return _spread(entries, arrays[0] * slopes[0])
    return _spread(entries, np.einsum("i,ij", slopes, arrays))  # BLAS may skip a 0 that meets an infinity


def _spread(entries: dict[int, float], onto: np.ndarray) -> np.ndarray:
    """Add some entries into an array."""
    if len(entries) > 8:
        onto[list(entries)] += list(entries.values())
    else:
        for k in entries:
            onto[k] += entries[k]
    return onto


def _last_uses(graph: list[Value], results: Sequence[Scalar]) -> dict[int, list[int]]:
    """For each node, the operands that nothing needs after it, all by id."""
    last = {id(x): id(node) for node in graph for x in operands_of(node)}
    spent = defaultdict(list)
    for x in last.keys() - set(map(id, results)):
        spent[last[x]].append(x)
    return spent

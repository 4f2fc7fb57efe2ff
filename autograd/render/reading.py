"""Copies a graph onto a tape."""

import math
from collections import defaultdict
from itertools import repeat
from operator import attrgetter, is_

import numpy as np

from ..engine.floats import BLOCKED
from ..engine.graph import (
    birth_of,
    first_non_finite,
    grad_of,
    nodes,
    number,
    numbers,
    op_of,
    operands_of,
    own_label,
    slopes_of,
    writes,
)
from ..engine.reductions import total
from ..engine.value import Scalar, Value
from ..tags import Tag
from .hubs import unhub
from .stale import now_gives
from .tape import GraphTape

MOST_CHECKED = 1_000  # in a larger graph, only the nodes that use a leaf are computed again


def _calls(
    results: dict[Tag, list[int]], graph: list[Value], index: dict[int, int], op: list[str]
) -> dict[Tag, list[int]]:
    """The nodes of each tagged call, outer calls first. Calls inside a function are left out."""
    calls, taken = {}, set[int]()
    for tag in sorted(results, key=attrgetter("start")):
        if results[tag][0] not in taken:
            behind = nodes((graph[k] for k in results[tag]), since=tag.start, leaves=False)
            made = (index.get(id(node)) for node in behind if birth_of(node) > tag.start)
            calls[tag] = [k for k in made if k is not None and op[k]]  # neither a hub nor a plain number
            taken.update(() if tag.turns else calls[tag])
    return calls


def read(*roots: Value) -> GraphTape:
    """The graph behind the roots."""
    # Leaves that a transform made have no age, and would come last.
    graph = sorted(nodes(roots), key=lambda node: birth_of(node) < math.inf)
    if (hubs := unhub(graph)).results:
        graph = [node for node in graph if node not in hubs.results]
    counts, operands, slopes = [], list[Scalar](), list[float]()
    for node in graph:
        if not op_of(node):  # most nodes of a network are leaves
            counts.append(0)
            continue
        own, own_slopes = hubs.wiring.get(id(node)) or (operands_of(node), slopes_of(node))
        counts.append(len(own))
        operands += own
        slopes += own_slopes
    index = dict(zip(map(id, graph), range(len(graph)), strict=True))
    source = np.fromiter(map(index.get, map(id, operands), repeat(-1)), int)
    target = np.repeat(np.arange(len(graph)), counts)
    first_operand = np.concatenate(([0], np.cumsum(counts)))
    value, grad = np.array(numbers(graph), float), np.fromiter(map(grad_of, graph), float)
    finite = np.isfinite(value).all() and np.isfinite(grad).all()
    edges = source >= 0

    op, place = [node.op for node in graph], [node.place for node in graph]
    data = np.array([name == "identity" for name in op]) & (np.bincount(target[edges], None, len(op)) == 0)
    for k in np.flatnonzero(data).tolist():
        op[k] = ""
    results: dict[Tag, list[int]] = defaultdict(list)
    label = [str(own_label(node) or "") for node in graph]
    for k, mark in enumerate(place):
        if isinstance(mark, Tag) and mark.layer and data[k]:  # such as noise
            label[k] = label[k] or mark.title()
        while isinstance(mark, Tag):
            results[mark] += [k] if op[k] else []
            place[k], mark = None, mark.parent
    for mark, items in hubs.tags().items():
        results[mark] = [index[id(item)] for item in items]
        for k in results[mark]:
            op[k] = mark.name
    results = {mark: found for mark, found in results.items() if found}
    birth = np.fromiter(map(birth_of, graph), float)
    checked = np.unique(target[edges & ((np.array(counts)[source] == 0) | (len(graph) <= MOST_CHECKED))])
    checked = checked[birth[checked] < writes()]  # what was made after the last write still holds
    stale = {k: now for k in checked.tolist() if (now := now_gives(graph[k])) is not None}
    return GraphTape(
        op=op,
        label=label,
        place=place,
        role=[node.role for node in graph],
        birth=birth,
        value=value,
        data=data,
        grad=grad,
        arity=np.where(data, 0, counts),
        source=source[edges],
        target=target[edges],
        position=(np.arange(len(operands)) - first_operand[target])[edges],
        slope=np.array(slopes, float)[edges],
        blocked=np.fromiter(map(is_, slopes, repeat(BLOCKED)), bool)[edges],
        first_operand=first_operand,
        constant=np.array([x if type(x) is float else 0.0 for x in operands]),
        roots=np.unique([index[id(root)] for root in roots]),
        given={mark: [index.get(id(x), float(number(x))) for x in mark.given] for mark in results},
        stale=stale | {index[id(node)]: math.nan for node in hubs.stale},
        results=results,
        calls=_calls(results, graph, index, op),
        summed=np.isin(np.arange(len(graph)), [index[id(node)] for node in hubs.summed]),
        trouble=None if finite else index.get(id(first_non_finite(total(roots)))),
    )

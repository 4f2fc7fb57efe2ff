"""Finds the `dot` in `w0*x0 + w1*x1 + ...`, and the `total` in a long chain of additions."""

from collections import Counter
from collections.abc import Container
from itertools import chain
from typing import Any

from ...engine import ops
from ...engine.graph import op_of, operands_of, sides_of
from ...engine.value import Value, record

_LONG = 8  # products in one sum, which make it a dot
_SHARED = 4  # and so do this many sums with the same factors on one side


def regrouped(
    graph: list[Value], roots: list[Any], keep: Container[int]
) -> tuple[list[Value], dict[int, Value]]:
    """The graph with new nodes for its sums, and by id the new node that stands for each old one.

    Nodes whose id is in `keep` stay as they are.
    """
    sums = [x for x in graph if (op := op_of(x)) is ops.add or op is ops.total]
    if not sums:
        return graph, {}
    candidates = {id(x): op for x in graph if (op := op_of(x)) is ops.add or op is ops.mul}
    uses, listed = Counter(map(id, roots)), dict[int, set[int]]()
    operands = list(chain.from_iterable(map(sides_of, graph)))
    uses.update(filter(candidates.__contains__, map(id, operands)))
    for side in operands:
        if type(side) is list:
            if id(side) in listed:  # the neurons of a layer share one list of inputs
                uses.update(listed[id(side)])
                listed[id(side)] = set()
            else:
                uses.update(found := list(filter(candidates.__contains__, map(id, side))))
                listed[id(side)] = set(found)
    private = {key: op for key, op in candidates.items() if uses[key] == 1 and key not in keep}
    chains: dict[int, list[Any]] = {}  # the terms, in the order in which they are added
    partial_sums = set()
    for node in sums:
        if op_of(node) is ops.add and id(node) not in keep:
            a, b = sides_of(node)
            a, b = (a, b) if private.get(id(a)) is ops.add or private.get(id(b)) is not ops.add else (b, a)
            if private.get(id(a)) is ops.add:
                partial_sums.add(id(a))
                chains[id(node)] = chains.pop(id(a))
                chains[id(node)].append(b)
            else:
                chains[id(node)] = [a, b]
        elif op_of(node) is ops.total and id(node) not in keep:
            chains[id(node)] = operands_of(node)

    factors: dict[int, list[Any]] = {}
    keys: dict[int, list[tuple[int, ...]]] = {}
    for key, terms in chains.items():
        pairs = [sides_of(x) for x in terms if private.get(id(x)) is ops.mul]
        # A short sum that scales some terms by floats and others by Values is a formula, not a neuron.
        if len(pairs) >= _LONG or (len(pairs) > 1 and type(pairs[0][1]) is type(pairs[-1][1])):
            factors[key] = sides = list(zip(*pairs, strict=True))
            keys[key] = [tuple(map(id, side)) for side in sides if type(side[0]) is not float]
    sharing = Counter(chain.from_iterable(keys.values()))

    new: dict[int, Value] = {}
    made: dict[int, list[Value]] = {}
    for node in sums:
        if (terms := chains.get(key := id(node))) is None:  # type: ignore[assignment]
            continue
        sides, made[key] = factors.get(key, []), []
        if sides and (
            len(sides[0]) >= _LONG or max(map(sharing.__getitem__, keys[key]), default=0) >= _SHARED
        ):
            partial_sums.update(id(x) for x in terms if private.get(id(x)) is ops.mul)
            made[key].append(record(ops.dot, 0.0, list(sides[0]), [], list(sides[1]), []))
            terms = [*made[key], *(x for x in terms if id(x) not in partial_sums and not _is_zero(x))]
        elif op_of(node) is ops.total or (
            len(terms) == 2 and not _is_zero(terms[0]) and not _is_zero(terms[1])
        ):
            del made[key]
            continue
        if len(terms) == 2 and made[key]:
            made[key].append(record(ops.add, 0.0, terms[0], 1.0, terms[1], 1.0))
        elif len(terms) > 1:
            made[key].append(record(ops.total, 0.0, terms, [], [], []))
        new[key] = made[key][-1]
    return [x for node in graph if id(node) not in partial_sums for x in made.get(id(node), (node,))], new


def _is_zero(x: Any) -> bool:
    return type(x) is float and x == 0

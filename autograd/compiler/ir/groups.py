"""Sorts a graph's nodes into groups, each of which can be one instruction.

Nodes that apply one operation to nodes of the same groups form a group: a layer's `relu`s, say. So do
all dots that have the same number of dots behind them. No node of a group can depend on another.
"""

from collections.abc import Callable, Hashable
from itertools import repeat
from typing import Any

from ...arrays.traced.nodes import Contraction, Each, Join, Lookups, Reduction, Whole, item, width
from ...engine import ops
from ...engine.graph import op_of, operands_of, sides_of
from ...engine.value import Value
from ..trace.deferred import Enter, Leave, Lookup, RowOf

SHORT = 8  # fewer like operations than this are written out, rather than looped over
_FEW_PRODUCTS = 24
_MOST_WIDTH, _LONGEST = 128, 4096  # of the arrays in a group: for each of them, and at most


class Group:
    """Nodes that are computed together."""

    __slots__ = ("depth", "loops", "nodes", "op")

    def __init__(self, op: Any = None, depth: int = 0, loops: frozenset[Any] = frozenset()) -> None:
        self.op, self.loops = op, loops  # the loops that the nodes vary over
        self.depth = depth  # the most dots on a way here
        self.nodes: list[Value] = []

    def is_wide(self, summed_over_rows: bool) -> bool:
        """Whether a loop over the nodes is better than code for each."""
        nodes = self.nodes
        if isinstance(self.op, Whole):  # few and long ones are better apart, where they keep their strides
            if type(self.op) not in (Each, Reduction, Contraction, Lookups) or len(nodes) < SHORT:
                return False
            columns = zip(*map(operands_of, nodes), strict=True)
            widths = [
                width(own[0])
                for own in columns
                if type(self.op) in (Each, Reduction) or len(set(map(id, own))) > 1
            ]
            is_variable = getattr(self.op, "op", None) is ops.identity
            return not is_variable and max([self.op.count, *widths]) <= min(
                _MOST_WIDTH * len(nodes), _LONGEST
            )
        if self.op is ops.dot:
            return sum(len(sides_of(node)[0]) for node in nodes) >= (4 if summed_over_rows else _FEW_PRODUCTS)
        if self.op is ops.total:
            return len(nodes) >= SHORT or sum(len(sides_of(node)[0]) for node in nodes) >= 2 * SHORT
        if len(nodes) < SHORT:
            return type(self.op) is Lookup
        first = _identities(nodes[0])
        return any(_identities(node) != first for node in nodes)


def _identities(node: Value) -> list[Any]:
    return [x if type(x) is float else id(x) for x in operands_of(node)]


def grouped(
    graph: list[Value], known: dict[int, Group], replaced: dict[int, Value], tag: Callable[[Value], Hashable]
) -> list[Group]:
    """The groups, in an order that can run.

    `known` has the groups of the nodes that the graph starts from, by id, and gains the rest. Nodes with
    different tags stay apart. `replaced` has the nodes of the graph that stand for others.
    """
    groups: dict[Hashable, Group] = {}
    captured, constant = Group(), Group()
    originals = {id(new): old for old, new in replaced.items()}
    seen: dict[int, frozenset[Group]] = {}  # the neurons of a layer share one list of inputs

    def among(side: list[Any]) -> frozenset[Group]:
        if id(side) not in seen:
            seen[id(side)] = frozenset(map(known.get, map(id, side), repeat(captured)))
        return seen[id(side)]

    for node in graph:
        op, (a, b) = op_of(node), sides_of(node)
        sources: Any
        if op is item:
            known[id(node)] = known[id(a)]
            continue
        if op is ops.dot or op is ops.total or op is ops.argmax or type(op) is Join:
            sources = (among(a) | among(b)) - {captured}
        elif type(a) is list:
            sources = tuple([constant if type(x) is float else known.get(id(x), captured) for x in a])
        else:  # the same for one or two operands, without a loop
            sources = (
                constant if type(a) is float else known.get(id(a), captured),
                constant if type(b) is float else known.get(id(b), captured),
            )
        in_the_code = type(b) is float and (op is ops.power or (op is ops.mod and b == 1))
        key: Hashable = op, sources, b if in_the_code else op is ops.identity and tag(node)
        if type(op) is Lookup:
            key = op, sources, id(a[0])
        elif isinstance(op, Whole):
            in_the_code = type(op) is Each and op.op in (ops.power, ops.mod) and type(a[1]) is float
            key = op.kind(), sources, a[1] if in_the_code else None
        if (group := groups.get(key)) is None:
            depth = max([source.depth for source in sources], default=0) + (op is ops.dot)
            loops = frozenset().union(*[source.loops for source in sources])
            if isinstance(op, (Enter, RowOf, Leave)):
                loops = loops - {op.loop} if type(op) is Leave else loops | {*op.loop.around, op.loop}
            group = Group(op, depth, loops)
            groups[key] = group = groups.setdefault((depth, loops), group) if op is ops.dot else group
        group.nodes.append(node)
        known[id(node)] = known[originals.get(id(node), id(node))] = group
    return sorted(dict.fromkeys(groups.values()), key=lambda group: (group.depth, group.op is not ops.dot))

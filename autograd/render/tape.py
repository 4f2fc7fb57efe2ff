"""Copies a graph into lists and arrays, so that later training does not change its picture."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise, repeat
from operator import attrgetter, is_

import numpy as np

from ..engine.floats import BLOCKED
from ..engine.graph import first_non_finite, nodes, operands_of, own_label, slopes_of
from ..engine.place import Place
from ..engine.value import Value


@dataclass(frozen=True)
class Tape:
    """A graph as plain data. Nodes are numbered in the order made, so the root is the last."""

    # One entry for each node.
    op: list[str]
    label: list[str]  # the user's own; a weight without one goes by its place and role
    place: list[Place | None]
    role: list[str]
    value: np.ndarray
    grad: np.ndarray
    arity: np.ndarray  # operands, constants included
    # One entry for each edge, in order of target and then of position among its operands.
    source: np.ndarray
    target: np.ndarray
    position: np.ndarray
    slope: np.ndarray
    blocked: np.ndarray
    # The operands that are plain numbers: node i's begin at sum(arity[:i]).
    constant: np.ndarray
    trouble: int | None  # the first non-finite node

    def __len__(self) -> int:
        return len(self.op)

    @property
    def has_gradients(self) -> bool:
        """Whether backward has run. It leaves 1 in the root, while leaves may hold an older graph's."""
        return bool(self.grad[-1] != 0)

    @cached_property
    def inputs(self) -> list[tuple[int, ...]]:
        """For each node, the nodes that it uses."""
        sources = tuple(self.source.tolist())
        bounds = np.searchsorted(self.target, np.arange(len(self) + 1)).tolist()
        return [sources[start:stop] for start, stop in pairwise(bounds)]

    @cached_property
    def uses(self) -> list[int]:
        """For each node, how many edges leave it."""
        return list(np.bincount(self.source, minlength=len(self)).tolist())

    @cached_property
    def first_edge(self) -> dict[int, int]:
        """For each leaf, the edge of its first use."""
        edges = np.flatnonzero(self.arity[self.source] == 0)
        leaves, first = np.unique(self.source[edges], return_index=True)
        return dict(zip(leaves.tolist(), edges[first].tolist(), strict=True))

    @cached_property
    def inner(self) -> list[int]:
        """The nodes that an operation made."""
        return [node for node, op in enumerate(self.op) if op]

    @cached_property
    def flow(self) -> np.ndarray:
        """For each edge, what backward adds into its source: upstream gradient times local derivative."""
        with np.errstate(all="ignore"):
            return np.where(self.blocked, 0.0, self.grad[self.target] * self.slope)

    @cached_property
    def first_operand(self) -> np.ndarray:
        """For each node, where its operands begin in `constant`."""
        return np.concatenate(([0], np.cumsum(self.arity)))

    def name(self, node: int) -> str:
        """The node's label, as `Value.label` gives it."""
        place = self.place[node]
        return self.label[node] or (place.path(self.role[node]) if place else "")


def read(root: Value) -> Tape:
    """The graph behind root, as it is now."""
    graph = nodes([root])
    arity, operands = [], []
    for node in graph:
        own = operands_of(node)
        arity.append(len(own))
        operands += own
    slopes = list(chain.from_iterable(map(slopes_of, graph)))
    index = {id(node): i for i, node in enumerate(graph)}
    source = np.fromiter(map(index.get, map(id, operands), repeat(-1)), int)
    target = np.repeat(np.arange(len(graph)), arity)
    position = np.arange(len(operands)) - (np.cumsum(arity) - arity)[target]
    value, grad = (np.fromiter(map(attrgetter(name), graph), float) for name in ("data", "grad"))
    finite = np.isfinite(value).all() and np.isfinite(grad).all()
    edges = source >= 0
    return Tape(
        op=[node.op for node in graph],
        label=[str(own_label(node) or "") for node in graph],
        place=[None if node.op else node.place for node in graph],
        role=[node.role for node in graph],
        value=value,
        grad=grad,
        arity=np.array(arity),
        source=source[edges],
        target=target[edges],
        position=position[edges],
        slope=np.array(slopes, float)[edges],
        blocked=np.fromiter(map(is_, slopes, repeat(BLOCKED)), bool)[edges],
        constant=np.array([x if type(x) is float else 0.0 for x in operands]),
        trouble=None if finite else index.get(id(first_non_finite(root))),
    )


def replayed(tape: Tape) -> Tape:
    """The tape with the gradients of one fresh backward pass, whatever the Values hold."""
    grad = [0.0] * (len(tape) - 1) + [1.0]
    order = np.argsort(-tape.target, kind="stable")  # backward's order, so that the sums round alike
    order = order[~tape.blocked[order]]
    columns = (column[order].tolist() for column in (tape.source, tape.target, tape.slope))
    for source, target, slope in zip(*columns, strict=True):
        grad[source] += grad[target] * slope
    return replace(tape, grad=np.array(grad))

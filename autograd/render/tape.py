"""A graph as lists and arrays, so that later training does not change its picture."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..tags import Place, Tag


@dataclass(frozen=True)
class GraphTape:
    """A graph as plain data. Nodes are numbered in the order made, so the last is a root."""

    # One entry for each node.
    op: list[str]
    label: list[str]  # the user's own; a weight without one goes by its place and role
    place: list[Place | None]
    role: list[str]
    birth: np.ndarray
    value: np.ndarray
    data: np.ndarray  # whether it is a plain number that a loop or an array wrapped. It counts as a leaf
    grad: np.ndarray
    arity: np.ndarray  # operands, constants included
    # One entry for each edge, in order of target and then of position among its operands.
    source: np.ndarray
    target: np.ndarray
    position: np.ndarray
    slope: np.ndarray
    blocked: np.ndarray
    # The operands that are plain numbers: node i's begin at first_operand[i].
    first_operand: np.ndarray
    constant: np.ndarray
    roots: np.ndarray
    results: dict[Tag, list[int]]  # of each tagged call
    calls: dict[Tag, list[int]]  # all the nodes of each, outer calls first, but for those inside a function
    given: dict[Tag, list[int | float]]  # to each, as `operands` has them
    stale: dict[int, float]  # the nodes that their inputs no longer give, and what those give now
    summed: np.ndarray  # for each node, whether its slopes hold for this pass only: see hubs.py
    trouble: int | None  # the first non-finite node

    def __len__(self) -> int:
        return len(self.op)

    @property
    def has_gradients(self) -> bool:
        """Whether any node holds a gradient."""
        return bool(self.grad[~self.data].any())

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
        """For each edge, what it brings to its source: upstream gradient times local derivative."""
        with np.errstate(all="ignore"):
            return np.where(self.blocked, 0.0, self.grad[self.target] * self.slope)

    @cached_property
    def brought(self) -> np.ndarray:
        """For each node, the sum of what its edges bring."""
        return np.bincount(self.source, self.flow, len(self))

    @cached_property
    def differs(self) -> np.ndarray:
        """For each node but the roots, whether its gradient and what its edges bring read differently."""
        with np.errstate(all="ignore"):
            rounding = 1e-9 * np.bincount(self.source, np.abs(self.flow), len(self))
            gap = np.abs(self.grad - self.brought)
            differs = (gap > rounding) & ~self.data
            for node in np.flatnonzero(differs & (gap < 1e-3 * np.abs(self.grad))):  # as when typed by hand
                differs[node] = f"{self.grad[node]:.4g}" != f"{self.brought[node]:.4g}"
        differs[self.roots] = False
        return np.asarray(differs)

    @cached_property
    def live(self) -> np.ndarray:
        """For each edge, whether gradient passes along it, or would: a pass by hand may be half done."""
        if not self.has_gradients:
            return np.ones(len(self.source), bool)
        is_whole = self.grad[self.roots].all() and not self.differs.any()
        return np.asarray((self.flow != 0) | (False if is_whole else replayed(self).flow != 0))

    @cached_property
    def is_weight(self) -> np.ndarray:
        """For each node, whether a Module trains it."""
        return np.array([place is not None and place.kind != "buffers" for place in self.place])

    def made_by(self, *ops: str) -> np.ndarray:
        """For each node, whether one of these operations made it."""
        return np.fromiter(map(set(ops).__contains__, self.op), bool)

    @cached_property
    def partner(self) -> np.ndarray:
        """For each edge into a product, the operand that multiplies it, as a position in `constant`."""
        arity = self.arity[self.target]
        return np.asarray(self.first_operand[self.target] + (self.position + arity // 2) % arity)

    @cached_property
    def entries(self) -> dict[int, tuple[Tag, int]]:
        """For each result of a tagged function, the outermost such call, and which of its results it is."""
        found: dict[int, tuple[Tag, int]] = {}
        for tag in sorted((tag for tag in self.results if not tag.turns), key=lambda tag: -tag.start):
            entry = {birth: k for k, birth in enumerate(tag.births)}
            found |= {node: (tag, entry.get(self.birth[node], 0)) for node in self.results[tag]}
        return found

    def number(self, operand: int | float) -> float:
        """The number in a node, or a constant itself."""
        return float(self.value[operand] if isinstance(operand, int) else operand)

    def edges(self, node: int) -> range:
        """The edges into a node."""
        return range(*np.searchsorted(self.target, [node, node + 1]).tolist())

    def operands(self, node: int) -> list[int | float]:
        """A node's operands in order: an int is a node, and a float is a constant."""
        found = self.constant[self.first_operand[node] :][: self.arity[node]].tolist()
        for edge in self.edges(node):
            found[self.position[edge]] = int(self.source[edge])
        return list(found)

    def send_back(self, edges: np.ndarray, grad: np.ndarray) -> None:
        """Add along some edges into `grad`, in backward's order, so that the sums round alike."""
        edges = edges[np.argsort(-self.target[edges], kind="stable")]
        edges = edges[~self.blocked[edges]]
        sums = grad.data.cast("B").cast("d")  # as Python's floats, which are faster one by one
        columns = (column[edges].tolist() for column in (self.source, self.target, self.slope))
        for source, target, slope in zip(*columns, strict=True):
            sums[source] += sums[target] * slope

    def name(self, node: int) -> str:
        """The node's label, as `Value.label` gives it."""
        place = self.place[node]
        return self.label[node] or (place.path(self.role[node]) if place else "")


def replayed(tape: GraphTape) -> GraphTape:
    """The tape with the gradients of one fresh backward pass, whatever the Values hold."""
    grad = np.zeros(len(tape))
    grad[tape.roots] = 1.0
    tape.send_back(np.arange(len(tape.source)), grad)
    return replace(tape, grad=grad)

"""What a picture says: its boxes, arrows and caption, with no word on how they look."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..engine.place import Place
from .fold import numbered
from .groups import Folding, Key, Part
from .network import ACTIVATIONS, layer_of
from .notation import counted, formula, short, with_numbers
from .tape import Tape


@dataclass(frozen=True)
class Summary:
    """One number, or many."""

    count: int
    low: float
    high: float
    total: float
    size: float  # the mean absolute value

    @staticmethod
    def of(numbers: np.ndarray) -> "Summary":
        """Summarise an array that is not empty."""
        with np.errstate(all="ignore"):
            figures = numbers.min(), numbers.max(), numbers.sum(), np.abs(numbers).mean()
        return Summary(len(numbers), *map(float, figures))

    @property
    def span(self) -> str:
        """The number, or the range of them."""
        low, high = short(self.low, 3), short(self.high, 3)
        return short(self.low) if self.count == 1 else low if low == high else f"{low} … {high}"

    @property
    def typical(self) -> str:
        """The number, or their mean size."""
        return short(self.total) if self.count == 1 else short(self.size, 3)


@dataclass(frozen=True)
class Box:
    """A node, or many folded together. The numbers of a folded box are those of its outputs."""

    kind: str  # "parameter", "input", "inner" or "result"
    name: str
    operation: str
    detail: str
    layer: Place | None  # the frame that it stands in
    nodes: int
    last: int  # its youngest node, which backward reaches first
    value: Summary
    grad: Summary
    weight_grad: Summary | None
    trouble: bool


@dataclass(frozen=True)
class Arrow:
    """An edge, or all the edges from one box to another."""

    source: int
    target: int
    mark: str  # which operand it is, where that matters
    carried: bool  # into the next turn of a loop
    upstream: Summary
    slope: Summary
    flow: Summary


@dataclass(frozen=True)
class View:
    """A picture's content."""

    boxes: list[Box]
    arrows: list[Arrow]
    notes: list[str]
    has_gradients: bool


def _split(numbers: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct number, from the lowest number up."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []


def _name(tape: Tape, nodes: np.ndarray) -> str:
    first, last = tape.name(nodes[0]), tape.name(nodes[-1])
    return f"{first} … {last}" if first and last and first != last else first or last


def _contents(tape: Tape, key: Part | Place, nodes: np.ndarray, outputs: np.ndarray) -> tuple[str, str, str]:
    """The name, operation and detail of a box that holds different things."""
    if isinstance(key, Place):
        activations = sorted({tape.op[node] for node in outputs.tolist()} & ACTIVATIONS)
        if key.kind == "neuron":
            return key.name or "neuron", ", ".join(activations), ""
        weights = Counter(filter(None, (tape.place[node] for node in nodes.tolist())))
        neurons = [counted(len(weights), "neuron")] if next(iter(weights)).kind == "neuron" else []
        learning = {tape.place[node] for node in nodes[tape.grad[nodes] != 0].tolist()}
        if tape.has_gradients and neurons and (dead := len(weights.keys() - learning)):
            neurons[0] += f", {dead:,} dead"
        detail = "\n".join([*neurons, counted(weights.total(), "weight")])
        return key.path() or key.kind, ", ".join(activations), detail
    ops = Counter(tape.op[node] for node in nodes.tolist())
    if set(ops) == {""}:
        return key.title, "", counted(len(nodes), "value")
    if key.title and not key.listed:
        return "", key.title, ""
    names = [op for op in ops if op not in ("", "where")]
    return "", key.title or counted(len(nodes), "node"), ", ".join(names[:4] + ["…"] * (len(names) > 4))


def _notes(tape: Tape, folding: Folding, boxes: list[Box]) -> list[str]:
    notes = []
    if len(boxes) < len(tape):
        notes.append(f"{len(tape):,} nodes folded into {len(boxes):,}: {folding.note}")
    if (node := tape.trouble) is not None:
        what = " = ".join(filter(None, (tape.name(node), with_numbers(tape, node))))
        where = f" in {key.path()}" if isinstance(key := folding.keys[node], Place) and tape.op[node] else ""
        number = "gradient" if np.isfinite(tape.value[node]) else "value"
        notes.append(f"The first non-finite {number} comes from {what}{where}")
    return notes


def view(tape: Tape, folding: Folding) -> View:
    """The boxes and arrows of a tape under a folding."""
    keys, box_of = numbered(folding)
    members, root = _split(box_of), len(tape) - 1
    sources, targets = box_of[tape.source], box_of[tape.target]
    crossing = np.flatnonzero((sources != targets) | folding.loop)
    is_weight = np.array([place is not None for place in tape.place])
    is_output = np.zeros(len(tape), bool)
    is_output[tape.source[crossing]] = is_output[root] = True

    # An operation keeps an arrow for each operand, so that x * x has two. Other boxes take bundles.
    narrow = np.array([isinstance(key, int) and tape.op[key] not in ("dot", "total") for key in keys])
    single = np.bincount(box_of) == 1
    slots = np.where(narrow[targets] | (single[targets] & single[sources]), tape.position, 0)[crossing]
    codes = (targets[crossing] * (slots.max(initial=0) + 1) + slots) * len(keys) + sources[crossing]
    bundles = [crossing[each] for each in _split(codes)]

    def operand_names(node: int) -> dict[int, str]:
        edges = range(*np.searchsorted(tape.target, [node, node + 1]))
        own = (members[sources[edge]] for edge in edges)
        names = (tape.label[xs[0]] or tape.role[xs[0]] if len(xs) == 1 else "" for xs in own)
        return dict(zip(tape.position[edges].tolist(), names, strict=True))

    marks: dict[int, dict[int, str]] = {}

    def box(number: int, key: Key, nodes: np.ndarray) -> Box:
        weights, outputs = nodes[is_weight[nodes]], nodes[is_output[nodes]]
        if (made := outputs[tape.arity[outputs] > 0]).size:
            outputs = made
        if isinstance(key, int) or (isinstance(key, Part) and len(nodes) == 1):
            name, operation = _name(tape, nodes), ""
            detail = f"{len(nodes):,} times" if len(nodes) > 1 else ""
            if tape.op[nodes[-1]]:
                operation, marks[number] = formula(tape, nodes, operand_names(nodes[-1]))
        else:
            name, operation, detail = _contents(tape, key, nodes, outputs)
        kind = "parameter" if len(weights) else "input" if not made.size else "inner"
        in_layer = isinstance(key, Place) and layer_of(key) is not key
        return Box(
            kind="result" if nodes[-1] == root else kind,
            name=name,
            operation=operation,
            detail=detail,
            layer=layer_of(key) if isinstance(key, Place) and in_layer else None,
            nodes=len(nodes),
            last=int(nodes[-1]),
            value=Summary.of(tape.value[outputs]),
            grad=Summary.of(tape.grad[outputs]),
            weight_grad=Summary.of(tape.grad[weights]) if len(weights) and made.size else None,
            trouble=tape.trouble is not None and box_of[tape.trouble] == number,
        )

    def arrow(edges: np.ndarray) -> Arrow:
        source, target = int(sources[edges[0]]), int(targets[edges[0]])
        mark = marks.get(target, {}).get(int(tape.position[edges[0]]), "")
        carried = folding.loop and source >= target and bool(boxes[source].operation)
        numbers = tape.grad[tape.target[edges]], tape.slope[edges], tape.flow[edges]
        return Arrow(source, target, mark, carried, *map(Summary.of, numbers))

    boxes = [box(number, key, nodes) for number, (key, nodes) in enumerate(zip(keys, members, strict=True))]
    return View(boxes, list(map(arrow, bundles)), _notes(tape, folding, boxes), tape.has_gradients)

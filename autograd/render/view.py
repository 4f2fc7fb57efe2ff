"""What a picture says: its boxes, arrows and caption, with no word on how they look."""

from dataclasses import dataclass, replace

import numpy as np

from ..tags import Place
from .groups import Folding, Key, Part, RolledLoop, numbered, split
from .network import layer_of, plain_inputs, recurrent
from .notation import counted, short
from .tape import GraphTape
from .words import Words, caption, of_part, of_place, of_repeats, remarks_on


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
            low, high, total, size = numbers.min(), numbers.max(), numbers.sum(), np.abs(numbers).mean()
        return Summary(len(numbers), float(low), float(high), float(total), float(size))

    @property
    def span(self) -> str:
        """The number, or the range of them."""
        low, high = short(self.low, 3), short(self.high, 3)
        return short(self.low) if self.count == 1 else low if low == high else f"{low} … {high}"

    @property
    def typical(self) -> str:
        """The number, or their mean size."""
        return short(self.total) if self.count == 1 else short(self.size, 3)


@dataclass(frozen=True, eq=False)
class Box:
    """A node, or many folded together. The numbers of a folded box are those of its outputs."""

    kind: str  # "parameter", "input", "data", "inner" or "result"
    name: str
    operation: str
    detail: str
    value: Summary
    grad: Summary | None = None  # plain numbers have none
    weight_grad: Summary | None = None
    remarks: tuple[str, ...] = ()  # on where its numbers disagree with those around it
    layer: Place | None = None  # the frames that it stands in
    loop: Place | None = None
    nodes: int = 0
    last: int = -1  # its youngest node, which backward reaches first
    dead: bool = False  # its neurons never fire
    cut_off: bool = False  # it has no gradient, and none can get to it
    trouble: bool = False


@dataclass(frozen=True, eq=False)
class Arrow:
    """An edge, or all the edges from one box to another."""

    source: int
    target: int
    edges: np.ndarray
    mark: str = ""  # which operand it is, where that matters
    carried: bool = False  # into the next turn of a loop
    implied: bool = False  # its target says where it comes from, so it is not drawn
    cut_off: bool = False  # no gradient can pass along it
    slope: Summary | None = None
    flow: Summary | None = None


@dataclass(frozen=True, eq=False)
class View:
    """A picture's content."""

    boxes: list[Box]
    arrows: list[Arrow]
    notes: list[str]
    has_gradients: bool
    # For each node: its box, whether that shows its numbers, and its turn in a loop or else 0.
    box_of: np.ndarray
    is_output: np.ndarray
    turn: np.ndarray


def _frames(
    tape: GraphTape, loops: list[RolledLoop], box_of: np.ndarray
) -> tuple[dict[int, Place], np.ndarray, np.ndarray]:
    """The loop around each box, the turn of each node, and whether each edge leads into a later turn."""
    turn, loop_of = np.zeros(len(tape), int), np.full(len(tape), -1)
    carried = np.zeros(len(tape.source), bool)
    around: dict[int, Place] = {}
    frames: dict[tuple[Place | None, int], Place] = {}  # the repeats of a loop share one
    frame_of: list[Place] = []
    for number, loop in enumerate(loops):
        outer = frame_of[k] if (k := loop_of[loop.nodes[0]]) >= 0 else None
        boxes = np.unique(box_of[loop.nodes]).tolist()
        frame_of.append(frames.setdefault((outer, boxes[0]), Place("loop", loop.title, outer)))
        around |= {box: frame_of[-1] for box in boxes if box != box_of[-1]}
        turn[loop.nodes], loop_of[loop.nodes] = loop.turn, number
        edges = slice(tape.edges(loop.nodes[0]).start, tape.edges(loop.nodes[-1]).stop)
        sources, targets = tape.source[edges], tape.target[edges]
        inside = (loop_of[sources] == number) & (loop_of[targets] == number)
        carried[edges] |= inside & (turn[sources] < turn[targets])
    for frame in frames.values():
        counts = [loop.turns for loop, own in zip(loops, frame_of, strict=True) if own is frame]
        fewest = f"{min(counts):,} to " * (min(counts) < max(counts))
        frame.name += f" · {fewest}{counted(max(counts), 'row' if frame.name == 'sum_over' else 'turn')}"
    return around, turn, carried & (box_of[tape.target] != box_of[-1])


def view(tape: GraphTape, folding: Folding) -> View:
    """The boxes and arrows of a tape under a folding."""
    keys, box_of = numbered(folding)
    sources, targets, results = box_of[tape.source], box_of[tape.target], set(box_of[tape.roots].tolist())
    loops, turn, carried = _frames(tape, folding.loops, box_of)
    carried |= recurrent(tape, keys, box_of)
    narrow = np.array([isinstance(key, int) and tape.op[key] not in ("dot", "total") for key in keys])
    crossing = np.flatnonzero((sources != targets) | carried | narrow[targets])
    is_output = np.zeros(len(tape), bool)
    is_output[tape.source[crossing]] = is_output[tape.roots] = True
    is_output[np.isin(box_of, box_of[tape.arity > 0]) & (tape.arity == 0)] = False  # a neuron's weights
    is_single = is_output & (np.bincount(box_of, is_output) == 1)[box_of]
    reached = (np.bincount(tape.source, tape.live, len(tape)) > 0) | (tape.grad != 0) | tape.data
    reached[tape.roots] = True

    # An operation keeps an arrow for each operand, so that x * x has two. Other boxes take bundles.
    alone = np.array([isinstance(key, int) for key in keys]) & (np.bincount(box_of) == 1)
    slots = np.where(narrow[targets] | (alone[targets] & alone[sources]), tape.position, 0)[crossing]
    codes = (targets[crossing] * (slots.max(initial=0) + 1) + slots) * len(keys) + sources[crossing]
    bundles = [crossing[each] for each in split(2 * codes + carried[crossing])]

    def words_for(key: Key, nodes: np.ndarray) -> Words:
        is_last = bool(nodes[-1] == len(tape) - 1)
        outputs, name = nodes[is_output[nodes]], "loss" * (folding.loss and is_last)
        if isinstance(key, Place):
            return of_place(tape, key, nodes, outputs, folding.dead)
        if isinstance(key, Part) and (len(nodes) > 1 or key.kind not in ("", "run") or not tape.op[nodes[0]]):
            return of_part(tape, key, nodes, outputs, name)
        words = of_repeats(tape, nodes, is_single, name)
        return words._replace(detail="last turn") if is_last and turn[-1] and len(nodes) == 1 else words

    def box(number: int, key: Key, nodes: np.ndarray) -> Box:
        weights, outputs = nodes[tape.is_weight[nodes]], nodes[is_output[nodes]]
        made = tape.arity[nodes].any()
        kind = "parameter" if len(weights) else "inner" if made else "input"
        kind = "result" if made and number in results else "data" if tape.data[nodes].all() else kind
        places = {tape.place[weight] for weight in weights.tolist()} if isinstance(key, Place) else set()
        return Box(
            kind,
            *words[number][:3],
            value=Summary.of(tape.value[outputs]),
            grad=None if kind == "data" else Summary.of(tape.grad[outputs]),
            weight_grad=Summary.of(tape.grad[weights]) if len(weights) and made else None,
            remarks=remarks_on(tape, nodes, outputs),
            layer=layer_of(key) if isinstance(key, Place) and layer_of(key) is not key else None,
            loop=loops.get(number),
            nodes=len(nodes),
            last=int(nodes[-1]),
            dead=bool(places and places <= folding.dead),
            cut_off=not reached[outputs].any(),
            trouble=tape.trouble is not None and box_of[tape.trouble] == number,
        )

    def arrow(edges: np.ndarray) -> Arrow:
        source, target = int(sources[edges[0]]), int(targets[edges[0]])
        mark = (words[target].marks or {}).get(int(tape.position[edges[0]]), "")
        implied = isinstance(key := keys[target], Part) and key.kind == "penalty" and boxes[source].layer
        plain = Arrow(source, target, edges, mark, bool(carried[edges[0]]), bool(implied))
        if boxes[source].kind == "data":
            return plain
        slope = None if tape.summed[tape.target[edges]].any() else Summary.of(tape.slope[edges])
        return replace(
            plain, cut_off=not tape.live[edges].any(), slope=slope, flow=Summary.of(tape.flow[edges])
        )

    members = split(box_of)
    words = list(map(words_for, keys, members))
    boxes = list(map(box, range(len(keys)), keys, members))
    arrows = list(map(arrow, bundles))
    notes = caption(tape, folding, len(boxes))
    for name, numbers, fed in plain_inputs(tape, keys, box_of, folding.room):
        arrows += [Arrow(len(boxes), target, np.zeros(0, int)) for target in fed]
        boxes.append(Box("data", name, "", "", Summary.of(numbers)))
    return View(boxes, arrows, notes, tape.has_gradients, box_of, is_output, turn)

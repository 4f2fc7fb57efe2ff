"""What the page calls each box, and each node in one."""

import re
from collections import Counter, defaultdict
from functools import cache

import numpy as np

from .places import is_neuron
from .tape import GraphTape
from .view import Box, View

LONGEST_UNIT = 4  # operations from a neuron's or a layer's own numbers to its box's output


def _name(box: Box) -> str:
    """A box's own name, or its operation if that is one word."""
    if box.layer:
        return box.layer.path(box.name)
    return box.name or box.operation * bool(re.fullmatch(r"[\w.-]{2,}", box.operation))


class NodeNames:
    """The names in a view whose boxes have these outputs."""

    def __init__(self, tape: GraphTape, view: View, outputs: dict[int, np.ndarray]) -> None:
        self.tape, self.view, self.outputs = tape, view, outputs
        names = list(map(_name, view.boxes))
        counts = Counter(names)
        self.is_numbered = [not name or counts[name] > 1 for name in names]  # to tell it from the others
        self.titles: list[str] = [
            f"#{k + 1} “{name or box.operation or box.kind}”" if self.is_numbered[k] else name
            for k, (name, box) in enumerate(zip(names, view.boxes, strict=True))
        ]
        self._told_apart = cache(self._tell_apart)

    def of(self, node: int) -> str:
        """A node's name, such as "Conv2d_0 [1,2,0]" or "layer0, neuron2, call 3 of 4"."""
        tape, title = self.tape, self.titles[int(self.view.box_of[node])]
        own = self.within_box(node)
        if (own or not self.view.is_output[node]) and not tape.op[node] and tape.name(node):
            return tape.name(node)
        if not self.view.is_output[node]:
            return f"{tape.op[node] or 'input'} in {title}"
        return title + (" " if own.startswith("[") else ", " if own else "") + own

    def span(self, first: int, last: int) -> str:
        """A name for the nodes from one to another, such as "Conv2d_0 [0,0,2] … [0,1,3]"."""
        ends = [self._unit(node)[0] for node in (first, last)]
        title = self.titles[int(self.view.box_of[first])]
        return f"{title} {' … '.join(ends)}" if all(ends) else f"{self.of(first)} … {self.of(last)}"

    def within_box(self, node: int) -> str:
        """What tells an output from the others of its box."""
        return self._told_apart(int(self.view.box_of[node])).get(node, "")

    def _unit(self, node: int) -> tuple[str, object]:
        """The entry or the neuron that an output comes from, and what stands for that call of it."""
        tape, box, x = self.tape, self.view.box_of[node], node
        for _ in range(LONGEST_UNIT if self.view.boxes[box].nodes > 1 else 0):
            call, entry = tape.entries.get(x, (None, 0))
            if call and len(call.births) > 1:
                return f"[{','.join(map(str, np.unravel_index(entry, call.shape)))}]", call
            if (place := tape.place[x]) and x != node and is_neuron(place):
                return place.name * (place.name != self.view.boxes[box].name), node
            fed = [each for each in tape.inputs[x] if not tape.place[each]]
            if not tape.inputs[x] or (len(fed) > 1 and tape.op[x] != "dot"):
                break
            if self.view.box_of[x := tape.inputs[x][0]] != box:
                break
        return "", node

    def _tell_apart(self, box: int) -> dict[int, str]:
        outputs, turns = self.outputs[box].tolist(), self.view.turn[self.outputs[box]].tolist()
        if len(set(turns)) == len(turns) > 1:
            return {node: f"turn {turn:,}" for node, turn in zip(outputs, turns, strict=True)}
        units = list(map(self._unit, outputs))
        ranks: dict[str, dict[object, int]] = defaultdict(dict)  # a neuron's calls, or those of a whole array
        groups = ["[" if unit.startswith("[") else unit for unit, _ in units]
        for group, (_, call) in zip(groups, units, strict=True):
            ranks[group].setdefault(call, len(ranks[group]) + 1)
        names = {}
        for node, group, (unit, call) in zip(outputs, groups, units, strict=True):
            rank = f"{ranks[group][call]:,} of {len(ranks[group]):,}" * (len(ranks[group]) > 1)
            names[node] = ", ".join(filter(None, (unit, rank and "call " * bool(unit) + rank)))
        return names

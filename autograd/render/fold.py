"""The ways to fold a graph, from the most detail to the least."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from .calls import by_function, by_operation, by_whole_loop
from .groups import Folding, numbered
from .network import by_place
from .places import network
from .repeats import by_arrays, by_loop, by_rows, by_runs
from .tape import GraphTape

LEVELS = ("none", "operation", "rows", "neuron", "layer", "arrays", "loop", "runs")  # most detail first
NEEDS = {"rows": "sum of like terms", "arrays": "small set of operations on arrays", "loop": "loop"}
ARROWS_PER_BOX = 3  # more than this for each box allowed is unreadable, and slow to lay out


def _fits(tape: GraphTape, folding: Folding, max_nodes: int) -> bool:
    if len(set(folding.keys)) > max_nodes:
        return False
    keys, box = numbered(folding)
    sources, targets = box[tape.source], box[tape.target]
    return len(np.unique((sources * len(keys) + targets)[sources != targets])) <= ARROWS_PER_BOX * max_nodes


def foldings(tape: GraphTape, max_nodes: int, level: str | None = None) -> Iterator[Folding]:
    """The folding at one of `LEVELS`, or by default all that fit `max_nodes`, down to a single box."""
    functions = by_function(tape)
    operations = cache(lambda: by_operation(tape, functions))
    model = cache(lambda: network(tape, functions))

    def by_part(level: str) -> Folding | None:
        if not any(tape.place):
            return None
        folding = by_place(tape, model(), functions, level)
        return replace(folding, room=max_nodes - len(set(folding.keys)))

    ways: dict[str, Callable[[], Folding | None]] = {
        "none": lambda: Folding(list(range(len(tape))), loss=functions.loss),
        "operation": operations,
        "rows": lambda: by_rows(tape, operations()),
        "neuron": lambda: by_part("neuron"),
        "layer": lambda: by_part("layer"),
        "arrays": lambda: by_arrays(tape, functions, max_nodes),
        "loop": lambda: operations() if operations().loops else by_loop(tape, functions),
        "whole loop": lambda: by_whole_loop(tape, functions),
        "runs": lambda: by_runs(tape, max_nodes),
    }
    if level is None:
        order = [each for each in ways if each not in ("none", "runs")]
        if all(place.kind == "module" for place in filter(None, set(tape.place))):
            order.sort(key=lambda each: each in ("neuron", "layer"))  # a model without layers is just one box
        tried = (ways[each]() for each in order)
        yield from (folding for folding in tried if folding and _fits(tape, folding, max_nodes))
        yield from (by_runs(tape, most) for most in (max_nodes, 7, 3, 1) if most <= max_nodes)
        return
    folding = ways[level]()
    if folding is None:
        missing = NEEDS.get(level, "weights of a Module")
        raise ValueError(
            f"cannot fold by {level}: this graph has no {missing}. Leave fold out to let draw choose"
        )
    if (boxes := len(set(folding.keys))) > max_nodes:
        raise ValueError(
            f"fold={level!r} takes {boxes} boxes but max_nodes is {max_nodes}: raise it, or fold more"
        )
    yield folding

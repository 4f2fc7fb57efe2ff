"""Chooses how much to fold."""

from collections.abc import Callable

import numpy as np

from .groups import Folding, Key
from .idioms import by_operation
from .network import by_place
from .repeats import by_loop, by_rows, by_runs
from .tape import Tape

LEVELS = ("none", "operation", "rows", "neuron", "layer", "loop", "runs")  # most detail first
ARROWS_PER_BOX = 3  # more than this for each box allowed is unreadable, and slow to lay out


def numbered(folding: Folding) -> tuple[list[Key], np.ndarray]:
    """The distinct keys, and for each node the number of its box among them."""
    number = {key: box for box, key in enumerate(dict.fromkeys(folding.keys))}
    return list(number), np.fromiter(map(number.__getitem__, folding.keys), int)


def _fits(tape: Tape, folding: Folding, max_nodes: int) -> bool:
    if len(set(folding.keys)) > max_nodes:
        return False
    keys, box = numbered(folding)
    sources, targets = box[tape.source], box[tape.target]
    return len(np.unique((sources * len(keys) + targets)[sources != targets])) <= ARROWS_PER_BOX * max_nodes


def choose(tape: Tape, max_nodes: int, level: str | None = None) -> Folding:
    """The folding at one of `LEVELS`, or by default the most detailed that fits."""
    operations = by_operation(tape)
    ways: dict[str, Callable[[], Folding | None]] = {
        "none": lambda: Folding(list(range(len(tape)))),
        "operation": lambda: operations,
        "rows": lambda: by_rows(tape, operations),
        "neuron": lambda: by_place(tape, operations, "neuron"),
        "layer": lambda: by_place(tape, operations, "layer"),
        "loop": lambda: by_loop(tape),
        "runs": lambda: by_runs(tape, max_nodes),
    }
    if level is None:
        tried = (ways[each]() for each in LEVELS[1:-1])
        return next((way for way in tried if way and _fits(tape, way, max_nodes)), None) or by_runs(
            tape, max_nodes
        )
    folding = ways[level]()
    if folding is None:
        missing = {"rows": "sum of like terms", "loop": "loop"}.get(level, "weights of a Module")
        raise ValueError(
            f"cannot fold by {level}: this graph has no {missing}. Leave fold out to let draw choose"
        )
    if (boxes := len(set(folding.keys))) > max_nodes:
        raise ValueError(
            f"fold={level!r} takes {boxes} boxes but max_nodes is {max_nodes}: raise it, or fold more"
        )
    return folding

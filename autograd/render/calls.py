"""Folds what functions have tagged: a softmax takes dozens of nodes that nobody wrote, and a scan repeats."""

from collections.abc import Iterable

import numpy as np

from ..tags import Tag
from .groups import Folding, Key, Part, RolledLoop
from .notation import counted
from .repeats import merge, with_leaves
from .tape import GraphTape

ADDING_UP = {"add", "total", "mul", "div"}  # what may come between the rows' losses and the whole loss


def _boxed(tape: GraphTape, calls: Iterable[tuple[Part, list[int]]]) -> list[Key]:
    keys: list[Key] = list(range(len(tape)))
    for part, nodes in calls:
        for node in nodes:
            keys[node] = part
    return keys


def by_function(tape: GraphTape) -> Folding:
    """A box for each node, except that each call of a tagged function gets one."""
    functions = {tag: nodes for tag, nodes in tape.calls.items() if not tag.turns}
    keys = _boxed(tape, ((Part(tag.title(), nodes[0], tag.kind), nodes) for tag, nodes in functions.items()))
    titles = sorted({"mean" if tag.kind == "sum" else tag.name for tag in functions})
    last = keys[-1]
    adds_up = last.kind in ("loss", "sum") if isinstance(last, Part) else tape.op[-1] in ADDING_UP
    loss = adds_up and any(tag.kind == "loss" for tag in functions)
    return Folding(keys, f"a box for each {' and each '.join(titles)}" if titles else "", loss=loss)


def _loop(tape: GraphTape, tag: Tag, nodes: list[int]) -> RolledLoop:
    if tag.name == "sum_over":  # its results are the sums, made after the last turn
        nodes = sorted(set(nodes) - {node for node in tape.results[tag] if tape.op[node] == "total"})
    return RolledLoop(
        tag.name, len(tag.turns), np.array(nodes, int), np.searchsorted(tag.turns, tape.birth[nodes])
    )


def by_operation(tape: GraphTape, functions: Folding) -> Folding:
    """As `by_function`, and each tagged loop is drawn as one turn."""
    loops = [_loop(tape, tag, nodes) for tag, nodes in tape.calls.items() if tag.turns]
    if not (loops := [loop for loop in loops if len(loop.nodes)]):
        return functions
    keys = list(functions.keys)
    for loop in reversed(loops):
        turns = dict(zip(loop.nodes.tolist(), loop.turn.tolist(), strict=True))
        merge(tape, keys, {node: turn for node, turn in turns.items() if keys[node] != keys[-1]})
    titles = " and each ".join(sorted({loop.title for loop in loops}))
    note = ", and ".join(filter(None, (f"each {titles} drawn as one turn", functions.note)))
    return Folding(with_leaves(tape, keys, functions.keys), note, loops, functions.loss)


def by_whole_loop(tape: GraphTape, functions: Folding) -> Folding | None:
    """A box for each tagged loop, for when one turn is too much to draw."""
    if not any(tag.turns for tag in tape.calls):
        return None
    titles = {tag: f"{tag.name} · {counted(len(tag.turns), 'turn')}" for tag in tape.calls if tag.turns}
    parts = {
        tag: Part(titles.get(tag, tag.title()), tag, "run" if tag.turns else tag.kind) for tag in tape.calls
    }
    keys = _boxed(tape, ((parts[tag], tape.calls[tag]) for tag in reversed(tape.calls)))
    for leaf in np.flatnonzero(tape.data).tolist():
        keys[leaf] = Part("data")
    return Folding(keys, "a box for each loop", loss=functions.loss)

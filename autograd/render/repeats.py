"""Folds that need no network: the rows of a batch, the turns of a loop, and plain runs of operations."""

from collections import Counter
from itertools import pairwise

import numpy as np

from .groups import Folding, Key, Part
from .tape import Tape

LONGEST_TURN = 150  # operations in the body of a loop
MOST_RUNS, MOST_LEAVES = 5, 8  # more than these do not fit across a slide


def _summation(tape: Tape, keys: list[Key]) -> set[int]:
    """The nodes at the top of the graph that only add terms up and scale them."""
    top = len(tape) - 1
    while len(tape.inputs[top]) == 1:
        top = tape.inputs[top][0]
    found, waiting = set(), [top]
    for node in waiting:
        op, inputs = tape.op[node], tape.inputs[node]
        scales = op in ("mul", "div", "neg", "where") and len(inputs) < 2
        if (scales or op in ("add", "total")) and keys[node] == node:
            found.add(node)
            waiting += (x for x in inputs if tape.uses[x] == 1)
    return found


def _rows(tape: Tape, nodes: list[int]) -> dict[int, int]:
    """Each node's row: inner nodes that are connected, other than through a leaf, are in the same one."""
    leader = {node: node for node in nodes}

    def row_of(node: int) -> int:
        while leader[node] != node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for node in nodes:
        for x in tape.inputs[node]:
            if x in leader:
                leader[row_of(x)] = node
    return {node: row_of(node) for node in nodes}


def _with_leaves(tape: Tape, keys: list[Key]) -> list[Key]:
    """Give one box to the leaves that play the same part in repeats of a node."""
    first: dict[tuple[Key, int], int] = {}
    for leaf, edge in tape.first_edge.items():
        if not tape.place[leaf]:
            keys[leaf] = first.setdefault((keys[tape.target[edge]], tape.position[edge]), leaf)
    return keys


def by_rows(tape: Tape, operations: Folding) -> Folding | None:
    """Draw the terms of a sum as one, where they do the same operations on the same weights."""
    keys = list(operations.keys)
    summation = _summation(tape, keys)
    row = _rows(tape, [node for node in tape.inner if node not in summation]) if summation else {}
    if len(set(row.values())) < 2:
        return None
    owner = np.array([row.get(node, -1) for node in range(len(tape))])[tape.target]
    some_owner = np.empty(len(tape), int)
    some_owner[tape.source] = owner
    shared = set(np.unique(tape.source[owner != some_owner[tape.source]]).tolist())
    for leaf in tape.first_edge:
        if leaf not in shared and not tape.place[leaf]:
            keys[leaf] = -1  # a row's own data, which may differ

    first: dict[object, Key] = {}
    seen: Counter[object] = Counter()
    repeats: Counter[Key] = Counter()
    parts: dict[Key, Key] = {}
    for node in row:
        key = keys[node]
        if key not in parts:
            recipe = (
                key.title if isinstance(key, Part) else (tape.op[node], *(keys[x] for x in tape.inputs[node]))
            )
            seen[recipe, row[node]] += 1  # twins within a row stay apart
            parts[key] = first.setdefault((recipe, seen[recipe, row[node]]), key)
            repeats[parts[key]] += 1
        keys[node] = parts[key]
    if (rows := max(repeats.values())) < 2:
        return None
    if len(terms := summation - {len(tape) - 1}) > 1:
        for node in terms:
            keys[node] = Part("sum", listed=True)
    return Folding(_with_leaves(tape, keys), f"{rows:,} rows drawn as one")


def _stretch(tokens: np.ndarray, period: int) -> range:
    """The stretch around the middle of the tokens over which they repeat with this period."""
    breaks = np.concatenate(
        ([-1], np.flatnonzero(tokens[period:] != tokens[:-period]), [len(tokens) - period])
    )
    after = np.searchsorted(breaks, (len(tokens) - period) // 2)
    return range(breaks[after - 1] + 1, breaks[after] + period)


def by_loop(tape: Tape) -> Folding | None:
    """Roll up the operations that repeat through the middle of the graph, and draw one turn."""
    inner = np.array(tape.inner, int)
    ops = np.unique(np.array(tape.op), return_inverse=True)[1]
    # Operations repeat more often than turns do: so also compare how far back each finds its operands.
    turn = np.cumsum(tape.arity > 0)
    reach = turn[tape.target] - turn[tape.source]
    reach[(tape.arity[tape.source] == 0) | (reach > 2 * LONGEST_TURN)] = 0
    wiring = np.bincount(tape.target, reach * (1 + 2 * LONGEST_TURN * tape.position), len(tape))
    tokens = (wiring * (ops.max() + 1) + ops)[inner]
    periods = range(1, min(LONGEST_TURN, len(inner) // 3) + 1)
    period = max(periods, key=lambda period: len(_stretch(tokens, period)) - period, default=0)
    if not period or len(_stretch(tokens, period)) < 2 * period:
        return None
    stretch = _stretch(ops[inner], period)  # the first turn is wired differently, and still belongs
    body = inner[stretch.start : min(stretch.stop, len(inner) - 1)]
    keys = np.arange(len(tape))
    keys[body] = np.resize(body[:period], len(body))
    turns = -(-len(body) // period) + (period == 1 and stretch.stop == len(inner))
    return Folding(_with_leaves(tape, [*keys.tolist()]), f"{turns:,} turns of a loop drawn as one", loop=True)


def by_runs(tape: Tape, max_nodes: int) -> Folding:
    """Cut the operations into a few runs, in the order made. This fits any graph into any limit."""
    inner, leaves = tape.inner[:-1], tape.first_edge
    if max_nodes < 3:
        return Folding([Part("")] * len(tape), "the whole graph as one box")
    keys: list[Key] = list(range(len(tape)))
    if len(leaves) > min(MOST_LEAVES, max_nodes // 2):
        for leaf in leaves:
            keys[leaf] = Part("leaves")
    runs = min(MOST_RUNS, len(inner), max_nodes - 1 - len({keys[leaf] for leaf in leaves}))
    for start, stop in pairwise(np.linspace(0, len(inner), runs + 1).astype(int).tolist()):
        key = Part(f"nodes {start + 1:,} to {stop:,}", listed=True)
        for node in inner[start:stop]:
            keys[node] = key
    return Folding(keys, "runs of operations, in the order made")

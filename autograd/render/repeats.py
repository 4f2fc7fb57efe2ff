"""Folds that need no network: a batch's rows, an array's items, a loop's turns, and plain runs."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .groups import Folding, Key, Part, RolledLoop
from .tape import GraphTape

LONGEST_TURN = 150  # operations in the body of a loop
MOST_RUNS, MOST_LEAVES = 5, 8  # more than these do not fit across a slide


def _summation(tape: GraphTape, keys: list[Key]) -> set[int]:
    """The nodes at the top of the graph that only add terms up and scale them."""
    top = len(tape) - 1
    while len(tape.inputs[top]) == 1:
        top = tape.inputs[top][0]
    found, waiting = set(), [top]
    for node in waiting:
        op, inputs = tape.op[node], tape.inputs[node]
        scales = op in ("mul", "div", "neg", "where") and len(inputs) < 2
        key = keys[node]
        if key.kind == "sum" if isinstance(key, Part) else (scales or op in ("add", "total")) and key == node:
            found.add(node)
            waiting += (x for x in inputs if tape.uses[x] == 1)
    return found


def _rows_of(tape: GraphTape, summation: set[int]) -> dict[int, int]:
    """Each node's row, below the sum at the top. Nodes joined other than through a leaf share one."""
    nodes = [node for node in tape.inner if node not in summation] if summation else []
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


def with_leaves(tape: GraphTape, keys: list[Key], unmerged: list[Key]) -> list[Key]:
    """Give one box to the leaves that play the same part in repeats of a node.

    A weight keeps its own box, unless it was looked up in a table.
    """
    first: dict[object, int] = {}
    taken: Counter[Key] = Counter()  # the leaves of a function differ by their rank in its call
    for leaf, edge in tape.first_edge.items():
        user, position = int(tape.target[edge]), int(tape.position[edge])
        if isinstance(call := unmerged[user], Part):
            position, taken[call] = taken[call], taken[call] + 1
        if not tape.place[leaf] or tape.op[user] == "take":
            keys[leaf] = first.setdefault((keys[user], position), leaf)
    return keys


def _shared_by(tape: GraphTape, row: dict[int, int]) -> set[int]:
    """The nodes outside the rows that several of them use."""
    owner = np.full(len(tape), -1)
    owner[list(row)] = list(row.values())
    edges = (owner[tape.target] >= 0) & (owner[tape.source] < 0)
    sources, users = tape.source[edges], owner[tape.target[edges]]
    some_user = np.empty(len(tape), int)
    some_user[sources] = users
    return set(np.unique(sources[users != some_user[sources]]).tolist())


def merge(tape: GraphTape, keys: list[Key], row: dict[int, int]) -> int:
    """Give one key to the nodes that do the same thing in different rows. Returns the most that share one.

    `row` holds the row, or turn, of each node to merge, oldest first.
    """
    shared = _shared_by(tape, row)  # any other operand from outside a row is its own data or state
    first: dict[object, Key] = {}
    seen: Counter[object] = Counter()
    repeats: Counter[Key] = Counter()
    parts: dict[Key, Key] = {}
    for node, own in row.items():
        key = keys[node]
        if key not in parts:
            recipe: object = key.title if isinstance(key, Part) else tape.op[node]
            if isinstance(key, int) and recipe != "take":
                operands = (
                    keys[x] if x in shared or tape.place[x] or row.get(x) == own else -1
                    for x in tape.inputs[node]
                )
                recipe = (recipe, *operands)
            seen[recipe, own] += 1  # twins within a row stay apart
            parts[key] = first.setdefault((recipe, seen[recipe, own]), key)
            repeats[parts[key]] += 1
        keys[node] = parts[key]
    return max(repeats.values(), default=0)


def by_rows(tape: GraphTape, operations: Folding) -> Folding | None:
    """Draw the terms of a sum as one, where they do the same operations on the same weights."""
    keys = list(operations.keys)
    summation = _summation(tape, keys)
    row = _rows_of(tape, summation)
    if len(set(row.values())) < 2 or (rows := merge(tape, keys, row)) < 2:
        return None
    if len(terms := [node for node in summation if keys[node] != keys[-1]]) > 1:
        for node in terms:
            keys[node] = Part("sum", kind="run")
    return replace(
        operations, keys=with_leaves(tape, keys, operations.keys), note=f"{rows:,} rows drawn as one"
    )


def by_arrays(tape: GraphTape, functions: Folding, max_nodes: int) -> Folding | None:
    """One box for the nodes that do one thing to the items of the same boxes, as NumPy's functions do."""
    keys = list(functions.keys)
    unnamed = {leaf for leaf in tape.first_edge if not tape.label[leaf]}
    positions, bounds = tape.position.tolist(), np.searchsorted(tape.target, np.arange(len(tape) + 1))
    calls = {keys[nodes[0]]: nodes for tag, nodes in tape.calls.items() if not tag.turns}
    first: dict[object, Key] = {}
    for node in tape.inner:
        if isinstance(key := keys[node], Part) and (nodes := calls.pop(key, None)):
            given = {x for each in nodes for x in tape.inputs[each]}.difference(nodes)
            alike = first.setdefault(
                (key.title, frozenset(-1 if x in unnamed else keys[x] for x in given)), key
            )
            for each in nodes:
                keys[each] = alike
        elif isinstance(key, int) and (node < len(tape) - 1 or len(tape.roots) > 1):
            operands = [-1 if x in unnamed else keys[x] for x in tape.inputs[node]]
            wide = tape.op[node] in ("dot", "total")
            places = positions[bounds[node] : bounds[node + 1]]
            wiring = frozenset(operands) if wide else (*operands, *places)
            keys[node] = first.setdefault((tape.op[node], wiring), key)
            if len(first) > max_nodes:
                return None
    users: dict[object, int] = {}
    for leaf in sorted(unnamed):
        keys[leaf] = users.setdefault((keys[tape.target[tape.first_edge[leaf]]], tape.place[leaf]), leaf)
    return replace(functions, keys=keys, note="like operations on the items of an array drawn as one")


def _stretch(tokens: np.ndarray, period: int) -> range:
    """The stretch around the middle of the tokens over which they repeat with this period."""
    breaks = np.concatenate(
        ([-1], np.flatnonzero(tokens[period:] != tokens[:-period]), [len(tokens) - period])
    )
    after = np.searchsorted(breaks, (len(tokens) - period) // 2)
    return range(breaks[after - 1] + 1, breaks[after] + period)


def _repeats(tape: GraphTape, node: int, near: int, far: int) -> bool:
    """Whether a node at the edge of a loop does what its counterparts in the two nearest turns do."""
    if tape.op[node] != tape.op[near]:
        return False
    for own, x, y in zip(*map(tape.operands, (node, near, far)), strict=False):
        if type(x) is type(y) and x == y and (type(own) is not type(x) or own != x):  # every turn uses this
            return False
    return True


def by_loop(tape: GraphTape, functions: Folding) -> Folding | None:
    """Roll up the operations that repeat through the middle of the graph, and draw one turn."""
    inner = np.array(tape.inner, int)
    ops = np.unique(np.array(tape.op), return_inverse=True)[1]
    # Operations repeat more often than turns do: so also compare how far back each finds its operands.
    order = np.cumsum(tape.arity > 0)
    reach = order[tape.target] - order[tape.source]
    reach[(tape.arity[tape.source] == 0) | (reach > 2 * LONGEST_TURN)] = 0
    wiring = np.bincount(tape.target, reach * (1 + 2 * LONGEST_TURN * tape.position), len(tape))
    tokens = (wiring * (ops.max() + 1) + ops)[inner]
    periods = range(1, min(LONGEST_TURN, len(inner) // 3) + 1)
    period = max(periods, key=lambda period: len(_stretch(tokens, period)) - period, default=0)
    if not period or len(stretch := _stretch(tokens, period)) < 2 * period:
        return None

    def belongs(k: int, inward: int) -> bool:
        near, far = k + inward, k + 2 * inward
        return 0 <= min(k, far) <= max(k, far) < len(inner) and _repeats(
            tape, *inner[[k, near, far]].tolist()
        )

    start, stop = stretch.start, stretch.stop
    while stop - start > 2 * period and not belongs(stop - 1, -period):
        stop -= 1
    while stop - start > 2 * period and not belongs(start, period):
        start += 1
    earliest = start - period  # the first turn takes its state from elsewhere, and still belongs
    while start > earliest and belongs(start - 1, period):
        start -= 1
    turns = (stop - start) // period
    body = inner[start : start + turns * period]
    first = np.arange(len(tape))
    first[body] = np.resize(body[:period], len(body))
    keys = [functions.keys[node] for node in first.tolist()]
    keys = [own if own == functions.keys[-1] else key for key, own in zip(keys, functions.keys, strict=True)]
    loops = [RolledLoop("loop", turns, body, np.arange(len(body)) // period + 1)]
    note = f"{turns:,} turns of a loop drawn as one"
    return Folding(with_leaves(tape, keys, functions.keys), note, loops, functions.loss)


def by_runs(tape: GraphTape, max_nodes: int) -> Folding:
    """Cut the operations into a few runs, in the order made. This fits any graph into any limit."""
    inner, leaves = tape.inner[:-1], np.flatnonzero(tape.arity == 0).tolist()
    if max_nodes < 3:
        return Folding([Part("")] * len(tape), "the whole graph as one box")
    keys: list[Key] = list(range(len(tape)))
    if len(leaves) > min(MOST_LEAVES, max_nodes // 2):
        for leaf in leaves:
            keys[leaf] = Part("leaves")
    runs = min(MOST_RUNS, len(inner), max_nodes - 1 - len({keys[leaf] for leaf in leaves}))
    for start, stop in pairwise(np.linspace(0, len(inner), runs + 1).astype(int).tolist()):
        key = Part(f"nodes {start + 1:,} to {stop:,}", kind="run")
        for node in inner[start:stop]:
            keys[node] = key
    return Folding(keys, "runs of operations, in the order made")

"""Finds where each node stands in its model: from a layer's tag, or else from the weights that it uses."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..tags import Place, Tag
from .calls import Calls, by_function, find
from .groups import Folding, Key
from .repeats import rows_of, shared_by
from .tape import GraphTape

SUMS = {"add", "total"}
WEIGHING = {"dot", "mul", "sub", "div", *SUMS}
ACTIVATIONS = {"relu", "leaky_relu", "gelu", "silu", "softplus", "tanh", "sigmoid"}
FEWEST_WEIGHTS = 9  # the smallest network with a hidden layer to speak of, 2-2-1


def with_implied_weights(tape: GraphTape) -> GraphTape:
    """In a network written with no Module, the leaves that all its rows share stand in for weights."""
    reused = (tape.arity == 0) & (np.array(tape.uses) > 1)
    if any(tape.place) or reused.sum() < FEWEST_WEIGHTS or ACTIVATIONS.isdisjoint(tape.op):
        return tape
    rows = rows_of(tape, by_function(tape, find(tape)).keys)
    weights = {leaf for leaf in shared_by(tape, rows) if not tape.op[leaf] and not tape.data[leaf]}
    if len(weights) < FEWEST_WEIGHTS:
        return tape
    module = Place("module")
    return replace(tape, place=[module if node in weights else None for node in range(len(tape))])


def is_neuron(place: Place | None) -> bool:
    """Whether there is a place, and it is a neuron."""
    return place is not None and place.kind == "neuron"


def _weight_places(tape: GraphTape, layers: set[Place]) -> list[Place | None]:
    """Each weight's neuron or tagged layer. In a module of bare weights, those in one sum make a neuron."""
    whole = {place: next(filter(place.lies_in, layers), place) for place in filter(None, set(tape.place))}
    places = [place and whole[place] for place in tape.place]
    bare = [(leaf, place) for leaf, place in enumerate(places) if place and not is_neuron(place)]
    if not (bare := [(leaf, place) for leaf, place in bare if place not in layers]) or len(tape) == 1:
        return places
    top = list(range(len(tape)))  # the sum that each node ends up in
    for node in reversed(tape.inner):
        if tape.op[node] in SUMS:
            for x in tape.inputs[node]:
                if tape.op[x] in WEIGHING and tape.uses[x] == 1:
                    top[x] = top[node]
    weights: dict[int, list[tuple[int, Place]]] = defaultdict(list)
    for leaf, place in bare:
        user = tape.target[tape.first_edge[leaf]]
        # The entries of a table are what a neuron is fed, not its weights.
        if tape.op[user] != "take" and not is_neuron(tape.place[tape.inputs[user][0]]):
            weights[top[user]].append((leaf, place))
    depth = [0] * len(tape)
    modules: dict[Place, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for node in tape.inner:
        depth[node] = max((depth[x] for x in tape.inputs[node]), default=0) + (node in weights)
        if node in weights:
            modules[weights[node][0][1]][depth[node]].append(node)
    for module, found in modules.items():
        for i, sums in enumerate(found.values()):
            layer = Place("layer", f"layer{i}", module) if len(found) > 1 else module
            for j, node in enumerate(sums):
                neuron = Place("neuron", f"neuron{j}", layer) if len(sums) > 1 else layer
                for leaf, _ in weights[node]:
                    places[leaf] = neuron
    return places


def _weighs(tape: GraphTape, node: int) -> bool:
    """Whether a node applies a weight to the data. Weights alone, as in w * w, are a penalty."""
    op, inputs = tape.op[node], tape.inputs[node]
    weights = [x for x in inputs if tape.place[x]]
    if not weights or op not in WEIGHING | {"take"}:
        return False
    if op == "dot":
        return inputs[: len(inputs) // 2] != inputs[len(inputs) // 2 :]
    if is_neuron(tape.place[weights[0]]):  # a Neuron's only other use of a weight is to add its bias
        return op == "add" and tape.op[inputs[0]] == "dot"
    return op == "take" or len(weights) < tape.arity[node]


def _statistics(tape: GraphTape, calls: Calls, layers: dict[int, Place]) -> dict[int, Place]:
    """A mean that several calls of a layer use is the layer's, though made before them: BatchNorm's are."""
    users: dict[int, set[Tag]] = defaultdict(set)
    means = {nodes[-1]: nodes for tag, nodes in calls.items() if tag.kind == "sum"}
    for tag, nodes in calls.items():
        for x in (x for node in nodes for x in tape.inputs[node]) if tag.layer and means else ():
            users[x].add(tag)
    found: dict[int, Place] = {}
    for mean, nodes in means.items():
        if len(users[mean]) > 1 and (layer := layers.get(calls[next(iter(users[mean]))][0])):
            found |= dict.fromkeys(nodes, layer)
    for node in tape.inner if found else ():  # and so is what leads from one such mean to the next
        if node not in layers and (before := [found[x] for x in tape.inputs[node] if x in found]):
            found[node] = before[0]
    return found


class Network(NamedTuple):
    """Where the nodes of a graph stand in its model."""

    home: list[Place | None]  # each node's neuron or layer
    hidden: set[int]  # the nodes that apply weights, or have more of the network after them
    calls: dict[Key, list[int]]  # the nodes of each tagged function


def network(tape: GraphTape, calls: Calls, functions: Folding) -> Network:
    """Find each node's place."""
    home = _weight_places(tape, {tag.layer for tag in calls if tag.layer})
    trained = set(home)
    weighing = {node: tag.layer for tag in calls if tag.layer and tag.layer in trained for node in calls[tag]}
    weighing |= _statistics(tape, calls, weighing)
    for node in tape.inner:
        if functions.keys[node] == node and _weighs(tape, node):
            weighing[node] = next(place for x in tape.inputs[node] if tape.place[x] and (place := home[x]))
    hidden = set(weighing)
    for node in reversed(tape.inner):
        if node in hidden:
            hidden.update(tape.inputs[node])
    for node in tape.inner:
        op, inputs = tape.op[node], tape.inputs[node]
        homes = {home[x] for x in inputs if tape.op[x]}
        # Past the last weights, only a sum and one activation are the neuron's. The rest is the loss.
        finishes = op in SUMS | ACTIVATIONS and all(
            tape.op[x] in WEIGHING and tape.uses[x] == 1 for x in inputs
        )
        if node in weighing:
            home[node] = weighing[node]
        elif len(homes) == 1 and (node in hidden or finishes) and functions.keys[node] == node:
            home[node] = homes.pop()
    return Network(
        home, hidden, {functions.keys[nodes[0]]: nodes for tag, nodes in calls.items() if not tag.turns}
    )

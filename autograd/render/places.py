"""Finds where each node stands in its model: from a layer's tag, or else from the weights that it uses."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..tags import Place, Tag
from .groups import Folding, Key
from .tape import GraphTape

SUMS = {"add", "total"}
WEIGHING = {"dot", "mul", "sub", "div", *SUMS}
ACTIVATIONS = {"relu", "leaky_relu", "gelu", "silu", "softplus", "tanh", "sigmoid"}


def is_neuron(place: Place | None) -> bool:
    """Whether there is a place, and it is a neuron."""
    return place is not None and place.kind == "neuron"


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


def _statistics(tape: GraphTape, layers: dict[int, Place]) -> dict[int, Place]:
    """A mean that several calls of a layer use, or that it both feeds and uses, is its own: BatchNorm's."""
    calls, users = tape.calls, defaultdict[int, set[Tag]](set)
    means = {nodes[-1]: nodes for tag, nodes in calls.items() if tag.kind == "sum"}
    for tag, nodes in calls.items():
        for x in (x for node in nodes for x in tape.inputs[node]) if means and layers.get(nodes[0]) else ():
            users[x].add(tag)
    found: dict[int, Place] = {}
    for mean, nodes in means.items():
        layer = next((tag.layer for tag in users[mean]), None)
        if layer and (len(users[mean]) > 1 or layer in map(layers.get, tape.inputs[nodes[0]])):
            found |= dict.fromkeys(nodes, layer)
    return found


def _dead(tape: GraphTape, home: list[Place | None]) -> set[Place]:
    """The neurons that never fire: each of their outputs is 0, on the flat side of its activation."""
    number = {place: k for k, place in enumerate(dict.fromkeys(home))}
    of_node = np.fromiter(map(number.__getitem__, home), int)
    outputs = np.union1d(tape.source[of_node[tape.source] != of_node[tape.target]], tape.roots)
    outputs = outputs[tape.arity[outputs] > 0]
    fires = (tape.value != 0) | (np.bincount(tape.target, ~tape.blocked, len(tape)) > 0)
    silent = set(of_node[outputs].tolist()) - set(of_node[outputs[fires[outputs]]].tolist())
    return {place for place, k in number.items() if place and is_neuron(place) and k in silent}


class Network(NamedTuple):
    """Where the nodes of a graph stand in its model."""

    home: list[Place | None]  # each node's neuron or layer
    hidden: set[int]  # the nodes that apply weights, or have more of the network after them
    calls: dict[Key, list[int]]  # the nodes of each tagged function
    dead: set[Place]


def network(tape: GraphTape, functions: Folding) -> Network:
    """Find each node's place."""
    calls = tape.calls
    layers = {tag.layer for tag in calls if tag.layer}
    whole = {place: next(filter(place.lies_in, layers), place) for place in filter(None, set(tape.place))}
    home = [place and whole[place] for place in tape.place]
    trained = set(home)
    weighing = {node: tag.layer for tag in calls if tag.layer and tag.layer in trained for node in calls[tag]}
    weighing |= _statistics(tape, weighing)
    for node in tape.inner:
        if functions.keys[node] == node and _weighs(tape, node):
            weighing[node] = next(place for x in tape.inputs[node] if tape.place[x] and (place := home[x]))
    hidden = set(weighing)
    for node in reversed(tape.inner):
        if node in hidden:
            hidden.update(tape.inputs[node])
    for node in tape.inner:
        op, inputs = tape.op[node], tape.inputs[node]
        homes = {home[x] for x in inputs if not tape.place[x]}
        # Past the last weights, only a sum and one activation are the neuron's. The rest is the loss.
        finishes = op in SUMS | ACTIVATIONS and all(
            tape.op[x] in WEIGHING and tape.uses[x] == 1 for x in inputs
        )
        if node in weighing:
            home[node] = weighing[node]
        elif not homes.isdisjoint(layers):  # a tag says what is a layer's own. Only an activation joins it
            is_activation = op in ACTIVATIONS and inputs[0] in weighing and functions.keys[node] == node
            home[node] = home[inputs[0]] if is_activation else None
        elif len(homes) == 1 and (node in hidden or finishes) and functions.keys[node] == node:
            home[node] = homes.pop()
    of_key = {functions.keys[nodes[0]]: nodes for tag, nodes in calls.items() if not tag.turns}
    return Network(home, hidden, of_key, _dead(tape, home))

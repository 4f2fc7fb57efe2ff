"""Folds by neuron and by layer."""

from collections import defaultdict

import numpy as np

from ..tags import Place
from .groups import Folding, Key, Part, split
from .places import Network, is_neuron
from .tape import GraphTape

MOST_INPUTS = 8  # more than these share a box


def layer_of(place: Place) -> Place:
    """The layer around a neuron. A neuron on its own is its own layer."""
    return place.parent if place.kind == "neuron" and place.parent else place


def _with_inputs(tape: GraphTape, keys: list[Key], homes: list[Place | None], level: str) -> list[Key]:
    """Give a box to each input of a layer, over all rows, or one to them all."""
    parts: dict[int, tuple[Key, int]] = {}
    for leaf, edge in tape.first_edge.items():
        if tape.data[leaf] and tape.label[leaf]:
            keys[leaf] = Part(tape.label[leaf])
        elif not tape.place[leaf]:
            user = int(tape.target[edge])
            home = homes[user]
            position = int(tape.position[edge]) if is_neuron(home) else -1
            parts[leaf] = (layer_of(home) if home else keys[user]), position
    first = {part: leaf for leaf, part in reversed(parts.items())}
    apart = level == "neuron" and len(first) <= MOST_INPUTS
    fed = {part for leaf, part in parts.items() if tape.value[leaf] or not tape.data[leaf]}
    for leaf, (box, position) in parts.items():
        if position < 0 and (box, position) not in fed:  # zeros, such as the state that an LSTM starts from
            keys[leaf] = box
        elif apart and position >= 0:
            keys[leaf] = first[box, position]
        else:
            keys[leaf] = Part("inputs" if isinstance(box, Place) else "leaves", box)
    return keys


def by_place(tape: GraphTape, model: Network, functions: Folding, level: str) -> Folding:
    """A box for each neuron or layer, over all rows, and one for what follows each layer."""
    keys = list(functions.keys)
    stages: dict[Key, int] = {}  # layers and functions, numbered in order of first use
    after = [-1] * len(tape)  # the latest of them that each node depends on
    parts: dict[Key, Part] = {}
    penalty = set[int]()  # what comes of weights alone, and is no part of the network
    for node, (key, home) in enumerate(zip(functions.keys, model.home, strict=True)):
        inputs = tape.inputs[node]
        if home:
            keys[node] = layer_of(home) if level == "layer" else home
            after[node] = stages.setdefault(layer_of(home), len(stages)) if tape.op[node] else -1
        elif not tape.op[node]:
            continue
        elif node not in model.hidden and model.hidden and inputs and _of_weights(tape, inputs, penalty):
            penalty.add(node)
            keys[node] = Part("penalty", kind="penalty")
        elif isinstance(key, Part):
            if key not in parts:
                operands = (x for member in model.calls[key] for x in tape.inputs[member] if x < node)
                parts[key] = key._replace(which=max(map(after.__getitem__, operands), default=-1))
            keys[node] = parts[key]
            after[node] = stages.setdefault(keys[node], len(stages))
        else:
            after[node] = max((after[x] for x in inputs), default=-1)
            keys[node] = Part("", (after[node], node in model.hidden))
    keys = _with_inputs(tape, keys, model.home, level)
    unit = level if any(map(is_neuron, set(model.home))) else "layer"
    return Folding(keys, f"a box for each {unit}", loss=functions.loss, dead=model.dead)


def _of_weights(tape: GraphTape, inputs: tuple[int, ...], penalty: set[int]) -> bool:
    return all(tape.place[x] or x in penalty for x in inputs)


def recurrent(tape: GraphTape, keys: list[Key], box_of: np.ndarray) -> np.ndarray:
    """For each edge, whether it feeds a layer's own result back to its weights. A module may hold several."""
    weighs = tape.made_by("dot") & (np.bincount(tape.target, tape.is_weight[tape.source], len(tape)) > 0)
    weighs &= np.array([isinstance(key, Place) and key.kind != "module" for key in keys])[box_of]
    inside = box_of[tape.source] == box_of[tape.target]
    return np.asarray(inside & weighs[tape.target] & (tape.arity[tape.source] > 0))


def plain_inputs(
    tape: GraphTape, keys: list[Key], box_of: np.ndarray, room: int
) -> list[tuple[str, np.ndarray, list[int]]]:
    """The plain numbers that a network is fed, which are no nodes: a name, the numbers and the boxes fed."""
    if room < 1:
        return []
    is_node = np.zeros(len(tape.constant), bool)
    is_node[tape.first_operand[tape.target] + tape.position] = True
    weighed = tape.made_by("mul", "dot")[tape.target] & tape.is_weight[tape.source] & ~is_node[tape.partner]
    edges = np.flatnonzero(weighed & (box_of[tape.source] == box_of[tape.target]))
    layers: dict[Place, dict[int, np.ndarray]] = defaultdict(dict)
    for each in split(box_of[tape.target[edges]]):
        if isinstance(key := keys[box := int(box_of[tape.target[edges[each[0]]]])], Place):
            layers[layer_of(key)][box] = edges[each]
    found: list[tuple[str, np.ndarray, list[int]]] = []
    for fed in layers.values():
        numbers, (box, own) = (
            tape.constant[tape.partner[np.concatenate([*fed.values()])]],
            next(iter(fed.items())),
        )
        if found and not numbers.any():  # padding, or a state that starts at 0
            continue
        weights = np.unique(tape.source[own])
        if isinstance(key := keys[box], Place) and is_neuron(key) and len(weights) <= min(MOST_INPUTS, room):
            columns = (tape.constant[tape.partner[own[tape.source[own] == weight]]] for weight in weights)
            found += [(f"x{k}", column, list(fed)) for k, column in enumerate(columns)]
        else:
            found.append(("inputs", numbers, list(fed)))
    return found[:room]

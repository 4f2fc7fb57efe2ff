"""Folds by neuron and by layer. Only weights know their place: inner nodes take theirs from them."""

from collections import defaultdict

from ..engine.place import Place
from .groups import Folding, Key, Part
from .tape import Tape

SUMS = {"add", "total"}
WEIGHING = {"dot", "mul", "sub", "div", *SUMS}
ACTIVATIONS = {"relu", "leaky_relu", "gelu", "silu", "softplus", "tanh", "sigmoid"}


def _weight_places(tape: Tape) -> list[Place | None]:
    """Each weight's neuron. In a module of bare weights, those that meet in one sum make a neuron."""
    places = list(tape.place)
    bare = [(leaf, place) for leaf, place in enumerate(places) if place and place.kind != "neuron"]
    if not bare or len(tape) == 1:
        return places
    top = list(range(len(tape)))  # the sum that each node ends up in
    for node in reversed(tape.inner):
        if tape.op[node] in SUMS:
            for x in tape.inputs[node]:
                if tape.op[x] in WEIGHING and tape.uses[x] == 1:
                    top[x] = top[node]
    weights: dict[int, list[tuple[int, Place]]] = defaultdict(list)
    for leaf, place in bare:
        weights[top[tape.target[tape.first_edge[leaf]]]].append((leaf, place))
    depth = [0] * len(tape)
    layers: dict[Place, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for node in tape.inner:
        depth[node] = max((depth[x] for x in tape.inputs[node]), default=0) + (node in weights)
        if node in weights:
            layers[weights[node][0][1]][depth[node]].append(node)
    for module, found in layers.items():
        for i, sums in enumerate(found.values()):
            layer = Place("layer", f"layer{i}", module) if len(found) > 1 else module
            for j, node in enumerate(sums):
                neuron = Place("neuron", f"neuron{j}", layer) if len(sums) > 1 else layer
                for leaf, _ in weights[node]:
                    places[leaf] = neuron
    return places


def neurons_of(tape: Tape) -> list[Place | None]:
    """The neuron that each node belongs to, if any."""
    home = _weight_places(tape)
    weighing = {}
    for node in tape.inner:
        if tape.op[node] in WEIGHING:
            places = [home[x] for x in tape.inputs[node] if tape.place[x]]
            if 0 < len(places) < tape.arity[node]:  # weights alone, as in w * w, are a penalty
                weighing[node] = places[0]
    hidden = set(weighing)  # the nodes that have more of the network after them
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
        elif len(homes) == 1 and (node in hidden or finishes):
            home[node] = homes.pop()
    return home


def layer_of(place: Place) -> Place:
    """The layer around a neuron. A neuron on its own is its own layer."""
    return place.parent if place.kind == "neuron" and place.parent else place


def by_place(tape: Tape, operations: Folding, level: str) -> Folding | None:
    """A box for each neuron or layer, over all rows, and one for what follows each layer."""
    if not any(tape.place):
        return None
    keys = list(operations.keys)
    homes = neurons_of(tape)
    stages: dict[Key, int] = {}  # layers and softmaxes, numbered in order of first use
    after = [-1] * len(tape)  # the latest of them that each node depends on
    few_inputs = level == "neuron" and sum(not tape.place[leaf] for leaf in tape.first_edge) <= 16
    for node, (key, home) in enumerate(zip(operations.keys, homes, strict=True)):
        if not tape.op[node]:
            if home:
                keys[node] = layer_of(home) if level == "layer" else home
            elif not few_inputs:
                keys[node] = Part("inputs")
        elif isinstance(key, Part):
            keys[node] = Part(key.title)
            after[node] = stages.setdefault(keys[node], len(stages))
        elif home:
            keys[node] = layer_of(home) if level == "layer" else home
            after[node] = stages.setdefault(layer_of(home), len(stages))
        else:
            after[node] = max((after[x] for x in tape.inputs[node]), default=-1)
            keys[node] = Part("", after[node]) if node < len(tape) - 1 else node
    return Folding(keys, f"a box for each {level}")

"""What is written in a box and under a picture."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..tags import Place
from .groups import Folding, Part
from .notation import counted, formula, short
from .places import ACTIVATIONS, is_neuron
from .tape import GraphTape
from .worked import with_numbers


class Words(NamedTuple):
    """The text at the head of a box, and the marks on its arrows, by the operand's position."""

    name: str
    operation: str
    detail: str
    marks: dict[int, str] | None = None


def _name(tape: GraphTape, nodes: np.ndarray) -> str:
    first, last = tape.name(nodes[0]), tape.name(nodes[-1])
    return f"{first} … {last}" if first and last and first != last else first if first == last else ""


def _rectified(tape: GraphTape, outputs: np.ndarray) -> tuple[str, list[bool]]:
    """If a layer's outputs are ReLUs of its array: what its units are called, and which are dead."""
    fires: dict[int, bool] = {}
    for node, value in zip(outputs.tolist(), tape.value[outputs].tolist(), strict=True):
        if tape.op[node] != "relu" or (found := tape.entries.get(tape.inputs[node][0])) is None:
            return "", []
        shape, entry = found[0].shape or (1,), found[1]
        unit = entry // (shape[1] * shape[2]) if len(shape) == 3 else entry % shape[-1]
        fires[unit] = fires.get(unit) or value != 0
    return "channel" if len(shape) == 3 else "unit", [not each for each in fires.values()]


def of_place(tape: GraphTape, key: Place, nodes: np.ndarray, outputs: np.ndarray, dead: set[Place]) -> Words:
    """The name, operation and detail of a neuron or a layer."""
    activations = sorted({tape.op[node] for node in outputs.tolist()} & ACTIVATIONS)
    if key.kind == "neuron":
        return Words(key.name or "neuron", ", ".join(activations), "")
    weights = Counter(filter(None, (tape.place[node] for node in nodes[tape.is_weight[nodes]].tolist())))
    if any(tag.layer is key for tag in tape.calls):
        noun, is_dead = _rectified(tape, outputs)
    else:
        noun, is_dead = "neuron", [place in dead for place in weights if is_neuron(place)]
    lines = [counted(len(is_dead), noun) + f", {sum(is_dead):,} dead" * any(is_dead)] * bool(is_dead)
    looked_up = all(tape.op[node] in ("", "take") for node in nodes.tolist())
    lines.append(counted(weights.total(), "weight") + " used" * looked_up)
    return Words(key.title() or key.kind, ", ".join(activations), "\n".join(lines))


def of_part(tape: GraphTape, key: Part, nodes: np.ndarray, outputs: np.ndarray, name: str) -> Words:
    """The words for a box that holds different things."""
    ops = Counter(tape.op[node] for node in nodes.tolist())
    name = (tape.label[outputs[0]] if len(outputs) == 1 else "") or name
    if set(ops) == {""}:
        several = len(nodes) > 1 and not tape.data[nodes].any()
        return Words(name or key.title, "", counted(len(nodes), "value") * several)
    if key.kind == "penalty":
        weights = np.unique(tape.source[np.isin(tape.target, nodes) & tape.is_weight[tape.source]])
        return Words(name, key.title, f"on {counted(len(weights), 'weight')}")
    if key.kind not in ("", "run"):
        noun = "loss" if key.kind == "loss" else "value"
        return Words(name, key.title, counted(len(outputs), noun) * (len(outputs) > 1))
    names = [op for op in ops if op not in ("", "where")]
    listed = ", ".join(names[:3] + ["…"] * (len(names) > 3))
    if name:
        return Words(name, "", "\n".join(filter(None, (key.title, listed))))
    if not key.title and len(names) == 1:
        return Words("", listed, counted(len(nodes), "node"))
    return Words("", key.title or counted(len(nodes), "node"), listed)


def of_repeats(tape: GraphTape, nodes: np.ndarray, is_single: np.ndarray, name: str) -> Words:
    """The words for a node and its repeats. An operand can be named if it `is_single` in its own box."""
    name, op = _name(tape, nodes) or name, tape.op[nodes[-1]]
    many = f"{len(nodes):,} {'times' if op else 'values'}" * (len(nodes) > 1)
    if not op:
        return Words(name or "data" * bool(tape.data[nodes[0]]), "", many)
    edges = (
        np.flatnonzero(np.isin(tape.target, nodes)) if len(nodes) > 1 else np.array(tape.edges(nodes[0]), int)
    )
    names = {}
    for edge in tape.edges(nodes[-1]):
        position, x = int(tape.position[edge]), tape.source[edge]
        always = len(nodes) == 1 or (
            (tape.source[edges] == x) & (tape.position[edges] == position)
        ).sum() == len(nodes)
        names[position] = tape.label[x] or tape.role[x] if is_single[x] and always else ""
    operation, marks = formula(tape, nodes, names, name)
    return Words(name, operation, "\n".join(filter(None, ("from a table" * (op == "take"), many))), marks)


def remarks_on(tape: GraphTape, nodes: np.ndarray, outputs: np.ndarray) -> tuple[str, ...]:
    """Where a box's numbers do not follow from those around it."""
    remarks, node, alone = [], int(nodes[0]), len(nodes) == 1
    if tape.stale and not tape.stale.keys().isdisjoint(nodes.tolist()):
        telling = alone and short(tape.stale[node]) not in ("nan", short(tape.value[node]))
        remarks.append(f"inputs now give {short(tape.stale[node])}" if telling else "inputs changed")
    if tape.differs[outputs].any():
        brought = short(tape.brought[outputs[0]])
        remarks.append(f"arrows bring {brought}" if len(outputs) == 1 else "grads differ")
    elif (differs := tape.differs[nodes]).any():
        remarks.append("w grads differ" if tape.is_weight[nodes[differs]].all() else "grads inside differ")
    return tuple(remarks)


def caption(tape: GraphTape, folding: Folding, boxes: int) -> list[str]:
    """The lines under a picture that has so many boxes."""
    notes = []
    if boxes < len(tape):
        notes.append(f"{len(tape):,} nodes folded into {boxes:,}: {folding.note}")
    if (node := tape.trouble) is not None:
        worked = tape.op[node] if node in tape.stale else with_numbers(tape, node)
        what = " = ".join(filter(None, (tape.name(node), worked)))
        where = f" in {key.title()}" if isinstance(key := folding.keys[node], Place) and tape.op[node] else ""
        number = "gradient" if np.isfinite(tape.value[node]) else "value"
        notes.append(f"The first non-finite {number} comes from {what}{where}")
    if tape.stale:
        notes.append("Some values have changed since this graph was computed.")
    if tape.differs.any():
        notes.append("Some grads differ from what their arrows bring: each slope times the grad at its head.")
    return notes

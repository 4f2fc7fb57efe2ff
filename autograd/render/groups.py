"""What a way of folding returns: a key for each node. Nodes with equal keys share a box."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..tags import Place


class Part(NamedTuple):
    """The key of a box that holds several different operations."""

    title: str  # "" counts the nodes and lists their operations
    which: object = None  # tells apart two parts with one title
    kind: str = (
        ""  # a tag's; "penalty"; or "run", to list the operations under a title that does not say them
    )


# A number is a node, and stands for that node and any repeats of it. A Place is a neuron or a layer.
Key = int | Part | Place


class RolledLoop(NamedTuple):
    """A loop that is drawn as one turn, in a frame."""

    title: str
    turns: int
    nodes: np.ndarray
    turn: np.ndarray  # that of each of the nodes, from 1


@dataclass(frozen=True)
class Folding:
    """One way to share out a graph's nodes among boxes."""

    keys: list[Key]
    note: str = ""  # tells the reader what was folded
    loops: list[RolledLoop] = field(default_factory=list)  # outer ones first
    loss: bool = False  # whether the result is one
    dead: set[Place] = field(default_factory=set)  # the neurons that never fire
    room: int = 0  # for more boxes, which show the plain numbers that a network is fed


def numbered(folding: Folding) -> tuple[list[Key], np.ndarray]:
    """The distinct keys, and for each node the number of its box among them."""
    number = {key: box for box, key in enumerate(dict.fromkeys(folding.keys))}
    return list(number), np.fromiter(map(number.__getitem__, folding.keys), int)


def split(numbers: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct number, from the lowest number up."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []

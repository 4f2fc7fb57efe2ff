"""What a way of folding returns: a key for each node. Nodes with equal keys share a box."""

from dataclasses import dataclass
from typing import NamedTuple

from ..engine.place import Place


class Part(NamedTuple):
    """The key of a box that holds several different operations."""

    title: str  # "" counts the nodes and lists their operations
    tag: object = None  # tells apart two parts with one title
    listed: bool = False  # whether the box lists its operations under a title that does not say them


# A number is a node, and stands for that node and any repeats of it. A Place is a neuron or a layer.
Key = int | Part | Place


@dataclass(frozen=True)
class Folding:
    """One way to share out a graph's nodes among boxes."""

    keys: list[Key]
    note: str = ""  # tells the reader what was folded
    loop: bool = False  # the repeats feed one another

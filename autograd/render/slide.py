"""Chooses the most detailed picture that can be read on a slide."""

from collections.abc import Iterable
from typing import NamedTuple

import graphviz

from .columns import Arrangement, arrangements, natural
from .dot import digraph
from .groups import Folding
from .layout import render, size
from .markup import SMALL
from .tape import GraphTape
from .view import view

WIDTH, HEIGHT, SMALLEST_TEXT = 1280, 720, 11  # pixels


class Picture(NamedTuple):
    """A folding, and how it is laid out."""

    folding: Folding
    arrangement: Arrangement
    graph: graphviz.Digraph
    svgs: dict[str, bytes]  # by source: the layout that measured the picture serves to show it too


def choose(tape: GraphTape, foldings: Iterable[Folding], slopes: bool, legend: bool) -> Picture:
    """The first of the foldings whose text is readable when fitted to a slide, or else the last."""
    for folding in foldings:
        content = view(tape, folding)
        for arrangement in arrangements(content):
            graph = digraph(content, arrangement, slopes, legend)
            width, height = size(svg := render(graph.source, "svg"))
            if SMALL * min(WIDTH / width, HEIGHT / height) >= SMALLEST_TEXT:
                return Picture(folding, arrangement, graph, {graph.source: svg})
    arrangement = natural(content)
    return Picture(folding, arrangement, digraph(content, arrangement, slopes, legend), {})

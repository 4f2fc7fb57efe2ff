"""Chooses the most detailed picture that can be read on a slide."""

from collections.abc import Iterable
from typing import NamedTuple

from .columns import Arrangement, arrangements, natural
from .dot import digraph
from .groups import Folding
from .layout import size
from .markup import SMALL
from .tape import GraphTape
from .view import View, view

WIDTH, HEIGHT, SMALLEST_TEXT = 1280, 720, 11  # pixels


class Picture(NamedTuple):
    """A folding, what it shows, and how that is laid out."""

    folding: Folding
    view: View
    arrangement: Arrangement


def choose(tape: GraphTape, foldings: Iterable[Folding], slopes: bool, legend: bool) -> Picture:
    """The first of the foldings whose text is readable when fitted to a slide, or else the last."""
    for folding in foldings:
        content = view(tape, folding)
        for arrangement in arrangements(content):
            width, height = size(digraph(content, arrangement, slopes, legend).source)
            if SMALL * min(WIDTH / width, HEIGHT / height) >= SMALLEST_TEXT:
                return Picture(folding, content, arrangement)
    return Picture(folding, content, natural(content))

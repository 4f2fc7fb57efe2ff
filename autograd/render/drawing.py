"""`draw`, and the `Drawing` that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.value import Value, tracer
from ..files import replace_file
from ..tracing.collector import collector_paused
from ..transforms.structure import flatten
from .fold import LEVELS, foldings
from .groups import Folding
from .reading import read
from .tape import GraphTape

if TYPE_CHECKING:
    import graphviz
    from numpy.typing import ArrayLike

    from .page import Page

SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")
MOST_BOXES = 150  # unless `max_nodes` says otherwise


class Drawing:
    """A picture of a graph as it was when drawn. A notebook shows it inline.

    `graph` is its `graphviz.Digraph`. Changes to that reach every format but the page.
    """

    def __init__(self, tape: GraphTape, candidates: Iterable[Folding], slopes: bool, legend: bool) -> None:
        from .slide import choose  # here, so that importing autograd loads no Graphviz

        self._tape, self._slopes, self._legend = tape, slopes, legend
        self._folding, self._arrangement, graph, self._svgs = choose(tape, candidates, slopes, legend)
        self.graph: graphviz.Digraph = graph

    @property
    def source(self) -> str:
        """The picture in Graphviz's DOT language."""
        return str(self.graph.source)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf or .dot file, or a .html page that steps through both passes.

        Returns the path. If it fails, any file already there is left as it was.
        """
        path = Path(path)
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"cannot save {str(path)!r}: the name must end in one of {', '.join(SUFFIXES)}")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot save {str(path)!r}: there is no directory {str(path.parent)!r}")
        replace_file(path, self._render(path.suffix.lower()[1:]))
        return path

    def page(self) -> Page:
        """The page that steps through the forward and backward passes. A notebook shows it inline."""
        from .page import page

        return page(self._tape, self._folding, self._arrangement, self._slopes, self._legend)

    def _render(self, kind: str) -> bytes:
        from .layout import png, render

        if kind in ("html", "dot"):
            return (self.page().html if kind == "html" else self.source).encode()
        if kind == "svg" and (svg := self._svgs.get(self.source)):
            return svg
        return png(self.graph) if kind == "png" else render(self.source, kind)

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def __repr__(self) -> str:
        return f"Drawing(nodes={len(self._tape)}, boxes={len(set(self._folding.keys))})"


def draw(
    root: Value | ArrayLike,
    max_nodes: int | None = None,
    *,
    fold: str | None = None,
    slopes: bool = False,
    legend: bool = True,
) -> Drawing:
    """Draw the graph that computed `root`, with the values and gradients that it holds.

    - `root`: a Value, or arrays, lists or dicts of them, such as a layer's outputs.
    - `max_nodes`: the most boxes to draw. A larger graph is folded, and the picture says how. By default
      it is folded until its text can be read on a slide.
    - `fold`: "none", "operation", "rows", "neuron", "layer", "arrays", "loop" or "runs". By default,
      the first from "operation" on that fits.
    - `slopes`: write the local derivative on each arrow.
    - `legend`: add a key to the colours.

    >>> draw(Value(2.0, label="x").tanh())
    Drawing(nodes=2, boxes=2)
    """
    roots = [x for x in flatten(root)[0] if isinstance(x, Value)]
    if not roots:
        raise TypeError(f"draw takes a Value, such as a loss, or an array of Values, got {root!r:.60}")
    if trace := tracer.get():
        trace.refuse("draws a graph", "Draw it outside compiled code")
    most = MOST_BOXES if max_nodes is None else max_nodes
    if isinstance(most, bool) or not isinstance(most, Integral):
        raise TypeError(f"max_nodes must be a whole number, got {max_nodes!r}")
    if most < 1:
        raise ValueError(f"max_nodes must be at least 1, got {max_nodes}")
    if fold is not None and fold not in LEVELS:
        raise ValueError(f"unknown fold {fold!r}: use None or one of {', '.join(LEVELS)}")
    with collector_paused():
        tape = read(*roots)
        candidates = islice(foldings(tape, most, fold), None if max_nodes is None else 1)
        return Drawing(tape, candidates, bool(slopes), bool(legend))

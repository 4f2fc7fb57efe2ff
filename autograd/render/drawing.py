"""`draw`, and the `Drawing` that it returns."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.value import Value
from .fold import LEVELS, choose
from .groups import Folding
from .tape import Tape, read
from .view import view

if TYPE_CHECKING:
    import graphviz

SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")


class Drawing:
    """A picture of a graph as it was when drawn. A notebook shows it inline.

    `graph` is its `graphviz.Digraph`. Changes to that reach every format but the page.
    """

    def __init__(self, tape: Tape, folding: Folding, slopes: bool, legend: bool) -> None:
        from .dot import digraph  # here, so that importing autograd loads no Graphviz

        self._tape, self._folding, self._slopes, self._legend = tape, folding, slopes, legend
        self.graph: graphviz.Digraph = digraph(view(tape, folding), slopes, legend)

    @property
    def source(self) -> str:
        """The picture in Graphviz's DOT language."""
        return str(self.graph.source)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf or .dot file, or a .html page that steps through the backward pass.

        Returns the path. If it fails, any file already there is left as it was.
        """
        path = Path(path)
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"cannot save {str(path)!r}: the name must end in one of {', '.join(SUFFIXES)}")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot save {str(path)!r}: there is no directory {str(path.parent)!r}")
        content, target = self._render(path.suffix.lower()[1:]), path.resolve()
        draft = target.with_name(f".{os.urandom(8).hex()}.part")
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return path

    def _render(self, kind: str) -> bytes:
        from .layout import render
        from .page import page

        if kind == "html":
            return page(self._tape, self._folding, self._slopes, self._legend).encode()
        return self.source.encode() if kind == "dot" else render(self.source, kind)

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def __repr__(self) -> str:
        return f"Drawing(nodes={len(self._tape)}, boxes={len(set(self._folding.keys))})"


def draw(
    root: Value, max_nodes: int = 150, *, fold: str | None = None, slopes: bool = False, legend: bool = True
) -> Drawing:
    """Draw the graph that computed `root`, with its values and, after `backward`, its gradients.

    - `max_nodes`: the most boxes to draw. A larger graph is folded, and the picture says how.
    - `fold`: "none", "operation", "rows", "neuron", "layer", "loop" or "runs". By default, the first
      from "operation" on that fits.
    - `slopes`: write the local derivative on each arrow.
    - `legend`: add a key to the colours.

    >>> draw(Value(2.0, label="x").tanh())
    Drawing(nodes=2, boxes=2)
    """
    if not isinstance(root, Value):
        advice = ". For several, draw their total" if hasattr(root, "__len__") else ""
        raise TypeError(f"draw takes one Value, such as a loss, got {type(root).__name__}{advice}")
    if isinstance(max_nodes, bool) or not isinstance(max_nodes, Integral):
        raise TypeError(f"max_nodes must be a whole number, got {max_nodes!r}")
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be at least 1, got {max_nodes}")
    if fold is not None and fold not in LEVELS:
        raise ValueError(f"unknown fold {fold!r}: use None or one of {', '.join(LEVELS)}")
    tape = read(root)
    return Drawing(tape, choose(tape, max_nodes, fold), bool(slopes), bool(legend))

"""Pictures of graphs: graph -> tape -> foldings -> view -> Graphviz -> file, notebook or page."""

from .drawing import Drawing, draw

__all__ = ["Drawing", "draw"]

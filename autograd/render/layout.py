"""Runs the Graphviz inside pygraphviz, so that no system `dot` is needed."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pygraphviz

_lock = threading.Lock()  # Graphviz has global state, and so has `_quiet`


@contextmanager
def _quiet() -> Iterator[None]:
    """The bundled Fontconfig complains, from C, of settings that are meant for the system's newer one."""
    with open(os.dup(2), "wb") as stderr, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)


def render(source: str, kind: str) -> bytes:
    """Lay out DOT and return it as "svg", "png" or "pdf"."""
    # A PNG gets twice the pixels of a screen, short of the size at which Cairo gives up.
    options = "-Gdpi=192 -Gsize=40,40" if kind == "png" else ""
    with _lock:
        graph = pygraphviz.AGraph(string=source)
        with _quiet():
            graph.layout("dot")  # apart from draw, which would warn of a large graph
            return bytes(graph.draw(format=kind, args=options))

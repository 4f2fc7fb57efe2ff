"""Runs Graphviz: the one inside pygraphviz, or on a platform that lacks it, the `dot` program."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import graphviz

INSTALL = {"win32": "winget install graphviz", "darwin": "brew install graphviz"}
LONGEST_SIDE, MOST_PIXELS = 32_767, 200e6  # Cairo's limit, and 800 MB
_lock = threading.Lock()  # Graphviz has global state, and so has `_quiet`


@contextmanager
def _quiet() -> Iterator[None]:
    """The bundled Fontconfig complains, from C, of settings that are meant for the system's newer one."""
    with ExitStack() as stack:
        with suppress(OSError):  # a process may have no stderr
            stderr = stack.enter_context(open(os.dup(2), "wb"))
            stack.callback(os.dup2, stderr.fileno(), 2)
            os.dup2(stack.enter_context(open(os.devnull, "wb")).fileno(), 2)
        yield


def _by_program(source: str, kind: str) -> bytes:
    try:
        return bytes(graphviz.pipe("dot", kind, source.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        command = INSTALL.get(sys.platform, "sudo apt install graphviz")
        problem = "drawing needs Graphviz, but pygraphviz does not load and there is no dot on the PATH"
        raise RuntimeError(f"{problem}. Run: {command}") from None


def render(source: str, kind: str) -> bytes:
    """Lay out DOT and return it as "svg", "png" or "pdf"."""
    try:
        import pygraphviz
    except (ImportError, OSError):
        return _by_program(source, kind)
    with _lock:
        graph = pygraphviz.AGraph(string=source)
        with _quiet():
            graph.layout("dot")  # apart from draw, which would warn of a large graph
            return bytes(graph.draw(format=kind))


def size(svg: bytes) -> tuple[float, float]:
    """The width and height of a picture: in points, or in pixels if it sets a dpi."""
    found = re.search(rb'<svg width="([\d.]+)p[tx]" height="([\d.]+)p[tx]"', svg)
    assert found
    return float(found[1]), float(found[2])


def png(graph: graphviz.Digraph) -> bytes:
    """The graph at its own dpi if it has one, else at twice a screen's, or once if that is too large."""
    for dpi in "192", "96":
        sized = graph.copy()
        sized.graph_attr.setdefault("dpi", dpi)  # `attr` writes later in the source, and so wins
        width, height = size(render(sized.source, "svg"))
        if max(width, height) <= LONGEST_SIDE and width * height <= MOST_PIXELS:
            return render(sized.source, "png")
    raise ValueError(
        f"a readable PNG of this picture would take {width:,.0f} x {height:,.0f} pixels. "
        "Save it as .svg or .html, or fold it more"
    )

"""The page that steps through both passes. steps.py works the steps out, and page.js shows them."""

import json
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from .columns import Arrangement
from .dot import Style, digraph, style_of
from .groups import Folding
from .layout import render
from .markup import PAPER
from .notation import short
from .steps import PageStep, Passes
from .tape import GraphTape, replayed
from .view import Box, Summary, view


@dataclass(frozen=True, repr=False)
class Page:
    """A page that needs no network. A notebook shows it inline."""

    html: str

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 640px; border: 1px solid #8884; box-sizing: border-box"
        return (
            f'<iframe title="Backpropagation, step by step" sandbox="allow-scripts" style="{style}" '
            f'srcdoc="{escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"Page({len(self.html):,} characters of HTML)"


def _details(title: str, box: Box) -> str:
    lines = [title, box.operation if box.name else "", box.detail, *box.remarks]
    for name, numbers in ("value", box.value), ("final grad", box.grad), ("weights' grad", box.weight_grad):
        if numbers and numbers.count == 1:
            lines.append(f"{name}: {numbers.total + 0.0!r}")
        elif numbers:
            lines.append(f"{name}: {numbers.span}, mean size {short(numbers.size)}, {numbers.count:,} in all")
    return "\n".join(filter(None, lines))


def _write(box: int, cell: int, numbers: Summary | None, style: Style) -> dict[str, Any]:
    if numbers is None:
        return {"box": box, "cell": cell, "text": "…", "colour": PAPER, "exact": ""}
    text, colour = (numbers.typical, style.shade(numbers)) if cell else (numbers.span, PAPER)
    return {"box": box, "cell": cell, "text": text, "colour": colour, "exact": repr(numbers.total)}


def page(tape: GraphTape, folding: Folding, arrangement: Arrangement, slopes: bool, legend: bool) -> Page:
    """The page for a picture. It replays one backward pass from zero, whatever the Values hold."""
    if tape.summed.any():
        raise ValueError(
            f"the {tape.op[tape.summed.argmax()]} in this graph is too large to step through. "
            "Save a picture of it, or step through one on smaller arrays"
        )
    tape = replayed(tape)
    picture = view(tape, folding)
    passes, style = Passes(tape, picture), style_of(picture, arrangement.flat, slopes)
    svg = render(digraph(picture, arrangement, slopes, legend).source, "svg").decode()

    def plain(step: PageStep) -> dict[str, Any]:
        return vars(step) | {"writes": [_write(*write, style) for write in step.writes]}

    data = {
        "boxes": [
            {"details": _details(title, box), "numbered": numbered}
            for title, numbered, box in zip(
                passes.names.titles, passes.names.is_numbered, picture.boxes, strict=True
            )
        ],
        "passes": {"forward": [*map(plain, passes.forward())], "backward": [*map(plain, passes.backward())]},
    }
    here = files(__package__)
    html, css, camera, script = (
        here.joinpath(name).read_text("utf-8") for name in ("page.html", "page.css", "camera.js", "page.js")
    )
    text = json.dumps(data).replace("<", "\\u003c")  # no </script>
    return Page(
        Template(html).substitute(style=css, svg=svg[svg.index("<svg") :], data=text, script=camera + script)
    )

"""The page that steps through the backward pass. The steps are worked out here; page.js shows them."""

import json
from collections import Counter
from importlib.resources import files
from string import Template
from typing import Any

from .dot import digraph
from .groups import Folding
from .layout import render
from .notation import short
from .tape import Tape, replayed
from .view import Box, View, view


def _title(box: Box) -> str:
    return (box.layer.path(box.name) if box.layer else box.name) or box.operation or "input"


def _details(box: Box) -> str:
    lines = [_title(box), box.operation if box.name else "", box.detail]
    for name, numbers in ("value", box.value), ("final grad", box.grad), ("weights' grad", box.weight_grad):
        if numbers and numbers.count == 1:
            lines.append(f"{name}: {numbers.total + 0.0!r}")
        elif numbers:
            lines.append(f"{name}: {numbers.span}, mean size {short(numbers.size)}, {numbers.count:,} in all")
    return "\n".join(filter(None, lines))


def steps(picture: View) -> list[dict[str, Any]]:
    """The pass as a list of steps. Each sends one box's gradient down the arrows that lead into it."""
    boxes = picture.boxes
    root, *others = sorted(range(len(boxes)), key=lambda number: -boxes[number].last)
    so_far = [0.0] * len(boxes)
    waiting = Counter(arrow.source for arrow in picture.arrows)
    found: list[dict[str, Any]] = [{"box": root, "says": "The result's gradient starts at 1", "sends": []}]
    for number in root, *others:
        box, sends = boxes[number], []
        for index, arrow in enumerate(picture.arrows):
            if arrow.target != number:
                continue
            into, flow = boxes[arrow.source], arrow.flow
            so_far[arrow.source] += flow.total
            waiting[arrow.source] -= 1
            # A summary of many gradients means nothing until all of them have arrived.
            summary = "…" if waiting[arrow.source] else into.grad.typical
            now = short(so_far[arrow.source]) if into.grad.count == 1 else summary
            send = {
                "arrow": index,
                "box": arrow.source,
                "into": _title(into),
                "upstream": arrow.upstream.span,
                "local": arrow.slope.span,
                "added": short(flow.total) + f" (sum of {flow.count:,})" * (flow.count > 1),
                "now": now,
                "exact": repr(so_far[arrow.source]) if into.grad.count == 1 else "",
            }
            sends.append(send)
        if sends or box.weight_grad:
            found.append({"box": number, "says": f"Back through “{_title(box)}”", "sends": sends})
    return found


def page(tape: Tape, folding: Folding, slopes: bool, legend: bool) -> str:
    """One HTML file that needs no network."""
    picture = view(replayed(tape), folding)
    svg = render(digraph(picture, slopes, legend).source, "svg").decode()
    boxes = [
        {
            "details": _details(box),
            "final": [grad.typical for grad in (box.grad, box.weight_grad) if grad],
        }
        for box in picture.boxes
    ]
    here = files(__package__)
    return Template(here.joinpath("page.html").read_text("utf-8")).substitute(
        svg=svg[svg.index("<svg") :],
        data=json.dumps({"boxes": boxes, "steps": steps(picture)}).replace("<", "\\u003c"),  # no </script>
        script=here.joinpath("page.js").read_text("utf-8"),
    )

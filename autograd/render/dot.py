"""How a picture looks: turns a view into a Graphviz graph."""

import html
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

import graphviz

from ..engine.place import Place
from .view import Arrow, Box, Summary, View

FONT = "Helvetica,Arial,sans-serif"
INK, FAINT, DEAD, PAPER = "#1f2933", "#5f6b78", "#9aa1aa", "#ffffff"
# Blue and vermilion, from Okabe and Ito's palette, stay apart for colour-blind readers.
POSITIVE, NEGATIVE, MIXED, TROUBLE = "#0072b2", "#d55e00", "#4b3585", "#b0005a"
COLOURS = {  # fill and outline
    "parameter": ("#fdf0bd", "#c9a227"),
    "input": ("#d5f0e3", "#3aa17e"),
    "inner": ("#eceff4", "#8d99a8"),
    "result": (INK, INK),
    "dead": ("#f7f7f8", DEAD),
    "trouble": (TROUBLE, TROUBLE),
}
LONGEST_TEXT = 120


@dataclass(frozen=True)
class Style:
    """The choices that hold for a whole picture."""

    gradients: bool
    slopes: bool
    flat: bool  # a column is tall, so boxes put their numbers side by side
    crowded: bool  # arrows far outnumber boxes, so they are straight and fine
    tangled: bool  # arrows pass so many columns that curving them round the boxes would take seconds
    top: float  # log10 of the largest gradient
    decades: float  # from there down to the smallest

    def strength(self, grad: Summary) -> float:
        """A gradient's size, from 0 to 1 on a log scale."""
        if not 0 < grad.size < math.inf:
            return 0.5 * (grad.size != 0)
        return min(1.0, max(0.0, 1 + (math.log10(grad.size) - self.top) / self.decades))


def _style(view: View, slopes: bool) -> Style:
    column = [0] * len(view.boxes)  # counted back from the result
    for arrow in sorted(view.arrows, key=lambda arrow: -view.boxes[arrow.target].last):
        column[arrow.source] = max(column[arrow.source], column[arrow.target] + 1)
    ranges = any(box.value.count > 1 and not box.layer for box in view.boxes)  # these are wide already
    logs = [math.log10(box.grad.size) for box in view.boxes if 0 < box.grad.size < math.inf] or [0.0]
    return Style(
        gradients=view.has_gradients,
        slopes=slopes,
        flat=max(Counter(column).values()) > (14 if ranges else 7),
        crowded=len(view.arrows) > 2.5 * len(view.boxes) and any(box.layer for box in view.boxes),
        tangled=sum(column[arrow.source] - column[arrow.target] for arrow in view.arrows) > 1500,
        top=max(logs),
        decades=max(2.0, max(logs) - min(logs)),
    )


def _text(text: str, colour: str = INK, size: int = 12, bold: bool = False) -> str:
    """Any text as part of an HTML-like label, to be shown as typed."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    text = text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"
    text = html.escape(text).replace("\\", "\\\\") or " "  # Graphviz would expand \N
    return f'<font color="{colour}" point-size="{size}">{f"<b>{text}</b>" if bold else text}</font>'


def _cell(content: str, **attributes: object) -> str:
    return "<td" + "".join(f' {name}="{value}"' for name, value in attributes.items()) + f">{content}</td>"


def _table(rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="2">{body}</table>'


def _tint(colour: str, strength: float) -> str:
    """The colour at strength 1, fading to white at 0."""
    return "#" + bytes(round(255 - (255 - c) * strength) for c in bytes.fromhex(colour[1:])).hex()


def _hue(grad: Summary) -> str:
    if not math.isfinite(grad.size):
        return TROUBLE
    return DEAD if grad.size == 0 else POSITIVE if grad.low >= 0 else NEGATIVE if grad.high <= 0 else MIXED


def _box(index: int, box: Box, style: Style) -> dict[str, str]:
    dead = style.gradients and box.grad.size == 0
    dead |= style.gradients and box.weight_grad is not None and box.weight_grad.size == 0
    state = "trouble" if box.trouble else "dead" if dead and box.kind != "result" else box.kind
    fill, outline = COLOURS[state]
    ink, faint = (DEAD, DEAD) if state == "dead" else (INK, FAINT)
    on_fill = PAPER if fill == outline else ink

    numbers = [("value", box.value.span, PAPER)]
    for name, grad in ("grad", box.grad), ("w grad", box.weight_grad):
        if style.gradients and grad:
            shade = _tint(_hue(grad), 0.06 + 0.3 * style.strength(grad))
            numbers.append((name if grad.count == 1 else f"|{name}|", grad.typical, shade))
    wide = 100 if box.layer and box.value.count > 1 else 54  # so that the neurons of a layer line up
    cells = [  # The page finds gradients by their tooltips. Without ids, Graphviz makes new ones each time.
        _cell(
            _text(f" {text} ", ink), bgcolor=shade, width=width, align="left", tooltip=name, id=f"{index}_{k}"
        )
        for k, ((name, text, shade), width) in enumerate(zip(numbers, (wide, 60, 60), strict=False))
    ]
    joint = (
        "" if not (box.name and box.operation) else " · " if box.kind == "parameter" or box.layer else " = "
    )
    title = _text(box.name + joint + box.operation or "input", on_fill, 12 if style.flat else 14, bold=True)
    names = [_cell(_text(f" {name} ", faint, 10), align="right") for name, _, _ in numbers]
    lines = ["".join(cells)] if style.flat else [name + cell for name, cell in zip(names, cells, strict=True)]
    panel = _cell(_table(lines), bgcolor=PAPER, cellpadding=0)
    if style.flat and box.layer:
        rows = [_cell(title, width=112, align="left") + panel]
    else:
        heading = [title, *(_text(line, on_fill, 10) for line in box.detail.splitlines())]
        rows = [*(_cell(line, cellpadding=1) for line in heading), panel]
    corners = "" if box.kind == "parameter" else ",rounded"  # so that kinds differ in more than colour
    return {
        "label": f"<{_table(rows)}>",
        "fillcolor": fill,
        "color": outline,
        "style": "filled" + corners + ",dashed" * (state == "dead"),
        "margin": "0.03,0.02" if style.flat and box.layer else "0.06,0.055",
    }


def _arrow(arrow: Arrow, style: Style) -> dict[str, str]:
    weight = 0.6 if style.crowded else 1.0
    look = {"color": FAINT, "penwidth": f"{weight:.2f}"}
    if style.gradients and arrow.flow.size == 0:
        look |= {"color": DEAD, "style": "dashed"}
    elif style.gradients:
        size = style.strength(arrow.flow)
        opacity = round(255 * (0.55 * weight + (1 - 0.55 * weight) * size))
        look = {
            "color": f"{_hue(arrow.flow)}{opacity:02x}",
            "penwidth": f"{(0.9 + 2.8 * size**2) * weight:.2f}",
        }
    words = [arrow.mark, arrow.slope.span * style.slopes, "next turn" * arrow.carried]
    if any(words):
        look["label"] = f"<{_table([_cell(_text('  '.join(filter(None, words)), INK, 11))])}>"
    if style.crowded:
        look |= {"tailport": "e", "headport": "w", "arrowhead": "none"}
    return look


def _legend(view: View, style: Style, size: int) -> list[str]:
    """A key to the colours and the numbers that this picture uses."""
    kinds, hues = {box.kind for box in view.boxes}, {_hue(arrow.flow) for arrow in view.arrows}
    entries: list[tuple[str, str, str]] = [
        ("■", COLOURS[kind][1], kind) for kind in ("input", "parameter") if kind in kinds
    ]
    hints = []
    if style.gradients:
        signs = {POSITIVE: "gradient > 0", NEGATIVE: "gradient < 0", MIXED: "both signs", DEAD: "zero"}
        entries += [
            ("━", hue, sign) for hue, sign in (signs | {TROUBLE: "not finite"}).items() if hue in hues
        ]
        grads = [grad for box in view.boxes for grad in (box.grad, box.weight_grad) if grad]
        weights = ", then its weights' gradient" * any(box.weight_grad for box in view.boxes)
        if style.flat:
            hints.append(f"A box shows its value, then its gradient{weights}.")
        if any(grad.count > 1 for grad in grads):
            hints.append("A folded box gives the range of its values and the mean size of its gradients.")
    key = "".join(
        _text(f"  {sign} ", hue, size) + _text(f"{what}  ", FAINT, size) for sign, hue, what in entries
    )
    return [key] * bool(key) + [_text(hint, FAINT, size) for hint in hints]


def digraph(view: View, slopes: bool, legend: bool) -> graphviz.Digraph:
    """The view as a Graphviz graph. Box i has the id `box{i}`, and arrow i has `arrow{i}`."""
    style = _style(view, slopes)
    gap = 0.6 if style.flat or style.crowded else 0.42
    graph = graphviz.Digraph("picture")
    graph.attr(rankdir="LR", nodesep="0.07" if style.flat else "0.18", ranksep=f"{gap:.2f}", pad="0.15")
    graph.attr(
        fontname=FONT, remincross="false", splines="line" if style.crowded or style.tangled else "spline"
    )
    if style.tangled:  # settle for a rough layout, and keep the straight arrows behind the boxes
        graph.attr(nslimit="1", mclimit="0.2", outputorder="edgesfirst")
    graph.attr("node", shape="box", width="0", height="0", penwidth="1.2", fontname=FONT)
    graph.attr("edge", arrowsize="0.55", fontname=FONT)
    layers: dict[Place, list[str]] = defaultdict(list)
    for number, box in enumerate(view.boxes):
        graph.node(f"n{number}", id=f"box{number}", **_box(number, box, style))
        if box.layer:
            layers[box.layer].append(f"n{number}")
    for place, names in layers.items():
        with graph.subgraph(name=f"cluster_{names[0]}") as frame:
            title = _text(place.path(), INK, 14, bold=True)
            frame.attr(label=f"<{title}>", style="rounded,filled", color="#f3f5f8", margin="7")
            frame.node(names[0])
            for upper, lower in pairwise(names):  # keeps the neurons in order: a frame fills from below
                frame.edge(lower, upper, style="invis", minlen="0")
    for number, arrow in enumerate(view.arrows):
        ends, look = [f"n{arrow.source}", f"n{arrow.target}"], _arrow(arrow, style)
        if style.crowded and (layer := view.boxes[arrow.target].layer) and len(layers[layer]) > 7:
            look["minlen"] = "3"  # room to fan out
        if arrow.carried:  # laid out as if it ran forward, so that one turn reads from left to right
            ends, look = ends[::-1], look | {"dir": "back"}
        graph.edge(*ends, id=f"arrow{number}", **look)
    size = 15 if style.flat else 11  # a larger picture is shown smaller
    lines = [_text(note, INK, size + 3) for note in view.notes] + (
        _legend(view, style, size) if legend else []
    )
    if lines:
        graph.attr(label=f"<{_table([_cell('', height=8), *map(_cell, lines)])}>")
    return graph

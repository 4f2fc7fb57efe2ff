"""How a picture looks: turns a view into a Graphviz graph."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import graphviz

from ..tags import Place
from .columns import Arrangement, columns, wound
from .markup import (
    DEAD,
    FAINT,
    FONT,
    INK,
    LARGE,
    MIXED,
    NEGATIVE,
    PAPER,
    POSITIVE,
    SMALL,
    TROUBLE,
    cell,
    hue,
    lines,
    roomy,
    table,
    text,
    tint,
)
from .view import Arrow, Box, Summary, View

COLOURS = {  # fill and outline
    "parameter": ("#fdf0bd", "#c9a227"),
    "input": ("#d5f0e3", "#3aa17e"),
    "data": ("#eaf7f1", "#8cc7b1"),
    "inner": ("#eceff4", "#8d99a8"),
    "result": (INK, INK),
    "dead": ("#f7f7f8", DEAD),
    "trouble": (TROUBLE, TROUBLE),
}
FRAME, LOOP, REMARK = "#f3f5f8", "#faf8ff", "#9a3b00"
DIGIT, LETTER = 6.7, 7.2  # widths in a number and in a title, which browsers draw wider than Graphviz expects


@dataclass(frozen=True)
class Style:
    """The choices that hold for a whole picture."""

    gradients: bool
    slopes: bool
    flat: bool  # boxes put their numbers side by side
    rows: bool  # only neurons do, as the rows of a table
    crowded: bool  # arrows join layer to layer, so they are fine
    straight: bool
    tangled: bool  # arrows pass so many columns that curving them round the boxes would take seconds
    top: float  # log10 of the largest gradient
    decades: float  # from there down to the smallest

    def strength(self, grad: Summary) -> float:
        """A gradient's size, from 0 to 1 on a log scale."""
        if not 0 < grad.size < math.inf:
            return 0.5 * (grad.size != 0)
        return min(1.0, max(0.0, 1 + (math.log10(grad.size) - self.top) / self.decades))

    def shade(self, grad: Summary) -> str:
        """The colour behind a gradient."""
        return tint(hue(grad), 0.06 + 0.3 * self.strength(grad))


def style_of(view: View, flat: bool, slopes: bool) -> Style:
    """The style that suits a view."""
    column, framed = columns(view), any(box.layer for box in view.boxes)
    spans = [column[arrow.target] - column[arrow.source] for arrow in view.arrows if not arrow.implied]
    sizes = [box.grad.size for box in view.boxes if box.grad]
    logs = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0.0]
    crowded = framed and len(spans) > len(view.boxes)
    return Style(
        gradients=view.has_gradients,
        slopes=slopes,
        flat=flat and not framed,
        rows=flat and framed,
        crowded=crowded,
        straight=crowded and set(spans) == {1},  # a longer arrow would strike through the boxes between
        tangled=sum(spans) > 1500,
        top=max(logs),
        decades=max(2.0, max(logs) - min(logs)),
    )


def _numbers(box: Box, style: Style) -> list[tuple[str, str, str]]:
    """The name, text and colour of each of a box's numbers."""
    numbers = [("value", box.value.span, PAPER)]
    for name, grad in ("grad", box.grad), ("w grad", box.weight_grad):
        if style.gradients and grad:
            numbers.append((name if grad.count == 1 else f"|{name}|", grad.typical, style.shade(grad)))
    return numbers


def _cells(index: int, box: Box, style: Style, widths: tuple[int, ...]) -> list[str]:
    ink = FAINT if box.dead or box.cut_off else INK
    return [  # The page finds numbers by their tooltips. Without ids, Graphviz makes new ones each time.
        cell(
            text(f" {words} ", ink), bgcolor=shade, width=width, align="left", tooltip=name, id=f"{index}_{k}"
        )
        for k, ((name, words, shade), width) in enumerate(zip(_numbers(box, style), widths, strict=False))
    ]


def _paint(box: Box) -> tuple[dict[str, str], str]:
    """A box's colours and outline, and the colour of its title."""
    grey = (box.dead or box.cut_off) and box.kind != "result"
    state = "trouble" if box.trouble else "dead" if grey else box.kind
    fill, outline = COLOURS[state]
    corners = "" if box.kind == "parameter" else ",rounded"  # so that kinds differ in more than colour
    look = {"fillcolor": fill, "color": outline, "style": "filled" + corners + ",dashed" * (state == "dead")}
    return look, PAPER if fill == outline else FAINT if state == "dead" else INK


def _box(index: int, box: Box, style: Style) -> dict[str, str]:
    look, ink = _paint(box)
    cells = _cells(index, box, style, (54, 54, 54))
    names = [cell(text(f" {name}", FAINT), align="right") for name, _, _ in _numbers(box, style)]
    numbers = (
        ["".join(cells)] if style.flat else [name + each for name, each in zip(names, cells, strict=True)]
    )
    remarks = [line for remark in box.remarks for line in lines(remark, 22)]
    numbers += [cell(text(roomy(line), REMARK), colspan=len(cells) if style.flat else 2) for line in remarks]
    joint = (" · " if box.weight_grad else " = ") * bool(box.name and box.operation)
    title = lines(box.name + joint + box.operation or box.kind)
    details = [*box.detail.splitlines(), *["dead"] * (box.dead and box.layer is not None)]
    rows = [
        cell(text(line, ink, LARGE, bold=True), cellpadding=1, width=int(LETTER * len(line)))
        for line in title
    ]
    rows += [cell(text(line, ink), cellpadding=1) for line in details]
    rows += [cell(table(numbers), bgcolor=PAPER, cellpadding=0)]
    return look | {"label": f"<{table(rows)}>", "margin": "0.07,0.05"}


def _layer(place: Place, boxes: dict[int, Box], style: Style) -> tuple[str, dict[int, dict[str, str]]]:
    """The heading of a layer's frame, and its neurons. In a table, that heads the columns."""
    if not style.rows or len(boxes) < 3:
        title = table([cell(text(line, INK, LARGE, bold=True)) for line in lines(place.title() or "layer")])
        return title, {index: _box(index, box, style) for index, box in boxes.items()}
    activations = {box.operation for box in boxes.values()}
    shared = activations.pop() if len(activations) == 1 else ""
    names = {
        index: " ".join([box.name.removeprefix("neuron"), box.operation * (not shared), "dead" * box.dead])
        for index, box in boxes.items()
    }
    heads = ["neuron", *(name for name, _, _ in _numbers(next(iter(boxes.values())), style))]
    texts = [[names[index], *(words for _, words, _ in _numbers(box, style))] for index, box in boxes.items()]
    widths = tuple(
        round(DIGIT * max(len(words.strip()) for words in column) + 12)
        for column in zip(heads, *texts, strict=False)
    )
    widths = (widths[0], widths[1], *(max(width, 54) for width in widths[2:]))  # the page writes in these
    neurons = {}
    for index, box in boxes.items():
        look, ink = _paint(box)
        name = cell(text(f" {' '.join(names[index].split())}", ink, bold=True), width=widths[0], align="left")
        label = table([name + "".join(_cells(index, box, style, widths[1:]))])
        neurons[index] = look | {"label": f"<{label}>", "margin": "0.02,0.02"}
    heading = lines(" · ".join(filter(None, (place.title(), shared))))
    rows = [cell(text(line, INK, LARGE, bold=True), colspan=len(heads)) for line in heading]
    remarks = dict.fromkeys(remark for box in boxes.values() for remark in box.remarks)
    rows += [cell(text(remark, REMARK), colspan=len(heads)) for remark in remarks]
    header = (
        cell(text(f" {head}", FAINT), width=w, align="left") for head, w in zip(heads, widths, strict=True)
    )
    return table([*rows, "".join(header)]), neurons


def _arrow(arrow: Arrow, style: Style) -> dict[str, str]:
    weight = 0.6 if style.crowded else 1.0
    look = {"color": DEAD if style.gradients or style.crowded else FAINT, "penwidth": f"{weight:.2f}"}
    if arrow.cut_off:
        look["style"] = "dashed"
    elif arrow.flow and arrow.flow.size:
        size = style.strength(arrow.flow)
        opacity = round(255 * (0.55 * weight + (1 - 0.55 * weight) * size))
        look = {
            "color": f"{hue(arrow.flow)}{opacity:02x}",
            "penwidth": f"{(0.9 + 2.8 * size**2) * weight:.2f}",
        }
    words = [arrow.mark, arrow.slope.span * style.slopes if arrow.slope else "", "next turn" * arrow.carried]
    if any(words):
        look["label"] = f"<{table([cell(text(' '.join(filter(None, words))))])}>"
    if style.straight:
        look |= {"tailport": "e", "headport": "w", "arrowhead": "none"}
    return look


def _legend(view: View, style: Style) -> list[str]:
    """A key to the colours and the numbers that this picture uses."""
    kinds = {box.kind for box in view.boxes}
    grads = [grad for box in view.boxes for grad in (box.grad, box.weight_grad) if grad]
    hues = {hue(grad) for grad in (*grads, *(arrow.flow for arrow in view.arrows)) if grad}
    entries = [("■", COLOURS[kind][1], kind) for kind in COLOURS if kind in kinds - {"inner", "result"}]
    hints = []
    if style.gradients:
        signs = {POSITIVE: "gradient > 0", NEGATIVE: "gradient < 0", MIXED: "both signs", DEAD: "zero"}
        entries += [
            ("━", each, sign) for each, sign in (signs | {TROUBLE: "not finite"}).items() if each in hues
        ]
        weights = any(box.weight_grad for box in view.boxes)
        if style.flat:
            then = ", then its weights' gradient" * weights
            hints.append(f"A box shows its value, then its gradient{then}.")
        if any(grad.count > 1 for grad in grads):
            theirs = ", and |w grad| that of its weights'" * weights
            hints.append(
                "A folded box gives the range of its values. "
                f"|grad| is the mean size of their gradients{theirs}."
            )
    key = "".join(text(f"  {sign} ", colour) + text(f"{what}  ", FAINT) for sign, colour, what in entries)
    return [key] * bool(key) + [text(roomy(hint), FAINT) for hint in hints]


def _add_loops(graph: Any, view: View, outer: Place | None) -> None:
    """Frame the loops that lie directly in `outer`, and those within them."""
    inside: dict[Place, list[int]] = defaultdict(list)
    for number, box in enumerate(view.boxes):
        loop = box.loop
        while loop and loop.parent is not outer:
            loop = loop.parent
        if loop:
            inside[loop].append(number)
    for loop, numbers in inside.items():
        with graph.subgraph(name=f"cluster_{numbers[0]}_{loop.path().count('.')}") as frame:
            label = f"<{text(loop.name, MIXED, LARGE, bold=True)}>"
            frame.attr(labeljust="r")  # arrows come in along the left
            frame.attr(label=label, style="rounded,filled", fillcolor=LOOP, color="#b9aed8", margin="8")
            for number in numbers:
                frame.node(f"n{number}")
            _add_loops(frame, view, loop)


def _keep_in_order(graph: Any, names: list[str]) -> None:
    for first, second in pairwise(names):
        graph.edge(first, second, style="invis", minlen="0")


def _add_boxes(graph: Any, view: View, style: Style) -> None:
    layers: dict[Place, dict[int, Box]] = defaultdict(dict)
    for number, box in enumerate(view.boxes):
        if box.layer:
            layers[box.layer][number] = box
    frames = [_layer(place, boxes, style) for place, boxes in layers.items()]
    neurons = {number: look for _, looks in frames for number, look in looks.items()}
    sources = Counter(arrow.source for arrow in view.arrows)
    ends = [f"n{number}" for number, box in enumerate(view.boxes) if not (sources[number] or box.layer)]
    _keep_in_order(graph, ends)
    shared = {
        arrow.target for arrow in view.arrows if sources[arrow.source] > 1 or view.boxes[arrow.source].layer
    }
    for number, box in enumerate(view.boxes):
        look = neurons.get(number) or _box(number, box, style)
        # Operands keep their order wherever that crosses no arrows, so that boxes stay put from step to step.
        graph.node(
            f"n{number}", id=f"box{number}", ordering=None if number in shared or box.loop else "in", **look
        )
    for heading, looks in frames:
        names = [f"n{number}" for number in looks]
        with graph.subgraph(name=f"cluster_{names[0]}") as frame:
            frame.attr(label=f"<{heading}>", style="rounded,filled", color=FRAME, margin="6")
            frame.node(names[0])
            _keep_in_order(frame, names[::-1])  # a frame fills from below
    _add_loops(graph, view, None)


def _add_arrows(graph: Any, view: View, style: Style, width: int) -> None:
    spots = [wound(column, width) for column in columns(view)] if width else []
    heights = Counter(box.layer for box in view.boxes if box.layer)
    for number, arrow in enumerate(view.arrows):
        if arrow.implied:
            continue
        look, backward = _arrow(arrow, style), arrow.carried  # so that one turn reads from left to right
        if spots and arrow.source != arrow.target:  # Graphviz lays every arrow out from left to right
            steps = spots[arrow.target][1] - spots[arrow.source][1]
            look["minlen"], backward = str(abs(steps)), steps < 0
        elif style.crowded and (layer := view.boxes[arrow.target].layer) and heights[layer] > 3:
            look["minlen"] = "3" if heights[layer] > 7 else "2"  # room to fan out
        ends = [f"n{arrow.source}", f"n{arrow.target}"]
        if backward:
            ends, look = ends[::-1], look | {"dir": "back"}
        graph.edge(*ends, id=f"arrow{number}", **look)


def digraph(view: View, arrangement: Arrangement, slopes: bool, legend: bool) -> graphviz.Digraph:
    """The view as a Graphviz graph. Box i has the id `box{i}`, and arrow i has `arrow{i}`."""
    style = style_of(view, arrangement.flat, slopes)
    spacing = "0.05" if arrangement.flat else "0.4" if arrangement.width else "0.16"
    graph = graphviz.Digraph("picture")
    graph.attr(
        rankdir="LR", nodesep=spacing, ranksep="0.5" if style.flat else "0.38", pad="0.1", fontname=FONT
    )
    graph.attr(remincross="false", splines="line" if style.straight or style.tangled else "spline")
    if style.tangled:  # settle for a rough layout, and keep the straight arrows behind the boxes
        graph.attr(nslimit="1", mclimit="0.2", outputorder="edgesfirst")
    graph.attr("node", shape="box", width="0", height="0", penwidth="1.2", fontname=FONT)
    graph.attr("edge", arrowsize="0.55", fontname=FONT)
    _add_boxes(graph, view, style)
    _add_arrows(graph, view, style, arrangement.width)
    caption = [text(roomy(line), INK, SMALL + 2) for note in view.notes for line in lines(note, 100)]
    if caption := caption + (_legend(view, style) if legend else []):
        graph.attr(label=f"<{table([cell('', height=8), *map(cell, caption)])}>")
    return graph

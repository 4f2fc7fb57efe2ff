"""Where boxes stand from left to right, and how a long chain of them winds down the page."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .view import View

MOST_COLUMNS, MOST_LINES = 17, 8  # more of the very smallest boxes do not fit on a slide
MOST_STACKED, MOST_FLAT, MOST_ROWS = 14, 16, 28  # likewise, one above another
MOST_TURNING = 3  # arrows from one line to the next


class Arrangement(NamedTuple):
    """A way to lay out a view."""

    flat: bool = False  # numbers stand side by side: in a network, a neuron is a row of a table
    width: int = 0  # if not 0, the columns in a line. Every other line runs from right to left


def columns(view: View) -> list[int]:
    """Each box's column. A box stands as near to the result as its arrows allow."""
    back = [0] * len(view.boxes)
    arrows = [arrow for arrow in view.arrows if not arrow.carried and arrow.source != arrow.target]
    for arrow in sorted(arrows, key=lambda arrow: -view.boxes[arrow.target].last):
        back[arrow.source] = max(back[arrow.source], back[arrow.target] + 1)
    first = max(back)
    return [first - steps for steps in back]


def wound(column: int, width: int) -> tuple[int, int]:
    """The line that a column moves to, and its place from the left."""
    line, place = divmod(column, width)
    return line, width - 1 - place if line % 2 else place


def _winds_well(view: View, column: list[int], width: int) -> bool:
    """Whether few arrows would leave each line, none would skip one, and none would go back."""
    lines = Counter((column[arrow.source] // width, column[arrow.target] // width) for arrow in view.arrows)
    return all(to == at or (to == at + 1 and count <= MOST_TURNING) for (at, to), count in lines.items())


def _has_ranges(view: View) -> bool:
    return any(box.value.count > 1 for box in view.boxes)


def natural(view: View) -> Arrangement:
    """The arrangement for a picture that need not fit a slide."""
    layers = Counter(box.layer for box in view.boxes if box.layer)
    tallest = max(layers.values() or Counter(columns(view)).values())
    return Arrangement(flat=tallest > (3 if layers else 14 if _has_ranges(view) else 7))  # ranges are wide


def arrangements(view: View) -> Iterator[Arrangement]:
    """The arrangements that might fit a slide, best first."""
    column, first = columns(view), natural(view).flat
    count, tallest = max(column) + 1, max(Counter(column).values())
    framed = any(box.layer for box in view.boxes)
    layers = [(view.boxes[arrow.source].layer, view.boxes[arrow.target].layer) for arrow in view.arrows]
    if any(source and source is target for source, target in layers):  # neurons that feed each other: a knot
        return
    # Rows of loose weights side by side would fit, but the neurons that they make up read better.
    loose = not framed and any(box.kind == "parameter" for box in view.boxes) and _has_ranges(view)
    for flat in (False,) if loose else (first, not first):
        room = MOST_STACKED if not flat else MOST_ROWS if framed else MOST_FLAT
        if count <= MOST_COLUMNS and tallest <= room and (tallest > 4 or flat == first or loose):
            yield Arrangement(flat)
    widths = dict.fromkeys(-(-count // lines) for lines in range(2, MOST_LINES + 1))
    for width in widths if not framed else ():
        if 3 <= width <= MOST_COLUMNS and _winds_well(view, column, width):
            heights = Counter(column)
            lines = (range(start, start + width) for start in range(0, count, width))
            if sum(max(heights[k] for k in line) for line in lines) <= MOST_STACKED:
                yield Arrangement(False, width)

"""The axes to draw on, and their colour bars."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

_BAR = "colour bar"
_GAP, _WIDTH, _ROOM = 0.1, 0.14, 0.7  # in inches: before a bar, the bar, and what its axes give up for it


def panel(ax: Any, size: tuple[float, float] = (5.6, 4.2)) -> Axes:
    """The user's one axes, checked, or a new one of a size in inches."""
    return panels(ax, 1, size)[0]


def panels(
    ax: Any, wanted: int, size: tuple[float, float], widths: list[float] | None = None, columns: int = 0
) -> list[Axes]:
    """The user's axes, checked, or new ones of a size in inches each, in a row of up to three or a square."""
    if ax is None:
        columns = columns or (wanted if wanted <= 3 else math.ceil(math.sqrt(wanted)))
        rows = math.ceil(wanted / columns)
        figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        grid = figure.add_gridspec(rows, columns, width_ratios=widths if rows == 1 else None)
        return [figure.add_subplot(grid[k]) for k in range(wanted)]
    axes = list(np.asarray(ax, dtype=object).flat)
    for stranger in (item for item in axes if not isinstance(item, Axes)):
        raise TypeError(f"ax must hold matplotlib axes, got {type(stranger).__name__}")
    if len(axes) != wanted:
        raise ValueError(f"this plot needs {wanted} axes, got {len(axes)}")
    return axes


def colour_bar(ax: Axes, colours: ScalarMappable, **options: Any) -> Colorbar:
    """A colour bar that is a child of the axes, so that `ax.clear()` removes it with the picture."""
    for earlier in [child for child in ax.child_axes if child.get_label() == _BAR]:
        earlier.remove()
    figure, cell = ax.figure, ax.get_subplotspec()
    if cell and not figure.figure.get_layout_engine():  # else the layout makes room
        box = cell.get_position(figure)  # type: ignore[arg-type]
        room = min(_ROOM * figure.dpi / figure.bbox.width, box.width / 2)
        ax.set_position((box.x0, box.y0, box.width - room, box.height))
        ax.set_in_layout(True)
    inches_right = figure.dpi_scale_trans + ScaledTranslation(1, 0, ax.transAxes)  # type: ignore[arg-type]
    place = blended_transform_factory(inches_right, ax.transAxes)
    return figure.colorbar(
        colours, ax.inset_axes((_GAP, 0, _WIDTH, 1), transform=place, label=_BAR), **options
    )

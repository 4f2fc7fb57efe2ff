"""Heat maps: numbers as colours."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from .style import INK, SIGNED, reach_of, whole_ticks


def heat_map(ax: Axes, array: np.ndarray) -> AxesImage:
    """Colour the cells by sign and size, and write the numbers in if they fit.

    An array with four axes is a table of images. Any other is a table of numbers.
    """
    reach, table = reach_of(array), _joined(array) if array.ndim == 4 else array
    extent = -0.5, array.shape[1] - 0.5, len(array) - 0.5, -0.5  # the ticks count images, not their pixels
    image = ax.imshow(
        table, SIGNED, vmin=-reach, vmax=reach, extent=extent, aspect="auto", interpolation="nearest"
    )
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(whole_ticks())
    if array.ndim == 4:
        _separate(ax, *array.shape)
    elif len(table) <= 12 and table.shape[1] <= 6:
        for (row, column), number in np.ndenumerate(table):
            text = f"{number:z.2f}" if 0.1 <= reach < 100 else f"{number:z.2g}"
            ink = INK if abs(number) < 0.7 * reach else "white"
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
    return image


def _joined(images: np.ndarray) -> np.ndarray:
    rows, columns, height, width = images.shape
    return images.swapaxes(1, 2).reshape(rows * height, columns * width)


def _separate(ax: Axes, rows: int, columns: int, height: int, width: int) -> None:
    """Make the pixels square, and rule between the images."""
    if 1 / 8 <= (rows * height) / (columns * width) <= 8:  # beyond that, square pixels leave a sliver
        ax.set_aspect(height / width)
    if max(rows, columns) <= 32:
        ax.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, INK, lw=0.6)
        ax.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, INK, lw=0.6)

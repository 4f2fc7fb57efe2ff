"""The palette and the look that all the plots share."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb

# Okabe and Ito's colour-blind-safe palette without its faint yellow, then three of Paul Tol's colours.
COLOURS = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333",
    "#332288", "#999933", "#882255",
]  # fmt: skip
INK = "#1f2933"
SIGNED = LinearSegmentedColormap.from_list("signed", [COLOURS[1], "#eeeeee", COLOURS[0]], 255).with_extremes(
    bad="black"
)  # NaN and infinity must not pass for 0


def colour(k: int) -> str:
    """The colour of the k-th run or class."""
    return COLOURS[k % len(COLOURS)]


def tint(k: int, strength: float) -> tuple[float, float, float]:
    """`colour(k)` mixed with white."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour(k)))
    return red, green, blue


def ruled(ax: Axes) -> Axes:
    """The axes with a faint grid, and no frame at the top and right."""
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def reach_of(array: np.ndarray) -> float:
    """The largest finite size in the array, or 1 if that is 0."""
    return float(abs(array[np.isfinite(array)]).max(initial=0)) or 1.0


def whole_ticks() -> ticker.Locator:
    """Ticks for an axis that counts."""
    return ticker.MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])

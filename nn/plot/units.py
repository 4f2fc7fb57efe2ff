"""`activations` and `histograms`: what the units of each layer give for some rows."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ..arguments import count
from ..module import Module
from .axes import colour_bar, panels
from .heat import heat_map
from .parts import stage_names
from .stages import stages_of
from .style import colour, ruled


def activations(model: Module, X: Any, ax: Any = None) -> list[Axes]:
    """Draw a heat map of the input, of each hidden layer and of the output, with a line for each row of X.

    A hidden layer is whatever a later layer reads, so activations applied in `forward` count.
    An image is drawn as its channels, side by side. `ax` holds axes for each map.
    """
    stages = stages_of(model, X)
    widths = [min(stage.shape[1] if stage.ndim == 4 else stage[0].size, 8) + 1.5 for stage in stages]
    axes = panels(ax, len(stages), (2.55, 2.8), widths)
    for each, name, stage in zip(axes, stage_names(len(stages)), stages, strict=True):
        image = heat_map(each, stage if stage.ndim == 4 else stage.reshape(len(stage), -1))
        if not each.texts:
            colour_bar(each, image)
        across = {2: "unit", 4: "channel"}.get(
            stage.ndim, f"unit, of {' by '.join(map(str, stage.shape[1:]))}"
        )
        each.set(title=name, xlabel=across)
    axes[0].set_ylabel("row")
    return axes


def histograms(model: Module, X: Any, ax: Any = None, *, bins: int = 40) -> list[Axes]:
    """Draw how the values of each hidden layer and of the output are spread, over all the rows of X.

    The hidden layers are those of `activations`. They share one range, so a signal that fades shows.
    A unit is dead if it is 0 for every row. `ax` holds axes for each histogram.
    """
    bins, stages = count("bins", bins), stages_of(model, X)
    *hidden, output = finite = [stage[np.isfinite(stage)] for stage in stages[1:]]
    shared = _edges(np.concatenate([[], *hidden]), bins)
    axes = panels(ax, len(finite), (2.7, 2.3))
    for each, name, stage, values in zip(axes, stage_names(len(stages))[1:], stages[1:], finite, strict=True):
        edges = _edges(output, bins) if values is output else shared
        each.stairs(np.histogram(values, edges)[0] / stage.size, edges, fill=True, color=colour(0))
        each.xaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 5, 10]))
        each.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        each.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ruled(each).set_title("\n".join([name, *_summary(stage, values)]), fontsize="medium")
    axes[0].set_ylabel("share of values")
    return axes


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    margin = max(0.5, abs(high) / 2) if high - low <= 1e-9 * abs(high) else 0.0  # they are all but equal
    return np.linspace(low - margin, high + margin, bins + 1)


def _summary(stage: np.ndarray, finite: np.ndarray) -> list[str]:
    with np.errstate(all="ignore"):
        lines = [f"mean {finite.mean():z.2g}, sd {finite.std():.2g}"] if finite.size else []
    if finite.size < stage.size:
        lines.append(f"{stage.size - finite.size} not finite")
    if zeros := np.mean(stage == 0):
        units = stage.swapaxes(0, 1 if stage.ndim == 4 else -1)  # an image's units are its channels
        dead = sum(not unit.any() for unit in units)
        lines.append(f"{zeros:.0%} zero, {dead} of {len(units)} dead")
    return lines

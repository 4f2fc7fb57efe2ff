"""`gradients`, and the curves of `weights`: how large each layer's numbers are, through training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..losses import Loss
from ..module import Module
from .axes import panel, panels
from .recording import Recording, gradients_of
from .style import reach_of, ruled, whole_ticks

_MOST_NAMES = 10


def gradients(
    source: Recording | Module, X: Any, y: Any, ax: Axes | None = None, *, loss: Loss | None = None
) -> Axes:
    """Draw the root mean square of each layer's gradient, for the mean loss over X and y.

    A `Recording` gives a curve for each layer, from dark at the input to light at the output.
    A model gives a point for each, as it is now. `loss` has the default of `fit`.
    """
    recording = source if isinstance(source, Recording) else Recording(source)
    found = gradients_of(recording, X, y, loss)
    sizes = np.array([layer.size(found) for layer in recording.layers])
    ax, names = panel(ax, (6.4, 4.2)), _names(recording, sizes)
    if source is recording:
        _curves(ax, recording.epochs, sizes, names)
        _legend(ax)
    else:
        ax.plot(sizes[:, 0], "o-", color=colormaps["viridis"](0.0))
        ax.set_xticks(list(names), names.values(), rotation=30, ha="right")
    return _logarithmic(ax, sizes, "gradient, root mean square")


def weights_and_updates(recording: Recording, ax: Any) -> list[Axes]:
    """Draw the size of each layer's weights, and beside it how far an epoch moves them for their size."""
    if len(epochs := recording.epochs) < 2:
        raise ValueError("the Recording has seen no training: pass it to fit as the callback")
    if not recording.layers:
        raise ValueError(f"{type(recording.model).__name__} has no weights")
    sizes, updates = recording.sizes()
    with np.errstate(all="ignore"):
        ratios = np.where(updates == 0, 0, updates / sizes)[:, 1:]
    left, right = axes = panels(ax, 2, (4.8, 3.6))
    _curves(left, epochs, sizes, {})
    _curves(right, epochs[1:], ratios, _names(recording, ratios))
    _legend(right)
    ruled(left).set(ylabel="weights, root mean square", ylim=(0, 1.05 * reach_of(sizes)))
    _logarithmic(right, ratios, "an epoch's update / weights")
    return axes


def _names(recording: Recording, sizes: np.ndarray) -> dict[int, str]:
    """The titles of a few layers, evenly spread. A log scale cannot show 0, so the title says it."""
    named = np.linspace(0, len(sizes) - 1, _MOST_NAMES).round().astype(int).tolist()
    return {k: recording.layers[k].title + " (zero)" * (not sizes[k].any()) for k in named}


def _curves(ax: Axes, epochs: Sequence[int], sizes: np.ndarray, names: dict[int, str]) -> None:
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(sizes)))
    for k, size in enumerate(sizes):
        ax.plot(epochs, size, color=shades[k], marker="o" if len(size) <= 10 else "", label=names.get(k))
    ax.xaxis.set_major_locator(whole_ticks())
    ax.set_xlabel("epoch")


def _legend(ax: Axes) -> None:
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True, edgecolor="none")


def _logarithmic(ax: Axes, sizes: np.ndarray, label: str) -> Axes:
    if (np.isfinite(sizes) & (sizes > 0)).any():
        ax.set_yscale("log")
    ax.set_ylabel(label)
    return ruled(ax)

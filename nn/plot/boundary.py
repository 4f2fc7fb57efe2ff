"""`decision_boundary`: the regions that a model gives to each class."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ..data import examples
from ..metrics import default_threshold, ends_in_sigmoid
from ..module import Module
from ..rows import by_name
from .axes import colour_bar, panel
from .parts import check_model
from .style import INK, colour, reach_of, tint

_MARKERS = "os^DvPXp<>h"  # one more than the colours, so that no class soon repeats a pair


def decision_boundary(
    model: Module, X: Any, y: Any, ax: Axes | None = None, *, threshold: float | None = None
) -> Axes:
    """Draw the rows of X, which has two columns, over the regions that the model gives each class.

    One output is shaded by its value, with a line at `threshold`, which has the default of `accuracy`.
    If that is unknown, there are labelled lines at both 0 and 0.5.
    Among several outputs the largest wins. y holds labels, or a one-hot row for each example.
    """
    check_model(model)
    points, targets, names = in_models_order(model, X, y)
    if points.shape[1] != 2:
        raise ValueError(f"a decision boundary needs X with 2 columns, got {points.shape[1]}")
    xs, ys = np.meshgrid(_span(points[:, 0], 0.1), _span(points[:, 1], 0.25))  # the legend goes on top
    outputs = model.predict(np.column_stack([xs.ravel(), ys.ravel()])).reshape(*xs.shape, -1)
    labels, classes = _classes(targets, outputs.shape[2])
    if not np.isfinite(outputs).any():
        raise ValueError("the model has no finite output on this plane: are its weights finite?")

    ax = panel(ax)
    if outputs.shape[2] == 1:
        threshold = default_threshold(model, points, targets) if threshold is None else threshold
        _shade_output(ax, xs, ys, outputs[..., 0], threshold, ends_in_sigmoid(model, points))
    else:
        _shade_winners(ax, xs, ys, outputs)
    size = float(np.clip(900 / math.sqrt(len(points)), 8, 140))
    for k, label in enumerate(classes):
        look: dict[str, Any] = {"color": colour(k), "marker": _MARKERS[k % len(_MARKERS)]}
        own = points[labels == label]
        ax.scatter(own[:, 0], own[:, 1], size, edgecolors="white", lw=0.5, zorder=3, **look)
        ax.plot([], [], linestyle="", label=str(label), **look)
    ax.set(xlabel=names[0], ylabel=names[1], xlim=xs[0, [0, -1]], ylim=ys[[0, -1], 0])
    ax.legend(
        loc="upper center", ncols=min(len(classes), 10), columnspacing=0.6, handletextpad=0, edgecolor="none"
    )
    return ax


def in_models_order(model: Module, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows, the targets and the columns' names, with named columns ordered as they were in training."""
    points, targets = examples(X, y)
    if not hasattr(X, "columns"):
        return points, targets, ["x0", "x1"]
    names = list(X.columns)
    found = by_name(type(model).__name__, {name: k for k, name in enumerate(names)}, model._columns)
    order = found if isinstance(found, list) else list(range(len(names)))
    return points[:, order], targets, [str(names[k]) for k in order]


def _span(column: np.ndarray, margin_above: float) -> np.ndarray:
    low, high = float(column.min()), float(column.max())
    width = high - low or 1.0
    return np.linspace(low - 0.1 * width, high + margin_above * width, 250)


def _classes(targets: np.ndarray, outputs: int) -> tuple[np.ndarray, Sequence[int]]:
    """Each row's label, and the labels that a model with this many outputs tells apart."""
    if targets.shape[1] not in (1, outputs):
        raise ValueError(f"y has {targets.shape[1]} columns, but the model has {outputs} outputs")
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0]
    classes = (-1, 1) if outputs == 1 and labels.min() < 0 else range(max(2, outputs))
    for row in np.flatnonzero(~np.isin(labels, classes))[:1]:
        raise ValueError(f"y must hold the classes {list(classes)}, but has {labels[row]:g} in row {row}")
    return labels, classes


def _shade_output(
    ax: Axes, xs: np.ndarray, ys: np.ndarray, output: np.ndarray, threshold: float | None, sigmoid: bool
) -> None:
    levels = [0.0, 0.5] if threshold is None else [threshold]
    threshold = sum(levels) / len(levels)
    # A logit grows without bound far from the data, and would leave the middle of the plane pale.
    reach = reach_of(np.nanmedian(abs(output - threshold), keepdims=True))
    low, high = (0.0, 1.0) if sigmoid else (threshold - reach, threshold + reach)
    middle = min(max((threshold - low) / (high - low), 0.0), 1.0)
    stops = [(0.0, tint(0, 0.4)), (middle, (1.0, 1.0, 1.0)), (1.0, tint(1, 0.4))]
    shades = LinearSegmentedColormap.from_list("classes", stops)
    extent = xs.min(), xs.max(), ys.min(), ys.max()
    image = ax.imshow(
        output, shades, vmin=low, vmax=high, extent=extent, origin="lower", aspect="auto",
        interpolation="bilinear",
    )  # fmt: skip
    label, arrows = ("probability of class 1", "neither") if sigmoid else ("output", "both")
    bar = colour_bar(ax, image, label=label, extend=arrows)
    if crossed := [level for level in levels if np.nanmin(output) < level < np.nanmax(output)]:
        lines = ax.contour(xs, ys, output, crossed, colors=INK, linewidths=1.5, linestyles="-")
        bar.add_lines(lines)
        if len(levels) > 1:
            ax.clabel(lines, fmt="%g")


def _shade_winners(ax: Axes, xs: np.ndarray, ys: np.ndarray, outputs: np.ndarray) -> None:
    # Contours of a class's lead over the rest are smooth, where a grid of winners would be jagged.
    for k in np.unique(outputs.argmax(axis=2)):
        lead = outputs[..., k] - np.delete(outputs, k, axis=2).max(axis=2)
        ax.contourf(xs, ys, lead, [0, reach_of(lead)], colors=[tint(k, 0.28)])
        if np.nanmin(lead) < 0 < np.nanmax(lead):
            ax.contour(xs, ys, lead, [0], colors=INK, linewidths=1)

"""Pictures of training runs and of models.

Each function draws on the matplotlib axes `ax`, or on a new figure, and returns the axes. None calls `show`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from autograd import Value, value_and_grad
from autograd.engine.graph import nodes

from .arguments import count
from .data import examples, table
from .layers.activations import ACTIVATIONS, Activation, activate, checked
from .losses import items
from .metrics import ends_in_sigmoid, linear_threshold
from .module import Module
from .training.history import History

try:
    from matplotlib import pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb
    from matplotlib.image import AxesImage
except ImportError as error:
    raise ImportError(
        'nn.plot needs matplotlib, from the extra gradlet[plot]. In a clone, run: pip install ".[plot]"'
    ) from error

__all__ = ["activation_functions", "activations", "decision_boundary", "history", "network", "weights"]

# Okabe and Ito's colour-blind-safe palette without its faint yellow, then three of Paul Tol's colours.
_COLOURS = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333",
    "#332288", "#999933", "#882255",
]  # fmt: skip
_MARKERS = "os^DvPXp<>h"  # one more than the colours, so that no class soon repeats a pair
_DASHES = "-", "--", "-.", ":"
_INK = "#1f2933"
_SIGNED = LinearSegmentedColormap.from_list(
    "signed", [_COLOURS[1], "#eeeeee", _COLOURS[0]], 255
).with_extremes(bad="black")  # NaN and infinity must not pass for 0


def history(
    runs: History | Sequence[History] | Mapping[Any, History], ax: Axes | None = None, *, metric: str = "loss"
) -> Axes:
    """Draw the "loss" or "accuracy" of each epoch: solid in training, dashed in validation.

    `runs` is what `fit` returned, or several in a list, or in a dict under their names.
    A loss that spans more than a factor of 30 gets a log scale.
    """
    named = _named_runs(runs)
    if metric not in ("loss", "accuracy"):
        raise ValueError(f'metric must be "loss" or "accuracy", got {metric!r}')
    if not all(getattr(run, metric) for run in named.values()):
        raise ValueError(f"a run has no {metric}: it needs an epoch, and for accuracy a loss that classifies")
    ax, alone = _panel(ax), isinstance(runs, History)
    figures: list[float] = []
    for k, (name, run) in enumerate(named.items()):
        for prefix, dashes, label in ("", "-", name), ("val_", "--", "validation" if alone else None):
            if series := getattr(run, prefix + metric):
                colour = _colour(1 if alone and prefix else k)
                marker = "o" if len(series) <= 10 else ""  # a line through one epoch is invisible
                ax.plot(range(1, len(series) + 1), series, dashes, color=colour, marker=marker, label=label)
                figures += filter(math.isfinite, series)
    if not alone and any(run.val_loss for run in named.values()):
        ax.plot([], [], "--", color="grey", label="validation")
    if metric == "loss" and 0 < 30 * min(figures, default=0) < max(figures, default=0):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="epoch", ylabel=metric)
    ax.legend(loc="best", edgecolor="none")
    return _ruled(ax)


def _named_runs(runs: Any) -> dict[str, History]:
    if isinstance(runs, (list, tuple)):
        runs = {f"run {k}": run for k, run in enumerate(runs, 1)} if runs else runs
    named = runs if isinstance(runs, Mapping) else {"training": runs}
    if not named or not all(isinstance(run, History) for run in named.values()):
        raise TypeError("runs must be the History that fit returns, or a list or dict of at least one")
    return {str(name): run for name, run in named.items()}


def decision_boundary(
    model: Module, X: Any, y: Any, ax: Axes | None = None, *, threshold: float | None = None
) -> Axes:
    """Draw the rows of X, which has two columns, over the regions that the model gives each class.

    One output is shaded by its value, with a line at `threshold`, which has the default of `accuracy`.
    Among several outputs the largest wins. y holds labels, or a one-hot row for each example.
    """
    _check_model(model)
    points, targets = examples(X, y)
    if points.shape[1] != 2:
        raise ValueError(f"a decision boundary needs X with 2 columns, got {points.shape[1]}")
    xs, ys = np.meshgrid(_span(points[:, 0], 0.1), _span(points[:, 1], 0.25))  # the legend goes on top
    outputs = model.predict(np.column_stack([xs.ravel(), ys.ravel()])).reshape(*xs.shape, -1)
    labels, classes = _classes(targets, outputs.shape[2])
    if not np.isfinite(outputs).any():
        raise ValueError("the model has no finite output on this plane: are its weights finite?")

    ax = _panel(ax)
    if outputs.shape[2] == 1:
        sigmoid = ends_in_sigmoid(model, points)
        if threshold is None:
            threshold = 0.5 if sigmoid else linear_threshold(model, model.predict(points), targets)
        _shade_output(ax, xs, ys, outputs[..., 0], threshold, sigmoid)
    else:
        _shade_winners(ax, xs, ys, outputs)
    size = float(np.clip(900 / math.sqrt(len(points)), 8, 140))
    for k, label in enumerate(classes):
        look: dict[str, Any] = {"color": _colour(k), "marker": _MARKERS[k % len(_MARKERS)]}
        own = points[labels == label]
        ax.scatter(own[:, 0], own[:, 1], size, edgecolors="white", lw=0.5, zorder=3, **look)
        ax.plot([], [], linestyle="", label=str(label), **look)
    across, up = map(str, getattr(X, "columns", ("x0", "x1")))
    ax.set(xlabel=across, ylabel=up, xlim=xs[0, [0, -1]], ylim=ys[[0, -1], 0])
    ax.legend(
        loc="upper center", ncols=min(len(classes), 10), columnspacing=0.6, handletextpad=0, edgecolor="none"
    )
    return ax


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
    ax: Axes, xs: np.ndarray, ys: np.ndarray, output: np.ndarray, threshold: float, sigmoid: bool
) -> None:
    # A logit grows without bound far from the data, and would leave the middle of the plane pale.
    reach = _reach(np.nanmedian(abs(output - threshold), keepdims=True))
    low, high = (0.0, 1.0) if sigmoid else (threshold - reach, threshold + reach)
    middle = min(max((threshold - low) / (high - low), 0.0), 1.0)
    stops = [(0.0, _tint(0, 0.4)), (middle, (1.0, 1.0, 1.0)), (1.0, _tint(1, 0.4))]
    shades = LinearSegmentedColormap.from_list("classes", stops)
    extent = xs.min(), xs.max(), ys.min(), ys.max()
    image = ax.imshow(
        output, shades, vmin=low, vmax=high, extent=extent, origin="lower", aspect="auto",
        interpolation="bilinear",
    )  # fmt: skip
    label, arrows = ("probability of class 1", "neither") if sigmoid else ("output", "both")
    bar = ax.figure.colorbar(image, ax=ax, label=label, extend=arrows)
    if np.nanmin(output) < threshold < np.nanmax(output):
        bar.add_lines(ax.contour(xs, ys, output, [threshold], colors=_INK, linewidths=1.5, linestyles="-"))


def _shade_winners(ax: Axes, xs: np.ndarray, ys: np.ndarray, outputs: np.ndarray) -> None:
    # Contours of a class's lead over the rest are smooth, where a grid of winners would be jagged.
    for k in np.unique(outputs.argmax(axis=2)):
        lead = outputs[..., k] - np.delete(outputs, k, axis=2).max(axis=2)
        ax.contourf(xs, ys, lead, [0, _reach(lead)], colors=[_tint(k, 0.28)])
        if np.nanmin(lead) < 0 < np.nanmax(lead):
            ax.contour(xs, ys, lead, [0], colors=_INK, linewidths=1)


def network(model: Module, ax: Axes | None = None, *, max_units: int = 16) -> Axes:
    """Draw the units and weights: blue is positive, orange negative, thick large. A unit's fill is its bias.

    It joins the model's layers in the order of `state_dict`, so it shows no skip connections.
    Of a layer wider than `max_units` it draws the first and last units.
    """
    max_units = count("max_units", max_units, least=2)
    matrices, biases = _chain(model)
    widths = [matrices[0].shape[1], *map(len, matrices)]
    shown, heights = zip(*(_column(width, max_units) for width in widths), strict=True)
    matrices = [
        w[np.ix_(after, before)] for w, (before, after) in zip(matrices, pairwise(shown), strict=True)
    ]
    biases = [np.zeros(len(shown[0])), *(b[units] for b, units in zip(biases, shown[1:], strict=True))]
    reach = max(map(_reach, [*matrices, *filter(np.any, biases)]))
    scale, tallest = Normalize(-reach, reach), max(map(len, shown))

    ax = _panel(ax, (max(6.4, 1.2 * len(widths)), 4.4))
    edges = [((k, a), (k + 1, b)) for k in range(len(matrices)) for b in heights[k + 1] for a in heights[k]]
    strengths = np.concatenate([w.ravel() for w in matrices])
    order = np.argsort(abs(strengths))  # strong edges lie on top
    thickness = 0.5 + np.fmin(abs(strengths[order]) / reach, 1) * min(5, 32 / tallest)
    lines = LineCollection(
        [edges[k] for k in order], array=strengths[order], cmap=_SIGNED, norm=scale, linewidths=thickness
    )
    ax.add_collection(lines)
    size = min(26, 0.55 * ax.bbox.height * 72 / ax.figure.dpi / tallest) ** 2  # in points, squared
    for k, (ys, bias) in enumerate(zip(heights, biases, strict=True)):
        fills = _SIGNED(scale(bias))
        ax.scatter([k] * len(ys), ys, size, fills, edgecolors=_INK, zorder=3, clip_on=False)
        if len(ys) < widths[k]:
            ax.scatter([k] * 3, [-0.4, 0, 0.4], 4, _INK, zorder=3)
    titles = [f"{name}\n{width}" for name, width in zip(_stage_names(len(widths)), widths, strict=True)]
    top = max(ys[0] for ys in heights) + 0.7
    ax.set_xticks(range(len(widths)), titles)
    ax.set(yticks=[], xlim=(-0.2, len(widths) - 0.8), ylim=(-top, top), frame_on=False)
    ax.tick_params(length=0)
    ax.figure.colorbar(lines, ax=ax, label="weight or bias", shrink=0.7)
    return ax


def _chain(model: Module) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The weight matrices and the biases of layers that feed one another."""
    state = _check_model(model).state_dict()
    names = [name for name in state if name.endswith("weight")]
    matrices = [np.atleast_2d(state[name]) for name in names]
    if not names or any(len(first) != second.shape[1] for first, second in pairwise(matrices)):
        raise ValueError(
            f"network draws layers that feed one another, which {type(model).__name__} does not have. "
            "Try plot.weights(model), or autograd.draw on its output"
        )
    biases = [state.get(name.removesuffix("weight") + "bias", np.zeros(1)) for name in names]
    return matrices, [np.broadcast_to(b, len(w)) for w, b in zip(matrices, biases, strict=True)]


def _column(width: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Which units of a layer to draw, and how high. Where some are left out, so is the middle."""
    if width <= most:
        return np.arange(width), (width - 1) / 2 - np.arange(width)
    half = np.arange(most // 2)
    return np.r_[half, width - len(half) + half], np.r_[half[::-1], -half] + np.repeat([1.2, -1.2], len(half))


def weights(model: Module, ax: Any = None, *, names: Sequence[str] | None = None) -> list[Axes]:
    """Draw a heat map of each array of weights, with its mean, standard deviation and range.

    `names` picks entries of `state_dict`; by default all but the biases. `ax` holds axes for each.
    """
    state = _check_model(model).state_dict()
    if not state:
        raise ValueError(f"{type(model).__name__} has no weights")
    if names is None:
        names = [name for name in state if not name.endswith("bias")] or list(state)
    names = [names] if isinstance(names, str) else list(names)
    if not names or not state.keys() >= set(names):
        raise ValueError(f"names must be some of {list(state)}, got {names}")
    axes = _panels(ax, len(names), (4.0, 3.6))
    for panel, name in zip(axes, names, strict=True):
        array = state[name]
        image = _heat_map(panel, array.reshape(-1, array.shape[-1] if array.ndim else 1))
        panel.figure.colorbar(image, ax=panel)
        with np.errstate(all="ignore"):
            spread = f"mean {array.mean():.2g}, sd {array.std():.2g}"
        panel.set_title(f"{name}\n{spread}\nfrom {array.min():.3g} to {array.max():.3g}", fontsize="medium")
        if name.endswith("weight"):
            panel.set(xlabel="input", ylabel="unit")
    return axes


def activations(model: Module, X: Any, ax: Any = None) -> list[Axes]:
    """Draw a heat map of the input, of each hidden layer and of the output, with a line for each row of X.

    A hidden layer is whatever a later layer reads, so activations applied in `forward` count.
    `ax` holds axes for each map.
    """
    probe, rows = _Probe(_check_model(model)), table("X", X)
    if not len(rows):
        raise ValueError("X has no rows")
    widths = [len(stage) for stage in probe.stages([Value(x) for x in rows[0]])]
    stages = np.split(probe.predict(rows), np.cumsum(widths)[:-1], axis=1)
    axes = _panels(ax, len(stages), (2.8, 3.2), [min(width, 8) + 1.5 for width in widths])
    for panel, name, stage in zip(axes, _stage_names(len(stages)), stages, strict=True):
        image = _heat_map(panel, stage)
        if not panel.texts:
            panel.figure.colorbar(image, ax=panel)
        panel.set(title=name, xlabel="unit")
    axes[0].set_ylabel("row")
    return axes


class _Probe(Module):
    """A model that also outputs its input and its hidden layers, so that `predict` can compute them."""

    _named = True  # the model keeps its own name in pictures of graphs

    def __init__(self, model: Module) -> None:
        self.model, self.weights = model, set(model.parameters())

    def stages(self, x: list[Value]) -> list[Sequence[Any]]:
        """The input, each other vector that the graph multiplies by weights, and the output."""
        output, vectors = items(self.model(x)), {tuple(map(id, x)): tuple(x)}
        for node in nodes(output, leaves=False):
            if node.op == "dot":
                operands = node.inputs
                left, right = operands[: len(operands) // 2], operands[len(operands) // 2 :]
                for factors, vector in (left, right), (right, left):
                    if self.weights.issuperset(factors) and self.weights.isdisjoint(vector):
                        vectors.setdefault(tuple(map(id, vector)), vector)
        return [*vectors.values(), output]

    def forward(self, x: list[Value]) -> list[Any]:
        return [unit for stage in self.stages(x) for unit in stage]


def activation_functions(
    functions: Activation | Iterable[Activation] = None, ax: Any = None, *, limit: float = 3.0
) -> list[Axes]:
    """Draw activations from `-limit` to `limit`, and beside them their derivatives, on two axes.

    `functions` holds names or functions of one Value; by default all the built-in ones that bend.
    """
    if functions is None:
        functions = [name for name in ACTIVATIONS if name != "linear"]
    elif isinstance(functions, str) or not isinstance(functions, Iterable):
        functions = [functions]
    chosen = [checked(f) for f in functions]
    if not chosen or not 0 < limit < math.inf:
        raise ValueError(f"need at least one function and a limit above 0, got {len(chosen)} and {limit}")
    zs, both = np.linspace(-limit, limit, 401), value_and_grad(lambda z, f: activate(f, z))
    # An activation with weights of its own makes the transform return Values.
    curves = [np.array([[getattr(y, "data", y) for y in both(z, f)] for z in zs.tolist()]).T for f in chosen]
    axes = _panels(ax, 2, (4.6, 3.6))
    for k, (f, pair) in enumerate(zip(chosen, curves, strict=True)):
        for panel, curve in zip(axes, pair, strict=True):
            label = getattr(f, "__name__", str(f))
            panel.plot(zs, curve, _DASHES[k % len(_DASHES)], color=_colour(k), lw=2, label=label)
    for panel, title in zip(axes, ("activation", "derivative"), strict=True):
        _ruled(panel).set(title=title, xlabel="z", xlim=(-limit, limit))
    axes[0].legend(edgecolor="none")
    return axes


def _check_model(model: Any) -> Module:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, got {type(model).__name__}")
    return model


def _panel(ax: Any, size: tuple[float, float] = (5.6, 4.2)) -> Axes:
    return _panels(ax, 1, size)[0]


def _panels(ax: Any, wanted: int, size: tuple[float, float], widths: list[float] | None = None) -> list[Axes]:
    """The user's axes, checked, or new ones of a size in inches each, in rows of at most five."""
    if ax is None:
        rows = math.ceil(wanted / 5)
        columns = math.ceil(wanted / rows)
        figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        grid = figure.add_gridspec(rows, columns, width_ratios=widths if rows == 1 else None)
        return [figure.add_subplot(grid[k]) for k in range(wanted)]
    axes = list(np.asarray(ax, dtype=object).flat)
    for stranger in (item for item in axes if not isinstance(item, Axes)):
        raise TypeError(f"ax must hold matplotlib axes, got {type(stranger).__name__}")
    if len(axes) != wanted:
        raise ValueError(f"this plot needs {wanted} axes, got {len(axes)}")
    return axes


def _heat_map(ax: Axes, array: np.ndarray) -> AxesImage:
    """Colour the cells by sign and size, and write the numbers in if they fit."""
    reach, (rows, columns) = _reach(array), array.shape
    image = ax.imshow(array, _SIGNED, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if rows <= 12 and columns <= 6:
        for (row, column), number in np.ndenumerate(array):
            text = f"{number:z.2f}" if 0.1 <= reach < 100 else f"{number:z.2g}"
            ink = _INK if abs(number) < 0.7 * reach else "white"
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
    return image


def _reach(array: np.ndarray) -> float:
    """The largest finite size in the array, or 1 if that is 0."""
    return float(abs(array[np.isfinite(array)]).max(initial=0)) or 1.0


def _stage_names(stages: int) -> list[str]:
    return ["input", *(f"hidden {k}" for k in range(1, stages - 1)), "output"]


def _colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def _tint(k: int, strength: float) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(_colour(k)))
    return red, green, blue


def _ruled(ax: Axes) -> Axes:
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    return ax

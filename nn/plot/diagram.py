"""`network`: a model as units joined by weights."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from ..arguments import count
from ..layers.embedding import Embedding
from ..layers.images import Conv2d, MaxPool2d
from ..layers.norms import BatchNorm, LayerNorm
from ..layers.recurrent import Recurrent
from ..module import Module
from .axes import colour_bar, panel
from .parts import modules_of, owner_of, title_of
from .style import INK, SIGNED, reach_of

_INSTEAD = "Try plot.weights(model), or autograd.draw on its output"


def network(model: Module, ax: Axes | None = None, *, max_units: int = 16) -> Axes:
    """Draw the units and weights: blue is positive, orange negative, thick large. A unit's fill is its bias.

    It joins the model's layers in the order of `state_dict`, so it shows no skip connections, and no norms.
    Of a layer wider than `max_units` it draws the first and last units.
    """
    max_units = count("max_units", max_units, least=2)
    matrices, biases, names = _chain(model)
    widths = [matrices[0].shape[1], *map(len, matrices)]
    shown, heights = zip(*(_column(width, max_units) for width in widths), strict=True)
    matrices = [
        w[np.ix_(after, before)] for w, (before, after) in zip(matrices, pairwise(shown), strict=True)
    ]
    biases = [np.zeros(len(shown[0])), *(b[units] for b, units in zip(biases, shown[1:], strict=True))]
    reach = max(map(reach_of, [*matrices, *filter(np.any, biases)]))
    scale, tallest = Normalize(-reach, reach), max(map(len, shown))

    ax = panel(ax, (max(6.4, 1.2 * len(widths)), 4.4))
    edges = [((k, a), (k + 1, b)) for k in range(len(matrices)) for b in heights[k + 1] for a in heights[k]]
    strengths = np.concatenate([w.ravel() for w in matrices])
    order = np.argsort(abs(strengths))  # strong edges lie on top
    thickness = 0.5 + np.fmin(abs(strengths[order]) / reach, 1) * min(5, 32 / tallest)
    lines = LineCollection(
        [edges[k] for k in order], array=strengths[order], cmap=SIGNED, norm=scale, linewidths=thickness
    )
    ax.add_collection(lines)
    size = min(26, 0.55 * ax.bbox.height * 72 / ax.figure.dpi / tallest) ** 2  # in points, squared
    for k, (ys, bias) in enumerate(zip(heights, biases, strict=True)):
        fills = SIGNED(scale(bias))
        ax.scatter([k] * len(ys), ys, size, fills, edgecolors=INK, zorder=3, clip_on=False)
        if len(ys) < widths[k]:
            ax.scatter([k] * 3, [-0.4, 0, 0.4], 4, INK, zorder=3)
    titles = [
        "\n".join([*name.split(), str(width)]) for name, width in zip(["input", *names], widths, strict=True)
    ]
    top = max(ys[0] for ys in heights) + 0.7
    ax.set_xticks(range(len(widths)), titles)
    ax.set(yticks=[], xlim=(-0.2, len(widths) - 0.8), ylim=(-top, top), frame_on=False)
    ax.tick_params(length=0)
    colour_bar(ax, lines, label="weight or bias")
    return ax


def _chain(model: Module) -> tuple[list[np.ndarray], list[np.ndarray], list[str]]:
    """The weight matrices, biases and titles of layers that feed one another."""
    modules, state = modules_of(model), model.state_dict()
    norms = tuple(prefix for prefix, module in modules.items() if isinstance(module, (BatchNorm, LayerNorm)))
    names = [name for name in state if name.endswith("weight") and not name.startswith(norms)]
    for module in modules.values():
        if isinstance(module, (Conv2d, Embedding, MaxPool2d, Recurrent)):
            raise ValueError(
                f"network draws an edge for each weight, which is untrue of {module!r}. {_INSTEAD}"
            )
    matrices = [np.atleast_2d(state[name]) for name in names]
    chained = all(len(first) == second.shape[1] for first, second in pairwise(matrices))
    if not chained or {w.ndim for w in matrices} != {2}:
        raise ValueError(
            f"network draws layers that feed one another, which {type(model).__name__} does not have. "
            + _INSTEAD
        )
    biases = [state.get(name.removesuffix("weight") + "bias", np.zeros(1)) for name in names]
    titles = [title_of(modules[owner_of(name, modules)]) for name in names]
    return matrices, [np.broadcast_to(b, len(w)) for w, b in zip(matrices, biases, strict=True)], titles


def _column(width: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Which units of a layer to draw, and how high. Where some are left out, so is the middle."""
    if width <= most:
        return np.arange(width), (width - 1) / 2 - np.arange(width)
    half = np.arange(most // 2)
    return np.r_[half, width - len(half) + half], np.r_[half[::-1], -half] + np.repeat([1.2, -1.2], len(half))

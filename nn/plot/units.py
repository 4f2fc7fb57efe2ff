"""`activations` and `histograms`: what the units of each layer give for some rows."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ..arguments import count
from ..losses import Loss
from ..module import Module
from .axes import colour_bar, panels
from .heat import heat_map
from .recording import Recording, gradients_of
from .stages import Stage, stages_of
from .style import colour, ruled

_RANGES = {"tanh": (-1, 1), "sigmoid": (0, 1)}
_SATURATED = 0.97  # of the way from the middle of the range to an end: 6% of the slope is left there
_MOST_COLUMNS = 5


def activations(model: Module, X: Any, ax: Any = None) -> list[Axes]:
    """Draw a heat map of the input, of each hidden layer and of the output, with a line for each row of X.

    A hidden layer is whatever a later layer reads, so activations applied in `forward` count.
    An image is drawn as its channels, side by side. `ax` holds axes for each map.
    """
    stages = stages_of(model, X)
    widths = [min(stage.shape[1] if stage.ndim == 4 else stage[0].size, 8) + 1.5 for *_, stage in stages]
    axes = panels(ax, len(stages), (2.55, 2.8), widths)
    for each, (name, activation, stage) in zip(axes, stages, strict=True):
        image = heat_map(each, stage if stage.ndim == 4 else stage.reshape(len(stage), -1))
        if not each.texts:
            colour_bar(each, image)
        across = {2: "unit", 4: "channel"}.get(
            stage.ndim, f"unit, of {' by '.join(map(str, stage.shape[1:]))}"
        )
        each.set(title=f"{name}\n{activation}".strip(), xlabel=across)
    axes[0].set_ylabel("row")
    return axes


def histograms(
    model: Module, X: Any, ax: Any = None, *, y: Any = None, loss: Loss | None = None, bins: int = 40
) -> list[Axes]:
    """Draw how the values of each hidden layer and of the output are spread, over all the rows of X.

    The hidden layers are those of `activations`. Like ones share a range, so a signal that fades shows.
    A unit is dead if it is 0 for every row. A tanh or a sigmoid is saturated near either end, and
    its unit is stuck if it is so for every row.

    Given the targets `y`, it goes on to the gradients of each layer's weights, for the mean loss.
    `loss` has the default of `fit`. `ax` holds axes for each histogram.
    """
    if y is None and loss is not None:
        raise ValueError("a loss needs targets: pass y too")
    bins, (_, *stages) = count("bins", bins), stages_of(model, X)
    gradients = [] if y is None else _gradients(model, X, y, loss)
    columns = len(stages) if len(stages) == len(gradients) <= _MOST_COLUMNS else 0  # each below its layer
    axes = panels(ax, len(stages) + len(gradients), (2.7, 2.4), columns=columns)
    for each, stage in zip(axes, stages, strict=False):
        alike = [
            other for other in stages[:-1] if _RANGES.get(other.activation) == _RANGES.get(stage.activation)
        ]
        sharing = [stage] if stage is stages[-1] else alike
        edges = _edges(np.concatenate([other.numbers.ravel() for other in sharing]), bins)
        title = " · ".join(filter(None, (stage.name, stage.activation)))
        _histogram(each, stage.numbers, edges, colour(0), title, *_idle_units(stage))
    for each, (title, gradient) in zip(axes[len(stages) :], gradients, strict=True):
        zeros = [f"{np.mean(gradient == 0):.0%} zero"] * (not gradient.all())
        _histogram(each, gradient, _edges(gradient, bins), colour(2), f"gradient of {title}", *zeros)
    for each, what in zip(axes[:: len(stages)], ("values", "weights"), strict=False):
        each.set_ylabel(f"share of {what}")
    return axes


def _gradients(model: Module, X: Any, y: Any, loss: Loss | None) -> list[tuple[str, np.ndarray]]:
    (found,) = gradients_of(recording := Recording(model), X, y, loss)
    return [(layer.title, found[layer.positions]) for layer in recording.layers]


def _histogram(ax: Axes, numbers: np.ndarray, edges: np.ndarray, fill: str, title: str, *notes: str) -> None:
    finite = numbers[np.isfinite(numbers)]
    ax.stairs(np.histogram(finite, edges)[0] / numbers.size, edges, fill=True, color=fill)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(lambda x, _: f"{x:zg}")
    ax.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    with np.errstate(all="ignore"):
        spread = [f"mean {finite.mean():z.2g}, sd {finite.std():.2g}"] if finite.size else []
    lost = [f"{numbers.size - finite.size} not finite"] * (finite.size < numbers.size)
    ruled(ax).set_title("\n".join([title, *spread, *lost, *notes]), fontsize="medium")


def _edges(numbers: np.ndarray, bins: int) -> np.ndarray:
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = max(0.5, abs(high) / 2) if high - low <= 1e-9 * abs(high) else 0.0  # they are all but equal
    return np.linspace(low - margin, high + margin, bins + 1)


def _idle_units(stage: Stage) -> list[str]:
    """The share of values where the activation is flat, and the units that are there for every row."""
    numbers = stage.numbers
    if stage.activation in _RANGES:
        low, high = _RANGES[stage.activation]
        flat = abs(2 * numbers - low - high) > _SATURATED * (high - low)
        share, always = "saturated", "stuck"
    else:
        flat, share, always = numbers == 0, "zero", "dead"
        if not flat.any() and stage.activation != "relu":
            return []
    units = flat.swapaxes(0, 1 if flat.ndim == 4 else -1)  # an image's units are its channels
    return [f"{flat.mean():.0%} {share}, {sum(unit.all() for unit in units)} of {len(units)} {always}"]

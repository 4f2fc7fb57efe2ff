"""`gradients`: how large each layer's gradient is, through training."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..losses import Loss
from ..module import Module
from ..optimizers import Optimizer
from ..training.fit import fit
from ..training.run import DivergenceError
from .axes import panel
from .parts import modules_of, owner_of
from .recording import Recording, borrowed
from .style import ruled, whole_ticks

_MOST_NAMES = 10


def gradients(
    source: Recording | Module, X: Any, y: Any, ax: Axes | None = None, *, loss: Loss | None = None
) -> Axes:
    """Draw the root mean square of each layer's gradient, for the mean loss over X and y.

    A `Recording` gives a curve for each layer, from dark at the input to light at the output.
    A model gives a point for each, as it is now. `loss` has the default of `fit`.
    """
    recording = source if isinstance(source, Recording) else Recording(source)
    layers, found = _layers(recording.model), _gradients(recording, X, y, loss)
    # hypot adds squares that would overflow, or vanish.
    sizes = {
        name: np.hypot.reduce(found[:, own], 1, initial=0) / math.sqrt(len(own))
        for name, own in layers.items()
    }
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(layers)))
    named = np.unique(np.linspace(0, len(layers) - 1, _MOST_NAMES).round().astype(int))
    names = [name if size.any() else f"{name} (zero)" for name, size in sizes.items()]
    ax = panel(ax, (6.4, 4.2))
    if source is recording:
        for k, size in enumerate(sizes.values()):
            look = {"marker": "o" if len(size) <= 10 else "", "label": names[k] if k in named else None}
            ax.plot(recording.epochs, size, color=shades[k], **look)  # type: ignore[arg-type]
        ax.xaxis.set_major_locator(whole_ticks())
        ax.set_xlabel("epoch")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True, edgecolor="none")
    else:
        ax.plot(np.concatenate(list(sizes.values())), "o-", color=shades[0])
        ax.set_xticks(named, [names[k] for k in named], rotation=30, ha="right")
    if any((size > 0).any() for size in sizes.values()):
        ax.set_yscale("log")
    ax.set_ylabel("gradient, root mean square")
    return ruled(ax)


def _layers(model: Module) -> dict[str, list[int]]:
    """Each layer's name, and where its weights are in `parameters()`. The model's own arrays count singly."""
    modules, layers = modules_of(model), dict[str, list[int]]()
    positions = {weight: k for k, weight in enumerate(model.parameters())}
    for name, tensor in model.named_tensors().items():
        own = [positions[weight] for weight in tensor.values if weight in positions]
        if own:
            layers.setdefault(owner_of(name, modules).rstrip(".") or name, []).extend(own)
    if not layers:
        raise ValueError(f"{type(model).__name__} has no weights")
    return {f"step {name}" if name.isdigit() else name: own for name, own in layers.items()}


class _GradientKeeper(Optimizer):
    """Keeps each gradient and moves nothing, so that `fit` computes gradients in machine code."""

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        state["grad"] = grad
        return weight


def _gradients(recording: Recording, X: Any, y: Any, loss: Loss | None) -> np.ndarray:
    """A row for each frame. From the first that is not finite they are NaN."""
    frames, reader = len(recording.epochs), _GradientKeeper(recording.model.parameters(), lr=0.0)
    found = np.full((frames, len(reader.params)), np.nan)

    def next_frame(done: int, _: Any) -> None:
        found[done - 1] = reader.state.get("grad", 0.0)
        recording.load(done % frames)

    with borrowed(recording) as model, suppress(DivergenceError):
        recording.load(0)
        options: dict[str, Any] = {"epochs": frames, "batch_size": None, "progress": False}
        fit(model, X, y, loss=loss, optimizer=reader, callback=next_frame, **options)
    if np.isnan(found).all():
        raise ValueError("the loss or its gradient is not finite: first_non_finite(loss) finds where")
    return found

"""`weights`: a heat map of each array of weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..layers.embedding import Embedding
from ..layers.images import Conv2d
from ..layers.norms import BatchNorm, LayerNorm
from ..layers.recurrent import Recurrent
from ..module import Module
from .axes import colour_bar, panels
from .heat import heat_map
from .parts import modules_of, owner_of, title_of
from .recording import Recording
from .sizes import weights_and_updates

# What runs across and down a layer's weights, where that is not inputs and units.
_AXES = {
    Embedding: ("unit", "symbol"),
    Conv2d: ("input channel", "output channel"),
    Recurrent: ("input", "unit of a gate"),
    BatchNorm: ("unit", ""),
    LayerNorm: ("unit", ""),
}


def weights(model: Module | Recording, ax: Any = None, *, names: Sequence[str] | None = None) -> list[Axes]:
    """Draw a heat map of each array of weights, with its mean, standard deviation and range.

    `names` picks entries of `state_dict`; by default all but the biases and running statistics.
    `ax` holds axes for each.

    A `Recording` gives two panels with a curve for each layer: the size of its weights through training,
    and that of an epoch's update divided by it.
    """
    if isinstance(model, Recording):
        if names is not None:
            raise ValueError("names picks a model's heat maps. A Recording gives a curve for every layer")
        return weights_and_updates(model, ax)
    modules, state = modules_of(model), model.state_dict()
    if not state:
        raise ValueError(f"{type(model).__name__} has no weights")
    if names is None:
        buffers = set(map(id, model.buffers()))
        trained = [
            name
            for name, tensor in model.named_tensors().items()
            if buffers.isdisjoint(map(id, tensor.values))
        ]
        names = [name for name in trained if not _is_a("bias", name)] or list(state)
    names = [names] if isinstance(names, str) else list(names)
    if not names or not state.keys() >= set(names):
        raise ValueError(f"names must be some of {list(state)}, got {names}")
    axes = panels(ax, len(names), (3.8, 3.2))
    for each, name in zip(axes, names, strict=True):
        array, owner = state[name], modules[prefix := owner_of(name, modules)]
        title = f"{title_of(owner)}.{name.removeprefix(prefix)}" if prefix else name
        table = array if array.ndim == 4 else array.reshape(-1, array.shape[-1] if array.ndim else 1)
        colour_bar(each, heat_map(each, table))
        with np.errstate(all="ignore"):
            spread = f"mean {array.mean():.2g}, sd {array.std():.2g}"
        each.set_title(f"{title}\n{spread}\nfrom {array.min():.3g} to {array.max():.3g}", fontsize="medium")
        if _is_a("weight", name):
            across, down = next((_AXES[kind] for kind in _AXES if isinstance(owner, kind)), ("input", "unit"))
            each.set(xlabel=across, ylabel=down)
    return axes


def _is_a(kind: str, name: str) -> bool:
    """PyTorch's names end in their kind, but for a recurrent layer's, such as `bias_ih_l0`."""
    return name.endswith(kind) or name.rpartition(".")[2].startswith(f"{kind}_")

"""`activation_functions`: each function beside its derivative."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from autograd import value_and_grad

from ..layers.activations import ACTIVATIONS, Activation, activate, checked
from .axes import panels
from .style import colour, ruled

_DASHES = "-", "--", "-.", ":"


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
    axes = panels(ax, 2, (4.6, 3.6))
    for k, (f, pair) in enumerate(zip(chosen, curves, strict=True)):
        for each, curve in zip(axes, pair, strict=True):
            label = getattr(f, "__name__", str(f))
            each.plot(zs, curve, _DASHES[k % len(_DASHES)], color=colour(k), lw=2, label=label)
    for each, title in zip(axes, ("activation", "derivative"), strict=True):
        ruled(each).set(title=title, xlabel="z", xlim=(-limit, limit))
    axes[0].legend(edgecolor="none")
    return axes

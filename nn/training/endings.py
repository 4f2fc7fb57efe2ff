"""Warns of a model whose last activation keeps it from learning what its loss asks."""

import math
from typing import Any, NamedTuple

import numpy as np

from autograd.arrays.traced.nodes import source
from autograd.engine import ops
from autograd.tracing.warn import warn_user

from .. import losses
from ..losses import Loss, items


class Ending(NamedTuple):
    """A last activation that bounds the outputs."""

    name: str
    low: float
    high: float
    loss: str = ""  # the one that takes its probabilities


_ENDINGS = {
    ops.relu: Ending("a ReLU", 0, math.inf),
    ops.softplus: Ending("a softplus", 0, math.inf),
    ops.tanh: Ending("a tanh", -1, 1),
    ops.sigmoid: Ending("a sigmoid", 0, 1, "binary_cross_entropy"),
    ops.probability: Ending("a softmax", 0, 1, "cross_entropy"),
}
_RECTIFIED = Ending("a ReLU and then a sigmoid", 0.5, 1)
_ON_LOGITS = losses.binary_cross_entropy_with_logits, losses.cross_entropy_with_logits, losses.hinge
_ON_TARGETS = losses.mse, losses.binary_cross_entropy  # whose best output is the target itself


def ending_of(output: Any, loss: Loss) -> Ending | None:
    """What bounds all of a row's outputs, if anything does and the loss is a built-in one."""
    if not any(loss is known for known in _ON_LOGITS + _ON_TARGETS):
        return None
    outputs = items(output.ravel() if isinstance(output, np.ndarray) else output)
    for op, ending in _ENDINGS.items():
        if all(source(op, y) is not None for y in outputs):
            befores: list[Any] = [source(op, y) for y in outputs]
            is_rectified = op is ops.sigmoid and all(source(ops.relu, z) is not None for z in befores)
            return _RECTIFIED if is_rectified else ending
    return None


def warn_of(ending: Ending, loss: Any, targets: np.ndarray) -> None:
    """Say what is wrong with this ending for the loss and its targets, if anything is."""
    if loss is losses.binary_cross_entropy:  # it refuses other targets itself, and names the row
        targets = targets.clip(0, 1)
    if loss in _ON_LOGITS and ending.low >= 0:
        trouble = f"{loss.__name__} takes raw outputs, of either sign"
    elif loss in _ON_TARGETS and not ending.low <= targets.min() <= targets.max() <= ending.high:
        trouble = f"y goes from {targets.min():g} to {targets.max():g}"
    else:
        return
    bounds = f"from {ending.low:g} to {ending.high:g}" if ending.high < math.inf else "never negative"
    other = f", or use loss=nn.{ending.loss}" if ending.loss and loss in _ON_LOGITS else ""
    warn_user(
        f"the model ends in {ending.name}, so its outputs are {bounds}, but {trouble}. "
        f"Make the last layer a Linear, or give it the activation None{other}",
        UserWarning,
    )

"""Initial weights."""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autograd import Value
from autograd.arrays.array import ValueArray, value_array
from autograd.tracing.collector import collector_paused

from .activations import Activation

Init = str | float | Callable[..., float] | None

# Each takes the generator, how many numbers to draw, and the layer's fan-in and fan-out.
INITIALISERS: dict[str, Callable[[Any, int, int, int], np.ndarray]] = {
    "he": lambda rng, n, fan_in, fan_out: rng.normal(0, math.sqrt(2 / fan_in), n),
    "xavier": lambda rng, n, fan_in, fan_out: rng.uniform(-1, 1, n) * math.sqrt(6 / (fan_in + fan_out)),
    "lecun": lambda rng, n, fan_in, fan_out: rng.normal(0, math.sqrt(1 / fan_in), n),
    "pytorch": lambda rng, n, fan_in, fan_out: rng.uniform(-1, 1, n) / math.sqrt(fan_in),
    "normal": lambda rng, n, fan_in, fan_out: rng.normal(0, 1, n),
    "uniform": lambda rng, n, fan_in, fan_out: rng.uniform(-1, 1, n),
    "zeros": lambda rng, n, fan_in, fan_out: np.zeros(n),
    "ones": lambda rng, n, fan_in, fan_out: np.ones(n),
}


def suited_to(activation: Activation) -> str:
    """He for activations that drop about half of their input, Xavier for the rest."""
    name = getattr(activation, "__name__", activation)
    return "he" if name in ("relu", "leaky_relu", "gelu", "silu", "softplus") else "xavier"


def initial(init: Init, rng: Any, count: int, fan_in: int, fan_out: int) -> list[float]:
    """Draw `count` weights: by a named rule, all one number, or each from `init(rng, fan_in, fan_out)`."""
    if callable(init):
        return [init(rng, fan_in, fan_out) for _ in range(count)]
    if isinstance(init, numbers.Real) and math.isfinite(init):
        return [float(init)] * count
    if isinstance(init, str) and init in INITIALISERS:
        return list(INITIALISERS[init](rng, count, fan_in, fan_out).tolist())
    raise ValueError(f"unknown init {init!r}: use a number, a function, or one of {', '.join(INITIALISERS)}")


def leaves(numbers: Iterable[float], *shape: int) -> ValueArray:
    """An array of new weights."""
    with collector_paused():
        return value_array(list(map(Value, numbers)), shape)

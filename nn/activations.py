"""Activation functions by name."""

from collections.abc import Callable
from typing import Any

from autograd import Value

Activation = str | Callable[[Value], Any] | None

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": Value.relu,
    "leaky_relu": Value.leaky_relu,
    "gelu": Value.gelu,
    "silu": Value.silu,
    "softplus": Value.softplus,
    "tanh": Value.tanh,
    "sigmoid": Value.sigmoid,
    "linear": lambda z: z,
}


def checked(activation: Any, softmax: bool = False) -> Activation:
    """The activation, if it is one. `softmax` acts on a whole layer, so only some callers take it."""
    names = [*ACTIVATIONS, "softmax"] if softmax else list(ACTIVATIONS)
    if activation is None or callable(activation) or (isinstance(activation, str) and activation in names):
        return activation  # type: ignore[no-any-return]
    raise ValueError(f"unknown activation {activation!r}: use a function, None, or one of {', '.join(names)}")


def activate(activation: Activation, z: Value) -> Any:
    """Apply an activation to one number."""
    if activation is None:
        return z
    return activation(z) if callable(activation) else (ACTIVATIONS.get(activation) or checked(activation))(z)  # type: ignore[misc, operator]

"""Activation functions by name."""

from collections.abc import Callable
from typing import Any

import autograd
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


def checked(activation: object, softmax: bool = False) -> Activation:
    """The activation, if it is one. `softmax` acts on a whole layer, so only some callers take it."""
    names = [*ACTIVATIONS, "softmax"] if softmax else list(ACTIVATIONS)
    if activation is None or callable(activation) or (isinstance(activation, str) and activation in names):
        return activation
    raise ValueError(f"unknown activation {activation!r}: use a function, None, or one of {', '.join(names)}")


def name_of(activation: Activation) -> Activation:
    """The name of a built-in activation that was given as a function. Any other stays as it is."""
    if activation in ("softmax", autograd.softmax):
        return "softmax"
    for name, method in ACTIVATIONS.items():
        if activation is method or activation is getattr(autograd, name, method):
            return name
    return activation


def activate(activation: Activation, z: Value) -> Any:
    """Apply an activation to one number."""
    if activation is None:
        return z
    if callable(activation):
        return activation(z)
    if activation not in ACTIVATIONS:  # an attribute can be set after construction
        checked(activation)
    return ACTIVATIONS[activation](z)

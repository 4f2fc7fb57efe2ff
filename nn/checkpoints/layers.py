"""What a checkpoint says about a model's built-in layers, as plain data, and the way back.

A description maps the prefix of each layer's names in `state_dict` to its kind and settings. It holds no
sizes: those are the tensors', so a file cannot claim a larger model than it holds.
"""

import zlib
from typing import Any

import numpy as np

from .. import layers
from ..arguments import count
from ..holdings import Tensor
from ..layers import (
    MLP,
    BatchNorm,
    Conv2d,
    Dropout,
    Layer,
    LayerNorm,
    Linear,
    MaxPool2d,
    Neuron,
    Noise,
    Sequential,
)
from ..layers.activations import checked, name_of
from ..layers.dropout import RandomLayer
from ..module import Module

Description = dict[str, dict[str, Any]]

_KINDS: dict[str, type[Module]] = {name: getattr(layers, name) for name in layers.__all__}
_SETTINGS = {
    BatchNorm: ("eps", "momentum"),
    Conv2d: ("stride", "padding"),
    Dropout: ("p", "key", "draws"),
    LayerNorm: ("eps",),
    MaxPool2d: ("kernel_size", "stride"),
    Noise: ("key", "draws"),
}
_ARITHMETIC = ("activation", "eps", "stride", "padding", "kernel_size")  # what inference depends on
_FUNCTION = "a function"  # an activation that is the user's own

ANYWAY = "To take the weights anyway, use model.load_state_dict(safetensors.numpy.load_file(path))"
CANNOT_REBUILD = (
    "only built-in layers with named activations can be rebuilt from a file. "
    "Build the model, and call load(path, model)"
)


def describe(model: Module) -> Description:
    """The built-in layers anywhere in a model."""
    description: Description = {}
    first: dict[int, str] = {}
    packed: set[int] = set()  # the neurons of layers
    for prefix, module in model._modules("", set()):
        kind = next((kind for kind in _KINDS.values() if isinstance(module, kind)), None)
        if kind is None or id(module) in packed:
            continue
        entry = description[prefix] = {"kind": kind.__name__ if type(module) is kind else None}
        entry |= {name: np.array(getattr(module, name)).tolist() for name in _SETTINGS.get(kind, ())}
        if first.setdefault(id(module), prefix) != prefix:
            entry["same_as"] = first[id(module)]
        if isinstance(module, Neuron):
            entry["activation"] = _named(module.activation)
        elif isinstance(module, Layer):
            packed.update(map(id, module.neurons))
            each = [_named(neuron.activation) for neuron in module.neurons]
            entry["activation"] = _named(module.activation) if len(set(each)) == 1 else each
            if any(type(neuron) is not Neuron for neuron in module.neurons):
                entry["kind"] = None
        elif isinstance(module, MLP):
            entry["length"] = len(module.layers)
        elif isinstance(module, Sequential):
            entry["length"] = len(module.steps)
            for k, step in enumerate(module.steps):
                if not isinstance(step, Module):
                    description[f"{prefix}{k}."] = {"kind": "activation", "activation": _named(step)}
    return description


def _named(activation: Any) -> str | None:
    name = name_of(activation)
    return _FUNCTION if callable(name) else name


def activations_of(description: Description) -> list[str | None] | None:
    """The short description of a plain MLP, which is all that the first files held: its activations."""
    names = [entry.get("activation") for prefix, entry in description.items() if prefix]
    plain = all(isinstance(name, str | None) and name != _FUNCTION for name in names)
    return names if plain and description == from_activations(names) else None


def from_activations(names: list[str | None] | None) -> Description | None:
    """The inverse of `activations_of`."""
    if names is None:
        return None
    stack = {f"layers.{k}.": {"kind": "Layer", "activation": name} for k, name in enumerate(names)}
    return {"": {"kind": "MLP", "length": len(names)}, **stack}


def ties_of(tensors: dict[str, Tensor]) -> str:
    """A digest of which of a model's weights are one and the same, or "" if none are."""
    weights = [id(weight) for _, tensor in sorted(tensors.items()) for weight in tensor.values]
    if len(set(weights)) == len(weights):
        return ""
    first: dict[int, int] = {}
    positions = np.array([first.setdefault(weight, len(first)) for weight in weights], "<i8")
    return f"{zlib.crc32(positions.tobytes()):08x}"


def check_fit(saved: Description, own: Description) -> None:
    """Refuse a model that would compute something else with the file's weights."""
    for prefix in own | saved:
        for setting in _ARITHMETIC:
            theirs, ours = (each.get(prefix, {}).get(setting) for each in (saved, own))
            if theirs != ours and not all(x in (None, "linear") for x in (theirs, ours)):
                raise ValueError(
                    f"the {setting} of {prefix.removesuffix('.') or 'the model'} is {theirs} in the file, "
                    f"but {ours} in this model. {ANYWAY}"
                )


def resume_draws(saved: Description, model: Module) -> None:
    """Give each Dropout and Noise the numbers that it would have drawn next."""
    for prefix, module in model._modules("", set()):
        if isinstance(module, RandomLayer) and "key" in saved.get(prefix, {}):
            module.key, module.draws = saved[prefix]["key"], saved[prefix]["draws"]


def check_counters(saved: Description) -> None:
    """Refuse what `resume_draws` could not use, before anything changes."""
    for entry in saved.values():
        if "key" in entry:
            for name in "key", "draws":
                count(name, entry[name], least=0)


class Builder:
    """Builds the model that was described, with weights yet to be loaded."""

    def __init__(self, description: Description, tensors: dict[str, np.ndarray]) -> None:
        self.description, self.tensors = description, tensors
        self.built: dict[str, Any] = {}

    def build(self, prefix: str = "") -> Any:
        """The module, or the activation in a Sequential, whose names start with the prefix."""
        entry = self.description.get(prefix, {})
        activation = entry.get("activation")
        if not entry.get("kind") or activation == _FUNCTION or isinstance(activation, list):
            raise ValueError(CANNOT_REBUILD)
        self.built[prefix] = self.built[entry["same_as"]] if "same_as" in entry else self._new(prefix, entry)
        return self.built[prefix]

    def _new(self, prefix: str, entry: dict[str, Any]) -> Any:
        def shape(name: str = "weight") -> tuple[int, ...]:
            return self.tensors[prefix + name].shape

        match entry["kind"]:
            case "activation":
                return entry["activation"]
            case "Sequential":
                return self._sequential(prefix, entry["length"])
            case "MLP":
                return self._mlp(prefix, entry["length"])
            case "Layer":
                n_out, n_in = shape()
                return Layer(n_in, n_out, entry["activation"], init="zeros")
            case "Linear":
                n_out, n_in = shape()
                return Linear(n_in, n_out, prefix + "bias" in self.tensors, init="zeros")
            case "Neuron":
                (n_in,) = shape()
                return Neuron(n_in, entry["activation"], init="zeros")
            case "Embedding":
                symbols, width = shape()
                return layers.Embedding(symbols, width, init="zeros")
            case "Dropout":
                return Dropout(entry["p"])
            case "Noise":
                return Noise()
            case "LayerNorm":
                return LayerNorm(self.tensors[prefix + "weight"].size, entry["eps"])
            case "BatchNorm":
                return BatchNorm(self.tensors[prefix + "weight"].size, entry["eps"], entry["momentum"])
            case "Conv2d":
                n_out, n_in, height, width = shape()
                return Conv2d(n_in, n_out, (height, width), entry["stride"], entry["padding"], init="zeros")
            case "MaxPool2d":
                return MaxPool2d(entry["kernel_size"], entry.get("stride"))
            case "Flatten":
                return layers.Flatten()
            case "GRU" | "LSTM" as name:
                kind = getattr(layers, name)
                (gates, n_in), (same_gates, width) = shape("weight_ih_l0"), shape("weight_hh_l0")
                if not gates == same_gates == kind.gates * width:
                    raise ValueError(f"the weights of {prefix or f'its {name}'} do not fit each other")
                return kind(n_in, width)
        raise ValueError(f"it holds a layer of a kind that this gradlet does not have: {entry['kind']}")

    def _sequential(self, prefix: str, length: int) -> Sequential:
        """A trained model opens even with steps in an order that the constructor takes for a slip."""
        model = Sequential()
        steps = [self.build(f"{prefix}{k}.") for k in range(length)]
        model.steps = [step if isinstance(step, Module) else checked(step, softmax=True) for step in steps]
        model._name_parts()
        return model

    def _mlp(self, prefix: str, length: int) -> MLP:
        model = MLP(1, [1])
        model.layers = [self.build(f"{prefix}layers.{k}.") for k in range(count("its length", length))]
        if f"{prefix}dropout." in self.description:
            model.dropout = self.build(f"{prefix}dropout.")
        for before, after in zip(model.layers, model.layers[1:], strict=False):
            if type(before) is type(after) is Layer and len(before.neurons) != after.n_in:
                raise ValueError(f"its layers do not fit each other: {before} and {after}")
        model._name_parts()
        return model

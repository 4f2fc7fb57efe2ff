"""What the plots ask about a model."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..module import Module


def check_model(model: Any) -> Module:
    """The model, if it is a Module."""
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, got {type(model).__name__}")
    return model


def modules_of(model: Module) -> dict[str, Module]:
    """The model and each module within it, under the prefix of its names in `state_dict`."""
    check_model(model)._prepare()
    return dict(model._modules("", set()))


def owner_of(name: str, modules: dict[str, Module]) -> str:
    """The prefix of the innermost module that holds an entry of `state_dict`."""
    while name and f"{name}." not in modules:
        name = name.rpartition(".")[0]
    return name and f"{name}."


def title_of(module: Module) -> str:
    """What pictures of graphs call a module, such as "layer0" or "Conv2d_3"."""
    return module._place.title()


class LayerWeights(NamedTuple):
    """A layer's title, and where its weights are in the model's `parameters()`."""

    title: str
    positions: np.ndarray

    def size(self, numbers: np.ndarray) -> Any:
        """The root mean square of its part of the last axis. `hypot` adds squares that would overflow."""
        return np.hypot.reduce(numbers[..., self.positions], -1, initial=0) / math.sqrt(len(self.positions))


def layers_of(model: Module) -> list[LayerWeights]:
    """The layers that have weights. Each array that the model holds itself counts as one."""
    modules, found = modules_of(model), dict[tuple[str, str], list[int]]()
    positions = {id(weight): k for k, weight in enumerate(model.parameters())}
    for name, tensor in model.named_tensors().items():
        if own := [positions[id(weight)] for weight in tensor.values if id(weight) in positions]:
            prefix = owner_of(name, modules)
            found.setdefault((prefix, title_of(modules[prefix]) if prefix else name), []).extend(own)
    return [LayerWeights(title, np.array(own)) for (_, title), own in found.items()]

"""What the plots ask about a model."""

from typing import Any

from ..module import Module


def check_model(model: Any) -> Module:
    """The model, if it is a Module."""
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, got {type(model).__name__}")
    return model


def modules_of(model: Module) -> dict[str, Module]:
    """The model and each module within it, under the prefix of its names in `state_dict`."""
    return dict(check_model(model)._modules("", set()))


def owner_of(name: str, modules: dict[str, Module]) -> str:
    """The prefix of the innermost module that holds an entry of `state_dict`."""
    while name and f"{name}." not in modules:
        name = name.rpartition(".")[0]
    return name and f"{name}."


def stage_names(stages: int) -> list[str]:
    """Titles for the input, the hidden layers and the output."""
    return ["input", *(f"hidden {k}" for k in range(1, stages - 1)), "output"]

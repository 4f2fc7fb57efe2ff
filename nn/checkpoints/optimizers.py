"""What a checkpoint says about an optimiser, as plain data, and the way back."""

import base64
from typing import Any

import numpy as np

from ..arguments import amount, count
from ..module import Module
from ..optimizers import Optimizer


def describe_optimizer(optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """An optimiser's kind, settings and state."""
    trained, ranks = _placement(optimizer, model)
    order = np.argsort(ranks)
    return {
        "kind": type(optimizer).__name__,
        "lr": optimizer.lr,
        "scheduled": optimizer.scheduled,
        "steps": optimizer.steps,
        "settings": _plain(vars(optimizer)),
        "trained": trained,
        "state": {name: _text(memory[order].astype("<f8")) for name, memory in optimizer.state.items()},
    }


def optimizer_attributes(saved: dict[str, Any] | None, optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """The attributes that would make `optimizer` the one described, all checked."""
    if saved is None:
        raise ValueError("it holds no optimiser: write it with save(path, model, optimizer)")
    if saved["kind"] != type(optimizer).__name__:
        raise ValueError(f"it holds the state of {saved['kind']}, got {type(optimizer).__name__}")
    trained, ranks = _placement(optimizer, model)
    settings = {name: tuple(x) if isinstance(x, list) else x for name, x in saved["settings"].items()}
    if saved["trained"] != trained:
        raise ValueError("its optimiser trained other weights than this one does")
    if unfit := settings.keys() - (_plain(settings).keys() & _plain(vars(optimizer)).keys()):
        raise ValueError(f"these settings do not fit this optimiser: {', '.join(sorted(unfit))}")
    if saved.get("scheduled") and not optimizer.scheduled:
        raise ValueError(
            "its lr was a function of the step, which no file holds: give this optimiser one too"
        )
    rate = amount("lr", saved["lr"])
    state = {name: np.frombuffer(base64.b64decode(text), "<f8") for name, text in saved["state"].items()}
    return {
        **settings,
        **({} if optimizer.scheduled else {"_lr": rate}),
        "steps": count("steps", saved["steps"], least=0),
        "state": {name: memory.reshape(len(ranks))[ranks] for name, memory in state.items()},
    }


def _placement(optimizer: Optimizer, model: Module) -> tuple[str, np.ndarray]:
    """A bit for each weight of the file that the optimiser trains, and each parameter's rank among those.

    The file's weights go by name, so neither the order of attributes nor that of `params` matters.
    """
    positions: dict[int, int] = {}
    for _, (_, weights) in sorted(model.named_tensors().items()):
        for weight in weights:
            positions.setdefault(id(weight), len(positions))
    if not all(id(weight) in positions for weight in optimizer.params):
        raise ValueError("the optimiser holds weights that are not this model's: put them all in one Module")
    own = [positions[id(weight)] for weight in optimizer.params]
    trained = np.zeros(len(positions), bool)
    trained[own] = True
    return _text(np.packbits(trained)), np.cumsum(trained)[own] - 1


def _plain(attributes: dict[str, Any]) -> dict[str, Any]:
    """An optimiser's settings: its attributes that are numbers, strings, None, or flat sequences of them."""
    settings = {}
    for name, setting in attributes.items():
        several = isinstance(setting, (tuple, list))
        items = [x.item() if isinstance(x, np.generic) else x for x in (setting if several else [setting])]
        if name not in ("_lr", "steps") and all(isinstance(x, int | float | str | None) for x in items):
            settings[name] = items if several else items[0]
    return settings


def _text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()

"""Pickles and copies of leaves, and where the things that released pickles name are now."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from .engine import functions, reductions  # noqa: F401 (these still exist, and must be loaded first)
from .engine.graph import now, op_of
from .engine.value import NO_GRADIENT, Value

MOVED = {
    "autograd.value": "autograd",
    "autograd.functions": "autograd",
    "autograd.reductions": "autograd",
    "autograd.place": "autograd.tags",
    "autograd.engine.functions": "autograd",
    "autograd.engine.reductions": "autograd",
    "autograd.engine.place": "autograd.tags",
    "nn.embedding": "nn",
    "nn.history": "nn",
}
RENAMED = {"Leaf": "Value"}


def _find(home: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module(home), RENAMED.get(name, name))


def _state_of(leaf: Value) -> dict[str, Any]:
    """A leaf as plain data. It keeps its name, and the model that holds it will give it its place again."""
    if op_of(leaf):
        raise TypeError(
            f"cannot pickle or copy the result of {leaf.op!r}: its graph would be lost. "
            "Use v.detach() for a leaf that holds the same number"
        )
    state = {"data": leaf._plain(), **vars(leaf)}
    if place := state.pop("place", None):
        state["role"] = place.path(leaf.role)
    return state if leaf._grad is NO_GRADIENT else state | {"grad": leaf._grad}


def _restore(leaf: Value, state: Any) -> None:
    if isinstance(state, tuple):  # as 0.1 and 0.2 wrote it, which could not tell a gradient of 0 from none
        data, grad, *label, attributes = state
        state = {"data": data, "grad": grad or NO_GRADIENT, **attributes}
        if any(label):
            state["_label"] = label[0]
    state = dict(state)
    leaf._number, leaf._grad = state.pop("data"), state.pop("grad", NO_GRADIENT)
    leaf._op, leaf._birth = None, now()
    vars(leaf).update(state)


Value.__getstate__, Value.__setstate__ = _state_of, _restore  # type: ignore[assignment, attr-defined, method-assign]

for _old, _home in MOVED.items():
    vars(sys.modules.setdefault(_old, ModuleType(_old)))["__getattr__"] = partial(_find, _home)

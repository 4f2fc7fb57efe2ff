"""Refuses what was meant as a weight, but would silently not be trained."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from autograd import Value
from autograd.engine.graph import is_older, nodes, now, op_of

from .holdings import Stray, Tensor

if TYPE_CHECKING:
    from .module import Module


def held_by(module: Module) -> dict[int, Any]:
    """A module, and every module and leaf within it, by id."""
    held: dict[int, Any] = {id(module): module}
    modules = [module]
    for each in modules:
        for _, member in each._found():
            if isinstance(member, Tensor):
                held.update(zip(map(id, member.values), member.values, strict=True))
            elif not isinstance(member, Stray) and id(member) not in held:
                held[id(member)] = member
                modules.append(member)
    return held


def checked_constructor(construct: Callable[..., None]) -> Callable[..., None]:
    """The constructor of a user's module, followed by a look at what it left."""

    @wraps(construct)
    def constructor(module: Module, /, *args: Any, **kwargs: Any) -> None:
        start = now()
        construct(module, *args, **kwargs)
        _check_constructed(module, start)

    return constructor


def _check_constructed(module: Module, start: float) -> None:
    """A new module holds no result of a leaf, and each leaf that it made and can reach is a weight."""
    held = held_by(module)
    for part in [x for x in held.values() if not isinstance(x, Value)]:
        for name, stray in part._found(in_functions=True):
            if not isinstance(stray, Stray):
                continue
            where = f"{type(part).__name__}.{name}"
            if stray.holder is not None:
                if any(not is_older(leaf, start) for leaf in _lost(stray, module, held)):
                    _refuse_holder(where, stray)
            elif part is module and not all(map(op_of, nodes([stray.thing]))):
                raise TypeError(
                    f"{where} is the result of {stray.thing.op!r} in __init__, so it would keep its first "
                    "number. Compute it in forward, or in a property. For a new weight, do the arithmetic "
                    "on the number, as in Value(0.1 * w)"
                )


def check_stray(module: Module, name: str, stray: Stray, held: dict[int, Any]) -> None:
    """Refuse a stray that stands for a weight. What a call kept for inspection is harmless."""
    where = f"{type(module).__name__}.{name}"
    if stray.holder is not None:
        if _lost(stray, module, held):
            _refuse_holder(where, stray)
    elif (leaf := _moved_from(stray.thing)) is not None and leaf.place is module._place:
        if id(leaf) not in held:
            _refuse_replacing(where)
    elif not module._named:
        leaves = [id(node) for node in nodes([stray.thing]) if not op_of(node)]
        if leaves and held.keys().isdisjoint(leaves):
            raise TypeError(
                f"{where} is the result of {stray.thing.op!r}, and only a leaf can be trained and saved. "
                "Do the arithmetic on the number, as in Value(0.1 * w), or use .detach()"
            )


def check_assignment(module: Module, name: str, old: Any, new: Any) -> None:
    """Refuse to put a weight's update in the place of the weight, as `w -= lr * w.grad` would."""
    where, before, after = f"{type(module).__name__}.{name}", _listed(old), _listed(new)
    if new is old and isinstance(new, np.ndarray):  # `-=` has written to the array already
        leaves = list(map(_moved_from, after))
        if (
            leaves
            and all(x is not None for x in leaves)
            and held_by(module).keys().isdisjoint(map(id, leaves))
        ):
            np.asarray(old).flat[:] = leaves
            _refuse_replacing(where)
    elif any(x is not None and _moved_from(y) is x for x, y in zip(before, after, strict=False)):
        _refuse_replacing(where)


def _listed(x: Any) -> Any:
    if issubclass(type(x), np.ndarray):
        return x.ravel().tolist() if x.dtype == object else []
    return x if isinstance(x, (list, tuple)) else [x]


def _moved_from(x: Any) -> Value | None:
    """The leaf that x comes from by arithmetic with plain numbers alone, as `w - 0.1 * w.grad` does."""
    if not isinstance(x, Value) or not op_of(x):
        return None
    while x.op in ("add", "sub", "mul", "div") and len(x.inputs) == 1:
        x = x.inputs[0]
    return None if op_of(x) else x


def _lost(stray: Stray, module: Module, held: dict[int, Any]) -> list[Value]:
    """The leaves that a module has only through a holder. A way back to the model around it is not that."""
    if id(stray.thing) in held:
        return []
    within = {id(stray.thing): stray.thing} if isinstance(stray.thing, Value) else held_by(stray.thing)
    lost = [x for key, x in within.items() if key not in held and isinstance(x, Value)]
    return [] if id(module) in within else lost


def _refuse_holder(where: str, stray: Stray) -> NoReturn:
    raise TypeError(
        f"{where} is a {type(stray.holder).__name__}, in which a weight has no name to be trained and saved "
        "under. Keep the weight in an attribute, a list or a dict as well"
    )


def _refuse_replacing(where: str) -> NoReturn:
    raise TypeError(
        f"a result takes the place of the weight {where}, which would leave parameters(). "
        "To change a weight, write to its .data, as in w.data -= lr * w.grad"
    )

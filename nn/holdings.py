"""Finds the weights and modules that a module's attributes hold, wherever they sit."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from autograd import Value
from autograd.engine.graph import op_of
from autograd.tags import Place
from autograd.tracing import is_library

from .optimizers import Optimizer


class Tensor(NamedTuple):
    """A rectangular block of leaves."""

    shape: tuple[int, ...]
    values: Sequence[Value]  # row by row


class Stray(NamedTuple):
    """Something that cannot be a weight as it is: the result of an operation, or a member of a set."""

    thing: Any


PLAIN = {float, int, str, bool, type(None), Place}  # these hold no weights, and most attributes are one


def search(name: str, part: Any, stop: type, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each Tensor, Stray and instance of `stop` in a part. `seen` holds the containers not to enter."""
    if id(part) in seen:
        return
    if isinstance(part, stop):
        yield name, part
    elif tensor := _tensor(part):
        yield name, tensor
    elif isinstance(part, Value):
        yield name, Stray(part)
    elif isinstance(part, Set):
        yield from ((name, Stray(item)) for item in part if isinstance(item, (Value, stop)))
    else:
        seen.add(id(part))
        for key, item in _contents(part):
            if type(item) not in PLAIN:
                yield from search(f"{name}.{key}", item, stop, seen)
        if isinstance(part, (list, tuple, dict, np.ndarray)):  # one that is held twice has two names
            seen.remove(id(part))


def _contents(part: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(part, np.ndarray):
        return enumerate(part) if part.dtype == object and part.ndim else ()
    if isinstance(part, (list, tuple, deque)):
        return enumerate(part)
    if isinstance(part, dict) or (isinstance(part, Mapping) and is_library(type(part).__module__)):
        return part.items()
    if isinstance(part, type):
        return attributes_of(part).items()
    if isinstance(part, Optimizer) or (is_library(type(part).__module__) and not _is_namespace(part)):
        return ()
    fields = [field.name for field in dataclasses.fields(part)] if dataclasses.is_dataclass(part) else []
    return ({name: getattr(part, name, None) for name in fields} | getattr(part, "__dict__", {})).items()


def _is_namespace(part: Any) -> bool:
    return isinstance(part, SimpleNamespace) or type(part).__module__ == "argparse"


def attributes_of(kind: type) -> dict[str, Any]:
    """The data in the bodies of a user's class and of its bases."""
    return {
        name: part
        for base in reversed(kind.__mro__)
        if not is_library(base.__module__)
        for name, part in vars(base).items()
        if not name.startswith("__") and not hasattr(type(part), "__get__")
    }


def _tensor(part: Any, around: tuple[int, ...] = ()) -> Tensor | None:
    """The part as one rectangular block of leaves, if it is that."""
    if isinstance(part, Value):
        return None if op_of(part) else Tensor((), [part])
    if isinstance(part, np.ndarray) and part.dtype == object:
        items = np.asarray(part).ravel().tolist()
        return Tensor(part.shape, items) if _are_leaves(items) else _tensor(part.tolist(), around)
    if not isinstance(part, (list, tuple)) or not part or id(part) in around:
        return None
    if _are_leaves(part):
        return Tensor((len(part),), list(part))
    around = (*around, id(part))
    rows = [row for item in part if isinstance(item, (list, tuple)) and (row := _tensor(item, around))]
    if len(rows) == len(part) and len({row.shape for row in rows}) == 1:
        return Tensor((len(rows), *rows[0].shape), [x for row in rows for x in row.values])
    return None


def _are_leaves(items: Sequence[Any]) -> bool:
    try:
        return len(items) > 0 and isinstance(items[0], Value) and not any(map(op_of, items))
    except AttributeError:  # one is no Value
        return False


def moved_from(x: Any) -> Value | None:
    """The leaf that x comes from by arithmetic with plain numbers alone, as `w - 0.1 * w.grad` does."""
    if not isinstance(x, Value) or not op_of(x):
        return None
    while x.op in ("add", "sub", "mul", "div") and len(x.inputs) == 1:
        x = x.inputs[0]
    return None if op_of(x) else x

"""Finds the weights and modules that a module's attributes hold.

The search opens arrays, the standard containers, and the attributes of plain objects and of classes.
Any other holder gives its contents no names to be saved under, so a weight in one is a `Stray`.
"""

import argparse
import gc
from collections import UserList, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from autograd import Value
from autograd.engine.graph import op_of
from autograd.tags import Place
from autograd.tracing import is_library
from autograd.tracing.origins import OURS


class Tensor(NamedTuple):
    """A rectangular block of leaves."""

    shape: tuple[int, ...]
    values: Sequence[Value]  # row by row


class Stray(NamedTuple):
    """The result of an operation; or, with a `holder` that cannot be opened, a leaf or a module in that."""

    thing: Any
    holder: Any = None


PLAIN = {float, int, str, bool, type(None), Place}  # these hold no weights, and most attributes are one

_FUNCTIONS = FunctionType, MethodType


class WeightSearch:
    """One search, which does not enter instances of `stop`. It looks into functions only if told to."""

    def __init__(self, stop: type, in_functions: bool = False) -> None:
        self.stop, self.in_functions = stop, in_functions
        self.seen: set[int] = set()  # the holders not to enter again

    def within(self, name: str, part: Any) -> Iterator[tuple[str, Any]]:
        """Each Tensor, Stray and instance of `stop` in a part, under its dotted name."""
        if id(part) in self.seen:
            return
        if isinstance(part, self.stop):
            yield name, part
        elif tensor := _tensor(part):
            yield name, tensor
        elif isinstance(part, Value):
            yield name, Stray(part)
        else:
            self.seen.add(id(part))
            items, fields = _items(part), fields_of(part) if _is_plain_object(part) else {}
            for key, item in [*(items or ()), *fields.items()]:
                if type(item) not in PLAIN:
                    yield from self.within(f"{name}.{key}", item)
            if items is None:
                opened = {id(x) for x in [*fields.values(), getattr(part, "__dict__", None)] if fields}
                yield from ((name, Stray(thing, part)) for thing in self._hidden(part, opened))
            elif isinstance(part, (list, tuple, dict, np.ndarray)):  # one that is held twice has two names
                self.seen.remove(id(part))

    def _hidden(self, holder: Any, seen: set[int]) -> Iterator[Any]:
        """The leaves and modules that a holder keeps alive, other than through the objects in `seen`."""
        pending = self._referents(holder)
        for x in pending:
            if type(x) not in PLAIN and id(x) not in seen:
                seen.add(id(x))
                if isinstance(x, self.stop) or (isinstance(x, Value) and not op_of(x)):
                    yield x
                else:
                    pending += self._referents(x)

    def _referents(self, x: Any) -> list[Any]:
        if isinstance(x, np.ndarray):  # the collector does not see into these
            return [np.asarray(x).tolist()] if x.dtype.hasobject else []
        if isinstance(x, (type, ModuleType, FrameType)) or _is_ours(x):
            return []
        if isinstance(x, _FUNCTIONS) and not self.in_functions:
            return []
        if isinstance(x, FunctionType):  # without its globals
            return [x.__closure__, x.__defaults__, x.__kwdefaults__]
        return gc.get_referents(x)


def _is_ours(x: Any) -> bool:
    """An optimiser, a compiled function or a picture only uses the weights that it points to."""
    return any(kind.__module__.startswith(OURS) for kind in type(x).__mro__)


def _items(part: Any) -> Iterable[tuple[Any, Any]] | None:
    """What a container or a class holds, each under its key. None for anything else."""
    if isinstance(part, np.ndarray):
        return enumerate(part) if part.dtype == object and part.ndim else None
    if isinstance(part, (list, tuple, deque, UserList)):
        return enumerate(part)
    if isinstance(part, dict) or (isinstance(part, Mapping) and is_library(type(part).__module__)):
        return part.items()
    return attributes_of(part).items() if isinstance(part, type) else None


def _is_plain_object(x: Any) -> bool:
    if isinstance(x, (SimpleNamespace, argparse.Namespace)):
        return True
    return not (is_library(type(x).__module__) or isinstance(x, (type, UserList)) or _is_ours(x))


def fields_of(thing: Any) -> dict[str, Any]:
    """An object's own attributes, in its slots and then in its dict."""
    slots = [
        name
        for kind in reversed(type(thing).__mro__)
        if "__slots__" in vars(kind)
        for name, slot in vars(kind).items()
        if type(slot) is MemberDescriptorType
    ]
    return {name: getattr(thing, name, None) for name in slots} | getattr(thing, "__dict__", {})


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

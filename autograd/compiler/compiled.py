"""What `jit` and `vmap` share: being a function, and handing arguments to the user's own."""

import enum
import functools
import inspect
import operator
import sys
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from ..arrays.traced.array import TracedArray
from ..engine.graph import ageless, as_value, number
from ..engine.value import Scalar
from ..tracing import needs_graph, own_context, quoted, refusal, rehearsal, setting
from ..tracing.keys import plain_numbers
from ..transforms.derivatives import Function
from ..transforms.structure import (
    Tree,
    flatten_results,
    is_an_actor,
    named_parts,
    others,
    own_classes,
    rebuild,
)
from .paths import Paths, Version

_STATIC = (str, bytes, int, np.integer, enum.Enum, type(None))


class Compiled:
    """A compiled function. It binds as a method, and is copied and pickled without its machine code."""

    def __init__(self, f: Function, face: str) -> None:
        if not callable(f):
            raise TypeError(f"{face} takes a function, got {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self._f, self._paths = f, Paths()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, _: object = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{type(self).__name__.lower()}({self._f!r})"

    def __getstate__(self) -> Any:
        return self._state_by_name or vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state() if callable(state) else state)
        vars(self).pop("_state_by_name", None)

    @functools.cached_property
    def _state_by_name(self) -> Function | None:
        """As a decorator we have taken f's name, by which pickle would find it. So it finds this instead.

        It is a function that gives the state. cloudpickle, where it would send f whole, sends this whole.
        """
        module, path = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        named: Any = sys.modules.get(module)
        for name in path.split("."):
            named = getattr(named, name, None)
        while named is not self and hasattr(named, "__wrapped__"):
            named, path = named.__wrapped__, f"{path}.__wrapped__"
        if named is not self:
            return None
        state: dict[str, Any] = vars(self)

        def give() -> dict[str, Any]:
            return state

        give.__module__, give.__qualname__ = module, f"{path}._state_by_name"
        return give

    def _version(self, shape: Tree) -> Version:
        """The paths for arguments like these, which hold no Value."""
        for thing in others(shape):
            if not (isinstance(thing, _STATIC) or is_an_actor(thing)):
                raise TypeError(
                    "a compiled function takes numbers, arrays, lists, tuples, dicts and dataclasses of "
                    "them, strings, bools, None, functions, modules, optimisers and your own objects; "
                    f"got {type(thing).__name__}"
                )
        things = [x for x in others(shape) if is_an_actor(x) or isinstance(x, enum.Enum)]
        return self._paths.version([self._f, *things, *own_classes(shape)])

    def _call(self, shape: Tree, items: Sequence[Scalar]) -> Any:
        """Call f with the items as its arguments, which `shape` splits into (args, kwargs)."""
        if run := rehearsal.get():
            args, kwargs = run.arguments(shape, iter(items))
            return self._f(*args, **kwargs)
        args, kwargs = rebuild(shape, iter(items))
        before = _contents((args, kwargs))
        returned = self._f(*args, **kwargs)
        if len(after := _contents((args, kwargs))) != len(before) or not all(
            map(operator.is_, before, after)
        ):
            code = getattr(inspect.unwrap(self._f), "__code__", None)
            raise refusal(
                quoted(code and (code.co_filename, code.co_firstlineno)),
                "changes an argument in place",
                "Work on a copy, as in w = w * 0.5, and return it",
            )
        return returned

    @own_context
    def _eagerly(
        self, shape: Tree, items: Sequence[Any], keep_graph: bool, keeps_ints: bool = False
    ) -> tuple[list[Scalar], Tree]:
        """Run f in Python, on Values as a trace does. Give its results, as Values or numbers."""
        wrap, unwrap = (as_value, as_value) if keep_graph else (ageless, number)
        if run := rehearsal.get():
            wrap = unwrap = run.given
        with setting(needs_graph, needs_graph.get() or True), plain_numbers():
            returned = self._call(shape, list(map(wrap, items)))
            results, tree = flatten_results(returned, keeps_ints, whole=keep_graph)
        return list(map(unwrap, results)), tree


def _contents(arguments: Any) -> list[Any]:
    """Every object in a nest of containers and arrays."""
    found = list(arguments)
    for x in found:
        if isinstance(x, (list, tuple)):
            found += x
        elif (parts := named_parts(x)) is not None:
            found += [*parts, *parts.values()]
        elif type(x) is TracedArray:
            found.append(x.storage.has_changed)
        elif isinstance(x, np.ndarray) and x.flags.writeable:
            found += np.asarray(x).ravel().tolist()
    return found

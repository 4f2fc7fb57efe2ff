"""How a walk watches classes and their instances."""

import argparse
import collections
import concurrent.futures
import datetime
import functools
import gc
import io
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from ..libraries import (
    ENGINE,
    MADE_AT_RUN_TIME,
    OUTSIDE,
    THREADS,
    TRUSTED,
    contents_of,
    generator_watches,
    has_buffer,
    is_installed,
    is_native,
    package_of,
)
from ..watches import MISSING, Attributes, Contents, Entries, Field, Items, Probe, Route
from .functions import CONSTRUCTORS, judge_unread
from .walk import Walk

_CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
_PLAIN_BASES = {"builtins", "abc", "typing", "enum"}  # whose code reads no attribute of a subclass's own


def bases_of(kind: type) -> list[type]:
    """A class and its bases, without those whose code is trusted."""
    return [base for base in kind.__mro__ if package_of(base.__module__) not in (*TRUSTED, ENGINE)]


def visit_class(walk: Walk, kind: type, route: Route) -> None:
    """Watch a class and its bases, and follow the methods that may be called."""
    if kind in walk.classes:
        return
    walk.classes.add(kind)
    # A trusted base's code is not read, and may call any method that overrides one of its own.
    hooks = {name for base in kind.__mro__ if package_of(base.__module__) in TRUSTED for name in vars(base)}

    def is_hook(name: str, thing: Any) -> bool:
        return (name[:2] == "__" or name in hooks) and name not in CONSTRUCTORS and callable(thing)

    def chosen(space: dict[str, Any]) -> list[str]:
        return [
            name
            for name, thing in space.items()
            if is_hook(name, thing)
            or name in CONSTRUCTORS
            or (name[:2] != "__" and walk.is_read(name, thing))
        ]

    for base in bases_of(kind):
        if (id(base), "") not in walk.found.variables:
            walk.found.variables.add((id(base), ""))
            walk.found.watches.append(Attributes(base, route, chosen))
            walk.found.outputs.append(Attributes(base, route, walk.stored))
            for name, thing in list(vars(base).items()):
                if is_hook(name, thing):
                    walk.queue.append((thing, route))
                elif name[:2] != "__" or name in CONSTRUCTORS:
                    walk.waiting[name].append((thing, route))


def visit_instance(walk: Walk, thing: Any, route: Route) -> None:
    """Watch an object, in the way that its kind needs."""
    kind = type(thing)
    package = package_of(kind.__module__)
    if package == ENGINE and not issubclass(kind, (np.ndarray, tuple)):
        # A transform, say. Only the user's functions in it matter, and the arguments meant for them.
        parts = vars(thing).values() if hasattr(thing, "__dict__") else gc.get_referents(thing)
        walk.follow([x for x in parts if callable(x) or isinstance(x, tuple)], route)
    elif generators := generator_watches(thing, route):
        walk.found.watches += generators
        visit_class(walk, kind, route)
    elif issubclass(kind, functools._lru_cache_wrapper):
        walk.found.hashes = True
        walk.follow([thing.__wrapped__], route)
    elif package in THREADS or issubclass(kind, (threading.Thread, concurrent.futures.Executor)):
        walk.obstruct(route, "thread")
    elif issubclass(kind, io.IOBase):
        if not {"read", "readline", "readlines", "next", "getvalue"}.isdisjoint(walk.found.named) or (
            not thing.closed and not thing.writable()
        ):
            walk.lose_sight(route)
    elif issubclass(kind, Iterator) and is_native(kind):
        walk.obstruct(route, "iterator")
    elif hasattr(kind, "__array__") and _is_foreign_array(walk, kind):
        _probe(walk, functools.partial(contents_of, thing), route)
    else:
        visit_class(walk, kind, route)
        if is_native(kind):
            _visit_native(walk, thing, route)
        _visit_fields(walk, thing, route)


def _is_foreign_array(walk: Walk, kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return (
        not issubclass(kind, np.ndarray)
        and is_installed(getattr(module, "__file__", ""))
        and (package_of(kind.__module__) != walk.home)
    )


def _visit_fields(walk: Walk, thing: Any, route: Route) -> None:
    kind = type(thing)
    if kind.__module__.startswith("pathlib") or isinstance(thing, datetime.date):
        walk.calendars.append(route)
        return
    every = kind not in (SimpleNamespace, argparse.Namespace) and any(
        package_of(base.__module__) in TRUSTED and base.__module__ not in _PLAIN_BASES
        for base in kind.__mro__
    )
    if kind.__flags__ & MADE_AT_RUN_TIME:
        walk.found.watches.append(Field(thing, route, "__class__"))
    if kind.__dictoffset__ or isinstance(thing, threading.local):
        walk.watch_attributes(thing, route, every)
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                walk.watch(Field(thing, walk.route_to(name, route), name))


def _visit_native(walk: Walk, thing: Any, route: Route) -> None:
    """Watch the part of an object that C code keeps."""
    kind = type(thing)
    package = package_of(kind.__module__)
    if container := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
        keys = set(map(type, container.__iter__(thing))) if issubclass(container, (dict, set)) else {str}
        walk.found.hashes |= keys != {str}
        walk.watch((Entries if issubclass(container, dict) else Items)(thing, route, container))
        walk.follow(
            [getattr(thing, "default_factory", None)] if kind is collections.defaultdict else [], route
        )
    elif issubclass(kind, np.ndarray):
        walk.found.watches.append(Contents(thing, route))
        walk.follow(np.ndarray.ravel(thing).tolist() if thing.dtype == object else [], route)
    elif kind is ContextVar:
        walk.watch(Probe(lambda: [thing.get(MISSING)], route))
    elif issubclass(kind, weakref.ref):
        walk.follow([thing()], route)
    elif callable(thing) and package not in TRUSTED and kind.__name__ != "cython_function_or_method":
        walk.found.doubtful = True
    elif has_buffer(thing):
        _probe(walk, lambda: [memoryview(thing).tobytes()], route)
    elif package in OUTSIDE or kind in weakref.ProxyTypes:
        walk.lose_sight(route)
    elif kind.__name__ == "cython_function_or_method":
        judge_unread(walk, thing, route)
    elif package in TRUSTED or issubclass(kind, (tuple, float, int, str, frozenset, random.SystemRandom)):
        if kind is not SimpleNamespace and not issubclass(kind, threading.local):
            walk.follow([x for x in gc.get_referents(thing) if x is not kind], route)
    else:
        walk.lose_sight(route)


def _probe(walk: Walk, look: Callable[[], list[Any]], route: Route) -> None:
    try:
        walk.follow([x for x in look() if not hasattr(type(x), "__array__")], route)
    except Exception:  # a tensor on another device, say
        walk.lose_sight(route)
    else:
        walk.found.watches.append(Probe(look, route))

"""The closed set of things that can be watched, each with the way to watch it. Anything else is unseen."""

import array
import collections
import datetime
import enum
import functools
import gc
import io
import os
import pathlib
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ....engine.custom import CustomOp
from ....engine.ops import Op
from ....engine.value import Value
from ....tags import Place
from ....tracing import Condition, Trace
from ....tracing.origins import OURS, Unwatched
from ..watches import MISSING, Contents, Entries, Field, Items, Probe, Route, generator_watches
from .code import (
    CONSTRUCTORS,
    LOOKING,
    judge,
    note_attributes,
    note_pandas,
    visit_class,
    visit_constructors,
    visit_function,
)
from .names import WHOLE
from .outsiders import array_contents, cached_results, is_table, table_contents
from .trusted import home_of, is_listed, is_native
from .walk import CONSTANTS, UNSEEN, Dependencies, Walk

_INERT: tuple[type, ...] = (Unwatched, Condition, Place, Op, Trace, type(threading.RLock()))
_INERT += (np.number, np.bool_, np.character, np.datetime64, np.dtype, np.finfo, np.iinfo)
_METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_CACHED = type(functools.cache(len))
_CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
_READ_NO_ATTRIBUTE = ("abc", "argparse", "typing")  # the bases from these leave a subclass's own alone

# The few methods of trusted classes that look outside: at other threads, the clock or the disk.
_OUTWARD = {
    type(threading.Lock()): {"locked"},
    datetime.date: {"now", "today", "utcnow"},
    pathlib.PurePath: {*dir(pathlib.Path)} - {*dir(pathlib.PurePath)},
}
_GENERATORS_STATE = {"getstate", "get_state", "bit_generator", "state", "jumped"}
_LISTING_WEIGHTS = {"parameters", "buffers", "named_tensors", "zero_grad"}


def search(roots: Iterable[Any], around: Dependencies | None = None) -> Dependencies:
    """All that the roots depend on. What the code behind `around` reads counts as read here too."""
    walk = Walk(roots, around)
    walk.exceptions.append(({"__globals__", "__closure__", "__subclasses__"}, UNSEEN, Route()))
    _finish(walk)
    # A dataclass's `==` names every field, and a model looks for weights in every attribute, but neither
    # will open a file or read a clock that it finds there.
    walk.is_only_looking = True
    walk.all_data |= not _LISTING_WEIGHTS.isdisjoint(walk.by_user)
    walk.found.attributes |= LOOKING
    walk.release()
    _finish(walk)
    for name in walk.found.attributes & walk.waiting.keys():
        for log, route in walk.waiting[name]:
            walk.log(log, route)
    walk.found.peeks |= not _GENERATORS_STATE.isdisjoint(walk.by_user)
    walk.waiting.clear()
    return walk.found


def _finish(walk: Walk) -> None:
    while walk.queue:
        queue, walk.queue = walk.queue, []
        for thing, route in queue:
            is_moot = walk.found.unseen and not route.is_direct and type(thing) is not types.FunctionType
            if type(thing) not in CONSTANTS and id(thing) not in walk.found.seen and not is_moot:
                walk.found.seen[id(thing)] = thing
                _visit(walk, thing, route)
        walk.release()
        if not walk.queue:
            walk.watch_labels()


def _visit(walk: Walk, thing: Any, route: Route) -> None:
    kind = type(thing)
    if kind is tuple or kind is frozenset:
        walk.follow(thing, route)
    elif kind is list:
        walk.watch(Items(thing, route))
    elif kind is types.FunctionType:
        visit_function(walk, thing, route)
    elif issubclass(kind, Value):
        walk.values.append(thing)
        visit_class(walk, kind, route)
    elif kind is types.ModuleType:
        walk.follow_name(thing, WHOLE, route)
    elif kind is types.BuiltinFunctionType and isinstance(thing.__self__, types.ModuleType | None):
        judge(walk, thing, home_of(thing), route)
    elif kind is types.MethodType:
        is_librarys = (home := home_of(thing.__func__)) and not home.startswith(
            OURS
        )  # it goes with its object
        note_attributes(walk, [thing.__name__] if is_librarys else [])
        walk.follow([thing.__self__] if is_librarys else [thing.__self__, thing.__func__], route)
    elif kind in _METHODS or kind in _UNBOUND:
        note_attributes(walk, [thing.__name__])
        walk.follow([thing.__self__ if kind in _METHODS else thing.__objclass__], route)
    elif issubclass(kind, type):
        _looks_outward(walk, thing, route)
        _judge_bases(walk, thing, route)
        visit_constructors(walk, thing, route)
        walk.follow(thing.__members__.values() if issubclass(kind, enum.EnumType) else (), route)
    elif issubclass(kind, CustomOp):  # compiled code calls `forward` itself, but traces the derivative
        walk.follow([thing.derivative], route)
    elif thing is UNSEEN or kind in weakref.ProxyTypes:
        walk.lose_sight(route)
    elif not (issubclass(kind, _INERT) or thing is sys.stdout or thing is sys.stderr):
        _visit_instance(walk, thing, route)


def _looks_outward(walk: Walk, kind: type, route: Route) -> bool:
    """Whether a class is one of those. If so, it is unseen once such a method is named."""
    found = [(names, UNSEEN, route) for base, names in _OUTWARD.items() if issubclass(kind, base)]
    walk.exceptions += found
    return bool(found)


def _judge_bases(walk: Walk, kind: type, route: Route) -> bool:
    """Whether each base of a class can be read, or is trusted. One that is trusted vouches for its own."""
    vouched: set[type] = set()
    for base, home in visit_class(walk, kind, route):
        if base not in vouched and not judge(walk, base, home, route):
            return False
        vouched.update(base.__mro__)
    return True


def _visit_instance(walk: Walk, thing: Any, route: Route) -> None:
    kind = type(thing)
    if _visit_special(walk, thing, route):
        walk.labelled += [thing] if hasattr(thing, "__dict__") else []
    elif not (visit_class(walk, kind, route) and is_listed(thing)) and _judge_bases(walk, kind, route):
        unread = visit_class(walk, kind, route)
        if any(is_native(base) for base, _ in unread):
            _visit_native(walk, thing, route)
        every = any(not is_native(base) and home not in _READ_NO_ATTRIBUTE for base, home in unread)
        _visit_fields(walk, thing, route, every)


def _visit_special(walk: Walk, thing: Any, route: Route) -> bool:
    """Watch an object if it is of a kind that has a way of its own, and say whether it is."""
    kind = type(thing)
    if str(kind.__module__).startswith("autograd.") and not issubclass(kind, (np.ndarray, tuple)):
        # A transform, say. Only the user's functions in it matter, and the arguments meant for them.
        parts = vars(thing).values() if hasattr(thing, "__dict__") else gc.get_referents(thing)
        walk.follow([x for x in parts if callable(x) or isinstance(x, tuple)], route)
    elif hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray):  # another library's tensor
        _probe(walk, functools.partial(array_contents, thing), route)
        walk.exceptions.append(({"grad"}, UNSEEN, route))
    elif not (unread := visit_class(walk, kind, route)):
        return False
    elif kind is np.ufunc:
        walk.found.attributes.add(thing.__name__)
        walk.follow(filter(callable, gc.get_referents(thing)), route)  # `frompyfunc` gave it one
    elif kind is ContextVar:
        walk.watch(Probe(lambda: [thing.get(MISSING)], route))
    elif thing is os.environ:
        walk.watch(Probe(lambda: list(thing.items()), route))
    elif generators := generator_watches(thing, route):
        walk.found.watches += generators
        walk.found.needs_listener |= "seed" in walk.by_user
    elif callable(thing) and (home := home_of(thing)):
        judge(walk, thing, home, route)
    elif kind is _CACHED:
        _probe(walk, functools.partial(cached_results, thing), route)
        walk.follow([thing.__wrapped__], route)
    elif issubclass(kind, io.IOBase):
        if thing.closed or thing.readable():
            walk.lose_sight(route)
    elif issubclass(kind, Iterator) and any(is_native(base) for base, _ in unread):
        walk.obstruct(route, "iterator")
    elif is_table(kind):
        _probe(walk, functools.partial(table_contents, thing), route)
        note_pandas(walk, route)
    else:
        return _looks_outward(walk, kind, route)
    return True


def _visit_fields(walk: Walk, thing: Any, route: Route, every: bool) -> None:
    """Watch what a plain object keeps: its class, its attributes and its slots."""
    kind = type(thing)
    if not is_native(kind):
        walk.found.watches.append(Field(thing, route, "__class__"))
    if kind.__dictoffset__ or issubclass(kind, threading.local):
        walk.watch_attributes(thing, route, every)
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is types.MemberDescriptorType:
                walk.found.watches.append(watch := Field(thing, walk.route_to(name, route), name))
                (walk.queue if every else walk.waiting[name]).append((watch.look()[0], watch.route))


def _visit_native(walk: Walk, thing: Any, route: Route) -> None:
    """Watch the part of an object that the C code of a trusted class keeps."""
    kind = type(thing)
    if container := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
        walk.watch((Entries if issubclass(container, dict) else Items)(thing, route, container))
        if issubclass(kind, collections.defaultdict):
            walk.watch(Field(thing, route, "default_factory"))
    elif issubclass(kind, np.ndarray):
        walk.found.watches.append(Contents(thing, route))
        walk.follow(np.ndarray.ravel(thing).tolist() if thing.dtype.hasobject else [], route)
        walk.waiting["base"].append((thing.base, route))
    elif issubclass(kind, (array.array, bytearray, memoryview)):
        walk.watch(Probe(lambda: [bytes(thing)], route))
    elif issubclass(kind, weakref.ref):
        walk.follow([thing()], route)
    elif issubclass(kind, random.SystemRandom):
        walk.lose_sight(route)
    elif not issubclass(kind, (types.SimpleNamespace, threading.local)):  # a partial, a property, a tuple...
        own = getattr(thing, "__dict__", None)
        walk.follow([x for x in gc.get_referents(thing) if x is not kind and x is not own], route)
        walk.found.attributes |= CONSTRUCTORS if kind is classmethod else set()


def _probe(walk: Walk, look: Callable[[], list[Any]], route: Route) -> None:
    try:
        walk.follow([x for x in look() if not type(x).__module__.startswith("pandas")], route)
    except Exception:  # a tensor on another device, say
        walk.lose_sight(route)
    else:
        walk.found.watches.append(Probe(look, route))

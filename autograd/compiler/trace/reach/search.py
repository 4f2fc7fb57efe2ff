"""The walk itself, which hands each thing that it meets to the visitor for its kind."""

import logging
from collections.abc import Iterable
from contextlib import ContextDecorator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ....engine.custom import CustomOp
from ....engine.ops import Op
from ....engine.value import Value
from ....tags import Place
from ....tracing import Condition, Trace
from ..watches import Items, Route
from .findings import Reach, Unwatched
from .functions import CONSTRUCTORS, judge_unread, visit_function
from .objects import bases_of, visit_class, visit_instance
from .walk import CONSTANTS, Walk

_INERT = (
    Unwatched,
    Condition,
    Place,
    Op,
    Trace,
    np.number,
    np.bool_,
    np.dtype,
    logging.Logger,
    ContextDecorator,
)

# Names that show code to look at a generator, to hash, or to ask the clock or the disk.
_PEEKS = {"getstate", "get_state", "bit_generator", "state", "jumped"}
_HASHES = {"set", "frozenset", "dict", "hash", "Counter", "defaultdict", "OrderedDict", "cache", "lru_cache"}
_CLOCKS = {"now", "today", "utcnow", "read_text", "read_bytes", "open", "exists", "stat"}


def reach_from(roots: Iterable[Any], around: Reach | None = None) -> Reach:
    """All that the roots can reach. What the code behind `around` reads counts as read here too."""
    walk = Walk(roots, around)
    while walk.queue:
        queue, walk.queue = walk.queue, []
        for thing, route in queue:
            if type(thing) not in CONSTANTS and id(thing) not in walk.found.seen:
                walk.found.seen[id(thing)] = thing
                _visit(walk, thing, route)
        walk.release()
        if not walk.queue:
            walk.watch_labelled_values()
    for name in walk.appended.keys() & walk.waiting.keys():
        for log, route in walk.waiting[name]:
            walk.log(log, route)
    if walk.calendars and not _CLOCKS.isdisjoint(walk.found.named):
        walk.lose_sight(walk.calendars[0])
    walk.found.hashes |= not _HASHES.isdisjoint(walk.found.named)
    walk.found.peeks |= not _PEEKS.isdisjoint(walk.found.read_by_user)
    walk.waiting.clear()
    return walk.found


def _visit(walk: Walk, thing: Any, route: Route) -> None:
    kind = type(thing)
    if kind is tuple or kind is frozenset:
        walk.found.hashes |= kind is frozenset
        walk.follow(thing, route)
    elif kind is list:
        walk.watch(Items(thing, route))
    elif kind is FunctionType:
        visit_function(walk, thing, route)
    elif kind is MethodType:
        walk.follow([thing.__func__, thing.__self__], route)
    elif issubclass(kind, Value):
        walk.values.append(thing)
    elif issubclass(kind, CustomOp):  # compiled code calls `forward` itself, but traces the derivative
        walk.follow([thing.derivative], route)
    elif issubclass(kind, ModuleType):
        walk.modules.append((thing, route))
    elif issubclass(kind, type):
        judge_unread(walk, thing, route)
        visit_class(walk, thing, route)
        walk.follow([vars(base).get(name) for base in bases_of(thing) for name in CONSTRUCTORS], route)
    elif kind is BuiltinFunctionType:
        judge_unread(walk, thing, route)
        walk.follow([] if isinstance(thing.__self__, ModuleType) else [thing.__self__], route)
    elif not issubclass(kind, _INERT):
        visit_instance(walk, thing, route)

"""Finds all that a function can reach, and sets a watch on each thing that could change.

The walk follows closures, defaults, containers and the globals that code names. It follows an attribute
only once some code that it has reached reads that name, so a model's other methods, and the data that
they keep, do not count. Code that uses `getattr` or the like could read any.
"""

import argparse
import builtins
import collections
import concurrent.futures
import datetime
import functools
import gc
import io
import logging
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ContextDecorator
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ...engine.bytecode import Line, Names, Reading, read
from ...engine.custom import CustomOp
from ...engine.ops import Op
from ...engine.place import Place
from ...engine.tracing import LIBRARIES, Condition, Trace
from ...engine.value import Value
from .libraries import (
    ENGINE,
    MADE_AT_RUN_TIME,
    OUTSIDE,
    READERS,
    THREADS,
    TRUSTED,
    contents_of,
    generator_watches,
    has_buffer,
    is_installed,
    is_native,
    is_unread,
    package_of,
)
from .watches import (
    MISSING,
    Attributes,
    Contents,
    Entries,
    Field,
    Items,
    Probe,
    Route,
    Variable,
    Watch,
)


class Unwatched:
    """The base of what the compiler itself keeps on things that a function can reach."""

    __slots__ = ()


# By class, the attributes in which a library keeps its own books. They count only if a user reads them.
BOOKKEEPING: dict[type, set[str]] = {}

_MOST_INSTALLED = 300  # functions of other installed packages to look into

_CONSTANTS = {float, int, bool, str, bytes, complex, type(None), range, np.float64, CodeType, object}
_BARREN = {*_CONSTANTS, Value}  # compiled code reads a Value's number on every call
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
_CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
_PLAIN_BASES = {"builtins", "abc", "typing", "enum"}  # whose code reads no attribute of a subclass's own
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}

# Names that show code to do something which its other names do not.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "attrgetter"}
_ANY_ATTRIBUTE |= {"methodcaller", "getmembers"}
_ANY_DATA = {"parameters", "buffers", "named_tensors"}
_COPIERS = {"copy", "deepcopy", "replace", "asdict", "astuple", "dumps"}
_PEEKS = {"getstate", "get_state", "bit_generator", "state", "jumped"}
_HASHES = {"set", "frozenset", "dict", "hash", "Counter", "defaultdict", "OrderedDict", "cache", "lru_cache"}
_CLOCKS = {"now", "today", "utcnow", "read_text", "read_bytes", "open", "exists", "stat"}


class Reach:
    """The outcome of one walk from some roots."""

    def __init__(self, roots: Iterable[Any], read_elsewhere: "Reach | None" = None) -> None:
        self.watches: list[Watch] = []  # on what the function may read
        self.outputs: list[Watch] = []  # on what it only writes to
        self.logs: set[int] = set()  # the ids of the lists that it only appends to
        self.obstacle: tuple[Route, str] | None = None  # what a trace would spoil or miss, and of which kind
        self.blind: Route | None = None  # what could change unseen
        self.doubtful = False  # whether it calls code that could not be read
        self.peeks = False  # whether it might depend on a random generator without drawing from it
        self.hashes = False  # whether it may look a number up in a set or a dict
        self.identity: Line | None = None  # where it might test a comparison by `is`
        self.asks_for_floats: Line | None = None  # where it might test whether a number is a float
        self.start = Route()  # the first of the user's functions
        self.named: Names = {}  # the attributes and builtins that the user's own code reads
        self.read_by_user: Names = {}  # the attributes alone
        self.stores: Names = {}
        self.attributes: set[str] = set()  # that any code reads
        self.seen: dict[int, Any] = {}

        self._around = read_elsewhere
        self._queue: list[tuple[Any, Route]] = [(root, Route()) for root in roots]
        self._waiting: dict[str, list[tuple[Any, Route]]] = collections.defaultdict(list)
        self._appended: Names = {}
        self._exported: set[str] = set()  # the names that are looked for in modules
        self._modules: list[tuple[ModuleType, Route]] = []
        self._variables: set[tuple[int, str]] = set()
        self._classes: set[type] = set()
        self._values: list[Any] = []
        self._calendars: list[Route] = []
        self._home: str | None = None  # the package of the first function met: the user's, even if installed
        self._installed = 0
        self._all_data = self._all_code = False
        if read_elsewhere:
            self.attributes |= read_elsewhere.attributes
        self._walk()

    def _walk(self) -> None:
        while self._queue:
            queue, self._queue = self._queue, []
            for thing, route in queue:
                if type(thing) not in _CONSTANTS and id(thing) not in self.seen:
                    self.seen[id(thing)] = thing
                    self._visit(thing, route)
            self._release()
            if not self._queue:
                self._labelled_values()
        for name in self._appended.keys() & self._waiting.keys():
            for log, route in self._waiting[name]:
                self._log(log, route)
        if self._calendars and not _CLOCKS.isdisjoint(self.named):
            self._lose_sight(self._calendars[0])
        self.hashes |= not _HASHES.isdisjoint(self.named)
        self.peeks |= not _PEEKS.isdisjoint(self.read_by_user)
        self._waiting.clear()

    def _release(self) -> None:
        """Follow the attributes whose names have turned up."""
        for name in list(self._waiting):
            held, self._waiting[name] = self._waiting[name], []
            for thing, route in held:
                if self._is_read(name, thing):
                    self._queue.append((thing, self._route(name, route)))
                else:
                    self._waiting[name].append((thing, route))
        for module, route in self._modules:
            space = vars(module)
            whole = (
                self._all_code and not is_unread(module.__name__) and not is_installed(space.get("__file__"))
            )
            for name in [x for x in space if x[:2] != "__"] if whole else space.keys() & self._exported:
                self._variable(space, self._route(name, route)._replace(name=name))

    def _is_read(self, name: str, thing: Any) -> bool:
        if name in self.attributes or self._all_code:
            return True
        if name in self._appended:
            return not self._is_log(thing)
        return self._all_data and not hasattr(type(thing), "__get__")

    def _is_log(self, thing: Any) -> bool:
        return type(thing) is list and (not self._around or id(thing) in self._around.logs)

    def _log(self, log: list[Any], route: Route) -> None:
        self.logs.add(id(log))
        self.outputs.append(Items(log, route))

    def _route(self, name: str, before: Route) -> Route:
        line = self.named.get(name) or self._appended.get(name)
        return Route(name, line) if line and before.is_direct else before

    def _follow(self, things: Iterable[Any], route: Route) -> None:
        things = list(things)
        kinds = set(map(type, things))
        if Value in kinds:
            self._values += things if len(kinds) == 1 else [x for x in things if type(x) is Value]
        if not kinds <= _BARREN:
            self._queue += [(thing, route) for thing in things if type(thing) not in _BARREN]

    def _watch(self, watch: Watch) -> None:
        self.watches.append(watch)
        self._follow(watch.look(), watch.route)

    def _variable(self, space: dict[str, Any], route: Route) -> None:
        if (id(space), route.name) not in self._variables:
            self._variables.add((id(space), route.name))
            self._watch(Variable(space, route))

    def _lose_sight(self, route: Route) -> None:
        if route.is_direct:  # an installed package's clocks, files and threads are its own affair
            self.blind = self.blind or route

    def _obstruct(self, route: Route, kind: str) -> None:
        if route.is_direct and (route.name in self.named or not (self._all_data or self._all_code)):
            self.obstacle = self.obstacle or (route, kind)
        else:
            self._lose_sight(route)

    def _visit(self, thing: Any, route: Route) -> None:
        kind = type(thing)
        if kind is tuple or kind is frozenset:
            self.hashes |= kind is frozenset
            self._follow(thing, route)
        elif kind is list:
            self._watch(Items(thing, route))
        elif kind is FunctionType:
            self._function(thing, route)
        elif kind is MethodType:
            self._follow([thing.__func__, thing.__self__], route)
        elif issubclass(kind, Value):
            self._values.append(thing)
        elif issubclass(kind, CustomOp):  # compiled code calls `forward` itself, but traces the derivative
            self._follow([thing.derivative], route)
        elif issubclass(kind, ModuleType):
            self._modules.append((thing, route))
        elif issubclass(kind, type):
            self._called(thing, route)
            self._class(thing, route)
            self._follow(
                [vars(base).get(name) for base in self._bases(thing) for name in _CONSTRUCTORS], route
            )
        elif kind is BuiltinFunctionType:
            self._called(thing, route)
            self._follow([] if isinstance(thing.__self__, ModuleType) else [thing.__self__], route)
        elif not issubclass(kind, _INERT):
            self._instance(thing, route)

    def _called(self, thing: Any, route: Route) -> None:
        """Judge a function or class whose code will not be read."""
        module, name = getattr(thing, "__module__", None) or "builtins", getattr(thing, "__name__", "")
        package = package_of(module)
        if package in THREADS or thing is threading.Thread:
            self._obstruct(route, "thread")
        elif package in TRUSTED:
            if (package in OUTSIDE and name != "sleep") or name in READERS or name.startswith("read_"):
                self._lose_sight(route)
            elif name in _COPIERS and package in ("copy", "dataclasses", "_pickle"):
                self._all_data = self.peeks = True
            elif package in ("datetime", "pathlib") or name == "Timestamp":
                self._calendars.append(route)
            self.doubtful |= thing is random.Random  # it may seed itself from the system, in C
        if package not in TRUSTED and not isinstance(thing, type | FunctionType):
            self.doubtful = True
        self.doubtful |= type(thing) is BuiltinFunctionType and thing.__self__ is None  # an extension's

    def _function(self, function: FunctionType, route: Route) -> None:
        code, space = function.__code__, function.__globals__
        package = package_of(space.get("__name__"))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if package in TRUSTED or package in LIBRARIES:
            if not function.__closure__ or hasattr(function, "__wrapped__"):  # else it is no public function
                self._called(function, route)
            held = [x for cell in cells.values() for x in Field(cell, route, "cell_contents").look()]
            self._follow(held, route)
            self._follow([getattr(function, "__wrapped__", None)], route)
            if package not in TRUSTED and package != ENGINE:
                self._library_function(read(code, code.co_filename), space, route)
            return
        self._home = self._home or package
        reading = read(code, code.co_filename)
        is_users = package == self._home or not is_installed(code.co_filename)
        if is_users:
            self._learn(reading)
        else:
            self.doubtful, self._installed = True, self._installed + 1
            if self._installed > _MOST_INSTALLED:
                self.blind = self.blind or Route(package, route.line)
                return
        self.attributes.update(reading.attributes, () if is_users else reading.logs)
        self._exported.update(reading.attributes, reading.logs)

        def via(name: str, line: Line) -> Route:
            return (
                Route(name, line)
                if is_users and route.is_direct
                else Route(name, route.line, is_direct=False)
            )

        here = via(route.name or code.co_name, (code.co_filename, code.co_firstlineno))
        self.start = self.start if self.start.line or not is_users else here
        for name in "__code__", "__defaults__", "__kwdefaults__":
            if name == "__code__" or getattr(function, name) or code.co_argcount + code.co_kwonlyargcount:
                self._watch(Field(function, here, name))
        if vars(function) or reading.stores:
            self._attributes(function, here)
        for name, cell in cells.items():
            line = reading.cells.get(name) or reading.stores.get(name)
            watch = Field(
                cell, via(name, line or reading.logs.get(name) or (code.co_filename, 1)), "cell_contents"
            )
            if not line and self._is_log(*watch.look()):
                self._log(cell.cell_contents, watch.route)
            else:
                self._watch(watch)
        for name, line in (reading.logs | reading.globals).items():
            if name in reading.globals or (name in space and not self._is_log(space[name])):
                self._variable(space, via(name, line))
                self._follow([] if name in space else [vars(builtins).get(name)], via(name, line))
            elif name in space:
                self._log(space[name], via(name, line))
        for name, line in reading.stores.items():
            is_read = self._around and (id(space), name) in self._around._variables
            (self.watches if is_read else self.outputs).append(Variable(space, via(name, line)))
        for name, line in reading.imports.items():
            self.watches.append(Variable(sys.modules, via(name, line)))
            self._follow([sys.modules.get(name)], via(name, line))

    def _library_function(self, reading: Reading, space: dict[str, Any], route: Route) -> None:
        """Learn which attributes a library of ours reads. Its own globals are constants, or settings."""
        self.attributes.update(reading.attributes, reading.logs)
        for thing in map(space.get, reading.globals):
            if isinstance(thing, ModuleType) and package_of(thing.__name__) == package_of(space["__name__"]):
                self._library_function(Reading(globals=reading.attributes), vars(thing), route)
            elif isinstance(thing, ContextVar) or (
                isinstance(thing, FunctionType)
                and package_of(thing.__module__) == package_of(space["__name__"])
            ):
                self._follow([thing], route)

    def _learn(self, reading: Reading) -> None:
        self.named = reading.globals | reading.cells | reading.attributes | self.named
        self.stores, self._appended = reading.stores | self.stores, reading.logs | self._appended
        self.read_by_user = reading.attributes | self.read_by_user
        self.hashes |= reading.has_table
        self.identity = self.identity or reading.identity
        self._all_code |= not _ANY_ATTRIBUTE.isdisjoint(self.named)
        self._all_data |= not _ANY_DATA.isdisjoint(self.named)
        if "type" in reading.globals or "__class__" in reading.attributes:
            self.attributes |= _CONSTRUCTORS
        if line := reading.globals.get("isinstance") or reading.globals.get("type"):
            if "bool" in reading.globals:
                self.identity = self.identity or line
            if not {"float", "floating", "float64", "Real"}.isdisjoint(reading.globals | reading.attributes):
                self.asks_for_floats = self.asks_for_floats or line

    @staticmethod
    def _bases(kind: type) -> list[type]:
        return [base for base in kind.__mro__ if package_of(base.__module__) not in (*TRUSTED, ENGINE)]

    def _class(self, kind: type, route: Route) -> None:
        if kind in self._classes:
            return
        self._classes.add(kind)
        # A trusted base's code is not read, and may call any method that overrides one of its own.
        hooks = {
            name for base in kind.__mro__ if package_of(base.__module__) in TRUSTED for name in vars(base)
        }

        def is_hook(name: str, thing: Any) -> bool:
            return (name[:2] == "__" or name in hooks) and name not in _CONSTRUCTORS and callable(thing)

        def chosen(space: dict[str, Any]) -> list[str]:
            return [
                name
                for name, thing in space.items()
                if is_hook(name, thing)
                or name in _CONSTRUCTORS
                or (name[:2] != "__" and self._is_read(name, thing))
            ]

        for base in self._bases(kind):
            if (id(base), "") not in self._variables:
                self._variables.add((id(base), ""))
                self.watches.append(Attributes(base, route, chosen))
                self.outputs.append(Attributes(base, route, self._stored))
                for name, thing in list(vars(base).items()):
                    if is_hook(name, thing):
                        self._queue.append((thing, route))
                    elif name[:2] != "__" or name in _CONSTRUCTORS:
                        self._waiting[name].append((thing, route))

    def _stored(self, space: dict[str, Any]) -> list[str]:
        return [name for name in space if name in self.stores]

    def _attributes(self, thing: Any, route: Route, every: bool = False) -> None:
        """Watch the attributes that some code reads or, with `every`, all of them."""
        books = {name for kind, names in BOOKKEEPING.items() if isinstance(thing, kind) for name in names}

        def chosen(space: dict[str, Any]) -> list[str]:
            return [
                name
                for name, held in space.items()
                if (name in self.read_by_user if name in books else every or self._is_read(name, held))
            ]

        self.watches.append(Attributes(thing, route, chosen))
        self.outputs.append(Attributes(thing, route, self._stored))
        for name, held in list(vars(thing).items()):
            if every:
                self._queue.append((held, self._route(name, route)))
            elif type(held) not in _CONSTANTS and (name not in books or name in self.read_by_user):
                self._waiting[name].append((held, route))

    def _labelled_values(self) -> None:
        """Watch the Values on which the user keeps something that the function reads."""
        values, self._values = self._values, []
        wanted = {"_label" if name == "label" else name for name in self.read_by_user}
        if names := wanted and wanted.intersection(set().union(*map(vars, values))):
            self.attributes |= names
            for value in dict.fromkeys(values):
                self._attributes(value, self._route(min(names), Route()))
            self._release()

    def _instance(self, thing: Any, route: Route) -> None:
        kind = type(thing)
        package = package_of(kind.__module__)
        if package == ENGINE and not issubclass(kind, (np.ndarray, tuple)):
            # A transform, say. Only the user's functions in it matter, and the arguments meant for them.
            parts = gc.get_referents(vars(thing) if hasattr(thing, "__dict__") else thing)
            self._follow([x for x in parts if callable(x) or isinstance(x, tuple)], route)
        elif generators := generator_watches(thing, route):
            self.watches += generators
            self._class(kind, route)
        elif issubclass(kind, functools._lru_cache_wrapper):
            self.hashes = True
            self._follow([thing.__wrapped__], route)
        elif package in THREADS or issubclass(kind, (threading.Thread, concurrent.futures.Executor)):
            self._obstruct(route, "thread")
        elif issubclass(kind, io.IOBase):
            if not {"read", "readline", "readlines", "next", "getvalue"}.isdisjoint(self.named) or (
                not thing.closed and not thing.writable()
            ):
                self._lose_sight(route)
        elif issubclass(kind, Iterator) and is_native(kind):
            self._obstruct(route, "iterator")
        elif hasattr(kind, "__array__") and self._is_foreign_array(kind):
            self._probe(functools.partial(contents_of, thing), route)
        else:
            self._class(kind, route)
            if is_native(kind):
                self._native(thing, route)
            self._fields(thing, route)

    def _is_foreign_array(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return (
            not issubclass(kind, np.ndarray)
            and is_installed(getattr(module, "__file__", ""))
            and (package_of(kind.__module__) != self._home)
        )

    def _fields(self, thing: Any, route: Route) -> None:
        kind = type(thing)
        if kind.__module__.startswith("pathlib") or isinstance(thing, datetime.date):
            self._calendars.append(route)
            return
        every = kind not in (SimpleNamespace, argparse.Namespace) and any(
            package_of(base.__module__) in TRUSTED and base.__module__ not in _PLAIN_BASES
            for base in kind.__mro__
        )
        if kind.__flags__ & MADE_AT_RUN_TIME:
            self.watches.append(Field(thing, route, "__class__"))
        if kind.__dictoffset__ or isinstance(thing, threading.local):
            self._attributes(thing, route, every)
        for base in kind.__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType:
                    self._watch(Field(thing, self._route(name, route), name))

    def _native(self, thing: Any, route: Route) -> None:
        """Watch the part of an object that C code keeps."""
        kind = type(thing)
        package = package_of(kind.__module__)
        if container := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
            keys = set(map(type, container.__iter__(thing))) if issubclass(container, (dict, set)) else {str}
            self.hashes |= keys != {str}
            self._watch((Entries if issubclass(container, dict) else Items)(thing, route, container))
            self._follow(
                [getattr(thing, "default_factory", None)] if kind is collections.defaultdict else [], route
            )
        elif issubclass(kind, np.ndarray):
            self.watches.append(Contents(thing, route))
            self._follow(np.ndarray.ravel(thing).tolist() if thing.dtype == object else [], route)
        elif kind is ContextVar:
            self._watch(Probe(lambda: [thing.get(MISSING)], route))
        elif issubclass(kind, weakref.ref):
            self._follow([thing()], route)
        elif callable(thing) and package not in TRUSTED and kind.__name__ != "cython_function_or_method":
            self.doubtful = True
        elif has_buffer(thing):
            self._probe(lambda: [memoryview(thing).tobytes()], route)
        elif package in OUTSIDE or kind in weakref.ProxyTypes:
            self._lose_sight(route)
        elif kind.__name__ == "cython_function_or_method":
            self._called(thing, route)
        elif package in TRUSTED or issubclass(kind, (tuple, float, int, str, frozenset, random.SystemRandom)):
            if kind is not SimpleNamespace and not issubclass(kind, threading.local):
                self._follow([x for x in gc.get_referents(thing) if x is not kind], route)
        else:
            self._lose_sight(route)

    def _probe(self, look: Callable[[], list[Any]], route: Route) -> None:
        try:
            self._follow([x for x in look() if not hasattr(type(x), "__array__")], route)
        except Exception:  # a tensor on another device, say
            self._lose_sight(route)
        else:
            self.watches.append(Probe(look, route))

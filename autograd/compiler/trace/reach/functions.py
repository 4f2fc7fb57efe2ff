"""What a walk learns from a function: the names in its code, and where they lead."""

import builtins
import random
import sys
import threading
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ....tracing import LIBRARIES
from ....tracing.bytecode import Line, Reading, read
from ..libraries import ENGINE, OUTSIDE, READERS, THREADS, TRUSTED, is_installed, package_of
from ..watches import Field, Route, Variable
from .walk import Walk

CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
_MOST_INSTALLED = 300  # functions of other installed packages to look into

# Names that show code to do something which its other names do not.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "attrgetter"}
_ANY_ATTRIBUTE |= {"methodcaller", "getmembers"}
_ANY_DATA = {"parameters", "buffers", "named_tensors"}
_COPIERS = {"copy", "deepcopy", "replace", "asdict", "astuple", "dumps"}


def judge_unread(walk: Walk, thing: Any, route: Route) -> None:
    """Judge a function or class whose code will not be read."""
    module, name = getattr(thing, "__module__", None) or "builtins", getattr(thing, "__name__", "")
    package = package_of(module)
    if package in THREADS or thing is threading.Thread:
        walk.obstruct(route, "thread")
    elif package in TRUSTED:
        if (package in OUTSIDE and name != "sleep") or name in READERS or name.startswith("read_"):
            walk.lose_sight(route)
        elif name in _COPIERS and package in ("copy", "dataclasses", "_pickle"):
            walk.all_data = walk.found.peeks = True
        elif package in ("datetime", "pathlib") or name == "Timestamp":
            walk.calendars.append(route)
        walk.found.doubtful |= thing is random.Random  # it may seed itself from the system, in C
    if package not in TRUSTED and not isinstance(thing, type | FunctionType):
        walk.found.doubtful = True
    walk.found.doubtful |= type(thing) is BuiltinFunctionType and thing.__self__ is None  # an extension's


def visit_function(walk: Walk, function: FunctionType, route: Route) -> None:
    """Follow what a function's code names, and watch where it finds each."""
    code, space = function.__code__, function.__globals__
    package = package_of(space.get("__name__"))
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    if package in TRUSTED or package in LIBRARIES:
        if not function.__closure__ or hasattr(function, "__wrapped__"):  # else it is no public function
            judge_unread(walk, function, route)
        held = [x for cell in cells.values() for x in Field(cell, route, "cell_contents").look()]
        walk.follow(held, route)
        walk.follow([getattr(function, "__wrapped__", None)], route)
        if package not in TRUSTED and package != ENGINE:
            _visit_library_function(walk, read(code, code.co_filename), space, route)
        return
    walk.home = walk.home or package
    reading = read(code, code.co_filename)
    is_users = package == walk.home or not is_installed(code.co_filename)
    if is_users:
        _learn(walk, reading)
    else:
        walk.found.doubtful, walk.installed = True, walk.installed + 1
        if walk.installed > _MOST_INSTALLED:
            walk.found.blind = walk.found.blind or Route(package, route.line)
            return
    walk.found.attributes.update(reading.attributes, () if is_users else reading.logs)
    walk.exported.update(reading.attributes, reading.logs)

    def via(name: str, line: Line) -> Route:
        return Route(name, line) if is_users and route.is_direct else Route(name, route.line, is_direct=False)

    here = via(route.name or code.co_name, (code.co_filename, code.co_firstlineno))
    walk.found.start = walk.found.start if walk.found.start.line or not is_users else here
    for name in "__code__", "__defaults__", "__kwdefaults__":
        if name == "__code__" or getattr(function, name) or code.co_argcount + code.co_kwonlyargcount:
            walk.watch(Field(function, here, name))
    if vars(function) or reading.stores:
        walk.watch_attributes(function, here)
    for name, cell in cells.items():
        line = reading.cells.get(name) or reading.stores.get(name)
        watch = Field(
            cell, via(name, line or reading.logs.get(name) or (code.co_filename, 1)), "cell_contents"
        )
        if not line and walk.is_log(*watch.look()):
            walk.log(cell.cell_contents, watch.route)
        else:
            walk.watch(watch)
    for name, line in (reading.logs | reading.globals).items():
        if name in reading.globals or (name in space and not walk.is_log(space[name])):
            walk.watch_variable(space, via(name, line))
            walk.follow([] if name in space else [vars(builtins).get(name)], via(name, line))
        elif name in space:
            walk.log(space[name], via(name, line))
    for name, line in reading.stores.items():
        is_read = walk.around and (id(space), name) in walk.around.variables
        (walk.found.watches if is_read else walk.found.outputs).append(Variable(space, via(name, line)))
    for name, line in reading.imports.items():
        walk.found.watches.append(Variable(sys.modules, via(name, line)))
        walk.follow([sys.modules.get(name)], via(name, line))


def _visit_library_function(walk: Walk, reading: Reading, space: dict[str, Any], route: Route) -> None:
    """Learn which attributes a library of ours reads. Its own globals are constants, or settings."""
    walk.found.attributes.update(reading.attributes, reading.logs)
    for thing in map(space.get, reading.globals):
        if isinstance(thing, ModuleType) and package_of(thing.__name__) == package_of(space["__name__"]):
            _visit_library_function(walk, Reading(globals=reading.attributes), vars(thing), route)
        elif isinstance(thing, ContextVar) or (
            isinstance(thing, FunctionType) and package_of(thing.__module__) == package_of(space["__name__"])
        ):
            walk.follow([thing], route)


def _learn(walk: Walk, reading: Reading) -> None:
    walk.found.named = reading.globals | reading.cells | reading.attributes | walk.found.named
    walk.found.stores, walk.appended = reading.stores | walk.found.stores, reading.logs | walk.appended
    walk.found.read_by_user = reading.attributes | walk.found.read_by_user
    walk.found.hashes |= reading.has_table
    walk.found.identity = walk.found.identity or reading.identity
    walk.all_code |= not _ANY_ATTRIBUTE.isdisjoint(walk.found.named)
    walk.all_data |= not _ANY_DATA.isdisjoint(walk.found.named)
    if "type" in reading.globals or "__class__" in reading.attributes:
        walk.found.attributes |= CONSTRUCTORS
    if line := reading.globals.get("isinstance") or reading.globals.get("type"):
        if "bool" in reading.globals:
            walk.found.identity = walk.found.identity or line
        if not {"float", "floating", "float64", "Real"}.isdisjoint(reading.globals | reading.attributes):
            walk.found.asks_for_floats = walk.found.asks_for_floats or line

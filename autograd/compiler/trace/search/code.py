"""How the search treats code. A library's is trusted or unseen, and anyone else's is read for its names."""

import builtins
import copy
import dataclasses
import importlib.util
import operator
import random
import sys
import threading
import types
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ....tracing.origins import OURS, is_installed, library_of
from ..watches import Attributes, Field, Line, Route, Variable
from .names import WHOLE, Reading, read
from .trusted import home_of, is_native, is_trusted
from .walk import UNSEEN, Walk

CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
_COPYING = {"__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
LOOKING = {"__repr__", "__str__", "__format__", "__eq__", "__ne__", "__hash__", "__setattr__", "__delattr__"}
# The methods that Python and NumPy call without anyone naming them.
_IMPLICIT = {name for kind in (np.ndarray, float, list, property) for name in dir(kind) if name[:2] == "__"}
_IMPLICIT |= {"__call__", "__enter__", "__exit__", "__getattr__", "__missing__", "__next__"}
_IMPLICIT -= {*CONSTRUCTORS, *_COPYING, *LOOKING, "__dir__", "__init_subclass__"}

# The trusted code that reads attributes which nobody names: all of them, or all the data.
_READS_ANY = [getattr, hasattr, vars, dir, operator.attrgetter, operator.methodcaller]
_METHODS_THAT_READ_ANY = {"__dict__", "__getattribute__", "format", "format_map", "vformat", *_COPYING}
_COPIES = [copy.copy, copy.deepcopy, dataclasses.replace, dataclasses.asdict, dataclasses.astuple]
_COPIES += [getattr(copy, "replace", copy.copy)]

_ASKING_TYPES = {"isinstance", "issubdtype", "isdtype", "kind", "type", "__class__", "__getattribute__"}
_MAY_DRAW = (
    "random.",
    "statistics.",
    "numpy.random.",
    "scipy.stats.",
    "scipy.optimize.",
    "scipy.sparse.linalg.",
)
_THREADS = ("concurrent.", "multiprocessing.", "queue.", "_queue.", "joblib.")


def global_generators() -> tuple[Any, Any]:
    """Those from which a library draws if it is given none."""
    return random.random.__self__, np.random.random.__self__  # type: ignore[attr-defined]


def judge(walk: Walk, thing: Any, home: str, route: Route) -> bool:
    """Whether a function or a class, whose code will not be read, is trusted. If not it is unseen."""
    if f"{home}.".startswith(OURS):
        return True
    if not is_trusted(thing, home):
        if f"{home}.".startswith(_THREADS) or thing is threading.Thread:
            walk.obstruct(route, "thread")
        walk.lose_sight(route)
        return False
    if any(thing is x for x in _COPIES):
        walk.all_data = walk.found.peeks = True
        walk.found.attributes |= CONSTRUCTORS | _COPYING
    walk.all_attributes |= any(thing is x for x in _READS_ANY)
    if not isinstance(thing, type):
        walk.found.attributes.add(getattr(thing, "__name__", ""))  # np.sum(x) calls x.sum()
    if f"{home}.".startswith(_MAY_DRAW):
        walk.follow(global_generators(), route)
        walk.found.needs_listener = True
    elif home.startswith("pandas"):
        note_pandas(walk, route)
    return True


def note_pandas(walk: Walk, route: Route) -> None:
    """Of a frame's methods, two can read their caller's variables, and one draws random numbers."""
    walk.exceptions += [({"query", "eval"}, UNSEEN, route), ({"sample"}, global_generators()[1], route)]
    walk.found.needs_listener = True


def note_attributes(walk: Walk, names: Any) -> None:
    """Take it that the user's code reads attributes of these names."""
    walk.by_user.update(names)
    walk.found.attributes.update(names)
    walk.all_attributes |= not _METHODS_THAT_READ_ANY.isdisjoint(names)


def visit_class(walk: Walk, kind: type, route: Route) -> list[tuple[type, str]]:
    """Watch a class and its bases, and follow the methods that may be called. Gives the bases not read."""
    if kind in walk.classes:
        return walk.classes[kind]  # type: ignore[no-any-return]
    homes = {base: home_of(base) for base in kind.__mro__[:-1]}
    unread = [(x, home) for x, home in homes.items() if (home and not home.startswith("nn.")) or is_native(x)]
    walk.classes[kind] = unread
    hooks = {name for base, _ in unread for name in vars(base) if name[:2] != "__"} - {"_abc_impl"}

    def is_hook(name: str, thing: Any) -> bool:
        """An unread base may use whatever overrides something of its own."""
        return name in hooks or (name in _IMPLICIT and hasattr(type(thing), "__get__"))

    def chosen(space: dict[str, Any]) -> list[str]:
        return [
            x for x, held in space.items() if x in CONSTRUCTORS or is_hook(x, held) or walk.is_read(x, held)
        ]

    for base in [base for base in homes if base not in dict(unread)]:
        if (id(base), WHOLE) not in walk.found.variables:
            walk.found.variables.add((id(base), WHOLE))
            walk.found.watches.append(Attributes(base, route, chosen))
            walk.found.outputs.append(Attributes(base, route, walk.stored))
            inner = walk.within(getattr(sys.modules.get(base.__module__), "__dict__", {}), route)
            for name, thing in list(vars(base).items()):
                (walk.queue if is_hook(name, thing) else walk.waiting[name]).append((thing, inner))
    if type(kind) is not type:
        visit_class(walk, type(kind), route)
    return unread


def visit_constructors(walk: Walk, kind: type, route: Route) -> None:
    """Follow what runs when a class is called."""
    own = [base for base in kind.__mro__[:-1] if base not in dict(visit_class(walk, kind, route))]
    walk.follow([vars(base).get(name) for base in own for name in CONSTRUCTORS], route)


def visit_function(walk: Walk, function: FunctionType, route: Route) -> None:
    """Follow what a function's code names, and watch where it finds each."""
    code, space = function.__code__, function.__globals__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    is_generated = code.co_filename == "<string>" and space is vars(types)  # by `make_dataclass`
    if (library := library_of(space)) and not is_generated:
        own = home_of(function)
        judge(walk, function, own or library, route)
        if not own:  # it was made on the spot, perhaps around something of the user's
            held = [x for cell in cells.values() for x in Field(cell, route, "cell_contents").look()]
            walk.follow([*held, getattr(function, "__wrapped__", None)], route)
        if library.startswith("nn."):
            _visit_layer_code(walk, read(code, code.co_filename), space, route)
        return
    is_direct = walk.within(space, route).is_direct
    if f"{space.get('__name__')}.".startswith(_THREADS) and is_installed(code.co_filename):
        walk.obstruct(route, "thread")
    if is_installed(code.co_filename) and (walk.found.unseen or (walk.is_only_looking and not is_direct)):
        return  # to read on through another package would take long, and change nothing

    def via(name: str, line: Line) -> Route:
        return Route(name, line) if is_direct else route._replace(is_direct=False)

    reading = read(code, code.co_filename)
    _learn(walk, reading, is_direct)
    walk.found.tests_types |= reading.catches or not _ASKING_TYPES.isdisjoint(reading.uses)
    here = via(route.name or code.co_name, (code.co_filename, code.co_firstlineno))
    walk.found.start = walk.found.start if walk.found.start.line else here
    for name in "__code__", "__defaults__", "__kwdefaults__":
        if name == "__code__" or getattr(function, name) or code.co_argcount + code.co_kwonlyargcount:
            walk.watch(Field(function, here, name))
    if vars(function) or reading.stores or reading.attributes:
        walk.watch_attributes(function, here)
    for name, cell in cells.items():
        line = reading.cells.get(name) or reading.stores.get(name) or (code.co_filename, code.co_firstlineno)
        watch = Field(cell, via(name, line), "cell_contents")
        (held,) = watch.look()
        if name not in reading.stores and walk.is_log(held, reading.uses.get(name, {WHOLE})):
            walk.log(held, watch.route)
        elif name == "__class__" and name not in reading.cells:  # for `super()`
            visit_class(walk, held, watch.route)
        else:
            walk.found.watches.append(watch)
            walk.follow_name(held, name, watch.route)
    for name, line in reading.globals.items():
        if walk.is_log(space.get(name), reading.uses[name]):
            walk.log(space[name], via(name, line))
        else:
            walk.watch_variable(space, name, via(name, line))
            walk.follow([] if name in space else [vars(builtins).get(name)], via(name, line))
    for name, line in reading.stores.items():
        is_read = walk.around and (id(space), name) in walk.around.variables
        (walk.found.watches if is_read else walk.found.outputs).append(Variable(space, via(name, line), name))
    for relative, line in reading.imports.items():
        name = importlib.util.resolve_name(relative, space.get("__package__") or "__main__")
        for module in {name, name.partition(".")[0]}:
            walk.found.watches.append(Variable(sys.modules, via(module, line), module))
            walk.follow([sys.modules.get(module)], via(module, line))


def _learn(walk: Walk, reading: Reading, is_direct: bool) -> None:
    found = walk.found
    note_attributes(walk, reading.attributes)
    for name, uses in reading.uses.items():
        found.uses[name] |= uses
    if is_direct:
        found.named = reading.globals | reading.cells | reading.attributes | found.named
        found.stores = reading.stores | found.stores
    if not walk.is_only_looking and ("type" in reading.globals or "__class__" in reading.attributes):
        found.attributes |= CONSTRUCTORS


def _visit_layer_code(walk: Walk, reading: Reading, space: dict[str, Any], route: Route) -> None:
    """Learn which attributes `nn` reads. Its own globals are constants, or settings."""
    walk.found.attributes.update(reading.attributes)
    for name in reading.attributes:
        walk.found.uses[name].add(WHOLE)
    for thing in map(space.get, reading.globals):
        if isinstance(thing, ModuleType) and library_of(vars(thing)).startswith("nn."):
            _visit_layer_code(walk, Reading(globals=reading.attributes), vars(thing), route)
        elif isinstance(thing, ContextVar) or (
            isinstance(thing, FunctionType) and str(thing.__module__).startswith("nn.")
        ):
            walk.follow([thing], route)

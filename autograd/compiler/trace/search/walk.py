"""A search under way: what it has found, what is still to visit, and what waits for code to name it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ContextDecorator
from types import CodeType, GetSetDescriptorType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ....engine.value import Value
from ....tracing.origins import is_installed, library_of
from ....tracing.tracked import Tracked
from ..watches import Attributes, Items, Route, Variable, Watch
from .names import WHOLE, Names, Uses
from .trusted import is_trusted_by_any_name

CONSTANTS = {float, int, bool, str, bytes, complex, range, object, np.float64, CodeType}
CONSTANTS |= {type(None), type(...), type(NotImplemented), GetSetDescriptorType, MemberDescriptorType}
_BARREN = {*CONSTANTS, Value}  # compiled code reads a Value's number on every call

UNSEEN = SimpleNamespace()  # to visit it is to lose sight

_LOGGING = {"debug", "info", "warning", "error", "critical"}
_ONLY_WRITING = {list: {"append", "extend"}, logging.Logger: _LOGGING, logging.RootLogger: _LOGGING}

# By class, the attributes in which a library keeps its own books. They count only if a user reads them.
BOOKKEEPING: dict[type, set[str]] = {ContextDecorator: {"gen"}}


class Dependencies:
    """The outcome of one search."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []  # on what the function may read
        self.outputs: list[Watch] = []  # on what it only writes to
        self.logs: set[int] = set()  # the ids of the lists and loggers that it only adds to
        self.unseen: Route | None = None  # the first thing that is neither watched nor trusted
        self.obstacle: tuple[Route, str] | None = None  # what a trace would spoil or miss, and of which kind
        self.needs_listener = False  # whether it may seed a generator, or ask pandas what is missing
        self.tests_types = False  # whether the user's code has an `except`, or a name that asks for a type
        self.peeks = False  # whether it might depend on a random generator without drawing from it
        self.start = Route()  # the first of the user's functions
        self.named: Names = {}  # the attributes and variables that the user's code reads
        self.stores: Names = {}
        self.uses: Uses = defaultdict(set)
        self.attributes: set[str] = set()  # that any code reads
        self.values: list[Value] = []
        self.trackers: list[Any] = []  # the objects with attributes that compiled code reads on every call
        self.seen: dict[int, Any] = {}
        self.variables: set[tuple[int, str]] = set()  # those watched, by the id of their namespace and name


class Walk:
    """The state of one search. `around` is the outcome of another, whose code reads the same things."""

    def __init__(self, roots: Iterable[Any], around: Dependencies | None) -> None:
        self.found, self.around = Dependencies(), around
        self.queue: list[tuple[Any, Route]] = [(root, Route()) for root in roots]
        self.waiting: dict[str, list[tuple[Any, Route]]] = defaultdict(list)  # attributes, by name
        self.modules: dict[tuple[int, str], tuple[ModuleType, Route]] = {}  # with a name that each goes by
        self.exceptions: list[tuple[set[str], Any, Route]] = []  # what to visit if one of some names is read
        self.classes: dict[type, Any] = {}
        self.tracked: dict[type, set[str]] = {}
        self.values: list[Any] = []  # those not yet looked at
        self.labelled: list[Any] = []  # likewise, the objects whose own attributes are a library's affair
        self.home = ""  # the package of the first code that is read
        self.by_user: set[str] = set()  # the attributes that the user's code reads
        self.all_data = self.all_attributes = False
        self.is_only_looking = False  # whether what is met from now on is only listed, compared or printed
        if around:
            self.found.attributes |= around.attributes

    def release(self) -> None:
        """Follow the attributes whose names have turned up."""
        for name in list(self.waiting):
            held, self.waiting[name] = self.waiting[name], []
            for thing, route in held:
                if self.is_read(name, thing):
                    self.follow_name(thing, name, self.route_to(name, route))
                else:
                    self.waiting[name].append((thing, route))
        for (_, alias), (module, route) in list(self.modules.items()):
            self._take_from(module, self.found.uses.get(alias, {WHOLE}), route)
        for names, thing, route in self.exceptions:
            if named := names & self.by_user:
                self.queue.append((thing, self.route_to(min(named), route)))
        self.exceptions = [entry for entry in self.exceptions if entry[0].isdisjoint(self.by_user)]

    def _take_from(self, module: ModuleType, names: set[str], route: Route) -> None:
        """Watch the variables of a module that some code may take."""
        space, library = vars(module), library_of(vars(module))
        if WHOLE in names:
            names = self.by_user
            if self.all_attributes and not library and not is_installed(str(space.get("__file__"))):
                names = {name for name in space if name[:2] != "__"} | names
            elif self.all_attributes and not is_trusted_by_any_name(library):
                self.lose_sight(route)
        for name in sorted(names & space.keys()):
            own = self.route_to(name, route)
            self.watch_variable(
                space, name, own._replace(name=f"{library}.{name}") if library and own.is_direct else own
            )

    def is_read(self, name: str, thing: Any) -> bool:
        """Whether some code met so far may read an attribute of this name, which holds `thing`."""
        if name in self.found.attributes:
            return self.all_attributes or not self.is_log(thing, self.found.uses.get(name, {WHOLE}))
        if name[:2] == "__" or name == "_abc_impl":  # Python's own books
            return False
        return self.all_attributes or (self.all_data and not hasattr(type(thing), "__get__"))

    def is_log(self, thing: Any, uses: set[str]) -> bool:
        """Whether something that is put to these uses is only written to."""
        is_written = type(thing) in _ONLY_WRITING and uses <= _ONLY_WRITING[type(thing)]
        return is_written and (not self.around or id(thing) in self.around.logs)

    def log(self, log: Any, route: Route) -> None:
        """Note something that is only written to."""
        self.found.logs.add(id(log))
        self.found.outputs += [Items(log, route)] if type(log) is list else []

    def within(self, space: Mapping[str, Any], route: Route) -> Route:
        """The route on into a module's code. That of an installed package is not the user's, unless f is."""
        package = str(space.get("__name__")).partition(".")[0]
        if library_of(space):
            return route
        self.home = self.home or package
        return route._replace(is_direct=package == self.home or not is_installed(str(space.get("__file__"))))

    def route_to(self, name: str, before: Route) -> Route:
        """The route to an attribute: the line that names it, if the user's code does."""
        line = self.found.named.get(name)
        return Route(name, line) if line and before.is_direct else before

    def follow(self, things: Iterable[Any], route: Route) -> None:
        """Visit these things in their turn."""
        things = list(things)
        kinds = set(map(type, things))
        if Value in kinds:
            self.values += things if len(kinds) == 1 else [x for x in things if type(x) is Value]
        if not kinds <= _BARREN:
            self.queue += [(thing, route) for thing in things if type(thing) not in _BARREN]

    def follow_name(self, thing: Any, name: str, route: Route) -> None:
        """Likewise what a name holds. Of a module, only what is taken from that name counts."""
        if type(thing) is ModuleType:
            self.modules.setdefault((id(thing), name), (thing, route))
            self.follow([] if library_of(vars(thing)) else [vars(thing).get("__getattr__")], route)
        else:
            self.queue.append((thing, route))

    def watch(self, watch: Watch) -> None:
        """Set a watch, and follow what it sees."""
        self.found.watches.append(watch)
        self.follow(watch.look(), watch.route)

    def watch_variable(self, space: dict[str, Any], name: str, route: Route) -> None:
        """Watch a module's variable, once."""
        if (id(space), name) not in self.found.variables:
            self.found.variables.add((id(space), name))
            self.found.watches.append(Variable(space, route, name))
            self.follow_name(space.get(name), name, route)

    def watch_attributes(
        self, thing: Any, route: Route, every: bool = False, books: Iterable[str] = ()
    ) -> None:
        """Watch the attributes that some code reads, or `every` one. The `books` only if a user does."""
        books = set(books).union(
            *(names for kind, names in BOOKKEEPING.items() if kind in type(thing).__mro__)
        )
        if tracked := self._tracked(type(thing)):
            self.found.trackers.append(thing)

        def chosen(space: dict[str, Any]) -> list[str]:
            return [
                name
                for name, held in space.items()
                if name not in tracked
                and (name in self.by_user if name in books else every or self.is_read(name, held))
            ]

        self.found.watches.append(Attributes(thing, route, chosen))
        self.found.outputs.append(Attributes(thing, route, self.stored))
        for name, held in list(vars(thing).items()):
            if type(held) in CONSTANTS or name in tracked or (name in books and name not in self.by_user):
                continue
            if every:
                self.queue.append((held, self.route_to(name, route)))
            else:
                self.waiting[name].append((held, route))

    def _tracked(self, kind: type) -> set[str]:
        if kind not in self.tracked:
            self.tracked[kind] = {
                name
                for base in kind.__mro__
                for name, x in vars(base).items()
                if issubclass(type(x), Tracked)
            }
        return self.tracked[kind]

    def stored(self, space: dict[str, Any]) -> list[str]:
        """The names in a namespace that the user's code assigns to."""
        return [name for name in space if name in self.found.stores]

    def watch_labels(self) -> None:
        """Watch the Values and other objects of libraries on which the user keeps something that is read."""
        labelled, self.found.values = [*self.values, *self.labelled], self.found.values + self.values
        self.values, self.labelled = [], []
        wanted = {"_label" if name == "label" else name for name in self.by_user}
        if names := wanted and wanted.intersection(set().union(*map(vars, labelled))):
            self.found.attributes |= names
            for thing in {id(thing): thing for thing in labelled}.values():
                books = vars(thing).keys() - {"_label"}
                self.watch_attributes(thing, self.route_to(min(names), Route()), books=books)
            self.release()

    def lose_sight(self, route: Route) -> None:
        """Note that something could change unseen."""
        if not self.is_only_looking:
            self.found.unseen, self.found.needs_listener = self.found.unseen or route, True

    def obstruct(self, route: Route, kind: str) -> None:
        """Note something that a trace would spoil or miss. It is refused if the function surely uses it."""
        is_guess = (self.all_data or self.all_attributes) and route.name not in self.found.named
        if route.is_direct and not (is_guess or self.is_only_looking):
            self.found.obstacle = self.found.obstacle or (route, kind)
        self.lose_sight(route)

"""A walk under way: what is still to visit, and the attributes that wait for code to read them."""

import collections
from collections.abc import Iterable
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from ....engine.value import Value
from ....tracing.bytecode import Names
from ..libraries import is_installed, is_unread
from ..watches import Attributes, Items, Route, Variable, Watch
from .findings import BOOKKEEPING, Reach

CONSTANTS = {float, int, bool, str, bytes, complex, type(None), range, np.float64, CodeType, object}
_BARREN = {*CONSTANTS, Value}  # compiled code reads a Value's number on every call


class Walk:
    """The state of one walk. `around` is the outcome of another, whose code reads the same things."""

    def __init__(self, roots: Iterable[Any], around: Reach | None) -> None:
        self.found = Reach()
        self.around = around
        self.queue: list[tuple[Any, Route]] = [(root, Route()) for root in roots]
        self.waiting: dict[str, list[tuple[Any, Route]]] = collections.defaultdict(list)
        self.appended: Names = {}
        self.exported: set[str] = set()  # the names that are looked for in modules
        self.modules: list[tuple[ModuleType, Route]] = []
        self.classes: set[type] = set()
        self.values: list[Any] = []
        self.calendars: list[Route] = []
        self.home: str | None = None  # the package of the first function met: the user's, even if installed
        self.installed = 0
        self.all_data = self.all_code = False
        if around:
            self.found.attributes |= around.attributes

    def release(self) -> None:
        """Follow the attributes whose names have turned up."""
        for name in list(self.waiting):
            held, self.waiting[name] = self.waiting[name], []
            for thing, route in held:
                if self.is_read(name, thing):
                    self.queue.append((thing, self.route_to(name, route)))
                else:
                    self.waiting[name].append((thing, route))
        for module, route in self.modules:
            space = vars(module)
            whole = (
                self.all_code and not is_unread(module.__name__) and not is_installed(space.get("__file__"))
            )
            for name in [x for x in space if x[:2] != "__"] if whole else space.keys() & self.exported:
                self.watch_variable(space, self.route_to(name, route)._replace(name=name))

    def is_read(self, name: str, thing: Any) -> bool:
        """Whether some code met so far may read an attribute of this name, which holds `thing`."""
        if name in self.found.attributes or self.all_code:
            return True
        if name in self.appended:
            return not self.is_log(thing)
        return self.all_data and not hasattr(type(thing), "__get__")

    def is_log(self, thing: Any) -> bool:
        """Whether something that is only appended to can count as an output."""
        return type(thing) is list and (not self.around or id(thing) in self.around.logs)

    def log(self, log: list[Any], route: Route) -> None:
        """Note a list that is only appended to."""
        self.found.logs.add(id(log))
        self.found.outputs.append(Items(log, route))

    def route_to(self, name: str, before: Route) -> Route:
        """The route to an attribute: the line that names it, if the user's code does."""
        line = self.found.named.get(name) or self.appended.get(name)
        return Route(name, line) if line and before.is_direct else before

    def follow(self, things: Iterable[Any], route: Route) -> None:
        """Visit these things in their turn."""
        things = list(things)
        kinds = set(map(type, things))
        if Value in kinds:
            self.values += things if len(kinds) == 1 else [x for x in things if type(x) is Value]
        if not kinds <= _BARREN:
            self.queue += [(thing, route) for thing in things if type(thing) not in _BARREN]

    def watch(self, watch: Watch) -> None:
        """Set a watch, and follow what it sees."""
        self.found.watches.append(watch)
        self.follow(watch.look(), watch.route)

    def watch_variable(self, space: dict[str, Any], route: Route) -> None:
        """Watch a module's variable, once."""
        if (id(space), route.name) not in self.found.variables:
            self.found.variables.add((id(space), route.name))
            self.watch(Variable(space, route))

    def lose_sight(self, route: Route) -> None:
        """Note that something could change unseen."""
        if route.is_direct:  # an installed package's clocks, files and threads are its own affair
            self.found.blind = self.found.blind or route

    def obstruct(self, route: Route, kind: str) -> None:
        """Note something that a trace would spoil or miss."""
        if route.is_direct and (route.name in self.found.named or not (self.all_data or self.all_code)):
            self.found.obstacle = self.found.obstacle or (route, kind)
        else:
            self.lose_sight(route)

    def stored(self, space: dict[str, Any]) -> list[str]:
        """The names in a namespace that the user's code assigns to."""
        return [name for name in space if name in self.found.stores]

    def watch_attributes(self, thing: Any, route: Route, every: bool = False) -> None:
        """Watch the attributes that some code reads or, with `every`, all of them."""
        books = {name for kind, names in BOOKKEEPING.items() if isinstance(thing, kind) for name in names}

        def chosen(space: dict[str, Any]) -> list[str]:
            return [
                name
                for name, held in space.items()
                if (name in self.found.read_by_user if name in books else every or self.is_read(name, held))
            ]

        self.found.watches.append(Attributes(thing, route, chosen))
        self.found.outputs.append(Attributes(thing, route, self.stored))
        for name, held in list(vars(thing).items()):
            if every:
                self.queue.append((held, self.route_to(name, route)))
            elif type(held) not in CONSTANTS and (name not in books or name in self.found.read_by_user):
                self.waiting[name].append((held, route))

    def watch_labelled_values(self) -> None:
        """Watch the Values on which the user keeps something that the function reads."""
        values, self.values = self.values, []
        wanted = {"_label" if name == "label" else name for name in self.found.read_by_user}
        if names := wanted and wanted.intersection(set().union(*map(vars, values))):
            self.found.attributes |= names
            for value in dict.fromkeys(values):
                self.watch_attributes(value, self.route_to(min(names), Route()))
            self.release()

"""Notices a traced function drawing random numbers, which compiled code would repeat for ever."""

import functools
import gc
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..place import Place
from ..tracing import is_library, users_line
from ..value import Leaf, Value

_SEARCH_LIMIT = 50_000  # objects; the nearest come first
_BARREN = {Value, Leaf, Place, float, int, bool, str, bytes, type(None), np.ndarray, np.float64, CodeType}
# Names that suggest a generator seeded by the operating system, which leaves no state to compare.
_ENTROPY = {"default_rng", "RandomState", "SeedSequence", "SystemRandom", "Random", "secrets", "seed"}


class Generators:
    """The global generators and those within reach of `holders`, with their states as of now."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self.access: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
        ]
        self.may_use_entropy = False
        self._search(list(holders))
        self.before = self._states()

    def suspect(self) -> bool:
        """Whether anything may have been drawn since."""
        return self.may_use_entropy or self._states() != self.before

    def find_draw(self, call: Callable[[], Any]) -> str | None:
        """Repeat the call line by line, and name the first line that draws. Undoes the draws.

        It finds none if the draw that raised suspicion was another thread's.
        """
        states, line, found = self._states(), "the function", None

        def watch(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal line, found
            if found is None and _takes_entropy(frame):
                found = users_line(frame)
            if found is not None or is_library(frame.f_globals.get("__name__")):
                return None
            if self._states() != states:
                found = line
            line = users_line(frame.f_back if event == "return" and frame.f_back else frame)
            return watch

        debugger = sys.gettrace()
        sys.settrace(watch)
        try:
            call()
        finally:
            sys.settrace(debugger)
        if found is None and self._states() == states:
            return None
        for (_, restore), state in zip(self.access, self.before, strict=True):
            restore(pickle.loads(state))
        return found or line

    def _states(self) -> list[bytes]:
        return [pickle.dumps(read()) for read, _ in self.access]

    def _search(self, queue: list[Any]) -> None:
        seen = set(map(id, queue))
        for thing in queue:
            for held in self._held_by(thing) if len(queue) < _SEARCH_LIMIT else ():
                if type(held) not in _BARREN and id(held) not in seen:
                    seen.add(id(held))
                    queue.append(held)

    def _held_by(self, thing: Any) -> Iterable[Any]:
        kind = type(thing)
        if issubclass(kind, random.SystemRandom):
            self.may_use_entropy = True
        elif issubclass(kind, random.Random):
            self.access.append((thing.getstate, thing.setstate))
        elif issubclass(kind, np.random.RandomState):
            self.access.append((lambda: thing.get_state(legacy=False), thing.set_state))
        elif issubclass(kind, np.random.Generator):
            return [thing.bit_generator]
        elif issubclass(kind, np.random.BitGenerator):
            self.access.append((lambda: thing.state, lambda state: setattr(thing, "state", state)))
        elif kind is FunctionType:
            return self._held_by_function(thing)
        elif issubclass(kind, type):
            return () if is_library(thing.__module__) else [*vars(thing).values(), *thing.__bases__]
        elif not issubclass(kind, ModuleType) and not (kind is list and set(map(type, thing)) <= _BARREN):
            return gc.get_referents(thing)
        return ()

    def _held_by_function(self, function: FunctionType) -> list[Any]:
        held = [function.__closure__, function.__defaults__, function.__kwdefaults__, function.__dict__]
        if not is_library(function.__globals__.get("__name__")):
            names = _names(function.__code__)
            self.may_use_entropy |= function.__name__ != "__init__" and not _ENTROPY.isdisjoint(names)
            spaces, entered = [function.__globals__], set()
            for space in spaces:
                for thing in map(space.get, names & space.keys()):
                    held.append(thing)
                    if (
                        isinstance(thing, ModuleType)
                        and not is_library(thing.__name__)
                        and thing not in entered
                    ):
                        entered.add(thing)
                        spaces.append(vars(thing))
        return held


@functools.lru_cache(1024)
def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if type(inner) is CodeType))


def _takes_entropy(frame: FrameType) -> bool:
    if frame.f_globals is not vars(random):
        return False
    unseeded = frame.f_code.co_name == "seed" and frame.f_locals.get("a") is None
    return unseeded or frame.f_code.co_qualname.startswith("SystemRandom.")

"""Notices a traced function drawing random numbers, which compiled code would repeat for ever."""

import functools
import gc
import pickle
import random
import sys
from collections.abc import Callable, Container, Iterable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...engine.place import Place
from ...engine.tracing import is_library, users_line
from ...engine.value import Value

_SEARCH_LIMIT = 50_000  # objects; the nearest come first
_CONFIRMATIONS = 4
_MOST_MOMENTS = 1000
_BARREN = {Value, Place, float, int, bool, str, bytes, type(None), np.ndarray, np.float64, CodeType}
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

    def find_draw(self, call: Callable[[], Any]) -> str | None:
        """Name the line, if any, at which `call` draws, and undo its draws. It has just run once."""
        if self._states() == self.before:
            return _find_entropy(call) if self.may_use_entropy else None
        # Another thread may be drawing too, but not at the same moments of every run.
        draws = self._changes(call, None)
        for _ in range(_CONFIRMATIONS):
            draws = draws and self._changes(call, draws.keys())
        if not draws:
            return None
        for (_, restore), state in zip(self.access, self.before, strict=True):
            restore(pickle.loads(state))
        return draws[min(draws)]

    def _changes(self, call: Callable[[], Any], moments: Container[int] | None) -> dict[int, str]:
        """Repeat the call, numbering the user's lines. Gives those that changed a state, among `moments`."""
        found: dict[int, str] = {}
        moment, line = 0, "the function"
        states = self._states() if moments is None or 0 in moments else None

        def next_line(frame: FrameType | None) -> None:
            nonlocal moment, line, states
            if states and states != self._states():
                found[moment] = line
            moment += 1
            watched = len(found) < _MOST_MOMENTS if moments is None else moment in moments
            states, line = (self._states(), users_line(frame)) if watched and frame else (None, "")

        def watch(frame: FrameType, event: str, _: Any) -> Any:
            if is_library(frame.f_globals.get("__name__")):
                return None
            next_line(frame.f_back if event == "return" else frame)
            return watch

        _run_watched(call, watch)
        next_line(None)
        return found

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


def _run_watched(call: Callable[[], Any], watch: Callable[[FrameType, str, Any], Any]) -> None:
    debugger = sys.gettrace()
    sys.settrace(watch)
    try:
        call()
    finally:
        sys.settrace(debugger)


def _find_entropy(call: Callable[[], Any]) -> str | None:
    """Repeat the call, and name the line that asks the system for a seed. NumPy asks through `random`."""
    lines = []

    def watch(frame: FrameType, *_: Any) -> None:
        if frame.f_globals is vars(random):
            unseeded = frame.f_code.co_name == "seed" and frame.f_locals.get("a") is None
            if unseeded or frame.f_code.co_qualname.startswith("SystemRandom."):
                lines.append(users_line(frame))

    _run_watched(call, watch)
    return lines[0] if lines else None

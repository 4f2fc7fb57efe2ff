"""Refuses a Value as a dict key or set member, where it stands for one of the user's plain numbers.

A Value hashes by identity, so `v in {5, 6}` would be False whatever its number.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

from ..engine.floats import REAL_TYPES
from ..engine.graph import is_older, now, op_of
from ..engine.value import Value, tracer
from .bytecode import read
from .lines import LIBRARIES, TraceError, is_library, users_line
from .swap import Swap
from .trace import setting

_NOT_OURS = {"numpy", *sys.stdlib_module_names}
_plain_since: ContextVar[float | None] = ContextVar("plain_since", default=None)


def _refusing_keys(by_identity: Callable[[Any], int]) -> Callable[[Any], int]:
    ours = tuple(f"{package}." for package in LIBRARIES - _NOT_OURS)

    def listening(node: Any) -> int:
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").startswith(ours):
            return by_identity(node)
        since = _plain_since.get()
        if since is None or (is_older(node, since) and not op_of(node)):  # a weight makes a good key
            return by_identity(node)
        error = TraceError(
            f"{users_line(caller)} uses a Value as a dict key or a set member, where it would match no "
            "number. Write int(v), compare with ==, or use take(table, v)"
        )
        if trace := tracer.get():
            trace.error = trace.error or error  # raised when the trace ends, unless a plainer one comes first
            return by_identity(node)
        raise error

    return listening


_hashing = Swap(Value, "__hash__", _refusing_keys)


@contextmanager
def refusing_keys() -> Iterator[None]:
    """Refuse to hash the Values that stand for the user's plain numbers."""
    with _hashing, setting(_plain_since, _plain_since.get() or now()):
        yield


def keys_checked(*functions: Any) -> AbstractContextManager[None]:
    """A block in which these run eagerly on such Values. Listening is slow, so only if they have a table."""
    is_needed = not tracer.get() and any(map(_names_a_table, functions))  # a trace decides for itself
    return refusing_keys() if is_needed else nullcontext()


def _names_a_table(f: Any) -> bool:
    """Whether f, or code of its package that it names, writes out a table or names one keyed by numbers."""
    things, seen, holders, attributes, home = [f], set[int](), list[Any](), {"__call__"}, None
    while things:
        if id(thing := things.pop()) not in seen:
            seen.add(id(thing))
            if isinstance(thing, (dict, set, frozenset)):
                if isinstance(key := next(iter(thing), None), REAL_TYPES) and not isinstance(key, Value):
                    return True
            elif type(thing) is partial:
                things += [*thing.args, *thing.keywords.values(), thing.func]
            elif type(thing) is MethodType:
                things += [thing.__self__, thing.__func__]
            elif type(thing) is FunctionType:
                package = str(thing.__module__).partition(".")[0]
                if not is_library(package) and package == (home := home or package):
                    reading = read(thing.__code__, thing.__code__.co_filename)
                    if reading.has_table:
                        return True
                    attributes.update(reading.attributes)
                    things += [*map(thing.__globals__.get, reading.globals), *(thing.__defaults__ or ())]
                    for cell in thing.__closure__ or ():
                        with suppress(ValueError):  # an empty one
                            things.append(cell.cell_contents)
            elif type(thing) is SimpleNamespace or not is_library(type(thing).__module__):
                holders += [getattr(thing, "__dict__", {}), *map(vars, type(thing).__mro__[:-1])]
        if not things:
            named = [holder[name] for holder in holders for name in attributes if name in holder]
            things = [part for part in named if id(part) not in seen]
    return False

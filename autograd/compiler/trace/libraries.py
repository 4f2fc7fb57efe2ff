"""What the walk knows of code and objects that it cannot read: Python's own, NumPy's and other packages'."""

import functools
import random
import sys
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from ...tracing import LIBRARIES
from .watches import Draws, Route, Watch

ENGINE = __name__.partition(".")[0]
# Their functions are taken to depend on their arguments alone, but for those of `OUTSIDE`.
TRUSTED = {"numpy", "scipy", "pandas", *sys.stdlib_module_names}
OUTSIDE = {"time", "os", "posix", "nt", "io", "_io", "socket", "sqlite3", "subprocess", "urllib", "uuid"}
READERS = {"input", "eval", "exec", "globals", "load", "loadtxt", "genfromtxt", "fromfile", "import_module"}
THREADS = {"concurrent", "multiprocessing", "queue", "_queue", "joblib"}
MADE_AT_RUN_TIME = 1 << 9  # the flag of a class that may be changed: CPython's Py_TPFLAGS_HEAPTYPE


def generator_watches(thing: Any, route: Route) -> list[Watch]:
    """Watches on a random generator's state. None if it is no generator."""
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return [Draws((thing.getstate, thing.setstate), route)]
    if isinstance(thing, np.random.RandomState):
        return [Draws((functools.partial(thing.get_state, legacy=False), thing.set_state), route)]
    if isinstance(thing, np.random.Generator):
        return generator_watches(thing.bit_generator, route)
    if isinstance(thing, np.random.BitGenerator):
        own = Draws((lambda: thing.state, functools.partial(setattr, thing, "state")), route)
        return [own, *generator_watches(thing.seed_seq, route)]
    if isinstance(thing, np.random.SeedSequence):  # it counts the generators that it has spawned
        return [Draws((lambda: thing.state, lambda state: type(thing).__init__(thing, **state)), route)]
    return []


def package_of(module: object) -> str:
    """The top of a module's dotted name."""
    return str(module).partition(".")[0]


def is_installed(file: object) -> bool:
    """Whether a file belongs to an installed package."""
    return "-packages" in str(file)


def is_native(kind: type) -> bool:
    """Whether C code keeps some of an instance's state, out of sight."""
    return any(
        not base.__flags__ & MADE_AT_RUN_TIME or isinstance(vars(base).get("__new__"), BuiltinFunctionType)
        for base in kind.__mro__[:-1]
        if base.__module__ != "typing"
    )


def contents_of(thing: Any) -> list[Any]:
    """The contents of another library's array or table, with its labels."""
    if hasattr(type(thing), "columns"):
        return [thing.index, thing.columns, *(x for _, column in thing.items() for x in _bytes_of(column))]
    labels = [thing.index, thing.name] if hasattr(type(thing), "iloc") else []
    return labels + _bytes_of(thing.detach() if hasattr(type(thing), "detach") else thing)


def _bytes_of(thing: Any) -> list[Any]:
    array = np.asarray(thing)
    return [array.shape, *(array.ravel().tolist() if array.dtype == object else [array.tobytes()])]


def is_unread(module: str) -> bool:
    """Whether a module's globals are taken to be constants."""
    return package_of(module) in TRUSTED or package_of(module) in LIBRARIES


def has_buffer(thing: Any) -> bool:
    """Whether an object offers its memory as bytes."""
    try:
        memoryview(thing).release()
    except (TypeError, ValueError):
        return False
    return True

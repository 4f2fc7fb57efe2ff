"""What `jit` and `vmap` share: one compiled path for each way through a function's branches.

A path's first output says how many of its guards held. If not all did, that number leads to the path
that agrees up to the failed guard, so the paths of a function form a tree.
"""

import enum
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..engine.graph import ageless, as_value, number
from ..engine.tracing import MAX_OPERATIONS, needs_graph, setting
from ..engine.value import Scalar
from ..transforms.structure import Tree, flatten_results, others, rebuild

MAX_PATHS = 32  # for one function, over all shapes of arguments

Function = Callable[..., Any]


class Budget:
    """Bounds the time and memory that one function's paths take."""

    def __init__(self) -> None:
        self.paths = self.instructions = 0

    def __bool__(self) -> bool:
        return self.paths < MAX_PATHS and self.instructions < MAX_OPERATIONS

    def spend(self, instructions: int) -> None:
        """Count one more path."""
        self.paths += 1
        self.instructions += instructions


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building a path makes no cycles but millions of objects, and walking them would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def call(f: Function, shape: Tree, items: Sequence[Scalar]) -> Any:
    """Call f with the items as its arguments, which `shape` splits into (args, kwargs)."""
    args, kwargs = rebuild(shape, iter(items))
    return f(*args, **kwargs)


def eagerly(f: Function, shape: Tree, items: Sequence[Any], keep_graph: bool) -> tuple[list[Scalar], Tree]:
    """Run f in Python, on Values as a trace does. Give its results, as Values or numbers, and their shape."""
    wrap, unwrap = (as_value, as_value) if keep_graph else (ageless, number)
    with setting(needs_graph, True):
        results, result_shape = flatten_results(call(f, shape, list(map(wrap, items))))
    return list(map(unwrap, results)), result_shape


def numbers_of(results: list[Scalar]) -> list[float]:
    """The results without their graph."""
    return list(map(number, results))


def check_static(shape: Tree) -> None:
    """Refuse an argument that could change inside, unseen, between two calls."""
    for thing in others(shape):
        if not (thing is None or isinstance(thing, (str, bytes, bool, enum.Enum)) or callable(thing)):
            raise TypeError(
                "a compiled function takes numbers, arrays, lists, tuples and dicts of them, strings, "
                f"bools, None, functions and modules; got {type(thing).__name__}"
            )

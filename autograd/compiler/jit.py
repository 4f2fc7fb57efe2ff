"""`jit`: a function as machine code, one call at a time."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..engine.graph import ageless, number
from ..engine.value import Value
from ..tracing import is_library, needs_graph, own_context
from ..tracing.cuts import cut_listener, for_the_graph
from ..tracing.keys import plain_numbers
from ..tracing.origins import Unwatched
from ..transforms.derivatives import Function
from ..transforms.structure import (
    Tree,
    flatten_results,
    holds_values,
    others,
    pieces,
    rebuild,
    scalars,
    split,
)
from .budget import warn_eager
from .building import Failed, ForCall
from .compiled import Compiled
from .paths import Path, Version
from .trace.capture import Capture, as_inputs, capture
from .trace.undo import saved_state
from .vmap import Vmap

_FLOATS = frozenset((float, np.float64))
_DOUBLE = np.dtype(float)
_are_floats, _graph_is_needed, _listener = _FLOATS.issuperset, needs_graph.get, cut_listener.get


class _Shortcuts(dict[Any, tuple[Version, Tree, Path, Function, bool]], Unwatched):
    """Taking arguments apart costs more than a small function does, so the usual ones skip it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shortcuts, ()


class Jit(Compiled):
    """What `jit` returns."""

    def __init__(self, f: Function) -> None:
        super().__init__(f, "jit")
        self._shortcuts = _Shortcuts()
        self._uses_state = False  # whether a trace has seen it read or write data, a grad or an optimiser
        # How many arguments f turns into Values itself, if it is a transform.
        self._variables = np.size(getattr(f, "argnums", ())) if is_library(type(f).__module__) else 0

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key: Any = len(args) if _are_floats(map(type, args)) else tuple(map(_kind, args))
        shortcut = self._shortcuts.get(key)
        if shortcut and not kwargs and not _graph_is_needed() and not _listener():
            version, shape, path, run, has_ints = shortcut
            if version.snapshot.looks_same() and path.is_current:
                blocks = [x for x in args if type(x) is not int] if has_ints else args
                result = run(blocks)
                if type(result) is not Failed:
                    path.runs += 1
                    return result
                return self._follow(version, shape, blocks, path, result, are_floats=type(key) is int)
        return self._take_apart(args, kwargs, key)

    def _take_apart(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Any) -> Any:
        blocks: list[Any] = []
        shape = split((args, kwargs), blocks, ints=False)
        if needs_graph.get() or holds_values(blocks):
            return for_the_graph(blocks, partial(self._on_values, shape, blocks))
        if listen := cut_listener.get():
            listen("jit")
        version = self._version(shape)
        if version.change and not version.paths:
            self._shortcuts.clear()
        result = self._follow(version, shape, blocks)
        if not kwargs and (type(key) is int or None not in key) and (path := version.first.get(shape)):
            self._shortcuts[key] = version, shape, path, path.code.run, _has_ints(shape)
        return result

    def _on_values(self, shape: Tree, blocks: list[Any]) -> Any:
        """Run f as Python, for the sake of its graph."""
        before = [] if needs_graph.get() else [(x, number(x)) for x in scalars(blocks) if type(x) is Value]
        results, tree = self._eagerly(shape, pieces(blocks), True, _has_ints(shape))
        if any(number(x) is not old for x, old in before):
            warn_eager("a step that is passed Values runs as Python. Pass their model, or capture them")
        return rebuild(tree, iter(results))

    def _follow(
        self,
        version: Version,
        shape: Tree,
        blocks: Any,
        path: Path | None = None,
        result: Any = None,
        are_floats: bool = False,
    ) -> Any:
        """Find the path that a call takes. If `path` is given, it has run, and `result` is its failure."""
        keeps_ints, is_new = not are_floats and _has_ints(shape), False

        def make(_: object) -> tuple[Capture, ForCall]:
            captured = self._trace(version, shape, blocks, keeps_ints)
            self._uses_state |= captured.trace.uses_state
            return captured, ForCall(captured, list(blocks))

        while path is None or (result < path.code.branches and not is_new):
            key = int(result) if path else shape
            siblings: dict[Any, Path] = path.others if path else version.first
            is_new = key not in siblings  # a call that rounding puts off its own path needs no other trace
            path = siblings.get(key) or self._paths.grow(version, path, key, make)
            if path is None:
                break
            result = path.code.run(blocks)
            if type(result) is not Failed:
                path.runs += 1
                return result
        if version.snapshot.found.values or version.snapshot.found.trackers or self._uses_state:
            answer = self._all_or_nothing(version, shape, blocks, keeps_ints)
        else:
            answer = self._without_a_path(shape, blocks, keeps_ints, are_floats)
        if path and result >= path.code.branches:
            self._paths.note_failed_checks(version, 1)
        return answer

    def _trace(self, version: Version, shape: Tree, blocks: Any, keeps_ints: bool) -> Capture:
        return capture(
            lambda inputs, _: self._call(shape, inputs),
            as_inputs(blocks),
            may_branch=True,
            may_write=True,
            snapshot=version.snapshot,
            keeps_ints=keeps_ints,
        )

    def _all_or_nothing(self, version: Version, shape: Tree, blocks: Any, keeps_ints: bool) -> Any:
        """Answer a call in Python. After an error or Ctrl-C, the state is as it was."""
        restore = saved_state(version.snapshot)
        try:
            if self._uses_state:  # as if there were no decorator, unless f needs Values for its numbers
                with suppress(ArithmeticError, AttributeError, TypeError):
                    args, kwargs = rebuild(shape, iter(scalars(blocks)))
                    results, tree = flatten_results(self._f(*args, **kwargs), keeps_ints)
                    return rebuild(tree, map(number, results))
                restore()
            return self._without_a_path(shape, blocks, keeps_ints, are_floats=False)
        except BaseException:
            restore()
            raise

    def _without_a_path(self, shape: Tree, blocks: Any, keeps_ints: bool, are_floats: bool) -> Any:
        """Answer a call in Python, with plain numbers as machine code would."""
        if not are_floats:
            results, tree = self._eagerly(shape, scalars(blocks), False, keeps_ints)
            return rebuild(tree, iter(results))
        return self._on_floats(blocks)

    @own_context
    def _on_floats(self, floats: Any) -> Any:
        """The same, with no taking apart of arguments, which would add half to a small function's time."""
        needs_graph.set(True)
        with plain_numbers():
            return _as_numbers(self._f(*(floats if len(floats) == self._variables else map(ageless, floats))))


def jit(f: Function) -> Function:
    """f as machine code, which gives eager's answer on every call, whatever f's branches.

    Floats and arrays reach f as Values. Integers, strings, bools and None reach it as themselves, and select
    a version. If anything that f reads has changed since it was traced, it is traced again.

    >>> jit(lambda x: x * x if x > 0 else -3 * x)(-1.0)
    3.0
    """
    return f if isinstance(f, Vmap) else Jit(f)


def _kind(argument: Any) -> Any:
    """A float array's shape, `float` for a float, an integer itself, and None for anything else."""
    kind = type(argument)
    if kind is np.ndarray:
        return argument.shape if argument.dtype is _DOUBLE else None
    return float if kind in _FLOATS else argument if kind is int else None


def _has_ints(shape: Tree) -> bool:
    """Whether integers go in. If so they come out as themselves too, fit to be passed in again."""
    return any(isinstance(x, int | np.integer) and type(x) is not bool for x in others(shape))


def _as_numbers(returned: Any) -> Any:
    """What a function returned, as compiled code would give it."""
    if type(returned) in (float, Value):
        return number(returned)
    if type(returned) is tuple:
        return tuple([x if type(x) is float else _as_numbers(x) for x in returned])
    results, tree = flatten_results(returned)
    return rebuild(tree, map(number, results))

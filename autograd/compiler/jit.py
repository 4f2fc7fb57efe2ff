"""`jit`: a function as machine code, one call at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.tracing import needs_graph
from ..transforms.structure import Tree, holds_values, rebuild, scalars, split
from .build import Failed, for_call
from .paths import Budget, Function, call, check_static, collector_paused, eagerly
from .trace.capture import capture
from .vmap import is_vmapped

_PLAIN = frozenset((float, int, np.float64))
_DOUBLE = np.dtype(float)
_PATIENCE = 16  # after this many more misses than hits, only one call in this many searches the tree


class _CallTree:
    """A path, and the paths that leave it at each of its guards."""

    def __init__(self, path: Any) -> None:
        self.run, self.branches = path.run, path.branches
        self.others: dict[Any, _CallTree] = {}


class _Paths:
    """All the paths of one function."""

    def __init__(self, f: Function) -> None:
        self.f, self.budget = f, Budget()
        self.trees: dict[Any, _CallTree] = {}  # by the shape of the arguments
        self.debt = self.calls = 0

    def call(self, shape: Tree, blocks: list[Any], failed: Failed | None = None) -> Any:
        """Run the path that these arguments take. `failed` is what the first path said, if it has run."""
        self.calls += 1
        if self.debt < _PATIENCE or self.calls % _PATIENCE == 0 or failed is None:
            result = self._search(shape, blocks, failed)
            if type(result) is not Failed:
                self.debt = max(0, self.debt - 1)
                return result
            self.debt = min(self.debt + 1, 2 * _PATIENCE)
        results, result_shape = eagerly(self.f, shape, scalars(blocks), keep_graph=False)
        return rebuild(result_shape, iter(results))

    def _search(self, shape: Tree, blocks: list[Any], failed: Failed | None) -> Any:
        tree = self.trees.get(shape)
        if tree is None:
            return self._grow(self.trees, shape, shape, blocks) if self.budget else Failed()
        result = tree.run(blocks) if failed is None else failed
        while type(result) is Failed and result < tree.branches:
            if result not in tree.others:
                return self._grow(tree.others, result, shape, blocks) if self.budget else result
            tree = tree.others[result]
            result = tree.run(blocks)
        return result

    @collector_paused()
    def _grow(self, trees: dict[Any, _CallTree], key: Any, shape: Tree, blocks: list[Any]) -> Any:
        f, row = self.f, list(map(float, scalars(blocks)))
        path = for_call(capture(lambda xs, _: call(f, shape, xs), row, may_branch=True), blocks)
        self.budget.spend(path.size)
        return trees.setdefault(key, _CallTree(path)).run(blocks)


def jit(f: Function) -> Function:
    """f as machine code, which gives eager's answer on every call, whatever f's branches.

    Numbers reach f as Values; strings, bools and None select a version. Values that f captures are
    read on every call, and all else that it captures is fixed when it is traced.

    >>> jit(lambda x: x * x if x > 0 else -3 * x)(-1.0)
    3.0
    """
    if not callable(f):
        raise TypeError(f"jit takes a function, got {type(f).__name__}")
    if is_vmapped(f):
        return f
    paths = _Paths(f)
    # Taking arguments apart costs more than a small function does, so the usual ones skip it.
    shortcuts: dict[Any, tuple[Tree, Callable[[Any], Any]]] = {}
    is_plain, graph_is_needed = _PLAIN.issuperset, needs_graph.get

    @functools.wraps(f, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        key: Any = len(args) if is_plain(map(type, args)) else tuple(map(_extent, args))
        if not kwargs and (shortcut := shortcuts.get(key)) and not graph_is_needed():
            result = shortcut[1](args)
            return paths.call(shortcut[0], list(args), result) if type(result) is Failed else result
        blocks: list[Any] = []
        shape = split((args, kwargs), blocks)
        if graph_is_needed() or holds_values(blocks):
            results, result_shape = eagerly(f, shape, scalars(blocks), keep_graph=True)
            return rebuild(result_shape, iter(results))
        check_static(shape)
        result = paths.call(shape, blocks)
        if not kwargs and None not in map(_extent, args) and shape in paths.trees:
            shortcuts[key] = shape, paths.trees[shape].run
        return result

    return compiled


def _extent(argument: Any) -> Any:
    """A float array's shape, `float` for a plain number, and None for anything else."""
    if type(argument) is np.ndarray:
        return argument.shape if argument.dtype is _DOUBLE else None
    return float if type(argument) in _PLAIN else None

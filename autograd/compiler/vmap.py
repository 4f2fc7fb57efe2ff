"""`vmap`: a function as machine code over the rows of arrays."""

import functools
import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..engine.tracing import needs_graph
from ..engine.value import Scalar
from ..transforms.structure import (
    NUMBER,
    Tree,
    array_shape,
    as_array,
    assemble,
    dimensions,
    holds_values,
    leaves,
    pack,
    scalars,
    size,
    split,
)
from .build import for_rows
from .paths import Budget, Function, call, check_static, collector_paused, eagerly, numbers_of
from .trace.capture import capture

_UNEVEN = "vmap needs results of one shape and kind, but they differ from row to row"
_vmapped: "weakref.WeakSet[Function]" = weakref.WeakSet()


def is_vmapped(f: Function) -> bool:
    """Whether `vmap` made f."""
    return isinstance(f, FunctionType) and f in _vmapped


class _Call:
    """The arguments of one call, split into arrays of rows and what all rows share."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any) -> None:
        axes = tuple(in_axes) if isinstance(in_axes, (tuple, list)) else (in_axes,) * len(args)
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} entries, but the call has {len(args)} arguments")
        self.arrays: list[np.ndarray] = []
        self.blocks: list[Any] = []
        self.mapped: list[bool] = []  # for each scalar of one row's arguments
        shapes = tuple(self._split(arg, axis) for arg, axis in zip(args, axes, strict=True))
        self.shape = Tree(tuple, None, (Tree(tuple, None, shapes), self._split(kwargs, None)))
        lengths = [len(array) for array in self.arrays]
        if len(set(lengths)) != 1:
            raise ValueError(f"vmap needs arrays with one number of rows, got lengths {lengths}")
        self.count, self.shared = lengths[0], scalars(self.blocks)

    def _split(self, arg: Any, axis: int | None) -> Tree:
        if axis is None:
            shape = split(arg, self.blocks)
            self.mapped += [False] * size(shape)
            return shape
        if isinstance(arg, dict):
            return Tree(dict, tuple(arg), tuple(self._split(item, axis) for item in arg.values()))
        if isinstance(arg, tuple) and any(map(np.ndim, arg)):
            return Tree(type(arg), None, tuple(self._split(item, axis) for item in arg))
        if np.ndim(arg) == 0:
            raise ValueError(
                f"vmap maps over arrays, got {arg!r}. To share an argument, give None in in_axes"
            )
        array = as_array(arg)
        self.arrays.append(array := np.moveaxis(array, axis, 0) if axis else array)
        shape = array_shape(array.dtype, array.shape[1:])
        if array.ndim == 1:
            shape = Tree(bool) if shape.kind is np.bool_ else NUMBER
        self.mapped += [True] * size(shape)
        return shape

    def row(self, index: int) -> list[Scalar]:
        """One row's own scalars. With no rows, ones stand in, to find the shape of the results."""
        return scalars([x[index : index + 1] if self.count else np.ones(x.shape[1:]) for x in self.arrays])

    def merge(self, row: Sequence[Scalar], shared: Sequence[Scalar]) -> list[Scalar]:
        """All the scalars of one row's arguments, in order."""
        sources = iter(shared), iter(row)
        return [next(sources[mapped]) for mapped in self.mapped]


class _Results:
    """An array of rows for each number or array that the function returns."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.shape: Tree | None = None
        self.arrays: list[np.ndarray] = []

    def put(self, rows: np.ndarray | None, shape: Tree, arrays: list[np.ndarray]) -> None:
        """Take the results for some rows, or for all."""
        if self.shape is None:
            self.shape = shape
            self.arrays = arrays if rows is None else [np.empty((self.count, x.shape[1])) for x in arrays]
        if shape != self.shape:
            raise ValueError(_UNEVEN)
        if rows is not None:
            for array, part in zip(self.arrays, arrays, strict=True):
                array[rows] = part

    def put_eager(self, f: Function, given: _Call, rows: np.ndarray | None, keep_graph: bool = False) -> None:
        """Compute the results for some rows, or for all, in Python."""
        items: list[Any] = []
        indices = range(max(1, self.count)) if rows is None else rows.tolist()
        for index in indices:
            results, shape = eagerly(f, given.shape, given.merge(given.row(index), given.shared), keep_graph)
            items += results
            if index == indices[0]:
                first = shape
            elif shape != first:
                raise ValueError(_UNEVEN)
        table = pack(items, (len(indices), size(first)))[: self.count]
        self.put(rows, first, np.split(table, np.cumsum(_widths(first)), axis=1)[:-1])

    def assembled(self) -> Any:
        """The results in the function's own structure."""
        arrays = iter(self.arrays)

        def block(part: Tree) -> np.ndarray:
            array = next(arrays).reshape(self.count, *(dimensions(part) or ()))
            return array != 0 if part.kind in (bool, np.bool_) else array

        return assemble(self.shape or NUMBER, block)


def _widths(shape: Tree) -> list[int]:
    return list(map(size, leaves(shape)))


class _RowsTree:
    """A path, and the paths that leave it at each of its guards."""

    @collector_paused()
    def __init__(self, f: Function, given: _Call, index: int, budget: Budget) -> None:
        shape, merge = given.shape, given.merge
        row, shared = numbers_of(given.row(index)), numbers_of(given.shared)
        captured = capture(
            lambda row, shared: call(f, shape, merge(row, shared)), row, shared, may_branch=True
        )
        self.path = for_rows(captured, [int(np.prod(array.shape[1:])) for array in given.arrays])
        budget.spend(self.path.size)
        self.others: dict[Any, _RowsTree] = {}


def _run(f: Function, given: _Call, trees: dict[Any, _RowsTree], budget: Budget) -> Any:
    """Run all rows on the first path, then those that left it on the path that they took, and so on."""
    results, shared = _Results(given.count), numbers_of(given.shared)
    pending: list[tuple[dict[Any, _RowsTree] | None, Any, Any]] = [
        (trees, (given.shape, tuple(given.mapped)), None)
    ]
    while pending:
        siblings, key, rows = pending.pop(0)
        if siblings is None or (key not in siblings and not budget):
            results.put_eager(f, given, rows)
            continue
        first, new = 0 if rows is None else rows[0], key not in siblings
        tree = siblings.setdefault(key, _RowsTree(f, given, first, budget)) if new else siblings[key]
        inputs = given.arrays if rows is None else [array[rows] for array in given.arrays]
        outputs, failed, held = tree.path.run(inputs, len(inputs[0]), shared)
        if len(failed) < len(inputs[0]) or not given.count:
            results.put(rows, tree.path.shape, outputs)
        failed = failed if rows is None else rows[failed]
        if new:  # a dot's rounding can put a row off its own path, and another trace would not help
            held[failed == first] = tree.path.branches
        for guard in np.flatnonzero(np.bincount(held)):
            pending.append(
                (tree.others if guard < tree.path.branches else None, guard, failed[held == guard])
            )
    return results.assembled()


def vmap(f: Function, in_axes: Any = 0) -> Function:
    """f as machine code over the rows of arrays. Each row gets eager's answer, whatever f's branches.

    `in_axes` is the axis that holds the rows, or a tuple with one for each argument. An argument whose
    axis is None, or that is given by keyword, is shared by all rows.

    >>> vmap(lambda x, k: k * x, in_axes=(0, None))([1.0, 2.0], 10.0)
    array([10., 20.])
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, got {type(f).__name__}")
    trees: dict[Any, _RowsTree] = {}
    budget = Budget()

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = _Call(args, kwargs, in_axes)
        if needs_graph.get() or holds_values(given.arrays + given.blocks):
            results = _Results(given.count)
            results.put_eager(f, given, None, keep_graph=True)
            return results.assembled()
        check_static(given.shape)
        return _run(f, given, trees, budget)

    _vmapped.add(mapped)
    return mapped

"""What the loops share: their states, rows and outputs as flat lists of scalars, checked on every turn."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.graph import as_value, is_older, nodes, now, number
from ..engine.value import Scalar, Value, tracer
from ..tags import tag
from ..tracing import Condition, rehearsal
from ..tracing.origins import Unwatched
from .structure import (
    NUMBER,
    Tree,
    array_shape,
    as_array,
    assemble,
    dimensions,
    flatten,
    flatten_results,
    has_names,
    named_parts,
    named_shape,
    others,
    pack,
    rebuild,
    scalars,
    size,
    stacked,
)


def _describe(shape: Tree) -> str:
    if (extent := dimensions(shape)) is not None:
        kind = "bool" if shape.kind in (bool, np.bool_) else "number"
        return f"an array of shape {extent}" if extent else f"a {kind}"
    if shape.kind is None:
        return repr(shape.detail[1])
    parts = list(map(_describe, shape.parts))
    if has_names(shape):
        return (
            "{" + ", ".join(f"{key!r}: {part}" for key, part in zip(shape.detail, parts, strict=True)) + "}"
        )
    return f"({', '.join(parts)})"


def _like(x: Any, shape: Tree) -> Any:
    """x with the keys of its dicts in the shape's order."""
    if has_names(shape) and (parts := named_parts(x)) and parts.keys() == set(shape.detail):
        return {key: _like(parts[key], part) for key, part in zip(shape.detail, shape.parts, strict=True)}
    if isinstance(x, (tuple, list)) and shape.parts and len(x) == len(shape.parts):
        return tuple(map(_like, x, shape.parts))
    return x


def _outline(shape: Tree) -> Any:
    """What must stay the same from turn to turn. A list, a tuple and an array of one size are alike."""
    shape = stacked(shape, (list, tuple))
    if not shape.parts:
        return NUMBER if shape == Tree(np.ndarray, ()) else shape
    return shape.detail, tuple(map(_outline, shape.parts))


def conformed(x: Any, shape: Tree, rule: str) -> list[Scalar]:
    """The scalars in x, in the order of a shape that it must have."""
    items, own = flatten(_like(x, shape), bools=True, whole=True)
    if own != shape and _outline(own) != _outline(shape):
        raise ValueError(f"{rule}: expected {_describe(shape)}, got {_describe(own)}")
    return items


class LoopState:
    """What a loop carries from turn to turn."""

    def __init__(self, state: Any) -> None:
        items, self.shape = flatten(state, bools=True, whole=True)
        for thing in others(self.shape):
            if thing is not None:
                raise TypeError(
                    "a loop's state must be numbers, or arrays, lists, tuples, dicts or dataclasses of them; "
                    f"got {type(thing).__name__}"
                )
        self.items: list[Any] = list(map(as_value, items))
        self.outline = _outline(flatten(_like(state, self.shape), bools=True, whole=True)[1])

    def flatten(self, state: Any) -> list[Any]:
        """The Values in the next state."""
        items, shape = flatten(_like(state, self.shape), bools=True, whole=True)
        if shape != self.shape and _outline(shape) != self.outline:
            raise ValueError(
                f"a loop's state must keep its shape: it began as {_describe(self.shape)}, "
                f"and a step returned {_describe(shape)}"
            )
        return list(map(as_value, items))

    def rebuild(self, items: list[Any]) -> Any:
        """The state that holds these scalars."""
        return rebuild(self.shape, iter(items))


class Rows:
    """Arrays with one number of rows, alone or in tuples and dicts. A list is one array, as in NumPy."""

    def __init__(self, rows: Any, length: int | None = None) -> None:
        self.arrays: list[np.ndarray] = []
        self.shape = self._split(rows)
        lengths = [len(array) for array in self.arrays]
        if length is not None:
            lengths.append(operator.index(length))
        if not lengths:
            raise TypeError("scan needs rows, or a length")
        if len(set(lengths)) > 1 or lengths[0] < 0:
            raise ValueError(f"a loop needs one number of rows, from 0 up; got lengths {lengths}")
        self.count = min(lengths[0], 1) if rehearsal.get() else lengths[0]

    def _split(self, rows: Any) -> Tree:
        if rows is None:
            return Tree(None, (type(None), None))
        if (parts := named_parts(rows)) is not None:
            return named_shape(rows, {name: self._split(part) for name, part in parts.items()})
        if isinstance(rows, tuple) and any(named_parts(x) or np.iterable(x) for x in rows):
            return Tree(type(rows), None, tuple(map(self._split, rows)))
        try:
            array = as_array(rows)
        except ValueError as error:
            raise ValueError("a loop's rows must all have one length") from error
        if not array.ndim:
            raise TypeError(
                f"a loop runs over arrays, got {rows!r}. Let its function capture what rows share"
            )
        self.arrays.append(array)
        shape = array_shape(array.dtype, array.shape[1:])
        return shape if array.ndim > 1 else Tree(bool) if shape.kind is np.bool_ else NUMBER

    def __iter__(self) -> Iterator[list[Value]]:
        for index in range(self.count):
            yield list(map(as_value, scalars([array[index : index + 1] for array in self.arrays])))

    def rebuild(self, items: list[Any]) -> Any:
        """The row that holds these scalars."""
        return rebuild(self.shape, iter(items))


class Outputs(Unwatched):
    """What a loop's body gives on each turn, which must always have one shape."""

    def __init__(self, loop: str) -> None:
        self.loop = loop
        self.shape: Tree | None = None

    def flatten(self, output: Any) -> list[Scalar]:
        """The scalars in one turn's output."""
        items, shape = flatten_results(output, whole=True)
        if shape != (first := self.shape or shape):
            raise ValueError(
                f"{self.loop} needs outputs of one shape, got {_describe(first)} and then {_describe(shape)}"
            )
        self.shape = shape
        return items

    def rebuild(self, items: list[Any], count: int | None = None) -> Any:
        """The sum that holds these scalars or, with a `count`, the stack of that many outputs."""
        if self.shape is None:
            return np.empty(0)
        if count is None:
            return rebuild(self.shape, iter(items))
        table, column = pack(items, (count, size(self.shape))), 0

        def block(part: Tree) -> Any:
            nonlocal column
            start, column = column, column + size(part)
            array = table[:, start:column].copy().reshape(count, *(dimensions(part) or ()))
            return array != 0 if part.kind in (bool, np.bool_) else array

        return assemble(self.shape, block)


class Turns:
    """Notes when each turn of an eager loop begins, so that pictures can draw the loop as one."""

    def __init__(self, title: str) -> None:
        self.title, self.start = title, now()
        self.moments: list[float] = []

    def begin(self) -> None:
        """Start a turn."""
        self.moments.append(now())

    def over(self, rows: Rows) -> Iterator[list[Value]]:
        """Start a turn for each row."""
        for row in rows:
            self.begin()
            yield row

    def finish(self, *results: list[Any]) -> tuple[list[Any], ...]:
        """The results, as plain numbers if the loop was given no Value and met none."""
        if tracer.get():
            return results
        roots = [x for part in results for x in part]
        if all(node.op and not is_older(node, self.start) for node in nodes(roots, since=self.start)):
            return tuple(list(map(number, part)) for part in results)
        tag(roots, self.title, self.start, self.moments)
        return results


def truth(condition: Any) -> Any:
    """The condition of a `while_loop`, if it is one."""
    if not isinstance(condition, (bool, np.bool_, Condition)):
        raise TypeError(
            f"while_loop's condition must return a bool, got {type(condition).__name__}. "
            "Write a comparison, and join several with & and |"
        )
    return condition

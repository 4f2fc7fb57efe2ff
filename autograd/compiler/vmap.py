"""`vmap`: a function as machine code over the rows of arrays."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from ..engine.value import tracer
from ..tracing import Trace, TraceError, needs_graph, quoted, rehearsal
from ..tracing.cuts import cut_listener, for_the_graph
from ..tracing.origins import Unwatched
from ..transforms.derivatives import Function
from ..transforms.structure import (
    NUMBER,
    Tree,
    assemble,
    dimensions,
    holds_values,
    leaves,
    pack,
    pieces,
    size,
)
from .axes import Mapped
from .budget import warn_eager
from .building import ForRows
from .compiled import Compiled
from .paths import Path, Version
from .trace.capture import Capture, as_inputs, capture

_UNEVEN = "vmap needs results of one shape and kind, but they differ from row to row"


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

    def put_scalars(self, rows: np.ndarray | None, shape: Tree, items: list[Any], count: int) -> None:
        """Likewise, from all their scalars, row after row."""
        table, stops = (
            pack(items, (count, size(shape)))[: self.count],
            np.cumsum([0, *map(size, leaves(shape))]),
        )
        self.put(rows, shape, [table[:, start:stop] for start, stop in itertools.pairwise(stops)])

    def assembled(self) -> Any:
        """The results in the function's own structure."""
        arrays = iter(self.arrays)

        def block(part: Tree) -> np.ndarray:
            array = next(arrays).reshape(self.count, *(dimensions(part) or ()))
            return array != 0 if part.kind in (bool, np.bool_) else array

        return assemble(self.shape or NUMBER, block)


class _Shapes(set[Tree], Unwatched):
    """What a loop's body has returned. Adding to it is no change that the user's code could read."""


class Vmap(Compiled):
    """What `vmap` returns."""

    def __init__(self, f: Function, in_axes: Any) -> None:
        super().__init__(f, "vmap")
        self._in_axes = in_axes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = Mapped(args, kwargs, self._in_axes)
        if needs_graph.get() or holds_values(given.arrays + given.blocks):
            return for_the_graph(given.arrays + given.blocks, partial(self._on_values, given))
        if listen := cut_listener.get():
            listen("vmap")
        return self._run(given, self._version(given.shape)).assembled()

    def _on_values(self, given: Mapped) -> Any:
        """Run f as Python, for the sake of its graph."""
        given.count = min(given.count, 1) if rehearsal.get() else given.count
        results, trace = _Results(given.count), None if rehearsal.get() else tracer.get()
        if not (trace and given.count and self._as_a_loop(trace, given, results)):
            self._in_python(given, results, None, keep_graph=True)
        return run.note(results.assembled()) if (run := rehearsal.get()) else results.assembled()

    def _run(self, given: Mapped, version: Version) -> _Results:
        """Run all rows on the first path, then those that left it on the path that they took, and so on."""
        results, snapshot, undo = _Results(given.count), version.snapshot, None
        pending: list[tuple[Path | None, Any, Any]] = [(None, (given.shape, tuple(given.mapped)), None)]
        while pending:
            parent, key, rows = pending.pop(0)
            first, moves = 0 if rows is None else rows[0], snapshot.moves
            siblings: dict[Any, Path] = parent.others if parent else version.first
            path, is_new = siblings.get(key), key not in siblings
            if is_new:
                undo = undo or (snapshot.undo() if parent else None)
                if not parent or key < parent.code.branches:
                    path = self._grow(
                        given, version, parent, key, first, given.count if rows is None else len(rows)
                    )
                if not path:
                    self._in_python(given, results, rows)
                    if parent and key >= parent.code.branches:
                        self._paths.note_failed_checks(version, len(rows))
                if undo and (snapshot.moves != moves or not snapshot.is_as_it_was()):
                    undo()
                    return self._in_order(given, version)
            if not path:
                continue
            inputs = given.arrays if rows is None else [array[rows] for array in given.arrays]
            outputs, failed, guards = path.code.run(inputs, len(inputs[0]), given.blocks)
            path.runs += len(inputs[0]) - len(failed)
            if len(failed) < len(inputs[0]) or not given.count:
                results.put(rows, path.code.shape, outputs)
            if len(failed):
                failed = failed if rows is None else rows[failed]
                if (
                    is_new
                ):  # a dot's rounding can put a row off its own path, and another trace would not help
                    guards[failed == first] = path.code.branches
                pending += [
                    (path, k, failed[guards == k]) for k in np.flatnonzero(np.bincount(guards)).tolist()
                ]
        return results

    def _grow(
        self, given: Mapped, version: Version, parent: Path | None, key: Any, row: int, waiting: int
    ) -> Path | None:
        def make(_: object) -> tuple[Capture, ForRows]:
            captured = capture(
                lambda own, shared: self._call(given.shape, given.merge(own, shared)),
                as_inputs(given.row(row)),
                as_inputs(given.blocks),
                may_branch=True,
                snapshot=version.snapshot,
            )
            return captured, ForRows(captured, [math.prod(array.shape[1:]) for array in given.arrays])

        return self._paths.grow(version, parent, key, make, waiting)

    def _in_order(self, given: Mapped, version: Version) -> _Results:
        """Run every row in Python, since some change what others read."""
        warn_eager(
            f"{quoted(version.snapshot.found.start.line)} changes, on some rows, something that it reads. "
            "Make that change before the call"
        )
        results = _Results(given.count)
        self._in_python(given, results, None)
        return results

    def _in_python(self, given: Mapped, results: _Results, rows: Any, keep_graph: bool = False) -> None:
        """Compute the results for some rows, or for all."""
        items, shapes, shared = list[Any](), set[Tree](), pieces(given.blocks)
        indices = range(max(1, given.count)) if rows is None else rows.tolist()
        for index in indices:
            own, shape = self._eagerly(given.shape, given.merge(pieces(given.row(index)), shared), keep_graph)
            items += own
            shapes.add(shape)
            if len(shapes) > 1:
                raise ValueError(_UNEVEN)
        results.put_scalars(rows, shape, items, len(indices))

    def _as_a_loop(self, trace: Trace, given: Mapped, results: _Results) -> bool:
        """Record the rows as one loop of a trace, unless f does what a loop's body cannot."""
        shapes, earlier = _Shapes(), trace.error
        shared = pieces(given.blocks)

        def turn(_: object, row: list[Any]) -> tuple[list[Any], list[Any]]:
            own, shape = self._eagerly(given.shape, given.merge(row, shared), keep_graph=True)
            shapes.add(shape)
            return [], own

        try:
            _, items = trace.loop(turn, [], given.arrays, given.count)
        except TraceError:  # its guards stay, since a mask that it decided stays decided
            trace.error = earlier
            return False
        if len(shapes) > 1:
            raise ValueError(_UNEVEN)
        results.put_scalars(None, shapes.pop(), items, given.count)
        return True


def vmap(f: Function, in_axes: Any = 0) -> Function:
    """f as machine code over the rows of arrays. Each row gets eager's answer, whatever f's branches.

    `in_axes` is the axis that holds the rows, or a tuple with one entry for each argument, which may be
    nested as that argument is. What has the axis None, or is given by keyword, is shared by all rows.

    >>> vmap(lambda x, k: k * x, in_axes=(0, None))([1.0, 2.0], 10.0)
    array([10., 20.])
    """
    return Vmap(f, in_axes)

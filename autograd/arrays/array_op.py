"""Operations on whole arrays, such as `solve`: a function of floats, and a rule for the way back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from ..engine.custom import needs_values
from ..engine.graph import number
from ..engine.ops import Op
from ..engine.value import Scalar, Value, operand, tracer
from ..tracing import Condition, unwatched
from .array import numeric
from .array_nodes import record_call
from .boxing import boxed
from .traced.array import TracedArray
from .traced.nodes import is_short, next_pieces
from .traced.operations import array_of, pieces_of

Extent = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ArrayFunction:
    """A function of arrays of floats, made to take Values. `custom_op` explains the fields."""

    name: str
    forward: Callable[..., Any]
    vjp: Callable[..., Any] | None
    shape: Callable[..., Extent | list[Extent]] | None = None
    stacks: bool = False  # whether it takes stacks of matrices, all with the same leading axes, one by one
    formula: Callable[..., Any] | None = None  # for one small matrix of each: see `linalg/small.py`

    def __call__(self, *arguments: Any) -> Any:
        if all(type(x) is np.ndarray and x.dtype == float for x in arguments):
            with unwatched():  # as in a vjp during `backward`
                return self.forward(*[x.copy() for x in arguments])
        arrays = list(map(_as_given, arguments))
        shapes, trace = tuple(a.shape for a in arrays), tracer.get()
        recorded = any(map(holds_values, arrays))
        operands = [x for array in arrays for x in (pieces if recorded else _scalars)(array)]
        if trace and recorded:
            if self.shape:
                op = self._bound(shapes, self.shape(*shapes))
            else:  # only a call can tell the shapes of the results, and it needs true numbers
                op, _ = self._run(np.concatenate(list(map(trace.numbers, operands))), shapes)
            return op.packed(_arrays(trace.several(op, operands, op.count), op.result_shapes))
        numbers = np.array([x if type(x) is float else number(x) for x in operands])
        op, results = self._run(numbers, shapes)
        if recorded:
            results = record_call(op, operands, numbers, results)
        return op.packed(_arrays(results, op.result_shapes))

    def _run(self, numbers: np.ndarray, shapes: tuple[Extent, ...]) -> tuple[ArrayOp, Any]:
        with unwatched():
            returned = self.forward(*_arrays(numbers.copy(), shapes))
        extents = list(map(np.shape, returned)) if isinstance(returned, tuple) else np.shape(returned)
        return (op := self._bound(shapes, extents)), op.flattened(returned)

    def _bound(self, shapes: tuple[Extent, ...], returned: Extent | list[Extent]) -> ArrayOp:
        several = isinstance(returned, list)
        extents = tuple(returned) if isinstance(returned, list) else (returned,)
        return ArrayOp(self.name, function=self, shapes=shapes, result_shapes=extents, several=several)


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class ArrayOp(Op):
    """An `ArrayFunction` for arguments of given shapes. Its operands and results are flat."""

    function: ArrayFunction
    shapes: tuple[Extent, ...]
    result_shapes: tuple[Extent, ...]
    several: bool  # whether the function returns a tuple

    @property
    def count(self) -> int:
        """How many numbers the results hold."""
        return sum(map(math.prod, self.result_shapes))

    @property
    def matrices(self) -> int:
        """How many independent calls it stands for."""
        return math.prod(self.shapes[0][:-2]) if self.function.stacks else 1

    def by_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the operands, and those of the results, with a row for each of those calls."""
        operands, results = (
            np.hstack([np.arange(*span).reshape(self.matrices, -1) for span in _spans(shapes)])
            for shapes in (self.shapes, self.result_shapes)
        )
        return operands, results

    def of_one_matrix(self) -> ArrayOp:
        """The operation for one of those calls."""
        axes = len(self.shapes[0]) - 2
        shapes, results = (tuple(x[axes:] for x in each) for each in (self.shapes, self.result_shapes))
        return replace(self, shapes=shapes, result_shapes=results)

    def evaluate(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers of the results, from those of the operands."""
        return self.flattened(self.function.forward(*_arrays(numbers.copy(), self.shapes)))

    def evaluate_rows(self, tables: list[np.ndarray], results: np.ndarray) -> None:
        """Fill in a row of results for each row of the arguments, with NaN where the function raises."""
        if self.function.stacks and len(results) > 1:
            with suppress(Exception):
                stacks = map(_copied, tables, [(len(results), *shape) for shape in self.shapes])
                parts = self._parts(self.function.forward(*stacks))
                np.concatenate([x.reshape(len(results), -1) for x in parts], 1, results)
                return
        for k in range(len(results)):
            try:
                arguments = map(_copied, [table[k] for table in tables], self.shapes)
                self.flattened(self.function.forward(*arguments), results[k])
            except Exception:
                results[k] = math.nan

    def _parts(self, returned: Any) -> list[np.ndarray]:
        return [np.asarray(x) for x in (returned if self.several else [returned])]

    def flattened(self, returned: Any, out: np.ndarray | None = None) -> np.ndarray:
        """What the function returned, as one array of floats."""
        parts = self._parts(returned)
        if (found := tuple(x.shape for x in parts)) != self.result_shapes:
            raise ValueError(f"{self.name} must return shapes {self.result_shapes}, got {found}")
        if any(x.dtype.kind not in "biuf" for x in parts):
            raise TypeError(f"{self.name} must return real numbers. Pass in every Value that it uses")
        return np.concatenate([x.ravel() for x in parts], out=np.empty(self.count) if out is None else out)

    def packed(self, results: Sequence[Any]) -> Any:
        """An array for each result, in the form in which the function returns them."""
        return tuple(results) if self.several else results[0]

    def pull_back(
        self, operands: Sequence[Scalar], results: Sequence[Scalar], cotangents: Sequence[Scalar]
    ) -> list[Scalar]:
        """The gradient of each operand, given that of each result, as more graph."""
        found = self.pull_back_arrays(self.unflattened(operands, results, cotangents), self.wanted(operands))
        return [x for array in found for x in _scalars(array)]

    def pull_back_rows(self, tables: Sequence[np.ndarray], wanted: list[bool]) -> np.ndarray:
        """The same as numbers, from tables of operands, results and cotangents with a row for each matrix."""
        rows = len(tables[0])
        if rows == 1:
            found = self.gradients(self.unflattened(*(table[0] for table in tables)), wanted)
        else:
            shapes, results = (tuple((rows, *x) for x in each) for each in (self.shapes, self.result_shapes))
            arrays = [
                table[:, start:stop].reshape(rows, *shape)
                for table, own in zip(
                    tables, (self.shapes, self.result_shapes, self.result_shapes), strict=True
                )
                for (start, stop), shape in zip(_spans(own), own, strict=True)
            ]
            found = replace(self, shapes=shapes, result_shapes=results).gradients(arrays, wanted)
        return np.hstack([np.asarray(x, float).reshape(rows, -1) for x in found])

    def wanted(self, operands: Sequence[Scalar]) -> list[bool]:
        """For each argument, whether it holds a Value."""
        return [any(type(x) is not float for x in operands[a:b]) for a, b in _spans(self.shapes)]

    def unflattened(self, operands: Any, results: Any, cotangents: Any) -> list[Any]:
        """An array for each argument, each result and each result's gradient, from flat numbers or pieces."""
        shapes = self.shapes, self.result_shapes, self.result_shapes
        return list(chain(*map(_arrays, (operands, results, cotangents), shapes)))

    def pull_back_arrays(self, arrays: list[Any], wanted: list[bool]) -> Sequence[Any]:
        """`gradients` on arrays of Values."""
        try:
            return self.gradients(arrays, wanted)
        except np.linalg.LinAlgError:
            raise
        except Exception:  # it takes only floats, as SciPy does: still good for a first derivative
            if self.function.vjp is None:
                raise
            if trace := tracer.get():
                trace.error = None
        on_floats = ArrayFunction(
            f"{self.name}'", lambda *xs: tuple(self.gradients(xs, wanted)), None, lambda *_: list(self.shapes)
        )
        return list(map(_as_given, on_floats(*arrays)))

    def gradients(self, arrays: Sequence[Any], wanted: list[bool]) -> list[Any]:
        """The vector-Jacobian product at some `unflattened` arrays. It is 0 for the arguments not wanted."""
        if self.function.vjp is None:
            raise needs_values(self.name.rstrip("'"))
        first, second = len(self.shapes), len(self.shapes) + len(self.result_shapes)
        found = self.function.vjp(
            self.packed(arrays[second:]), self.packed(arrays[first:second]), *arrays[:first]
        )
        if not isinstance(found, tuple) and not (isinstance(found, list) and len(self.shapes) > 1):
            found = [found]
        if len(found) != len(self.shapes):
            raise ValueError(
                f"the vjp of {self.name} must return {len(self.shapes)} gradients, got {len(found)}"
            )
        gradients = []
        for gradient, shape, is_wanted in zip(found, self.shapes, wanted, strict=True):
            gradient = (gradient() if callable(gradient) else gradient) if is_wanted else None
            gradients.append(np.zeros(shape) if gradient is None else _as_given(gradient))
            if gradients[-1].shape != shape:
                raise ValueError(
                    f"the vjp of {self.name} must return shape {shape}, got {gradients[-1].shape}"
                )
        return gradients


def _spans(shapes: Sequence[Extent]) -> Iterator[tuple[int, int]]:
    return pairwise(accumulate(map(math.prod, shapes), initial=0))


def _copied(numbers: np.ndarray, shape: Extent) -> Any:
    return numbers.astype(float, "C").reshape(shape) if shape else numbers.item()


def _as_given(x: Any) -> Any:
    """An array that keeps its numbers plain if they are."""
    return x if type(x) is np.ndarray else numeric(x)


def holds_values(array: Any) -> bool:
    """Whether an array holds a Value, or a comparison that is still open."""
    if type(array) is TracedArray:
        return True
    return bool(array.dtype == object) and any(isinstance(x, (Value, Condition)) for x in array.flat)


def pieces(array: Any) -> list[Scalar]:
    """An array's scalars or, for a large one in a trace, one node for them all."""
    trace = tracer.get()
    is_foreign = type(array) is TracedArray and array.storage.trace is not trace
    return pieces_of(array) if trace and not is_short(array.size) and not is_foreign else _scalars(array)


def _scalars(array: Any) -> list[Scalar]:
    return [x if type(x) is Value or type(x) is float else operand(x) for x in boxed(array).ravel().tolist()]


def _arrays(flat: Any, shapes: Sequence[Extent]) -> list[Any]:
    """Numbers or pieces cut into arrays: of floats where they can be. One with no axes is a bare scalar."""
    if isinstance(flat, np.ndarray):
        parts = [flat[start:stop] for start, stop in _spans(shapes)]
    elif tracer.get():
        rest = iter(flat)
        parts = [_of_pieces(next_pieces(rest, math.prod(shape))) for shape in shapes]
    else:
        parts = [_of_pieces(flat[start:stop]) for start, stop in _spans(shapes)]
    return [part.reshape(shape) if shape else part.item() for part, shape in zip(parts, shapes, strict=True)]


def _of_pieces(own: list[Scalar]) -> Any:
    return np.array(own) if all(type(x) is float for x in own) else array_of(own, [-1])

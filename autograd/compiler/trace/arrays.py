"""A trace that records whole arrays: it makes their nodes, shares equal ones, and limits their size."""

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ...arrays.array import read_each, write_each
from ...arrays.indexing import has_values
from ...arrays.strides import Strides
from ...arrays.traced import operations
from ...arrays.traced.array import TracedArray, is_large, of_shape
from ...arrays.traced.nodes import (
    Constants,
    Input,
    Join,
    Selection,
    Whole,
    hub,
    is_short,
    is_whole,
    items,
    part_at,
    width,
)
from ...engine import ops
from ...engine.graph import now, op_of, sides_of
from ...engine.value import Scalar, Value, operand
from ...tracing import MAX_OPERATIONS, Trace, TraceError, users_line
from ...tracing.trace import ARRAY_ADVICE

MOST_NUMBERS = 2**29  # in one array, which then takes 4 GB
_ARRAY_COST = 40  # an operation on a whole array takes as long to build as this many on scalars


class ArrayTrace(Trace):
    """Records operations on arrays as one node each."""

    def __init__(self, may_branch: bool) -> None:
        super().__init__(may_branch)
        self.placeholders_since = math.inf
        self.array_work = 0  # the numbers that operations on whole arrays make
        self.tables: dict[Hashable, tuple[Value, Any]] = {}  # a node, and what its key must keep alive
        self.fetched: list[tuple[Value, Callable[[], np.ndarray]]] = []  # inputs that are no arguments

    def hub(self, op: ops.Op, operands: Sequence[Scalar]) -> Value:
        """A node whose numbers are yet to be computed."""
        self.placeholders_since = min(self.placeholders_since, now())
        self.grow(len(operands) / 2 + _ARRAY_COST * (isinstance(op, Whole) and type(op) is not Selection))
        self.array_work += op.count if isinstance(op, Whole) and operands else 0
        return hub(op, operands)

    def input(self, numbers: np.ndarray) -> Value:
        """A node for an array that each call brings afresh."""
        return self.hub(Input(count=numbers.size, numbers=numbers), [])

    def given(self, fetch: Callable[[], np.ndarray]) -> Any:
        """An array that compiled code asks for at the start of each call. Its shape must not change."""
        if not (numbers := np.array(fetch(), float)).size:
            return numbers
        self.fetched.append((node := self.input(numbers), fetch))
        return of_shape(node, numbers.shape)

    def read_array(self, array: Any, name: str) -> Any:
        """Answer a look at an array's "data" or "grad"."""
        return read_each(array, name)

    def write_array(self, array: Any, name: str, new: Any) -> None:
        """Take a write to an array's "data" or "grad"."""
        write_each(array, name, new)

    # Views

    def table(self, array: Any) -> Value:
        """A node for all the items of an array, last axis fastest."""
        if type(array) is TracedArray:
            return array.whole()
        if array.dtype == object:
            key: Hashable = array.tobytes()  # the items' addresses
            if key not in self.tables:
                listed = array.ravel().tolist()
                scalars = [x if type(x) is Value else operand(x) for x in listed]
                self.tables[key] = (
                    self.joined(scalars) if Value in map(type, scalars) else self._constants(scalars),
                    listed,
                )
            return self.tables[key][0]
        key = array.__array_interface__["data"][0], array.shape, array.strides
        node, numbers = self.tables.get(key, (None, ()))
        if node is None or not np.array_equal(array.astype(float, copy=False).view(np.int64), numbers):
            node = self._constants(array)
            self.tables[key] = node, op_of(node).numbers.reshape(array.shape).view(np.int64)  # type: ignore[union-attr]
        return node

    def _constants(self, numbers: Any) -> Value:
        copy = np.array(numbers, float, order="C").ravel()
        return self.hub(Constants(count=copy.size, numbers=copy), [])

    def joined(self, pieces: Sequence[Scalar]) -> Value:
        """A node for some pieces, end to end."""
        if len(pieces) == 1 and is_whole(pieces[0]):
            return pieces[0]  # type: ignore[return-value]
        *starts, count = accumulate(map(width, pieces), initial=0)
        return self.hub(Join(count=count, starts=starts), pieces)

    def repeated(self, scalar: Scalar, count: int) -> Value:
        """A node that holds one number many times."""
        return self.gather(self.joined([scalar]), Strides.run(count, step=0))

    def gather(self, node: Value, positions: Strides | np.ndarray) -> Value:
        """A node for the numbers at some positions of another. A view of a view looks through it."""
        if not isinstance(positions, Strides):
            return self.hub(Selection(count=len(positions), positions=positions), [node])
        op, (low, high) = op_of(node), positions.span
        if positions == Strides.run(width(node)) and is_whole(node):
            return node
        if (
            type(op) is Selection
            and isinstance(op.positions, Strides)
            and (behind := positions.within(op.positions))
        ):
            return self.gather(sides_of(node)[0][0], behind)
        if type(op) is Join:
            part, start = part_at(node, low)
            if is_whole(part) and start + high - low < width(part):
                return self.gather(part, positions.shifted(start - low))
        if (key := (id(node), positions)) not in self.tables:
            self.tables[key] = self.hub(Selection(count=positions.count, positions=positions), [node]), node
        return self.tables[key][0]

    def recut(self, pieces: list[Any], widths: Iterable[int]) -> list[Any]:
        """The same numbers, in pieces of other widths."""
        if (widths := list(widths)) == list(map(width, pieces)):
            return pieces
        whole = self.joined(pieces)
        return [
            items(whole, [start])[0] if count == 1 else self.gather(whole, Strides.run(count, start))
            for start, count in zip(accumulate(widths, initial=0), widths, strict=False)
        ]

    def take(self, table: Any, index: Any) -> Any:
        """`take(table, index)` if that is one operation on whole arrays, and else None."""
        if not (hasattr(table, "flags") and table.size):  # a list stays one
            return None
        if has_values(index):
            work = np.size(index) * (table.size // len(table))
            is_one_node = not is_short(work) and is_large(work, table, index)
            return operations.take(table, index) if is_one_node else None
        if type(table) is TracedArray and np.array_equal(rows := np.asarray(index).astype(np.intp), index):
            return table[rows]
        return None

    # Limits

    def check_array(self, shape: Sequence[int]) -> None:
        """Refuse an array that would fill the memory, before any is spent."""
        if (count := math.prod(shape)) > MOST_NUMBERS:
            self._refuse_size(
                f"makes an array of shape {tuple(shape)}, which takes {count / 2**27:,.0f} GB, and the "
                f"limit is {MOST_NUMBERS / 2**27:g} GB. Work on a row at a time, with sum_over or vmap"
            )

    def check_items(self, count: int) -> None:
        """Likewise refuse to make a Value for each item of an array."""
        if count > MAX_OPERATIONS // 2:
            self._refuse_size(
                f"needs a Value for each of an array's {count:,} numbers, and the compiler makes up to "
                f"{MAX_OPERATIONS // 2:,}. {ARRAY_ADVICE}"
            )

    def _refuse_size(self, reason: str) -> None:
        self.error = TraceError(f"{users_line(sys._getframe())} {reason}")
        raise self.error

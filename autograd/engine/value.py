"""`Value`: a number that remembers how it was computed, and `backward`, which retraces the steps."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from . import ops
from .floats import partial_of, real, value_of
from .habits import refuse_arguments
from .methods import Methods
from .ops import Op

clock = itertools.count()  # dates each node's birth, so operands are older than their result


class Value(Methods):
    """A real number that records the operations applied to it.

    >>> x = Value(3.0)
    >>> (x * x + 1).backward()
    >>> x.grad
    6.0
    """

    # A node holds its number and its gradient. Unless it is a leaf, it also holds the operation that
    # made it, the operands `_a` and `_b`, and its slope with respect to each, `_da` and `_db`.
    __slots__ = ("__dict__", "_a", "_b", "_birth", "_da", "_db", "_grad", "_number", "_op")

    def __init__(
        self, data: Any, label: str = "", _op: None = None, _children: None = None, requires_grad: None = None
    ) -> None:
        if _op or _children or requires_grad is not None:  # other engines take these: say what to write
            refuse_arguments(requires_grad)
        self._number, self._grad = data if type(data) is float else real(data), 0.0
        self._op, self._birth = None, next(clock)
        if label:
            self.label = label

    def __add__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.add, self._number + other._number, self, 1.0, other, 1.0)
        if type(other) is float:
            return record(ops.add, self._number + other, self, 1.0, other, 1.0)
        return self + float(other) if type(other) is int else self._combine(ops.add, other)

    def __mul__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.mul, self._number * other._number, self, other._number, other, self._number)
        if type(other) is float:
            return record(ops.mul, self._number * other, self, other, other, self._number)
        return self * float(other) if type(other) is int else self._combine(ops.mul, other)

    def backward(self) -> None:
        """Set `grad`, on every node of the graph, to the derivative of this Value with respect to it.

        Leaves add up across calls; inner nodes start afresh.
        """
        self.grad = 1.0 if self._op else self.grad + 1.0
        # The chain rule. Youngest first, a node has its whole gradient before it passes that on.
        for node in sorted(_inner_nodes(self), key=attrgetter("_birth"), reverse=True):
            a, b = node._a, node._b
            if type(a) is list:  # a node with many operands, such as `dot`
                for x, slope in zip(a + b, node._da + node._db):  # noqa: B905
                    if type(x) is not float:
                        x._grad += node._grad * slope
                continue
            if type(a) is not float:
                a._grad += node._grad * node._da
            if type(b) is not float:
                b._grad += node._grad * node._db

    def __sub__(self, other: Any) -> Value:
        if type(other) is Value:
            return record(ops.sub, self._number - other._number, self, 1.0, other, -1.0)
        if type(other) is float:
            return record(ops.sub, self._number - other, self, 1.0, other, -1.0)
        return self - float(other) if type(other) is int else self._combine(ops.sub, other)

    def __rmul__(self, other: Any) -> Value:
        if type(other) is float:
            return record(ops.mul, self._number * other, self, other, other, self._number)
        return NotImplemented if isinstance(other, Sequence) else self.__mul__(other)  # [0] * v repeats

    __radd__ = __add__


Scalar = Value | float


def record(op: Op, result: float, a: Any, da: Any, b: Any = 0.0, db: Any = None) -> Value:
    """Make an inner node. An operand is a Value, a float or a list of them; `db` is None if b is absent."""
    node = _blank(Value)
    node._op, node._number = op, result
    node._a, node._da = a, da
    node._b, node._db = b, db
    node._birth, node._grad = next(clock), 0.0
    return node


def _inner_nodes(root: Value) -> list[Value]:
    """The inner nodes that lead to root, each once. The gradients of those behind it are reset."""
    found, seen = [root] if root._op else [], set()
    for node in found:
        a, b = node._a, node._b
        if type(a) is list:
            for x in a + b:
                if type(x) is not float and x._op and x not in seen:
                    x._grad = 0.0
                    seen.add(x)
                    found.append(x)
            continue
        # The same for one or two operands. A loop over them would slow every graph by a tenth.
        if type(a) is not float and a._op and a not in seen:
            a._grad = 0.0
            seen.add(a)
            found.append(a)
        if type(b) is not float and b._op and b not in seen:
            b._grad = 0.0
            seen.add(b)
            found.append(b)
    return found


def apply(op: Op, *operands: Scalar) -> Value:
    """Compute any operation of the table and its slopes, and record them in a node."""
    xs = [x._number if isinstance(x, Value) else x for x in operands]
    result = value_of(op, xs)
    slopes = [0.0] * len(xs)
    for index in range(len(op.partials)):
        if type(operands[index]) is not float:
            slopes[index] = partial_of(op, index, result, xs)
    if len(xs) == 1:
        return record(op, result, operands[0], slopes[0])
    if len(xs) == 2:
        return record(op, result, operands[0], slopes[0], operands[1], slopes[1])
    return record(op, result, list(operands), slopes, [], [])


_blank = object.__new__
Methods._record, Methods._apply = (
    staticmethod(record),
    staticmethod(apply),
)  # how the other methods make nodes

"""The nodes of a trace that stand for whole arrays.

A *hub* is a node that stands for several numbers. A flat list of *pieces* has scalars and such nodes, and
means all their numbers end to end. Until the program runs, the numbers in these nodes are placeholders.
"""

import math
from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.floats import IEEE, Functions, real
from ...engine.graph import op_of, operands_of, sides_of
from ...engine.ops import Op
from ...engine.value import Scalar, Value, record
from ...tracing.scramble import SCRAMBLE, mix
from ..strides import Strides

SHORT = 64  # fewer numbers than this are Values, which the compiler can keep in registers
LONG = 1024  # and with less work than this, Values are not worth gathering into a whole array

item = Op("item")  # one number of a hub: its operands are the hub and a position

_ON_ARRAYS = Functions(lambda name: getattr(np, name, None) or np.vectorize(getattr(IEEE, name)), np.where)


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Hub(Op):
    """An operation with several results."""

    name: str = "hub"


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Whole(Hub):
    """An operation that gives a flat array of `count` numbers."""

    count: int

    def compute(self, *operands: np.ndarray) -> Any:
        """Its numbers, from the flat arrays of its operands. One number serves for all."""
        raise NotImplementedError

    def kind(self) -> Hashable:
        """What is equal for operations that do the same to their operands, but for where they read."""
        return type(self).__name__, self.count

    def details(self) -> list[Any]:
        """All that sets it apart from others."""
        return [type(self), *(getattr(self, field.name) for field in fields(self))]


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Constants(Whole):
    """Plain numbers."""

    numbers: np.ndarray

    def compute(self, *operands: np.ndarray) -> Any:
        return self.numbers


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Input(Whole):
    """Numbers that each call brings afresh. `numbers` are those of the call that was traced."""

    numbers: np.ndarray

    def compute(self, *operands: np.ndarray) -> Any:
        return self.numbers.ravel()


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Selection(Whole):
    """The numbers at some positions in the operand, which may be any hub."""

    positions: Strides | np.ndarray

    def listed(self) -> np.ndarray:
        """The positions, one by one."""
        return self.positions.positions() if isinstance(self.positions, Strides) else self.positions

    def compute(self, *operands: np.ndarray) -> Any:
        return operands[0][self.listed()]


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Join(Whole):
    """The operands, which are pieces, end to end."""

    starts: Sequence[int]

    def compute(self, *operands: np.ndarray) -> Any:
        return np.concatenate(operands)


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Overwrite(Whole):
    """The first operand, with the second written at some places."""

    places: Strides

    def compute(self, *operands: np.ndarray) -> Any:
        pasted = np.broadcast_to(operands[0], self.count).copy()
        pasted[self.places.positions()] = operands[1]
        return pasted


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Each(Whole):
    """An operation of scalars, on each number."""

    op: Op

    def compute(self, *operands: np.ndarray) -> Any:
        if isinstance(op := self.op, CustomOp):
            return np.vectorize(lambda *xs: real(op.forward(*map(float, xs))), [float])(*operands)
        if op is SCRAMBLE:
            return mix(*(x.astype(np.int64) for x in operands))
        return _ON_ARRAYS.evaluate(op, operands)

    def kind(self) -> Hashable:
        return self.op, self.count


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Reduction(Whole):
    """The `total`, `maximum` or `argmax` of each stretch of a length."""

    op: Op
    length: int

    def compute(self, *operands: np.ndarray) -> Any:
        fold: Any = {ops.total: np.sum, ops.maximum: np.max, ops.argmax: np.argmax}[self.op]
        return fold(operands[0].reshape(-1, self.length), axis=1)

    def kind(self) -> Hashable:
        return self.op, self.count, self.length


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class RunningTotal(Whole):
    """The running total in each stretch of a length."""

    length: int

    def compute(self, *operands: np.ndarray) -> Any:
        return operands[0].reshape(-1, self.length).cumsum(axis=1).ravel()


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Contraction(Whole):
    """The dot of each row of one matrix with each row of another, in `batch` pairs. Rows are `depth` long."""

    depth: int
    batch: int
    height: int  # how many rows the first matrix has

    def compute(self, *operands: np.ndarray) -> Any:
        left, right = (x.reshape(self.batch, -1, self.depth) for x in operands)
        return (left @ right.mT).ravel()

    def kind(self) -> Hashable:
        return Contraction, self.count, self.depth, self.batch, self.height


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Lookups(Whole):
    """For each of the second operand's numbers, that row of the first, whose rows are `width` long."""

    width: int

    def compute(self, *operands: np.ndarray) -> Any:
        rows = np.nan_to_num(operands[1]).astype(np.intp)
        table = operands[0].reshape(-1, self.width)
        return table[np.clip(rows, -len(table), len(table) - 1)].ravel()

    def kind(self) -> Hashable:
        return Lookups, self.count, self.width


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Scatter(Whole):
    """Zeros, with each of the first operand's numbers added at the position that the second gives."""

    def compute(self, *operands: np.ndarray) -> Any:
        positions = np.clip(np.nan_to_num(operands[1]), 0, self.count - 1).astype(np.intp)
        return np.bincount(positions, operands[0], self.count)


def hub(op: Op, operands: Iterable[Scalar]) -> Value:
    """A node whose number is yet to be computed."""
    return record(op, math.nan, list(operands), [], [], [])


def items(node: Value, positions: Iterable[int]) -> list[Any]:
    """A node for each of some of a hub's numbers."""
    if type(op_of(node)) is Join:
        return [_item_of(*part_at(node, k)) for k in positions]
    return [record(item, math.nan, node, 0.0, float(k), 0.0) for k in positions]


def part_at(join: Value, position: int) -> tuple[Any, int]:
    """The piece of a `Join` that holds a position, and the position within that."""
    starts = op_of(join).starts  # type: ignore[union-attr]
    k = bisect(starts, position) - 1
    return sides_of(join)[0][k], position - starts[k]


def source(op: Op, x: Scalar) -> Scalar | None:
    """The operand from which `op` made x, by itself or as one of an array. None if something else made it."""
    if not isinstance(x, Value) or op_of(x) is not item:
        return operands_of(x)[0] if isinstance(x, Value) and op_of(x) is op else None
    node, k = sides_of(x)[0], int(sides_of(x)[1])
    own, operands = op_of(node), operands_of(node)
    if type(own) is Each and own.op is op:
        return _item_of(operands[0], k)
    if type(own) is Selection:
        behind = own.positions.at(k) if isinstance(own.positions, Strides) else own.positions[k]
        return source(op, items(operands[0], [int(behind)])[0])  # type: ignore[arg-type]
    if type(own) is Overwrite:
        (found,) = np.nonzero(own.places.positions() == k)
        return source(op, _item_of(operands[1], int(found[0])) if len(found) else _item_of(operands[0], k))
    return None


def _item_of(piece: Any, k: int) -> Scalar:
    (found,) = items(piece, [k]) if is_whole(piece) else [piece]
    return found  # type: ignore[no-any-return]


def is_whole(piece: Any) -> bool:
    """Whether a piece stands for an array."""
    return type(piece) is Value and isinstance(op_of(piece), Whole)


def width(piece: Any) -> int:
    """How many numbers a piece stands for."""
    if type(piece) is Value:
        return op.count if isinstance(op := op_of(piece), Whole) else 1
    return piece.size if isinstance(piece, np.ndarray) else 1  # one that is yet to be traced


def cut(node: Value, widths: Iterable[int]) -> list[Value]:
    """A hub's numbers as pieces: a whole for each width that is not short, and else that many scalars."""
    pieces, start = list[Value](), 0
    for count in widths:
        if count < SHORT:
            pieces += items(node, range(start, start + count))
        else:
            pieces.append(hub(Selection(count=count, positions=Strides.run(count, start)), [node]))
        start += count
    return pieces


def next_pieces(pieces: Iterator[Any], count: int) -> list[Any]:
    """As many of some pieces as hold `count` numbers."""
    found = []
    while count > 0:
        found.append(next(pieces))
        count -= width(found[-1])
    return found


def scalars_of(pieces: Iterable[Any]) -> list[Scalar]:
    """A scalar for each number of some pieces."""
    return [
        x for piece in pieces for x in (items(piece, range(width(piece))) if is_whole(piece) else [piece])
    ]


def is_short(count: int) -> bool:
    """Whether this many numbers are better kept as Values."""
    return count < SHORT


def is_long(work: int) -> bool:
    """Whether this much work on Values is worth doing on whole arrays."""
    return work >= LONG

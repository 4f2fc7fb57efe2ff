"""The instructions of a program. Each computes a vector of numbers, its *elements*, from earlier vectors.

A loop is a `Body`. An instruction lies in the bodies that it varies over, its `axes`, and so is hoisted
out of all others. `Row` and `State` bring numbers into a body; `Sum`, `Stack` and `Final` take them out.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ...arrays.strides import Strides
from ...engine.ops import Op

UNKNOWN_TURNS = 1000  # a guess, for the cost of a loop whose length is known only when run

_serials = itertools.count()


@dataclass(eq=False)
class Array:
    """An array that the caller passes by address, with a row for each turn of a loop."""

    width: int
    rare: bool = False  # it starts as zeros and mostly stays so: only other numbers need writing


class BatchRows(NamedTuple):
    """The rows that a body runs over on each turn of the `outer` one: `order[start : start + size]`."""

    outer: Body
    bounds: Array  # of integers: a start and a size for each turn
    order: Array  # of integers


class Body:
    """A loop. `turns` is their number, the most that a batch has, or None if that is known only when run."""

    def __init__(self, turns: int | None, batches: BatchRows | None = None) -> None:
        self.turns, self.batches = turns, batches
        self.serial: float = next(_serials)  # higher than those of the bodies around it
        self.going: State | None = None  # if given, the loop runs for as long as this holds
        self.in_order = False  # whether its turns go one by one, even if they carry no state
        if batches:
            batches.outer.in_order = True

    @property
    def around(self) -> Axes:
        """The bodies on which the number of turns depends."""
        return frozenset([self.batches.outer] if self.batches else self.going.axes if self.going else ())


Axes = frozenset[Body]
NOWHERE: Axes = frozenset()


class Run:
    """One pass through a body's turns, which some states make together."""

    def __init__(self, body: Body, backward: bool = False) -> None:
        self.body, self.backward, self.serial = body, backward, next(_serials)


class Instruction:
    """A vector of `count` numbers. Its operands have lower serial numbers."""

    __slots__ = ("axes", "count", "operands", "serial")
    axes: Axes

    def __init__(self, count: int, *operands: Instruction) -> None:
        self.count, self.operands, self.serial = count, operands, next(_serials)
        axes = NOWHERE
        for x in operands:
            if x.axes and x.axes is not axes:
                axes = axes | x.axes if axes else x.axes
        self.axes = axes

    def detail(self) -> Hashable:
        """All else that sets it apart from others of its class with the same operands."""
        return self.serial

    def renumber(self) -> None:
        """Make it the latest instruction."""
        self.serial = next(_serials)


class Given(Instruction):
    """Numbers that the caller writes: arguments and captured Values. Those of an `array` stay in it."""

    __slots__ = ("array",)

    def __init__(self, count: int, array: Array | None = None) -> None:
        super().__init__(count)
        self.array = array


class Data(Instruction):
    """The user's constants. They live in memory, so other numbers need no other code."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: Any) -> None:
        self.numbers = np.asarray(numbers, float).ravel()
        super().__init__(len(self.numbers))


class Literal(Instruction):
    """A constant of a formula, which is part of the code."""

    __slots__ = ("number",)

    def __init__(self, number: float) -> None:
        super().__init__(1)
        self.number = float(number)

    def detail(self) -> Hashable:
        return self.number.hex()


class Gather(Instruction):
    """Elements of other vectors: number i is `operands[which[i]][element[i]]`. It is a view, not a copy.

    A large and regular view of one vector has `strides`, and makes those two tables only if asked.
    """

    __slots__ = ("_element", "_which", "strides")
    strides: Strides | None
    _element: np.ndarray | None

    def __init__(
        self, sources: Iterable[Instruction], which: np.ndarray | None, element: np.ndarray | Strides
    ) -> None:
        self.strides, self._element = (element, None) if isinstance(element, Strides) else (None, element)
        self._which = which
        super().__init__(element.count if isinstance(element, Strides) else len(element), *sources)

    @property
    def which(self) -> np.ndarray:
        """The operand that each element comes from."""
        return np.broadcast_to(np.int64(0), self.count) if self._which is None else self._which

    @property
    def element(self) -> np.ndarray:
        """Its position there."""
        if self._element is None:
            assert self.strides
            self._element = self.strides.positions()
        return self._element

    def position(self, k: int) -> int:
        """`element[k]`."""
        return self.strides.at(k) if self.strides else int(self.element[k])

    def detail(self) -> Hashable:
        return self.strides or (self.which.tobytes(), self.element.tobytes())


class Paste(Instruction):
    """A copy of the first operand, with the second written, or added, at some distinct places.

    An operand of one element serves for all.
    """

    __slots__ = ("adding", "strides")

    def __init__(
        self, count: int, base: Instruction, piece: Instruction, strides: Strides, adding: bool = False
    ) -> None:
        super().__init__(count, base, piece)
        self.strides, self.adding = strides, adding

    def detail(self) -> Hashable:
        return self.count, self.strides, self.adding


class Map(Instruction):
    """An operation on each element. An operand of one element serves all."""

    __slots__ = ("exact", "op")

    def __init__(self, op: Op, count: int, *operands: Instruction) -> None:
        Instruction.__init__(self, count, *operands)
        self.op = op
        self.exact = False  # whether to call the C library, as eager code does, rather than a vector form


class Fold(Instruction):
    """The `total`, `maximum` or `argmax` of each stretch of the operand, from one of `bounds` to the next.

    It may be given the `length` of every stretch instead.
    """

    __slots__ = ("_bounds", "length", "op")
    length: int | None
    _bounds: np.ndarray | None

    def __init__(self, op: Op, terms: Instruction, bounds: np.ndarray | int) -> None:
        self.length, self._bounds = (bounds, None) if isinstance(bounds, int) else (None, bounds)
        super().__init__(terms.count // bounds if isinstance(bounds, int) else len(bounds) - 1, terms)
        self.op = op

    @property
    def bounds(self) -> np.ndarray:
        """Where each stretch starts, and where the last ends."""
        return np.arange(self.count + 1) * (self.length or 0) if self._bounds is None else self._bounds

    def detail(self) -> Hashable:
        return self.op, self.length or self.bounds.tobytes()


class Cumulative(Instruction):
    """The running total in each stretch of a `length`, from its start or, if `backward`, from its end."""

    __slots__ = ("backward", "length")

    def __init__(self, terms: Instruction, length: int, backward: bool = False) -> None:
        super().__init__(terms.count, terms)
        self.length, self.backward = length, backward

    def detail(self) -> Hashable:
        return self.length, self.backward


class Product(Instruction):
    """The dot of each row of one matrix with each row of another, in `batch` pairs. Rows are `depth` long."""

    __slots__ = ("batch", "depth")

    def __init__(self, left: Instruction, right: Instruction, depth: int, batch: int = 1) -> None:
        super().__init__(left.count // depth * (right.count // depth // batch), left, right)
        self.depth, self.batch = depth, batch

    def detail(self) -> Hashable:
        return self.depth, self.batch


class Take(Instruction):
    """For each index, that row of a table whose rows are `width` long."""

    __slots__ = ("width",)

    def __init__(self, table: Instruction, indices: Instruction, width: int) -> None:
        super().__init__(indices.count * width, table, indices)
        self.width = width

    def detail(self) -> Hashable:
        return self.width


class Put(Instruction):
    """The reverse of `Take`: a table, by default of zeros, with each row of `amounts` added at its index."""

    __slots__ = ()

    def __init__(self, count: int, amounts: Instruction, indices: Instruction, *table: Instruction) -> None:
        super().__init__(count, amounts, indices, *table)

    def detail(self) -> Hashable:
        return self.count


class Call(Instruction):
    """An operation on arrays, for which machine code calls back into Python. Each argument is an operand."""

    __slots__ = ("op",)

    def __init__(self, op: Any, *operands: Instruction) -> None:
        super().__init__(op.count, *operands)
        self.op = op

    def detail(self) -> Hashable:
        return id(self.op.function), self.op.shapes, self.op.result_shapes


class Row(Instruction):
    """The present turn's row of a table.

    It lies in the loops `around` its own too, or a gradient would be summed over those from inside it.
    """

    __slots__ = ("array", "body")

    def __init__(self, body: Body, table: Instruction | Array, around: Axes = NOWHERE) -> None:
        if isinstance(table, Array):
            super().__init__(table.width)
        else:
            super().__init__(table.count // (body.turns or 1), table)
        self.body, self.array = body, table if isinstance(table, Array) else None
        self.axes |= around | body.around | {body}

    def detail(self) -> Hashable:
        return self.body, self.array, self.axes


class State(Instruction):
    """What is carried from turn to turn: first its operand, and then what `next` was on the turn before."""

    __slots__ = ("body", "final", "next", "run")
    final: Final

    def __init__(self, run: Run, initial: Instruction, around: Axes) -> None:
        super().__init__(initial.count, initial)
        self.run, self.body = run, run.body
        self.axes |= around | {run.body}
        self.next: Instruction | None = None

    def close(self, following: Instruction) -> Final:
        """Say what the state is on the next turn. Gives what it is after the last."""
        self.next, self.final = following, Final(self.body, self.count, self)
        return self.final


class Exit(Instruction):
    """The result of a loop."""

    __slots__ = ("body",)

    def __init__(self, body: Body, count: int, x: Instruction) -> None:
        super().__init__(count, x)
        self.body = body
        self.axes = (self.axes | body.around) - {body}

    def detail(self) -> Hashable:
        return self.body


class Final(Exit):
    """A state after the last turn."""

    __slots__ = ()


class Sum(Exit):
    """The sum over all turns."""

    __slots__ = ()

    def __init__(self, body: Body, x: Instruction) -> None:
        super().__init__(body, x.count, x)


class Stack(Exit):
    """A table with a row for each turn. With an `array` it is written there, and has no elements."""

    __slots__ = ("array",)

    def __init__(self, body: Body, x: Instruction, array: Array | None = None) -> None:
        super().__init__(body, 0 if array else x.count * (body.turns or 0), x)
        self.array = array

    def detail(self) -> Hashable:
        return self.body, self.array


def needs(x: Instruction) -> Iterable[Instruction]:
    """The operands, and for a part of a loop whatever else keeps that loop going."""
    if not isinstance(x, (State, Exit)):
        return x.operands
    following = [x.next] if isinstance(x, State) and x.next else []
    return [*x.operands, *following, *([x.body.going] if x.body.going else [])]


def reachable(
    roots: Iterable[Instruction], follow: Callable[[Instruction], Iterable[Instruction]] = needs
) -> list[Instruction]:
    """The roots and all that `follow` leads to from them, in order."""
    found = list(dict.fromkeys(roots))
    seen, plainly = set(found), follow is needs  # a call for each would double the time
    for instruction in found:
        for x in instruction.operands if plainly and type(instruction) is Map else follow(instruction):
            if x not in seen:
                seen.add(x)
                found.append(x)
    found.sort(key=attrgetter("serial"))
    return found


def listing(roots: Iterable[Instruction]) -> str:
    """A program as text: a line for each instruction, indented by the loops that it lies in."""
    names: dict[Instruction, str] = {}
    program = reachable(roots)
    for x in program:
        names[x] = f"v{len(names)}"
    lines = []
    for x in program:
        kind = x.op.name if isinstance(x, (Map, Fold, Call)) else type(x).__name__.lower()
        words = [names[x] + f"[{x.count}]" * (x.count != 1), "=", kind, *(names[y] for y in x.operands)]
        if isinstance(x, Literal):
            words.append(f"{x.number:g}")
        elif isinstance(x, State) and x.next:
            words += "then", names[x.next]
        lines.append("  " * len(x.axes) + " ".join(words))
    return "\n".join(lines)

"""A whole program, and the outline by which equal programs find each other's machine code."""

import hashlib
from array import array
from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

from ...engine.ops import Op
from .instructions import (
    Array,
    Data,
    Exit,
    Fold,
    Gather,
    Given,
    Instruction,
    Map,
    Row,
    Stack,
    State,
    reachable,
)


class Program(NamedTuple):
    """What to compute."""

    inputs: list[Given]
    outputs: list[Instruction]
    arrays: Sequence[Array] = ()
    exact: Container[Instruction] = ()  # these must call the C library, as eager code does


class _Numbering(dict[Any, int]):
    """Numbers each thing as it first appears."""

    def __missing__(self, thing: Any) -> int:
        return self.setdefault(thing, len(self))


def outline(program: Program) -> tuple[Hashable, list[Data]]:
    """All that a program's code depends on, and the constants that it does not depend on, in order."""
    instructions = reachable(program.outputs)
    index, exact, maps = _Numbering(), program.exact, list[int]()
    parts: list[Any] = [
        [(index[x], x.count, index[x.array]) for x in program.inputs],
        [(index[x], x.width, x.rare) for x in program.arrays],
    ]
    for x in instructions:
        if type(x) is Map:  # there may be millions
            maps += index[x], index[x.op], x.count, x in exact, *map(index.__getitem__, x.operands), -1
            continue
        own: Any = None
        if isinstance(x, (Row, State, Exit)):
            body = x.body
            own = [body.turns, body.in_order, sorted(index[axis] for axis in x.axes)]
            own += [index[y] for y in (body, body.going, *(body.batches or ()))]
            own += (index[x.run], x.run.backward, index[x.next]) if type(x) is State else ()
            own += [index[x.array]] if isinstance(x, (Row, Stack)) else []
        elif type(x) is Gather:
            own = x.strides or hashlib.sha256(x.which.tobytes() + x.element.tobytes()).digest()
        elif type(x) is Fold:
            own = x.op.name, x.length or hashlib.sha256(x.bounds.tobytes()).digest()
        elif type(x) not in (Data, Given):
            own = x.detail()
        parts.append((index[x], type(x).__name__, x.count, own, *map(index.__getitem__, x.operands)))
    parts.append([index[x] for x in program.outputs])
    digest = hashlib.sha256(repr(parts).encode() + array("q", maps).tobytes()).digest()
    operations = tuple([thing for thing in index if isinstance(thing, Op)])
    return (digest, operations), [x for x in instructions if type(x) is Data]

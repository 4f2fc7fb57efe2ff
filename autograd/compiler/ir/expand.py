"""The last pass on a program: writes out each operation's formula, and computes nothing twice."""

import copy
from collections.abc import Container
from functools import partial
from typing import Any

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.floats import Functions, value_of
from ...tracing.scramble import SCRAMBLE
from .instructions import (
    Call,
    Data,
    Final,
    Gather,
    Given,
    Instruction,
    Literal,
    Map,
    Paste,
    Put,
    Stack,
    State,
    Sum,
    reachable,
)
from .symbols import instruction, library, symbol, where
from .views import STRIDED, mapped, spread, strided, tabled, view
from .written_out import is_small, written_out

_PRIMITIVES = frozenset((ops.add, ops.sub, ops.mul, ops.div, ops.neg, SCRAMBLE))


class _Expansion:
    """Builds the new program. Only operations that a processor or the C library has are left in it."""

    def __init__(self) -> None:
        self.known: dict[object, Instruction] = {}
        self.formulas = {
            exact: Functions(
                lambda name, exact=exact: partial(self._library, name, exact),  # type: ignore[misc]
                partial(where, self.emit),
            )
            for exact in (False, True)
        }

    def once(self, x: Instruction) -> Instruction:
        return self.known.setdefault((type(x), x.detail(), x.operands), x)

    def emit(self, op: ops.Op, *operands: Instruction, exact: bool = False) -> Instruction:
        if Literal in map(type, operands):
            numbers = [x.number for x in operands if type(x) is Literal]
            if len(numbers) == len(operands) and not isinstance(op, CustomOp):
                return Literal(value_of(op, numbers))
            if op is ops.mul and numbers == [1]:
                return next(x for x in operands if type(x) is not Literal)
            operands = tuple([self.once(x) if type(x) is Literal else x for x in operands])
        if (op is ops.add or op is ops.mul or op.name == "fabs") and (folded := self._unsigned(op, operands)):
            return folded
        key = op, exact, operands
        if (found := self.known.get(key)) is None:
            found = self.known[key] = made = mapped(op, *operands)
            made.exact = exact
        return found

    def _unsigned(self, op: ops.Op, operands: tuple[Instruction, ...]) -> Instruction | None:
        """Move a negation outwards until something absorbs it. Gradients are full of them; no bit changes."""
        for k in (1, 0) if len(operands) == 2 else (0,):
            if type(x := operands[k]) is Map and x.op is ops.neg:
                result = self.emit(
                    ops.sub if op is ops.add else op, *operands[:k], *operands[k + 1 :], *x.operands
                )
                return self.emit(ops.neg, result) if op is ops.mul else result
        return None

    def _library(self, name: str, exact: bool, *xs: Any) -> Any:
        if name == "power" and type(xs[1]) is float and xs[1] == 0:  # in the second derivative of a square
            return 1.0
        if name == "fmod" and type(xs[1]) is float and xs[1] == 1:  # every test for a whole number asks this
            return self._library("copysign", exact, xs[0] - self._library("trunc", exact, xs[0]), xs[0])
        return symbol(self.emit, self.emit(library(name), *map(instruction, xs), exact=exact))

    def sparse(self, state: State, following: Instruction) -> Instruction:
        """`table - rate * gradient` changes only the rows that were looked up, so leave the others alone."""
        match following:
            case Map(
                op=ops.sub,
                operands=(table, Map(op=ops.mul, operands=(rate, Sum(operands=(Put() as put,)) as gradient))),
            ):
                body = gradient.body
                if (
                    table is state
                    and rate.count == 1
                    and body.batches
                    and (body.turns or 0) * put.operands[0].count < table.count
                ):
                    amounts, indices = (Stack(body, x) for x in put.operands)
                    return Put(
                        table.count, self.emit(ops.mul, self.emit(ops.neg, rate), amounts), indices, table
                    )
        return following

    def formula(self, op: ops.Op, operands: list[Instruction], exact: bool) -> Instruction:
        if isinstance(op, CustomOp) or all(type(x) is Literal for x in operands):
            return self.emit(op, *operands)
        return instruction(self.formulas[exact].evaluate(op, [symbol(self.emit, x) for x in operands]))


def expanded(roots: list[Instruction], exact: Container[Instruction]) -> list[Instruction]:
    """The roots in the new program. Those in `exact` call the same C library as eager code."""
    expansion, new = _Expansion(), dict[Instruction, Instruction]()
    program = reachable(roots)
    if finals := {x.final for x in program if type(x) is State}.difference(program):  # they close the states
        program = sorted([*program, *finals], key=lambda x: x.serial)
    for x in program:
        operands = list(map(new.__getitem__, x.operands))
        if type(x) is Map and x.op in _PRIMITIVES:
            new[x] = spread(expansion.emit(x.op, *operands), x.count)
        elif type(x) is Map:
            new[x] = spread(expansion.formula(x.op, operands, x in exact), x.count)
        elif type(x) is Gather:
            new[x] = strided(operands[0], x.strides) if x.strides else view(operands, x.which, x.element)
            new[x] = expansion.once(new[x]) if type(new[x]) is Gather else new[x]
        elif type(x) is Paste:
            paste = Paste(x.count, operands[0], operands[1], x.strides, x.adding)
            new[x] = tabled(paste) if x.count < STRIDED else expansion.once(paste)
        elif type(x) is Call and is_small(x):
            new[x] = written_out(
                x.op, operands, expansion.formulas[x in exact], expansion.emit, expansion.once
            )
        elif type(x) in (Given, Data):
            new[x] = x
        elif type(x) is State:
            new[x] = State(x.run, operands[0], x.axes)
        elif type(x) is Final:
            old, (state,) = x.operands[0], operands
            assert isinstance(old, State) and isinstance(state, State) and old.next
            following = expansion.sparse(state, new[old.next])
            if going := x.body.going:  # rows that have stopped keep their state while others go on
                following = spread(expansion.emit(ops.select, new[going], following, state), x.count)
            new[x] = state.close(following)
        else:
            if type(x) is Sum and (going := x.body.going):
                operands = [spread(expansion.emit(ops.select, new[going], *operands, Literal(0)), x.count)]
            twin = copy.copy(x)
            twin.operands = tuple(operands)
            twin.renumber()
            new[x] = expansion.once(twin)
    for x in program:
        if type(x) is State and x.body.going is x:
            x.body.going = new[x]  # type: ignore[assignment]
    return [new[x] for x in roots]

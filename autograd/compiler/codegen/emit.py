"""Stage 4: write each step of a Plan as an LLVM function over a tile of rows.

Rows go in the lanes of the vectors. If a tile has too few to fill one, a loop's members go there too.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...engine.custom import CustomOp
from ..plan.planner import PADDING, Dense, Fold, Map, Outer, Plan, Step, SumRows
from . import vectormath
from .callbacks import call_back
from .llvm import Function, Index, Module, Pointer, Register, spacing
from .matrices import Matrix, accumulate, multiply, store

_OPERATORS: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "div": operator.truediv,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq", "ne")},
}
_INTERLEAVE = 2  # vectors worked on side by side, so that one's long chain of results leaves no gaps
_INTRINSICS = frozenset(("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign"))


def as_number(x: Register, kind: str) -> Register:
    """A condition as 1 or 0; anything else as it is."""
    return x.where(x.code.constant(1, kind, x.lanes), 0.0) if x.kind == "i1" else x


def _truth(x: Register) -> Register:
    return x if x.kind == "i1" else x != 0


def operate(op: Any, operands: Sequence[Register], kind: str) -> Register:
    """Emit one instruction of a Program."""
    if op in ("and", "or"):
        a, b = map(_truth, operands)
        return a & b if op == "and" else a | b
    if op == "where":
        return _truth(operands[0]).where(as_number(operands[1], kind), as_number(operands[2], kind))
    xs = [as_number(x, kind) for x in operands]
    if op in _OPERATORS:
        return _OPERATORS[op](*xs)  # type: ignore[no-any-return]
    if isinstance(op, CustomOp):
        return vectormath.by_lane(partial(call_back, op), xs)
    name = op.removesuffix(".exact")
    if name in _INTRINSICS:
        return xs[0].intrinsic(name, *xs[1:])
    if op in vectormath.FUNCTIONS and xs[0].lanes > 1:
        return vectormath.FUNCTIONS[op](*xs)
    return vectormath.library(name, *xs)


class Tile:
    """The code for a Plan over `rows` rows at a time, and the memory that it works in."""

    def __init__(self, module: Module, plan: Plan, rows: int, kind: str) -> None:
        self.module, self.rows, self.kind = module, rows, kind
        self.lanes = module.lanes(kind, rows)
        self.scratch = plan.slots * rows + -plan.slots * rows % PADDING  # where scratch memory starts
        self.size = self.scratch + PADDING

    def reserve(self, count: int) -> None:
        """Make the scratch memory hold this many numbers."""
        self.size = max(self.size, self.scratch + count)

    def function(self, steps: list[Step]) -> str:
        """Write a function of the slots, the uniforms and their gradients that runs the steps."""
        code = Function(self.module, *[f"*{self.kind}"] * 3)
        for step in steps:
            if isinstance(step, (Dense, Outer)):
                self._call_product(step, *code.arguments)
            else:
                own = Function(self.module, *[f"*{self.kind}"] * 3)
                {Map: self._map, Fold: self._fold, SumRows: self._sum_rows}[type(step)](step, *own.arguments)  # type: ignore[operator]
                code.call(own.finish(), *code.arguments)
        return code.finish()

    def _map(self, step: Map, slots: Pointer, uniforms: Pointer, _: Pointer) -> None:
        code, kind, rows = slots.code, self.kind, self.rows
        widest = self.module.lanes(kind)
        members, lanes = 1, self.lanes  # in one vector
        if rows < widest and step.count > 1 and all(map(_fits_lanes, step.body)):
            lanes = self.module.lanes(kind, step.count * rows)
            members = lanes // rows
        elif rows % (_INTERLEAVE * lanes) == 0 and len(step.body) > 4:
            lanes *= _INTERLEAVE
        for member in code.loop(0, step.count, members):
            for row in code.loop(0, rows, lanes):
                lines: list[Register] = []
                for op, *operands in step.body:
                    if op == "constant":
                        lines.append(code.constant(operands[0], kind, lanes))
                    elif op in ("slot", "uniform"):
                        index = code.lookup(operands[0], member)
                        address = self._slot(slots, index, row) if op == "slot" else uniforms + index
                        varies = members > 1 and spacing(operands[0]) == 1
                        lines.append(_spread(address, members, lanes // members, varies, op == "slot"))
                    else:
                        lines.append(operate(op, [lines[x] for x in operands], kind))
                for line, slot in step.stores:
                    self._slot(slots, member + slot, row).store(as_number(lines[line], kind))

    def _slot(self, slots: Pointer, index: Index, row: Index) -> Pointer:
        return slots + row + index * self.rows

    def _fold(self, step: Fold, slots: Pointer, *_: Pointer) -> None:
        code = slots.code
        for member in code.loop(0, len(step.terms) // step.length):
            for row in code.loop(0, self.rows, self.lanes):

                def term(k: Index, member: Index = member, row: Index = row) -> Register:
                    return self._slot(slots, code.lookup(step.terms, member * step.length + k), row).load(
                        self.lanes
                    )

                zero = code.constant(0, self.kind, self.lanes)
                state = [zero] if step.op == "total" else [zero, term(0), zero]
                for k in code.loop(0, step.length, carry=state):
                    x = term(k)
                    if step.op == "total":
                        state[0] = state[0] + x
                    else:
                        top, largest, position = state
                        better = x > largest
                        state[:] = better.where(position, top), better.where(x, largest), position + 1
                self._slot(slots, member + step.out, row).store(state[0])

    def sum_rows(self, slots: Pointer, index: Index) -> Register:
        """The sum of one slot over the tile."""
        first, *rest = (
            self._slot(slots, index, row).load(self.lanes) for row in range(0, self.rows, self.lanes)
        )
        return sum(rest, first).sum()

    def _sum_rows(self, step: SumRows, slots: Pointer, _: Pointer, gradients: Pointer) -> None:
        code = slots.code
        for member in code.loop(0, len(step.slots)):
            address = gradients + code.lookup(step.uniforms, member)
            address.store(address.load() + self.sum_rows(slots, code.lookup(step.slots, member)))

    def _call_product(
        self, step: Dense | Outer, slots: Pointer, uniforms: Pointer, gradients: Pointer
    ) -> None:
        """Products take their addresses as arguments, so that blocks of one shape share a function."""
        (start, n_out, n_in, out_stride, in_stride), inputs, outputs = step
        code = Function(self.module, *[f"*{self.kind}"] * 4)
        w = Matrix(code.arguments[0], n_out, n_in, out_stride, in_stride)
        x = Matrix(code.arguments[1], n_in, self.rows, self.rows, 1)
        y = Matrix(code.arguments[2], n_out, self.rows, self.rows, 1)
        if isinstance(step, Dense):
            self.reserve(multiply(y, w, x, store, code.arguments[3]))
        else:
            self.reserve(multiply(w, y, x.T, accumulate, code.arguments[3]))
        weights = (uniforms if isinstance(step, Dense) else gradients) + start
        operands = weights, slots + inputs * self.rows, slots + outputs * self.rows, slots + self.scratch
        slots.code.call(code.finish(), *operands)


def _spread(address: Pointer, members: int, rows: int, by_member: bool, by_row: bool) -> Register:
    """A vector of rows for each of some members, repeating numbers that do not vary with one or the other."""
    across, down = members if by_member else 1, rows if by_row else 1
    loaded = address.load(across * down)
    if loaded.lanes in (1, members * rows):
        return loaded.splat(members * rows) if loaded.lanes == 1 else loaded
    return loaded.shuffle(loaded, [m % across * down + r % down for m in range(members) for r in range(rows)])


def _fits_lanes(line: tuple[Any, ...]) -> bool:
    """Whether a line can run on neighbouring members at once, and on the padding after the last."""
    return spacing(line[1]) in (0, 1) if line[0] in ("slot", "uniform") else not isinstance(line[0], CustomOp)

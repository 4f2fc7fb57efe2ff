"""Emits one operation of a program, on scalars or on vectors."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...engine import ops
from ...engine.custom import CustomOp
from ...tracing.scramble import SCRAMBLE, mix
from . import vectormath
from .callbacks import call_back
from .llvm import Register

_OPERATORS: dict[ops.Op, Callable[..., Any]] = {
    ops.identity: lambda x: x,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.div: operator.truediv,
    ops.neg: operator.neg,
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.equal: operator.eq,
    ops.not_equal: operator.ne,
}
_INTRINSICS = frozenset(("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign"))
_QUICKER_INLINE = frozenset(("exp", "tanh"))  # than a call of the C library, even for one number


def as_number(x: Register, kind: str) -> Register:
    """A condition as 1 or 0; anything else as it is."""
    return x.where(x.code.constant(1, kind, x.lanes), 0.0) if x.kind == "i1" else x


def _truth(x: Register) -> Register:
    return x if x.kind == "i1" else x != 0


def operate(op: ops.Op, exact: bool, operands: Sequence[Register], kind: str) -> Register:
    """The result. If `exact`, a function is the C library's rather than a vector form."""
    if op is ops.both or op is ops.either:
        a, b = map(_truth, operands)
        return a & b if op is ops.both else a | b
    if op is ops.select:
        return _truth(operands[0]).where(as_number(operands[1], kind), as_number(operands[2], kind))
    xs = [as_number(x, kind) for x in operands]
    if op in _OPERATORS:
        return _OPERATORS[op](*xs)  # type: ignore[no-any-return]
    if isinstance(op, CustomOp):
        return vectormath.by_lane(partial(call_back, op), xs)
    if op.name in _INTRINSICS:
        return xs[0].intrinsic(op.name, *xs[1:])
    if op.name == SCRAMBLE.name:
        return mix(*(x.cast("fptosi", "i32") for x in xs)).cast("sitofp", kind)  # type: ignore[no-any-return]
    if op.name in vectormath.FUNCTIONS and not exact and (xs[0].lanes > 1 or op.name in _QUICKER_INLINE):
        return vectormath.FUNCTIONS[op.name](*xs)
    return vectormath.library(op.name, *xs)

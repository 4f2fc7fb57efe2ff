"""Lets the table's formulas run on instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...engine import ops
from .instructions import Instruction, Literal, Map

Emit = Callable[..., Instruction]  # (op, *operands) -> the instruction that applies it

TESTS = frozenset((ops.less, ops.less_equal, ops.equal, ops.not_equal, ops.both, ops.either))


@functools.cache
def library(name: str) -> ops.Op:
    """The C library's function of this name."""
    return ops.Op(name)


def _operator(op: ops.Op, swap: bool = False) -> Callable[[Symbol, Any], Any]:
    return lambda self, other: call(self.emit, op, *((other, self) if swap else (self, other)))


class Symbol:
    """An instruction, for a formula to compute with."""

    __slots__ = ("emit", "instruction")

    def __init__(self, emit: Emit, instruction: Instruction) -> None:
        self.emit, self.instruction = emit, instruction

    __add__, __radd__ = _operator(ops.add), _operator(ops.add, swap=True)
    __sub__, __rsub__ = _operator(ops.sub), _operator(ops.sub, swap=True)
    __mul__, __rmul__ = _operator(ops.mul), _operator(ops.mul, swap=True)
    __truediv__, __rtruediv__ = _operator(ops.div), _operator(ops.div, swap=True)
    __lt__, __gt__ = _operator(ops.less), _operator(ops.less, swap=True)
    __le__, __ge__ = _operator(ops.less_equal), _operator(ops.less_equal, swap=True)
    __eq__ = _operator(ops.equal)

    def __ne__(self, other: Any) -> Any:
        x = self.instruction
        if type(x) is Map and x.op in TESTS and type(other) is not Symbol and other == 0:
            return self
        return call(self.emit, ops.not_equal, self, other)

    def __neg__(self) -> Any:
        return call(self.emit, ops.neg, self)

    def __and__(self, other: Any) -> Any:
        return call(self.emit, ops.both, self, other) if type(other) is Symbol else other and self

    def __or__(self, other: Any) -> Any:
        return call(self.emit, ops.either, self, other) if type(other) is Symbol else other or self

    __rand__, __ror__ = __and__, __or__


def symbol(emit: Emit, x: Instruction) -> Any:
    """What stands for an instruction in a formula. A literal is its number, so formulas can fold it."""
    return x.number if type(x) is Literal else Symbol(emit, x)


def instruction(x: Any) -> Instruction:
    """The inverse of `symbol`."""
    return x.instruction if type(x) is Symbol else Literal(x)


def call(emit: Emit, op: ops.Op, *xs: Any) -> Any:
    """Apply an operation to symbols and numbers."""
    return symbol(emit, emit(op, *map(instruction, xs)))


def where(emit: Emit, condition: Any, a: Any, b: Any) -> Any:
    """A formula's `m.where`."""
    return call(emit, ops.select, condition, a, b) if type(condition) is Symbol else a if condition else b

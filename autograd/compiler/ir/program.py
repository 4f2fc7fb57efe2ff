"""Stage 2: a graph of Values becomes a `Program`, a list of the instructions that a processor has.

The table's formulas run on symbols to give those instructions. An operand of 0 or more is the result
of that instruction, which differs from row to row. An operand `~k` is *uniform* k, the same for all
rows: a weight, another captured Value, or a constant.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.floats import Functions
from ...engine.graph import is_older, operands_of
from ...engine.value import Scalar, Value
from ..trace.capture import Capture

Instruction = tuple[Any, ...]  # a name (or a CustomOp), then the operands

SHORT = 8  # fewer like operations than this are written out, rather than looped over
TESTS = frozenset(("lt", "le", "eq", "ne", "and", "or"))


class Program(NamedTuple):
    """What to compute for one row. It holds no Value, so equal programs can share machine code."""

    code: tuple[Instruction, ...]  # the inputs come first
    inputs: int
    uniforms: int
    constants: tuple[tuple[int, str], ...]  # the uniforms that never change, as float.hex() gives them
    outputs: tuple[int, ...]
    # For training: the gradient of each weight and "dense" instruction, and where their code starts.
    gradients: tuple[tuple[int, int], ...] = ()
    backward: int | None = None

    def __str__(self) -> str:
        constants = {operand: str(float.fromhex(text)) for operand, text in self.constants}

        def name(operand: int) -> str:
            return f"v{operand}" if operand >= 0 else constants.get(operand, f"u{~operand}")

        lines = [
            " ".join([f"v{index} =", op if type(op) is str else op.name, *map(name, operands)])
            for index, (op, *operands) in enumerate(self.code)
        ]
        return "\n".join([*lines, f"return {' '.join(map(name, self.outputs))}"])


def block_of(dense: Instruction) -> tuple[int, ...]:
    """The inputs of a "dense" instruction, which follow its weights. Those with the same form one block."""
    return dense[len(dense) // 2 + 1 :]


def weights_of(node: Value) -> list[Any] | None:
    """For a `dot` of uniforms with computed values, the uniforms."""
    if node._op is not ops.dot:
        return None
    sides = [side for side in (node._a, node._b) if not any(type(x) is not float and x._op for x in side)]
    return sides[0] if len(sides) == 1 else None


def inputs_of(node: Value, weights: list[Any]) -> list[Any]:
    """The other side of such a `dot`."""
    inputs: list[Any] = node._b if weights is node._a else node._a
    return inputs


def _emitter(name: str, swap: bool = False) -> Callable[[Symbol, Any], Any]:
    return lambda self, other: self.lowering.emit(name, *((other, self) if swap else (self, other)))


class Symbol:
    """An operand, for formulas to compute with."""

    __slots__ = ("lowering", "operand")

    def __init__(self, lowering: Lowering, operand: int) -> None:
        self.lowering, self.operand = lowering, operand

    __add__, __radd__ = _emitter("add"), _emitter("add", swap=True)
    __sub__, __rsub__ = _emitter("sub"), _emitter("sub", swap=True)
    __mul__, __rmul__ = _emitter("mul"), _emitter("mul", swap=True)
    __truediv__, __rtruediv__ = _emitter("div"), _emitter("div", swap=True)
    __lt__, __gt__ = _emitter("lt"), _emitter("lt", swap=True)
    __le__, __ge__ = _emitter("le"), _emitter("le", swap=True)
    __eq__ = _emitter("eq")

    def __ne__(self, other: Any) -> Any:
        is_test = self.operand >= 0 and self.lowering.code[self.operand][0] in TESTS
        return (
            self
            if is_test and type(other) is not Symbol and other == 0
            else self.lowering.emit("ne", self, other)
        )

    def __neg__(self) -> Any:
        return self.lowering.emit("neg", self)

    def __and__(self, other: Any) -> Any:
        return self.lowering.emit("and", self, other) if type(other) is Symbol else other and self

    def __or__(self, other: Any) -> Any:
        return self.lowering.emit("or", self, other) if type(other) is Symbol else other or self

    __rand__, __ror__ = __and__, __or__


class _Uniforms(dict[Any, int]):
    """The operand for each captured Value and each constant, made when it is first asked for."""

    def __missing__(self, x: Any) -> int:
        return self.setdefault(x if isinstance(x, Value) else float(x).hex(), ~len(self))


class Lowering:
    """Builds a Program from the nodes of a capture."""

    def __init__(self, captured: Capture) -> None:
        self.captured = captured
        self.code: list[Instruction] = [("input",)] * len(captured.inputs)
        self.known: dict[Instruction, int] = {}
        self.uniforms = _Uniforms(zip(captured.shared, itertools.count(-1, -1)))
        self.layer: tuple[list[Scalar], list[int]] = [], []  # the last dot's inputs, and their operands
        self.results: dict[Any, Any] = {node: Symbol(self, k) for k, node in enumerate(captured.inputs)}

    def lower(self, graph: list[Value], exact: Container[Value] | None = ()) -> None:
        """Add instructions for the nodes. Those in `exact` (None: all) call the same C library as eager."""
        quick = Functions(lambda name: partial(self.emit, name), self._where)
        library = Functions(lambda name: partial(self.emit, f"{name}.exact"), self._where)
        results, start = self.results, self.captured.trace.start
        for node in graph:
            if node in results:
                continue
            op = node._op
            if is_older(node, start):
                results[node] = Symbol(self, self.uniforms[node])
            elif weights := weights_of(node):
                results[node] = self._dense(node, weights)
            else:
                xs = list(map(self.symbol, operands_of(node)))
                if type(op) is CustomOp:
                    results[node] = self.emit(op, *xs)
                elif Symbol not in map(type, xs):
                    results[node] = node._number
                elif op in (ops.dot, ops.total, ops.argmax):
                    results[node] = self._reduction(op, xs)
                else:
                    result = (library if exact is None or node in exact else quick).evaluate(op, xs)
                    results[node] = result if type(result) is Symbol else float(result)

    def program(
        self,
        outputs: Iterable[Scalar],
        gradients: Iterable[tuple[Value, Scalar]] = (),
    ) -> Program:
        """The program so far."""
        results = tuple(self._per_row(self.symbol(x)) for x in outputs)
        known = {self._operand(self.symbol(x)): self._per_row(self.symbol(g)) for x, g in gradients}
        pairs = tuple(self._whole_blocks(known).items()) if known else ()
        constants = tuple((operand, text) for text, operand in self.uniforms.items() if type(text) is str)
        inputs = len(self.captured.inputs)
        return Program(tuple(self.code), inputs, len(self.uniforms), constants, results, pairs)

    def numbers(self) -> list[float]:
        """What each uniform holds now."""
        return [float.fromhex(x) if type(x) is str else x._number for x in self.uniforms]

    def symbol(self, x: Scalar) -> Any:
        """What stands for a Value in formulas: a Symbol, or a float if it is constant."""
        if isinstance(x, Value) and x._op:
            return self.results[x]
        return x if type(x) is float else Symbol(self, self.uniforms[x])

    def emit(self, op: Any, *xs: Any) -> Symbol:
        """Add an instruction, unless the same one is there already."""
        if op in ("add", "mul", "fabs") and (folded := self._without_negation(op, *xs)):
            return folded
        instruction = (op, *[x.operand if type(x) is Symbol else self.uniforms[x] for x in xs])
        index = self.known.setdefault(instruction, len(self.code))
        if index == len(self.code):
            self.code.append(instruction)
        return Symbol(self, index)

    def _whole_blocks(self, gradients: dict[int, int]) -> dict[int, int]:
        """A block's gradient is one product over all its members, so give 0 to those that have none."""
        blocks = {index: block_of(line) for index, line in enumerate(self.code) if line[0] == "dense"}
        trained = {blocks[target] for target in gradients if target >= 0}
        missing = [index for index, block in blocks.items() if index not in gradients and block in trained]
        return gradients | {index: self._per_row(0.0) for index in missing}

    def _without_negation(self, op: str, *xs: Any) -> Symbol | None:
        """Move a negation outwards until something absorbs it. Gradients are full of them; no bit changes."""
        for k, x in reversed(list(enumerate(xs))):
            if type(x) is Symbol and x.operand >= 0 and self.code[x.operand][0] == "neg":
                operands = *xs[:k], *xs[k + 1 :], Symbol(self, self.code[x.operand][1])
                result = self.emit("sub" if op == "add" else op, *operands)
                return self.emit("neg", result) if op == "mul" else result
        return None

    def _operand(self, x: Any) -> int:
        return x.operand if type(x) is Symbol else self.uniforms[x]

    def _per_row(self, x: Any) -> int:
        operand = self._operand(x)
        return operand if operand >= 0 else self.emit("copy", x).operand

    def _where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.emit("where", condition, a, b) if type(condition) is Symbol else a if condition else b

    def _dense(self, node: Value, weights: list[Any]) -> Symbol:
        inputs = inputs_of(node, weights)
        if inputs is not self.layer[0]:
            self.layer = inputs, [self._per_row(self.symbol(x)) for x in inputs]
        self.code.append(("dense", *map(self.uniforms.__getitem__, weights), *self.layer[1]))
        return Symbol(self, len(self.code) - 1)

    def _reduction(self, op: ops.Op, xs: list[Any]) -> Any:
        if op is ops.dot:
            xs = [x * y for x, y in zip(xs[: len(xs) // 2], xs[len(xs) // 2 :], strict=True)]
        if op is not ops.argmax and len(xs) < SHORT:
            return reduce(lambda a, b: a + b, xs, 0.0)
        return self.emit(
            "argmax" if op is ops.argmax else "total", *[Symbol(self, self._per_row(x)) for x in xs]
        )

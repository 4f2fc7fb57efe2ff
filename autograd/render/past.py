"""Works out what each leaf held in the forward pass, since `step` may have written to it.

Remembering that would slow every step. But a product's slopes are its operands, and most other operations
can be solved for an operand from their result and slope.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.floats import partial_of, value_of
from ..engine.graph import number, op_of, operands_of, slopes_of
from ..engine.value import Value
from .tape import GraphTape

PERIODIC = {"sin", "cos", "tan", "mod"}  # many operands give one result and one slope

ResultAndSlope = tuple[float, float]  # a node's result, and its slope for one operand


def _outcome(op: ops.Op, operands: Sequence[float], position: int) -> ResultAndSlope:
    if op is ops.total:
        return sum(operands, 0.0), 1.0
    if isinstance(op, CustomOp):
        with suppress(Exception):  # a user's function may refuse numbers that it never saw
            return float(op.forward(*operands)), float(op.slopes(operands)[position])
        return math.nan, math.nan
    result = value_of(op, operands)
    return result, partial_of(op, position, result, operands) if position < len(op.partials) else 0.0


def _alike(found: ResultAndSlope, recorded: ResultAndSlope) -> bool:
    pairs = zip(found, recorded, strict=True)
    return all(math.isclose(a, b, rel_tol=1e-12) or (a != a and b != b) for a, b in pairs)


def _solve(f: Callable[[float], ResultAndSlope], recorded: ResultAndSlope, present: float) -> float | None:
    """The operand that gives the recorded outcome, by Newton's method, if that pins it down."""
    result, slope = recorded
    for x in present, 0.0, 1.0, -1.0:
        for _ in range(60):
            y, dy = f(x)
            if y == result or not dy:
                break
            x -= (y - result) / dy
        if _alike(f(x), recorded) and math.ulp(result) < 1e-6 * abs(slope) * max(abs(x), abs(present)):
            rounded = (round(x, digits) for digits in range(16))  # so that 0 is not 1e-17
            return next((plain for plain in rounded if f(plain)[0] == result), x)
    return None


def _can_repeat(op: ops.Op | None) -> bool:
    return isinstance(op, CustomOp) or op is ops.total or bool(op and op.partials)


def _recall(users: list[Value], known: dict[Value, float], unsure: set[Value]) -> dict[Value, float | None]:
    """What the `unsure` leaves held, for those that their `users` show to differ now. None if it is lost.

    `known` holds the forward pass's numbers of other nodes that have changed.
    """
    past: dict[Value, float | None] = {}
    known = dict(known)
    cleared: set[Value] = set()  # these are as they were, so they are not to blame
    for node in sorted(users, key=lambda node: len(unsure.intersection(node.inputs))):
        if (op := op_of(node)) is None or not _can_repeat(op):
            continue
        operands, slopes = operands_of(node), slopes_of(node)
        suspects = [k for k, x in enumerate(operands) if isinstance(x, Value) and x in unsure]
        leaves = {x for x in node.inputs if x in unsure}
        xs = [known.get(x, number(x)) if isinstance(x, Value) else x for x in operands]
        at = next((k for k in suspects if operands[k] not in cleared), suspects[0])
        recorded = known.get(node, number(node)), slopes[at]
        if _alike(_outcome(op, xs, at), recorded):
            cleared |= leaves if recorded[1] else set()
            continue
        blamed = leaves - cleared
        found = None
        if len(blamed) == 1 and op.name not in PERIODIC and sum(operands[k] in blamed for k in suspects) == 1:
            found = _solve(_varying(op, xs, at), recorded, xs[at])
        past |= dict.fromkeys(blamed or leaves, found)  # with none to blame, one held two numbers
        if found is not None:
            cleared |= blamed
            known.update(dict.fromkeys(blamed, found))
    return past


def _varying(op: ops.Op, operands: list[float], position: int) -> Callable[[float], ResultAndSlope]:
    return lambda x: _outcome(op, [*operands[:position], x, *operands[position + 1 :]], position)


def forward_pass(
    tape: GraphTape, graph: list[Value], slopes: np.ndarray, kept: dict[int, float]
) -> GraphTape:
    """The tape with the numbers that the forward pass saw, whatever has been written to its leaves since.

    `slopes` has one for every operand, and `kept` the numbers that operations on arrays remember.
    """
    value, lost = tape.value.copy(), tape.lost.copy()
    # In a product, the slope for each operand is the number in the other.
    products = tape.made_by("mul", "dot")[tape.target]
    seen = slopes[tape.partner]
    skipped = (seen == 0) & (tape.made_by("mul") & (tape.value != 0))[
        tape.target
    ]  # a constant's may be left 0
    products &= ~skipped
    value[tape.source[products]] = seen[products]
    lost[tape.source[products & (value[tape.source] != seen) & (seen == seen)]] = True  # it held two numbers
    value[list(kept)] = list(kept.values())

    unsure = (tape.arity == 0) & ~tape.data
    unsure[tape.source[products]] = unsure[list(kept)] = False
    changed = np.flatnonzero(value != tape.value).tolist()
    past = _recall(
        [graph[node] for node in np.unique(tape.target[unsure[tape.source]]).tolist()],
        {graph[node]: float(value[node]) for node in changed},
        {graph[node] for node in np.flatnonzero(unsure).tolist()},
    )
    for node in np.flatnonzero(unsure).tolist() if past else []:
        old = past.get(graph[node], value[node])
        value[node], lost[node] = (value[node], True) if old is None else (old, False)
    return replace(tape, value=value, lost=lost)

"""How much of a computed result is rounding error, measured without using any derivative.

The result's own size is no guide: `(x + 1e9) - 1e9` is small, and has lost half its digits. So we run
the graph again, with each operation's result nudged by its own rounding error, and see what moves.
"""

import math
import random
from itertools import pairwise
from operator import mul

import numpy as np

from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.floats import real, value_of
from ..engine.graph import number, operands_of
from ..engine.value import Scalar, Value

TRIALS = 8
_SPOTS = np.sqrt([1.0, 3, 7, 13, 19, 29, 41, 53, 71, 83, 101]) / 10  # uneven, so that no period fits them


def noise(result: Scalar, graph: list[Value]) -> float:
    """A bound on the rounding error that the inner nodes in `graph` (operands first) put into `result`."""
    rng, errors = random.Random(0), [_own_error(node) for node in graph]
    moves = [math.ulp(number(result))]
    for _ in range(TRIALS):
        nudges = [error * rng.choice((-2, -1, 1, 2)) for error in errors]
        # Rounding moves the result both ways. A jump that happens to be at hand moves it one way only.
        moves.append(min(_move(result, graph, [sign * nudge for nudge in nudges]) for sign in (-1, 1)))
    return max(moves)


def _move(result: Scalar, graph: list[Value], nudges: list[float]) -> float:
    nudged: dict[Scalar, float] = {}
    for node, nudge in zip(graph, nudges, strict=True):
        y = _again(node._op, [nudged.get(x, number(x)) for x in operands_of(node)]) + nudge
        nudged[node] = y if math.isfinite(y) else number(node)
    return abs(nudged.get(result, number(result)) - number(result))


def _again(op: ops.Op, xs: list[float]) -> float:
    if op is ops.dot:
        return sum(map(mul, xs, xs[len(xs) // 2 :]), 0.0)
    if op is ops.total:
        return sum(xs, 0.0)
    try:
        return real(op.forward(*xs)) if isinstance(op, CustomOp) else value_of(op, xs)
    except (ArithmeticError, TypeError, ValueError):  # nudged out of a custom operation's domain
        return math.nan


def _own_error(node: Value) -> float:
    op, xs = node._op, [number(x) for x in operands_of(node)]
    if op is ops.dot or op is ops.total:  # their partial sums round too
        terms = map(mul, xs, xs[len(xs) // 2 :]) if op is ops.dot else xs
        return math.ulp(sum(map(abs, terms)))
    if op is ops.gelu and -40 < xs[0] < 0:  # it rounds x / sqrt(2), and its tail magnifies that
        return math.ulp(number(node)) * (1 + xs[0] ** 2)
    if isinstance(op, CustomOp):
        moving = [k for k, x in enumerate(operands_of(node)) if isinstance(x, Value)]
        roughness = (min(_roughness(op, xs, k, side) for side in (-1, 1)) for k in moving)
        return max(math.ulp(number(node)), *roughness)
    return math.ulp(number(node))


def _roughness(op: CustomOp, xs: list[float], index: int, side: int) -> float:
    """The scatter of a custom operation about a smooth curve. Inside, it may cancel or use float32.

    The scatter that comes from curvature falls away as the window narrows. What stays is rounding.
    """
    windows = []
    for digits in range(1, 13):
        width = side * (abs(xs[index]) or 1.0) / 10**digits
        ys = [_again(op, [*xs[:index], xs[index] + width * t, *xs[index + 1 :]]) for t in _SPOTS.tolist()]
        if math.isfinite(spread := max(ys) - min(ys)) and not any(map(math.isnan, ys)):
            rises = (np.array(ys) - ys[0]) / (spread or 1.0)
            scatter = np.abs(rises - np.polyval(np.polyfit(_SPOTS, rises, 4), _SPOTS)).max()
            windows.append((float(scatter) * spread, spread))
    for (wide, spread), (narrow, _) in pairwise(windows):
        if wide / 5 < narrow < 5 * wide < spread / 4:
            return 2 * max(wide, narrow)
    return 0.0

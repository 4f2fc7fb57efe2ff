"""How much of a computed result is rounding error, measured without using any derivative.

The result's own size is no guide: `(x + 1e9) - 1e9` is small, and has lost half its digits. So we run
the graph again, with each operation's result nudged by its own rounding error, and see what moves. A
function with no graph shows its rounding as scatter about a smooth curve.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import mul
from typing import Any

import numpy as np

from ..arrays.array_nodes import ITEM
from ..arrays.array_op import ArrayOp
from ..engine import ops
from ..engine.custom import CustomOp
from .tape import ReplayTape, evaluate, evaluate_hub

TRIALS = 8
ROUNDING = 16 * math.ulp(1.0)  # the relative error of a few operations in a row
_SPOTS = np.sqrt([1.0, 3, 7, 13, 19, 29, 41, 53, 71, 83, 101]) / 10  # uneven, so that no period fits them
_WINDOWS = np.outer(0.1 ** np.arange(1, 13), _SPOTS)
_QUARTICS = np.linalg.qr(np.vander(_SPOTS, 5))[0]
_OFF_THE_CURVE = np.eye(len(_SPOTS)) - _QUARTICS @ _QUARTICS.T  # what a fitted quartic leaves over


def noise(tape: ReplayTape) -> np.ndarray:
    """A bound on the rounding error that a tape's steps put into each of its results."""
    rng, errors = random.Random(0), list(_own_errors(tape))
    results = np.array([tape.numbers[k] for k in tape.results])

    def move(nudges: list[float]) -> np.ndarray:
        numbers = tape.run(nudges=nudges)
        return np.abs([numbers[k] for k in tape.results] - results)  # type: ignore[no-any-return]

    bound = ulp(results)
    for _ in range(TRIALS):
        nudges = [error * rng.choice((-2, -1, 1, 2)) for error in errors]
        # Rounding moves the result both ways. A jump that happens to be at hand moves it one way only.
        bound = np.maximum(bound, np.minimum(move(nudges), move([-nudge for nudge in nudges])))
    return bound


def ulp(x: np.ndarray) -> np.ndarray:
    """`math.ulp` of each item."""
    return np.spacing(np.minimum(abs(x), 1.7e308))  # type: ignore[no-any-return]


def _own_errors(tape: ReplayTape) -> Iterator[float]:
    """The rounding error that each step adds."""
    hubs: dict[int, np.ndarray] = {}
    for op, operands, result, item in tape.steps:
        xs, y = list(map(tape.numbers.__getitem__, operands)), tape.numbers[result]
        error, scatter = math.ulp(y), 0.0
        if op is ops.dot or op is ops.total:  # their partial sums round too
            error = math.ulp(sum(map(abs, map(mul, xs, xs[len(xs) // 2 :]) if op is ops.dot else xs)))
        elif op is ops.gelu and -40 < xs[0] < 0:  # it rounds x / sqrt(2), and its tail magnifies that
            error *= 1 + xs[0] ** 2
        elif op is ITEM:
            scatter = float(hubs[operands[0]][item])
        elif isinstance(op, (ArrayOp, CustomOp)):
            moving = [k for k, place in enumerate(operands) if place < tape.inputs + len(tape.steps)]
            if isinstance(op, ArrayOp):
                hubs[result] = roughness(partial(evaluate_hub, op), xs, moving)
            else:
                scatter = roughness(partial(_on_floats, op), xs, moving).item()
        yield scatter if scatter > 2 * error else error  # a smaller scatter is just y's own rounding


def _on_floats(op: CustomOp, xs: np.ndarray) -> list[float]:
    return [evaluate(op, xs.tolist())]


def roughness(f: Callable[[Any], Any], xs: Sequence[float], moving: Sequence[int]) -> np.ndarray:
    """The scatter of f's results about smooth curves, as some of xs move. f may cancel or use float32."""
    rng, point, found = random.Random(0), np.array(xs), []
    # In proportion to x, but short for a large x, or a wave of length 1 would pass for scatter.
    lengths = [min(abs(x), max(1.0, abs(x) / 1e4)) or 1.0 for x in xs]
    for group in [[k] for k in moving] if 0 < len(moving) <= 3 else [list(moving)]:
        direction = np.zeros(len(xs))
        direction[group] = [lengths[k] * (rng.uniform(0.5, 1) if len(group) > 1 else 1.0) for k in group]
        found.append(np.minimum(_plateau(f, point, direction), _plateau(f, point, -direction)))
    return np.max(found, axis=0)  # type: ignore[no-any-return]


def _plateau(f: Callable[[np.ndarray], Any], point: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The scatter that comes from curvature falls away as the window narrows. What stays is rounding."""
    ys = np.array([f(point + t * direction) for t in _WINDOWS.flat]).reshape(*_WINDOWS.shape, -1)
    spread = np.ptp(ys, axis=1)
    rises = (ys - ys[:, :1]) / (spread + (spread == 0))[:, None]
    scatter = abs(_OFF_THE_CURVE @ rises).max(axis=1) * spread
    wide, narrow = scatter[:-1], scatter[1:]
    level = (wide / 5 < narrow) & (narrow < 5 * wide) & (5 * wide < spread[:-1] / 4)
    first = level & (level.cumsum(axis=0) == 1)
    return 2 * np.where(first, np.maximum(wide, narrow), 0.0).sum(axis=0)  # type: ignore[no-any-return]

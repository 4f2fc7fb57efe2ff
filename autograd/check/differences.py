"""The slopes of a function, found from its values alone.

Too long a step measures the curve and too short a step measures rounding. Most functions are settled by
one step to each side. For the rest, steps form a ladder: we go down until neighbouring rungs agree, then
back up for as long as that makes the estimate sharper.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .rounding import ulp

# Steps, relative to the size of x.
GLANCE = 1e-6  # the only one that an ordinary function needs
FIRST = 2e-5  # the ladder's rung 0
RATIO = 4.123  # between rungs; not a round number, so that neither rounding nor a period repeats on them
USUAL = range(-14, 3)  # the rungs that nearly every climb stays within

LARGE = 1e4  # beyond this, f is also measured from the shortest steps upwards

# Errors, relative to the slope.
SHARP = 4e-6  # an estimate this good is final
AGREED = 1e-9  # rungs that agree this well need no shorter step


class Estimate(NamedTuple):
    """A slope, with what is known of its error."""

    slope: float
    disagreement: float = 0.0  # between neighbouring steps
    rounding: float = 0.0
    drift: float = 0.0  # how much further it would move, if rounding allowed shorter steps

    @property
    def error(self) -> float:
        """How far the true slope may be from this one."""
        return 2 * self.disagreement + self.rounding

    @property
    def sharp(self) -> bool:
        """Whether the error is small enough to stop looking."""
        return (self.error + abs(self.drift) <= SHARP * abs(self.slope)) & (abs(self.slope) < math.inf)

    @property
    def settled(self) -> bool:
        """Whether a shorter step would only add rounding."""
        return self.disagreement <= AGREED * abs(self.slope) + self.rounding < math.inf

    def agrees_with(self, other: "Estimate") -> bool:
        """Whether both could be right."""
        return abs(self.slope - other.slope) <= self.error + other.error


class Chord(NamedTuple):
    """The line from f(x) to f(x + step)."""

    step: float
    slope: float
    rounding: float

    def tangent(self, other: "Chord") -> float:
        """The slope at x of the parabola through both chords."""
        return self.slope + (self.slope - other.slope) * (self.step / (other.step - self.step))


def _scales(x: Any) -> tuple[Any, Any]:
    """A small x may be the scale on which f varies, as for log, or merely near 0, as for exp."""
    return np.maximum(abs(x), 1e-290) + (x == 0), np.maximum(abs(x), 1.0)


def _step(size: Any, side: int, rung: int) -> Any:
    return side * FIRST * size * RATIO**-rung


def first_step(xs: np.ndarray) -> np.ndarray:
    """The step of `glance` for each x."""
    size, reach = _scales(xs)
    return np.minimum(GLANCE * reach, size / 1000)  # type: ignore[no-any-return]


def glance(
    f: Callable[[np.ndarray, np.ndarray], np.ndarray], xs: np.ndarray, ys: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The slopes of all results by all inputs, from one chord on each side.

    `f(columns, points)` gives each result with one input at a time moved to each of its points. Returns
    whether each slope is final, as it is if the chords are all but in line, and then its `Estimate`.
    """

    def chords(columns: np.ndarray, *steps: np.ndarray) -> list[Any]:
        points = xs[columns] + steps
        values, taken = f(columns, points).swapaxes(0, 1), points - xs[columns]
        roundings = 2 * np.maximum(noise[:, None], ulp(values)) / abs(taken[:, None])
        return list(map(Chord, taken, (values - ys[:, None]) / taken[:, None], roundings))

    step, (_, reach) = first_step(xs), _scales(xs)
    # Unequal steps, or the chords of an odd function would agree however much it bends.
    left, right = chords(np.arange(len(xs)), -step, step * math.sqrt(2))
    found: Any = Estimate(left.tangent(right), abs(right.slope - left.slope) / 2, left.rounding)
    # The short cut for a network's many dead weights: f does not move, near or far.
    flat = (left.slope == 0) & (right.slope == 0) & (step == GLANCE * reach)
    if len(columns := np.flatnonzero(flat.any(axis=0))):
        flat[:, columns] &= chords(columns, reach[columns] / RATIO)[0].slope == 0
    return (found.sharp | flat) & (abs(xs) <= LARGE), found.slope, found.disagreement, found.rounding


def usual_points(xs: np.ndarray) -> np.ndarray:
    """For each x, a column of the points at which `slopes` is likely to want f."""
    size, reach = _scales(xs)
    steps = np.array([_step(size, side, rung) for rung in USUAL for side in (-1, 1)])
    within = abs(steps) <= reach
    return xs + np.where(within, steps, 0.0)[within.any(axis=1)]  # type: ignore[no-any-return]


def slopes(f: Callable[[float], float], x: float, y: float, noise: float) -> tuple[Estimate, Estimate]:
    """The slopes of f to the left and right of x: one estimate twice, unless f has a kink or ends there.

    `y` is f(x), and `noise` bounds its rounding error. A side where f is not finite has slope NaN.
    """
    curve = _Curve(f, x, y, noise)
    left, right = _from_afar(curve)
    if abs(x) > LARGE and left is right:  # steps in proportion to x would jump over a wave of length 1
        near = curve.central(curve.climb(curve.central, curve.rung_of(math.ulp(x)) - 3))
        if math.isfinite(near.error) and not near.agrees_with(left):
            return near, near
    return left, right


def _from_afar(curve: "_Curve") -> tuple[Estimate, Estimate]:
    central = curve.best(curve.central)
    if central.sharp:
        return central, central
    left, right = (curve.best(partial(curve.one_sided, side)) for side in (-1, 1))
    smooth = left.agrees_with(right) and not (left.drift or right.drift or math.isnan(central.slope))
    return (central, central) if smooth else (left, right)


class _Curve:
    """Differences of f around x. The ladder's rungs are numbered downwards, towards shorter steps."""

    def __init__(self, f: Callable[[float], float], x: float, y: float, noise: float) -> None:
        self.f, self.x, self.y, self.noise = f, x, y, noise
        self.rungs: dict[tuple[int, int], Chord] = {}
        self.size, self.reach = map(float, _scales(x))

    def chord(self, step: float) -> Chord:
        step = (self.x + step) - self.x  # one that x can take exactly
        y = self.f(self.x + step)
        return Chord(step, (y - self.y) / step, 2 * max(self.noise, math.ulp(y)) / abs(step))

    def rung_of(self, step: float) -> int:
        return math.ceil((math.log(FIRST * self.size) - math.log(step)) / math.log(RATIO))

    def chords(self, side: int, rung: int) -> tuple[Chord, Chord]:
        """The chords on a rung and the next one down."""
        for k in rung, rung + 1:
            if (side, k) not in self.rungs:
                self.rungs[side, k] = self.chord(_step(self.size, side, k))
        return self.rungs[side, rung], self.rungs[side, rung + 1]

    def one_sided(self, side: int, rung: int) -> Estimate:
        (far, middle), (_, near) = self.chords(side, rung), self.chords(side, rung + 1)
        slope = near.tangent(middle)
        return Estimate(slope, abs(slope - middle.tangent(far)), near.rounding)

    def central(self, rung: int) -> Estimate:
        (far_left, left), (far_right, right) = self.chords(-1, rung), self.chords(1, rung)
        far, near = far_left.tangent(far_right), left.tangent(right)
        kink = abs(left.tangent(far_left) - right.tangent(far_right))  # which central differences hide
        slope = near + (near - far) / (RATIO**2 - 1)  # Richardson's extrapolation
        return Estimate(slope, abs(near - far) / RATIO + kink, max(left.rounding, right.rounding))

    def best(self, estimate: Callable[[int], Estimate]) -> Estimate:
        """The sharpest estimate that shorter steps do not contradict."""
        estimate = cache(estimate)
        lowest, bottom = 0, self.rung_of(max(math.ulp(self.x), 1e-300 * self.size)) - 3
        while not estimate(lowest).settled and lowest < bottom:
            lowest = min(lowest + 1 + lowest // 20, bottom)  # below x = 0 there are hundreds of rungs
        if not math.isfinite(estimate(lowest).error):
            return Estimate(math.nan)
        found = estimate(rung := self.climb(estimate, lowest))
        if found.sharp or lowest < 3:
            return found
        drift = _drift([estimate(k).slope for k in range(rung - 3, rung + 1)])
        # Rungs that steepen without end disagree, but leave no doubt that the slope is at least this steep.
        return Estimate(found.slope, 0.0 if math.isinf(drift) else found.disagreement, found.rounding, drift)

    def climb(self, estimate: Callable[[int], Estimate], chosen: int) -> int:
        """The rung to use: go up from the chosen one for as long as that sheds rounding error."""
        found = last = estimate(chosen)
        for rung in range(chosen - 1, self.rung_of(self.reach) - 1, -1):
            if found.sharp:
                break
            longer = estimate(rung)
            if not (longer.error < last.error and longer.agrees_with(last) and longer.agrees_with(found)):
                break
            last = longer
            # A long step that sees no slope proves little: f may vary quickly, by less than its rounding.
            if rung >= self.rung_of(FIRST * self.reach) or longer.error < abs(longer.slope) / 10:
                chosen, found = rung, longer
        return chosen


def _drift(slopes: list[float]) -> float:
    """How far the slopes of four rungs have yet to go, if they are still moving as a geometric series.

    They do beside x**p at 0: slowly towards a limit for p just above 1, and without end for a root or a jump.
    """
    a, b, c = (near - far for far, near in pairwise(slopes))
    if not (a and b and c / b > 1 / RATIO and math.isclose(b / a, c / b, rel_tol=0.3)):
        return 0.0
    return c * (c / (b - c)) if c / b < 1 else c * math.inf

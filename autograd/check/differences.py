"""The slope of a function of one float, found from its values alone.

Too long a step measures the curve and too short a step measures rounding. Most functions are settled by
one step to each side. For the rest, steps form a ladder: we go down until neighbouring rungs agree, then
back up for as long as that makes the estimate sharper.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

# Steps, relative to the size of x.
GLANCE = 1e-6  # the only one that an ordinary function needs
FIRST = 2e-5  # the ladder's rung 0
RATIO = 4.123  # between rungs; not a round number, so that neither rounding nor a period repeats on them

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
        return self.error + abs(self.drift) <= SHARP * abs(self.slope) < math.inf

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
    if quick := curve.glance():
        return quick, quick
    central = curve.best(curve.central)
    if central.sharp:
        return central, central
    left, right = (curve.best(partial(curve.one_sided, side)) for side in (-1, 1))
    smooth = left.agrees_with(right) and not (left.drift or right.drift or math.isnan(central.slope))
    return (central, central) if smooth else (left, right)


class _Curve:
    """Differences of f around x. The ladder's rungs are numbered downwards, towards shorter steps."""

    def __init__(self, f: Callable[[float], float], x: float, y: float, noise: float) -> None:
        self.f, self.x, self.y, self.noise = cache(f), x, y, noise
        # A small x may be the scale on which f varies, as for log, or merely near 0, as for exp.
        self.size = max(abs(x), 1e-290) if x else 1.0
        self.reach = max(abs(x), 1.0)

    def chord(self, step: float) -> Chord:
        step = (self.x + step) - self.x  # one that x can take exactly
        y = self.f(self.x + step)
        return Chord(step, (y - self.y) / step, 2 * max(self.noise, math.ulp(y)) / abs(step))

    def glance(self) -> Estimate | None:
        """The slope from one chord on each side, if they are all but in line."""
        step = min(GLANCE * self.reach, self.size / 1000)
        # Unequal steps, or the chords of an odd function would agree however much it bends.
        left, right = self.chord(-step), self.chord(step * math.sqrt(2))
        found = Estimate(left.tangent(right), abs(right.slope - left.slope) / 2, left.rounding)
        # The short cut for a network's many dead weights: f does not move, near or far.
        flat = left.slope == right.slope == 0 and step == GLANCE * self.reach
        return found if found.sharp or (flat and self.chord(self.reach / RATIO).slope == 0) else None

    def rung_of(self, step: float) -> int:
        return math.ceil((math.log(FIRST * self.size) - math.log(step)) / math.log(RATIO))

    def chords(self, side: int, rung: int) -> list[Chord]:
        """The chords on a rung and the next one down."""
        return [self.chord(side * FIRST * self.size * RATIO**-k) for k in (rung, rung + 1)]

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

"""The slope of a function of one float, found from its values alone.

Too long a step measures the curve and too short a step measures rounding, so steps form a ladder. We go
down until neighbouring rungs agree, then back up for as long as that makes the estimate sharper.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

RATIO = 4.123  # between rungs; not a round number, so that neither rounding nor a period repeats on them
FIRST = 2e-5  # the first step, relative to x: for most functions the first two rungs are enough
REACH = 1.0  # the longest step, relative to x or 1
AGREED = 1e-9  # rungs that agree this well, relative to the slope, need no shorter step
SHARP = 1e-7  # an estimate this good needs no longer step


class Estimate(NamedTuple):
    """A slope, with the two parts of its error."""

    slope: float
    disagreement: float = 0.0  # between neighbouring rungs
    rounding: float = 0.0

    @property
    def error(self) -> float:
        """How far the true slope may be from this one."""
        return 2 * self.disagreement + self.rounding

    def agrees_with(self, other: "Estimate") -> bool:
        """Whether both could be right."""
        return self.slope == other.slope or abs(self.slope - other.slope) <= self.error + other.error


def slopes(f: Callable[[float], float], x: float, y: float, noise: float) -> tuple[Estimate, Estimate]:
    """The slopes of f to the left and right of x: one estimate twice, unless f has a kink or ends there.

    `y` is f(x), and `noise` bounds its rounding error. A side where f is not finite has slope NaN.
    """
    ladder = _Ladder(f, x, y, noise)
    if flat := ladder.flat():
        return flat, flat
    central = ladder.best(ladder.central)
    if math.isfinite(central.slope) and central.error <= SHARP * abs(central.slope):
        return central, central
    left, right = (ladder.best(partial(ladder.one_sided, side)) for side in (-1, 1))
    return (central, central) if left.agrees_with(right) and math.isfinite(central.slope) else (left, right)


class _Ladder:
    """Differences of f around x. Rung 0 has the first step, and higher numbers have shorter ones."""

    def __init__(self, f: Callable[[float], float], x: float, y: float, noise: float) -> None:
        self.f, self.x, self.y, self.noise = cache(f), x, y, noise
        self.size = max(abs(x), 1e-290) if x else 1.0
        self.top = self.rung_of(REACH * max(abs(x), 1.0))
        self.usual = self.rung_of(FIRST * max(abs(x), 1.0))
        self.bottom = self.rung_of(max(math.ulp(x), 1e-305)) - 3

    def rung_of(self, step: float) -> int:
        return math.ceil((math.log(FIRST * self.size) - math.log(step)) / math.log(RATIO))

    def secant(self, side: int, rung: int) -> tuple[float, float, float]:
        """A rung's step, the slope of the chord over it, and that slope's rounding error."""
        step: float = FIRST * self.size * RATIO**-rung
        step = (abs(self.x) + step) - abs(self.x)  # a step that x can take exactly, to either side
        y = self.f(self.x + side * step)
        return step, side * (y - self.y) / step, 2 * (self.noise + math.ulp(y)) / step

    def flat(self) -> Estimate | None:
        """Slope 0 if f does not move, near or far: a short cut for the many dead weights of a network."""
        if any(self.secant(side, rung)[1] != 0 for rung in (0, self.top + 1) for side in (-1, 1)):
            return None
        return Estimate(0.0, 0.0, 2 * (self.noise + math.ulp(self.y)) / (FIRST * max(abs(self.x), 1.0)))

    def extrapolated(self, side: int, rung: int) -> Estimate:
        """Where one side's chords on this rung and the next point, as the step goes to 0."""
        (long, far, _), (short, near, rounding) = self.secant(side, rung), self.secant(side, rung + 1)
        return Estimate(near + (near - far) * (short / (long - short)), 0.0, rounding)

    def one_sided(self, side: int, rung: int) -> Estimate:
        far, near = self.extrapolated(side, rung), self.extrapolated(side, rung + 1)
        return near._replace(disagreement=abs(near.slope - far.slope))

    def central(self, rung: int) -> Estimate:
        far, near = (self.secant(-1, k)[1] / 2 + self.secant(1, k)[1] / 2 for k in (rung, rung + 1))
        left, right = self.extrapolated(-1, rung), self.extrapolated(1, rung)
        # Central differences agree across a kink too. The two sides do not.
        disagreement = abs(near - far) + abs(right.slope - left.slope)
        return Estimate(
            near + (near - far) / (RATIO**2 - 1), disagreement, max(left.rounding, right.rounding)
        )

    def best(self, estimate: Callable[[int], Estimate]) -> Estimate:
        """The sharpest estimate that shorter steps do not contradict."""
        rung, found = 0, estimate(0)
        while not (
            math.isfinite(found.error) and found.disagreement <= AGREED * abs(found.slope) + found.rounding
        ):
            if rung >= self.bottom:
                far, middle = estimate(rung - 4).slope, estimate(rung - 2).slope
                if (
                    far * middle > 0
                    and middle * found.slope > 0
                    and abs(found.slope) > 1.5 * abs(middle) > 2 * abs(far)
                ):
                    return Estimate(math.copysign(math.inf, found.slope))  # a jump, or a vertical tangent
                return found if math.isfinite(found.error) else Estimate(math.nan)
            rung = min(rung + 1 + rung // 20, self.bottom)  # below x = 0 there are hundreds of rungs
            found = estimate(rung)
        last = found
        while rung > self.top and found.error > SHARP * abs(found.slope):
            rung -= 1
            longer = estimate(rung)
            if not (longer.error < last.error and longer.agrees_with(last) and longer.agrees_with(found)):
                break
            last = longer
            # A long step that sees no slope proves little: f may vary quickly, by less than its rounding.
            if rung >= self.usual or longer.error < abs(longer.slope) / 10:
                found = longer
        return found

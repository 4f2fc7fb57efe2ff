"""The verdict on each gradient, and the table that shows them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .differences import Estimate

ROWS = 20  # the most that a printed report shows
SLACK = 1e-7  # the relative error that any gradient may have, however sharp the measurement
ROUGH = 1e-3  # a pass with a wider relative tolerance than this is marked as saying little


class Entry(NamedTuple):
    """The check of one result by one input. `left` and `right` are numerical slopes, unequal at a kink."""

    result: str  # "" if f has only one
    name: str
    at: float
    backward: float  # the gradient under test
    left: float
    right: float
    difference: float  # how far that lies outside the numerical slopes
    tolerance: float
    ok: bool
    note: str

    @property
    def error(self) -> float:
        """The difference, relative to the gradient where that is above 1."""
        error = self.difference / max(1.0, abs(self.backward))
        return math.inf if math.isnan(error) else error

    def cells(self) -> list[str]:
        """The entry as a row of the report."""
        numerical = " | ".join(dict.fromkeys(f"{slope + 0.0:.9g}" for slope in (self.left, self.right)))
        verdict = ": ".join(filter(None, ("ok" if self.ok else "WRONG", self.note)))
        numbers = f"{self.at:.6g}", f"{self.backward + 0.0:.9g}", numerical
        return [self.result, self.name, *numbers, f"{self.difference:.1e}", f"{self.tolerance:.1e}", verdict]


@dataclass(frozen=True, repr=False)
class Report:
    """What `gradcheck` found. It prints as a table, and then its remarks."""

    entries: tuple[Entry, ...]
    source: str = "backward"  # of the gradients
    remarks: tuple[str, ...] = ()

    @property
    def checked(self) -> int:
        """How many gradients were compared."""
        return len(self.entries)

    @property
    def max_error(self) -> float:
        """The largest difference, relative to the gradient where that is above 1."""
        return max(entry.error for entry in self.entries)

    @property
    def failures(self) -> list[Entry]:
        """The entries whose gradient is wrong."""
        return [entry for entry in self.entries if not entry.ok]

    @property
    def kinks(self) -> list[Entry]:
        """The entries where f has a different slope on each side."""
        return [entry for entry in self.entries if abs(entry.left - entry.right) > 0]

    def __repr__(self) -> str:
        if self.failures:
            title = f"gradcheck failed: {len(self.failures)} of {self.checked} gradients wrong"
        else:
            title = f"gradcheck passed: {self.checked} checked, max error {self.max_error:.1e}"
        shown = list(self.entries)
        if self.checked > ROWS:
            shown = sorted(shown, key=lambda entry: (entry.ok, not entry.note, -entry.error))[:ROWS]
        rows = [["result", "input", "at", self.source, "numerical", "difference", "tolerance", "verdict"]]
        rows += [entry.cells() for entry in shown]
        if not shown[0].result:
            rows = [row[1:] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        rest = [f"... and {self.checked - ROWS} more in .entries"] if self.checked > ROWS else []
        return "\n".join([title, *lines, *rest, *self.remarks])


class GradcheckError(AssertionError):
    """A gradient is wrong. `report` holds every entry, or None if there was nothing to compare."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


def judge(
    gradient: float, left: Estimate, right: Estimate, doubt: float = 0.0
) -> tuple[float, float, float, float, bool, str]:
    """Compare a gradient with the numerical slopes. Gives the fields of its entry, from `left` on."""
    ends = left.slope + left.drift, right.slope + right.drift
    if left is right and not left.drift and not math.isnan(left.slope):  # nearly always, so keep it quick
        nearest, difference, note = left, abs(gradient - left.slope), ""
    elif known := [side for side in (left, right) if not math.isnan(side.slope)]:
        # The gradient may lie anywhere among the slopes, or outside them by the nearest one's error.
        span = [side.slope + drift for side in known for drift in (side.drift, 0.0)]
        inside = min(span) <= gradient <= max(span)
        difference = 0.0 if inside else min(abs(gradient - slope) for slope in span)
        nearest = min(known, key=lambda side: abs(gradient - side.slope))
        note = "" if ends[0] == ends[1] else "kink" if len(known) == 2 else "edge of the domain"
    else:
        return *ends, math.nan, 0.0, False, "f is not defined on either side"
    tolerance = nearest.error + doubt + SLACK * abs(nearest.slope)
    if not difference <= tolerance:
        return *ends, difference, tolerance, False, _diagnosis(gradient, ends)
    return (
        *ends,
        difference,
        tolerance,
        True,
        note or ("rough" if tolerance > ROUGH * abs(gradient) > 0 else ""),
    )


def _diagnosis(gradient: float, ends: tuple[float, float]) -> str:
    slope, *other = {end for end in ends if not math.isnan(end)} or {math.nan}
    if not math.isfinite(gradient):
        return "not finite"
    if other:
        return "outside the slopes of a kink"
    if math.isinf(slope):
        return "f jumps or is vertical here"
    if not gradient or not slope:
        return "f is flat here" if gradient else "no gradient arrives"
    ratio = gradient / slope
    return "the sign is flipped" if math.isclose(ratio, -1, rel_tol=1e-6) else f"{ratio:.7g} times the slope"

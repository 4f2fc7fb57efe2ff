"""Checks that a row's contestants agree, then takes the medians of their interleaved runs."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

OURS = "gradlet"
SCALES = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "bytes": 1.0, "MB": 1e6}


class Contestant(NamedTuple):
    """One library, warmed up for one row."""

    answer: Any  # what the others must agree with; None if there is nothing to compare
    sample: Callable[[], float]  # one run's seconds or bytes, for each unit of work


class Target(NamedTuple):
    """At least `times` the speed of the fastest of `peers`, or of all if none is named."""

    times: float
    peers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    """One job. A contestant called "our ..." is a baseline of gradlet's own, and no peer."""

    group: str
    name: str
    unit: str  # starts with one of SCALES
    contestants: dict[str, Callable[[], Contestant]]
    target: Target | list[Target] | None = None
    limit: float | None = None  # the most that our figure may be, in the row's unit
    expected: Callable[[], Any] | None = None  # a reference that is not timed
    tolerance: float = 1e-9
    most_rounds: float = math.inf  # for a row that takes long
    note: Callable[[dict[str, float]], str] | None = None

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"

    @property
    def targets(self) -> list[Target]:
        return [self.target] if isinstance(self.target, Target) else self.target or []


class Result(NamedTuple):
    """A row's medians, in its unit; or none, and the reason."""

    row: Row
    figures: dict[str, float]
    note: str = ""
    failure: str = ""

    def ratio(self, peers: Iterable[str] = ()) -> float | None:
        """The best figure among these contestants, or among all the others, over ours."""
        others = [self.figures[name] for name in peers or self.figures if name != OURS]
        return min(others) / self.figures[OURS] if others else None

    @property
    def has_peer(self) -> bool:
        return any(name != OURS and not name.startswith("our ") for name in self.figures)

    @property
    def loses(self) -> bool:
        return self.has_peer and self.ratio() < 1

    def meets(self, target: Target) -> bool:
        return self.ratio(target.peers) >= target.times

    @property
    def over_limit(self) -> bool:
        return self.row.limit is not None and self.figures[OURS] > self.row.limit


class DisagreementError(Exception):
    """Two contestants got different results, so their times cannot be compared."""


def flat(answer: Any) -> np.ndarray:
    """All the numbers of nested lists, tuples and arrays."""
    if isinstance(answer, (list, tuple)):
        return np.concatenate([flat(part) for part in answer])
    return np.asarray(answer, dtype=float).ravel()


def agree(what: str, answer: Any, expected: Any, tolerance: float = 1e-9) -> None:
    """Raise unless each number is within `tolerance` of the expected one's size plus the mean size."""
    got, wanted = flat(answer), flat(expected)
    if got.shape != wanted.shape:
        raise DisagreementError(f"{what}: {got.size} numbers against {wanted.size}")
    close = abs(got - wanted) <= tolerance * (abs(wanted) + abs(wanted).mean())
    if not (close := close & np.isfinite(wanted)).all():
        first = np.argmin(close)
        raise DisagreementError(f"{what}: number {first} is {got[first]} against {wanted[first]}")


def settle() -> None:
    """Wait until the last contestant's garbage is gone and its thread pool has stopped spinning."""
    # A full collection walks all of the peers' modules, and is needless if few objects have grown old.
    gc.collect(2 if gc.get_count()[2] else 0)
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.01)
        if time.process_time() - busy < 0.001:
            return


def clock(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def scaled(
    prepare: Callable[[int], Callable[[], Any]],
    per: float = 1,
    read: Callable[[Any], Any] = lambda result: result,
    seconds: float = 0.04,
    fixed_cost: bool = False,
) -> Contestant:
    """Time the call that `prepare(n)` returns, which does n times `per` units of work.

    n grows until a run lasts `seconds`. With `fixed_cost`, a run also lasts twenty times as long as
    one with n = 1, up to 1.5 s. The answer is `read` from the first call, which may compile.
    """
    answer, count = read(prepare(1)()), 1
    took = clock(prepare(1))[0]
    if fixed_cost:
        seconds = max(seconds, min(20 * took, 1.5))
    while took < seconds:
        count = math.ceil(count * min(20, 1.3 * seconds / took))
        took = clock(prepare(count))[0]
    return Contestant(answer, lambda: clock(prepare(count))[0] / (count * per))


def timed(
    f: Callable[[], Any], per: float = 1, read: Callable[[Any], Any] = lambda x: x, seconds: float = 0.04
) -> Contestant:
    """Time calls of f, each of which does `per` units of work."""

    def repeat(count: int) -> Any:
        for _ in range(count - 1):
            f()
        return f()

    return scaled(lambda count: lambda: repeat(count), per, read, seconds)


def once(f: Callable[[], Any], per: float = 1, read: Callable[[Any], Any] = lambda x: x) -> Contestant:
    """As `timed`, for a call that is long enough by itself."""
    return Contestant(read(f()), lambda: clock(f)[0] / per)


def fastest(forms: Iterable[Contestant]) -> Contestant:
    """The best of several ways to use one library."""
    first, *others = forms
    return min(first, *others, key=lambda form: min(form.sample(), form.sample())) if others else first


def measure(row: Row, rounds: int) -> Result:
    """Run a row, or raise if its contestants disagree."""
    field = {name: enter() for name, enter in row.contestants.items()}
    answers = {name: each.answer for name, each in field.items() if each.answer is not None}
    if row.expected:
        answers["the reference"] = row.expected()
    for name in answers.keys() - {OURS}:
        agree(f"{row.name}, {OURS} against {name}", answers[OURS], answers[name], row.tolerance)
    samples: dict[str, list[float]] = {name: [] for name in field}
    for _ in range(min(rounds, row.most_rounds)):
        for name, contestant in field.items():
            settle()
            samples[name].append(contestant.sample())
    scale = SCALES[row.unit.split()[0]]
    figures = {name: statistics.median(runs) / scale for name, runs in samples.items()}
    return Result(row, figures, row.note(figures) if row.note else "")

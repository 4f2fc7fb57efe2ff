"""Time and memory at ten times the size, each in a new process, with compiling counted."""

from dataclasses import replace
from functools import partial

from ..harness import OURS, Row, Target
from ..networks import Job
from ..probes import array_build, build, first_fit, first_predict, leak, probed
from ..programs import OPERATIONS

LINEAR = Target(1 / 1.2)  # no dearer for each unit of work, but for noise and caches
# Two sizes of each vectorised program's data, of which the second has ten times the numbers.
ARRAYS = {
    "mixture": (1000, 10_000),
    "asian_option": (2000, 20_000),
    "logistic": (5000, 50_000),
    "diffusion": (100, 316),
    "residual": (400, 4000),
}
NET = 20, 32, 16, 5


def tenfold(name, units, probe, small, large):
    """A row for time and one for memory. A size is the probe's arguments and then its units of work."""
    for figure, what, unit in zip(("seconds", "bytes"), ("time", "peak memory"), units, strict=True):
        contestants = {
            who: partial(probed, probe, *size[:-1], figure=figure, per=size[-1])
            for who, size in ((OURS, large), ("our tenth", small))
        }
        yield Row("growth", f"{name}, {what}", unit, contestants, LINEAR, most_rounds=1)


def rows():
    for name, probe in ("fit", first_fit), ("predict", first_predict):
        sizes = [(NET, count // 32, count) for count in (100_000, 1_000_000)]
        time, memory = tenfold(f"{name}, a million rows", ("ns a row", "bytes a row"), probe, *sizes)
        yield time
        # A ratio of two figures near zero says nothing, so the bound is a tenth of the inputs' size.
        yield replace(memory, name=f"{memory.name} beyond the data", target=None, limit=8 * NET[0] / 10)
    sizes = [(net, 16, Job(net).weight_count) for net in ((784, 40, 10), (784, 400, 10))]
    yield from tenfold(f"fit, {sizes[1][-1]:,} weights", ("µs a weight", "bytes a weight"), first_fit, *sizes)
    for count in 100_000, 1_000_000:
        sizes = [(OURS, operations // OPERATIONS, operations) for operations in (count // 10, count)]
        units = "µs an operation", "bytes an operation"
        time, memory = tenfold(f"jit build, {count:,} operations", units, build, *sizes)
        yield from (replace(time, limit=15), replace(memory, limit=1000))
    for key, (small, large) in ARRAYS.items():
        contestants = {
            who: partial(probed, array_build, key, size, figure="seconds")
            for who, size in ((OURS, large), ("our tenth", small))
        }
        yield Row(
            "growth",
            f"array build, ten times the numbers: {key}",
            "s",
            contestants,
            Target(1 / 2),
            most_rounds=1,
        )
    for kind in "fit", "predict", "jit":
        contestants = {OURS: partial(probed, leak, kind, figure="bytes")}
        yield Row("growth", f"leak over 1,000 calls of {kind}", "MB", contestants, limit=1, most_rounds=1)

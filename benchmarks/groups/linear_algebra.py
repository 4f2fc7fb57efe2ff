"""Linear algebra, small and large, beside JAX; and sparse derivatives through loops, beside plain NumPy."""

from functools import partial

from ..harness import OURS, Row, Target
from ..probes import first_call, probed
from ..problems import PROBLEMS
from .problems import best

BESIDE_JAX = {"tracking": ("loops", 10, 1), "large_gaussian_process": ("numpy", 1, 1 / 2)}  # later and first
IN_PLAIN_NUMPY = {
    "sparse_by_vmap": "sparse_jacobian",
    "sparse_by_scan": "sparse_jacobian",
    "sparse_by_sum_over": "sparse_hessian",
}


def later_and_first(key, group, unit, entries, later, first):
    """Two rows. `entries` has each contestant's problem and library."""
    calls = {name: partial(best, PROBLEMS[problem], library) for name, (problem, library) in entries.items()}
    yield Row(group, PROBLEMS[key].name, unit, calls, Target(later))
    builds = {name: partial(probed, first_call, *entry, figure="seconds") for name, entry in entries.items()}
    yield Row("first", PROBLEMS[key].name, "s", builds, Target(first), most_rounds=1)


def rows():
    for key, (group, later, first) in BESIDE_JAX.items():
        yield from later_and_first(key, group, "ms", {OURS: (key, OURS), "JAX": (key, "JAX")}, later, first)
    for key, plain in IN_PLAIN_NUMPY.items():
        entries = {OURS: (key, OURS), "our plain NumPy": (plain, OURS)}
        yield from later_and_first(key, "loops", "µs", entries, 1 / 2, 1 / 2)

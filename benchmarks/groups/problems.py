"""Loops and plain NumPy, beside JAX, Dr.Jit and CasADi: later calls, and the first."""

from functools import partial

from ..harness import OURS, Row, Target, fastest, timed
from ..probes import first_call, probed
from ..problems import PROBLEMS, dense

AS_JAX, NEAR_JAX = {"target": Target(1, ("JAX",))}, {"target": Target(1 / 5, ("JAX",))}
AIMS = {  # the group, the unit, the ratio for later calls, and the aim for the first
    "likelihood": ("loops", "µs", 2, AS_JAX),
    "group_effects": ("loops", "µs", 2, AS_JAX),
    "kalman": ("loops", "µs", 1.5, AS_JAX),
    "runge_kutta": ("loops", "ms", 1.5, AS_JAX),
    "newton": ("loops", "ms", 1.2, AS_JAX),
    "curve": ("numpy", "µs", 1, NEAR_JAX),
    "least_squares": ("numpy", "µs", 1, NEAR_JAX),
    "gaussian_process": ("numpy", "ms", 1 / 2, {"limit": 3}),
    "sparse_jacobian": ("numpy", "µs", 2, {"target": Target(1 / 3)}),
    "sparse_hessian": ("numpy", "µs", 2, {"target": Target(1 / 3)}),
}


def best(problem, name):
    return fastest(timed(call, read=dense) for call in problem.forms(name, problem.data()))


def rows():
    for key, (group, unit, times, _) in AIMS.items():
        problem = PROBLEMS[key]
        contestants = {name: partial(best, problem, name) for name in (OURS, *problem.peers)}
        yield Row(group, problem.name, unit, contestants, Target(times))


def first_rows():
    for key, (*_, aim) in AIMS.items():
        names = OURS, *PROBLEMS[key].peers
        contestants = {name: partial(probed, first_call, key, name, figure="seconds") for name in names}
        yield Row("first", PROBLEMS[key].name, "s", contestants, most_rounds=1, **aim)

"""Vectorised NumPy as it stands under `jit(value_and_grad)`: later calls, and the first."""

from functools import partial

from ..harness import OURS, Row, Target, timed
from ..probes import first_array_call, probed
from ..vectorised import JOBS

CAPTURED = "mixture", "asian_option", "logistic"  # these are also timed with their data in a closure
BUILD_LIMITS = {"diffusion": 3, "substitution": 10, "covariance": 10}  # seconds


def contestant(job, library, captured=False):
    """Beside NumPy there is only the value to compare."""
    only_value = job.peer == "NumPy" and library == OURS
    return timed(job.call(library, captured), read=lambda answer: answer[0] if only_value else answer)


def rows():
    for key, job in JOBS.items():
        for captured in (False, True) if key in CAPTURED else (False,):
            contestants = {name: partial(contestant, job, name, captured) for name in (OURS, job.peer)}
            yield Row("arrays", job.name + ", data captured" * captured, "ms", contestants, Target(job.aim))
    for key, job in JOBS.items():
        names = (OURS, job.peer) if job.peer == "JAX" else (OURS,)
        contestants = {name: partial(probed, first_array_call, key, name, figure="seconds") for name in names}
        aim = {"limit": BUILD_LIMITS[key]} if key in BUILD_LIMITS else {"target": Target(1 / 2)}
        yield Row("first", job.name, "s", contestants, most_rounds=1, **aim)

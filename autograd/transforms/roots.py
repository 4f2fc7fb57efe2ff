"""`root`: the solution of an equation, with the derivatives that the equation itself implies.

A solver finds the number, and no gradient passes through it. Then x takes some more Newton steps, with the
Jacobian held fixed. They leave its value alone, and each makes one more order of its derivatives right.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays.elementwise import detach, elementwise
from ..engine.functions import compute
from ..engine.graph import as_value, number
from ..engine.ops import Op
from ..engine.value import tracer
from ..tracing import TraceError, require
from .derivatives import Evaluation, Function, highest_order
from .loops import while_loop
from .structure import as_array, flatten, pack, size

MOST_UNKNOWNS = 2000  # the Jacobian is dense
MOST_TRIALS = 200
PRECISE = 1e-12  # a step this small beside x is the last, and leaves an error of about its square
ROUGH = 1e-6  # will do where rounding in the residual lets no step improve on it
NEARBY = 1e-2  # how far from the root a solver may stop

# x - step, for a step that is 0 but for rounding.
_STAY = Op("root", lambda m, x, step: x, (lambda m, y, x, step: 1.0, lambda m, y, x, step: -1.0))


def root(residual: Function, guess: Any, solver: Callable[[Function, Any], Any] | None = None) -> Any:
    """The number or array x, shaped as `guess`, at which `residual(x)` is 0.

    Its derivatives in whatever `residual` captures are the true root's, however that was found. The default
    is a damped Newton's method. `solver(f, guess)` gets floats, so it may be SciPy's.

    >>> round(grad(lambda a: root(lambda x: x**3 - a, 1.0))(8.0), 6)  # 1 / 12
    0.083333
    """
    guess = as_array(guess)
    if not 0 < guess.size <= MOST_UNKNOWNS:
        raise ValueError(
            f"root takes from 1 to {MOST_UNKNOWNS:,} unknowns, got {guess.size:,}. "
            "For separate equations, solve one and map that over the rows with vmap"
        )
    equations, x = _Equations(residual, guess.shape), _fixed(guess.ravel())
    x = _polished(equations, _by_solver(solver, equations, x)) if solver else _newton(equations, x)
    call = Evaluation(equations, 0, (x,), {})
    if call.gives_values:
        slopes, misses = call.slopes(), call.value()
        for order in range(highest_order()):
            x = elementwise(partial(compute, _STAY), x, _solve(slopes, equations(x) if order else misses))
    return equations.shaped(x)


@dataclass(frozen=True)
class _Equations:
    """The residual as a function from a vector to a vector."""

    residual: Function
    shape: tuple[int, ...]

    def shaped(self, x: np.ndarray) -> Any:
        return x.reshape(self.shape) if self.shape else x.item()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        given = x.copy() if x.dtype == object else pack(list(map(as_value, x.tolist())), x.shape)
        misses, shape = flatten(self.residual(self.shaped(given)), whole=True)
        if size(shape) != x.size:
            raise ValueError(
                f"root's residual must return a number for each of the {x.size} unknowns, got {size(shape)}"
            )
        return pack(misses, x.shape)


def _fixed(x: Any) -> Any:
    """The same numbers, with no gradient. Eagerly they are floats, and so record nothing more."""
    return detach(x) if tracer.get() else elementwise(number, x)


@np.errstate(all="ignore")
def _solve(slopes: np.ndarray, misses: np.ndarray) -> Any:
    try:
        return misses / slopes[0] if len(misses) == 1 else np.linalg.solve(slopes, misses)
    except np.linalg.LinAlgError:  # there is no Newton step, and at a root no derivative
        return misses * math.nan


class _Search(NamedTuple):
    """The best point so far, and the step to try from it."""

    x: Any
    step: Any
    weights: Any  # each equation counts beside the size of its own terms, so that units do not matter
    error: Any = math.inf  # the weighted residual: the share of itself by which x seems to be off
    is_newtons: Any = 0.0  # whether the step is, or is only a guess
    damping: Any = 1.0  # the share of the step to take

    def trial(self) -> Any:
        return self.x - self.damping * self.step


def _search_from(x: np.ndarray, misses: np.ndarray, slopes: np.ndarray) -> _Search:
    def is_ordinary(amount: Any) -> Any:
        return (amount > 1e-300) & (amount < math.inf)

    terms = (abs(slopes) * abs(x)).sum(axis=1)
    sizes = np.where(terms < math.inf, terms, 0.0) + abs(misses)
    weights, step = 1 / np.where(is_ordinary(sizes), sizes, 1.0), _solve(slopes, misses)
    is_newtons = is_ordinary(abs(step).sum())  # where the residual is level or sheer, try a slope of 1
    return _Search(
        x,
        np.where(is_newtons, step, misses),
        weights,
        (weights * abs(misses)).sum(),
        np.where(is_newtons, 1.0, 0.0),
    )


def _newton(equations: _Equations, guess: np.ndarray) -> Any:
    """A trial that lessens the residual is the new best point. After any other, the step is halved."""

    def is_going(state: tuple[_Search, Any]) -> Any:
        best, trials = state
        moves = np.any(best.damping * abs(best.step) > PRECISE * abs(best.x))
        return (best.error > PRECISE) & (moves | (trials == 0)) & (trials < MOST_TRIALS)

    def attempt(state: tuple[_Search, Any]) -> tuple[_Search, Any]:
        best, trials = _Search(*map(_fixed, state[0])), state[1]
        call = Evaluation(equations, 0, (x := best.trial(),), {})
        misses, slopes = _fixed(call.value()), call.slopes()
        with np.errstate(all="ignore"):
            is_better = (best.weights * abs(misses)).sum() < best.error
            # What is not finite would send compiled code back to Python, even on the side not taken.
            misses, slopes = np.where(is_better, misses, 0.0), np.where(is_better, slopes, np.eye(len(x)))
            found, shorter = _search_from(x, misses, slopes), best._replace(damping=best.damping / 2)
        return _Search(*map(partial(np.where, is_better), found, shorter)), trials + 1

    start = guess * (1 - 4 * PRECISE)  # on a pole, as of tan, the step is as small as on a root
    best, _ = while_loop(is_going, attempt, (_Search(start, np.zeros(len(start)), np.ones(len(start))), 0.0))
    best = _Search(*map(_fixed, best))
    distance = np.where(best.is_newtons, (abs(best.step) / (1 + abs(best.x))).sum(), math.inf)
    require(
        np.minimum(best.error, distance) <= ROUGH,  # no step is small beside a root at 0
        "root did not converge: Newton's method ended where x begins with {:.6g}, which is no root. "
        "Start from a better guess, or give a solver that brackets the root",
        best.x[0],
    )
    return np.where(distance <= NEARBY, best.trial(), best.x)  # a singular Jacobian can point anywhere


def _by_solver(solver: Function, equations: _Equations, guess: np.ndarray) -> Any:
    def f(x: Any) -> Any:  # SciPy's solvers flatten x, or make a number an array
        misses = _fixed(equations(as_array(x).reshape(guess.shape)))
        return misses.reshape(np.shape(x)) if np.ndim(x) else misses.item()

    try:
        found = solver(f, equations.shaped(guess.copy()))
    except Exception as error:
        if not (trace := tracer.get()) or isinstance(error, TraceError):
            raise
        f(guess)  # a mistake in the residual is not the solver's
        trace.refuse(
            f"gives root a solver that needs floats ({error.__cause__ or error})",
            "Leave out the solver, write it with while_loop and where, or run this eagerly",
        )
    items = flatten(found)[0]
    if len(items) != guess.size or isinstance(found, dict):
        raise TypeError(f"root's solver must return x alone, shaped as the guess, got {found!r}")
    return _fixed(pack(items, guess.shape))


def _polished(equations: _Equations, found: np.ndarray) -> Any:
    """The root to the last digits, if the solver came close to one."""
    x = _newton(equations, found)
    require(
        (abs(x - found) / (1 + abs(x))).max() <= NEARBY,
        "root's solver did not converge: it stopped where x begins with {:.6g}, which is no root",
        found[0],
    )
    return x

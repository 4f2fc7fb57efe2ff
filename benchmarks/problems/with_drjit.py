"""The problems in Dr.Jit, on its LLVM back end in float64. It shares NumPy's memory, in and out."""

import drjit as dr
import numpy as np
from drjit.llvm.ad import ArrayXf64, Float64, UInt32

from .. import problems


def warm_up():
    dr.tanh(Float64([0.5, 1.0])).numpy()


def traced(f, *arrays):
    """A call from NumPy to NumPy. It traces f each time, and finds the kernels in a cache."""

    def call():
        results = f(*((Float64 if array.dtype == float else UInt32)(array) for array in arrays))
        dr.eval(results)
        return [result.numpy() for result in results]

    return call


def frozen(f, *arrays):
    """The same, but later calls replay the kernels without tracing."""
    return traced(dr.freeze(f), *arrays)


CALLS = traced, frozen


def items(p, count, width=1):
    """Each of p's numbers as a variable of its own, repeated in so many lanes."""
    return [dr.gather(Float64, p, dr.full(UInt32, k, width)) for k in range(count)]


def layer(weights, x, biases):
    """A dense layer on one row's list of numbers, with the weights as constants in the kernel."""
    outputs = []
    for row, z in zip(weights.tolist(), biases.tolist(), strict=True):
        for w, xi in zip(row, x, strict=True):
            z = dr.fma(w, xi, z)
        outputs.append(z)
    return outputs


def over_rows(row, X):
    """A frozen call of `row`, from a list of numbers to a list of numbers, on each row of X."""

    def f(numbers):
        x = dr.gather(ArrayXf64, numbers, dr.arange(UInt32, len(X)), shape=X.shape[::-1])
        return [dr.ravel(ArrayXf64(row(list(x))), order="F")]

    return frozen(f, X.ravel())


def summed(f, count, *data):
    """Forms for a sum over rows. A gradient is added up by Dr.Jit, or found for each row and then summed."""
    for width in 1, len(data[-1]):

        def gradient(p, *rest, width=width):
            p = items(p, count, width)
            dr.enable_grad(p)
            terms, *others = f(p, *rest)
            dr.backward(terms)
            results = [dr.detach(terms), *map(dr.grad, p)]
            dr.schedule(results)  # so that one kernel makes them all
            return [*map(dr.sum, results), *map(dr.grad, others)]

        yield from (form(gradient, *data) for form in CALLS)


def likelihood(p, *columns):
    return summed(lambda p, *columns: [problems.surprise(p, *columns, dr)], len(p), p, *columns)


def group_effects(p, effects, groups, *columns):
    def f(p, effects, groups, *columns):
        effects = Float64(effects)
        dr.enable_grad(effects)
        return problems.surprise(p, *columns, dr, dr.gather(Float64, effects, groups)), effects

    return summed(f, len(p), p, effects, groups.astype(np.uint32), *columns)


def by_tangents(f, p, *rest):
    """A long loop has no rows, so the lanes hold forward mode's directions, one for each parameter."""
    count = len(p)

    def gradient(p, *rest):
        p = items(p, count, count)
        dr.enable_grad(p)
        for k, item in enumerate(p):
            dr.set_grad(item, dr.select(dr.arange(UInt32, count) == k, Float64(1), Float64(0)))
        end = f(p, *rest)
        return dr.gather(Float64, dr.detach(end), UInt32(0)), dr.forward_to(end)

    return (form(gradient, p, *rest) for form in CALLS)


def repeat(step, count, p, *state):
    """The state after `count` turns of `step(turn, p, state)`, in a loop that stays one."""
    state = [x + dr.zeros(Float64, dr.width(p)) for x in state]
    return dr.while_loop(
        (dr.zeros(UInt32, dr.width(p)), p, state),
        lambda turn, p, state: turn < count,
        lambda turn, p, state: (turn + 1, p, list(step(turn, p, state))),
    )[2]


def kalman(p, ys):
    count = len(ys)

    def f(p, ys):
        def step(turn, p, state):
            return problems.kalman_step(p, state, dr.gather(Float64, ys, turn), dr)

        return repeat(step, count, p, 0.0, 1.0, 0.0)[2]

    return by_tangents(f, p, ys)


def runge_kutta(p):
    def step(_, p, state):
        return problems.runge_kutta_step(p, *state)

    return by_tangents(lambda p: sum(repeat(step, problems.RUNGE_KUTTA_STEPS, p, p[0], p[1])), p)


def newton(a):
    def f(a):
        a = Float64(a)
        dr.enable_grad(a)
        dr.set_grad(a, 1)
        root, _ = dr.while_loop(
            (dr.ones(Float64, dr.width(a)), a),
            lambda x, a: abs(problems.cubic(x, a)) > problems.TOLERANCE,
            lambda x, a: (problems.newton_step(x, a), a),
        )
        return dr.detach(root), dr.forward_to(root)

    return (form(f, a) for form in CALLS)


def curve(p, t, y):
    count, rows = len(p), len(t)

    def f(p, t, y):
        p = items(p, count, rows)
        dr.enable_grad(p)
        dr.backward(problems.residuals(p, t, y, dr))
        return [dr.ravel(ArrayXf64(dr.grad(p)), order="F")]

    return (form(f, p, t, y) for form in CALLS)

"""The problems in JAX, with the data on the device, in reverse and forward mode."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .. import problems

UNROLLS = 1, 4


def warm_up():
    jax.jit(jax.grad(jnp.tanh))(0.5).block_until_ready()


def call(f, *data):
    compiled, data = jax.jit(f), jax.device_put(data)
    return lambda: jax.block_until_ready(compiled(*data))


def by_tangents(f):
    """As `value_and_grad`, in forward mode."""

    def forward(p, *rest):
        along = partial(jax.jvp, lambda p: f(p, *rest), (p,))
        return jax.vmap(lambda tangent: along((tangent,)), out_axes=(None, 0))(np.eye(len(p)))

    return forward


def both_modes(f, *data):
    return (call(mode(f), *data) for mode in (jax.value_and_grad, by_tangents))


def likelihood(*data):
    return both_modes(lambda p, *columns: problems.surprise(p, *columns, jnp).sum(), *data)


def group_effects(p, effects, groups, *columns):
    def f(p, effects, groups, *columns):
        return problems.surprise(p, *columns, jnp, effects[groups]).sum()

    yield call(jax.value_and_grad(f, argnums=(0, 1)), p, effects, groups.astype(np.int32), *columns)


def kalman(*data):
    def f(p, ys, unroll):
        def step(state, y):
            return problems.kalman_step(rates, state, y, jnp), None

        rates = list(p)
        return jax.lax.scan(step, (0.0, 1.0, 0.0), ys, unroll=unroll)[0][2]

    for unroll in UNROLLS:
        yield from both_modes(partial(f, unroll=unroll), *data)


def runge_kutta(p):
    def f(p, unroll):
        def step(state, _):
            return problems.runge_kutta_step(rates, *state), None

        rates = list(p)
        return sum(jax.lax.scan(step, (p[0], p[1]), length=problems.RUNGE_KUTTA_STEPS, unroll=unroll)[0])

    for unroll in UNROLLS:
        yield from reversed(list(both_modes(partial(f, unroll=unroll), p)))


def newton(a):
    """JAX has no reverse mode for `while_loop`. Under `vmap` all rows turn until the last is done."""

    def root(a):
        return jax.lax.while_loop(
            lambda x: abs(problems.cubic(x, a)) > problems.TOLERANCE,
            lambda x: problems.newton_step(x, a),
            1.0,
        )

    def row(a):
        return jax.jvp(root, (a,), (1.0,))

    yield call(jax.vmap(row), a)
    for size in None, 1000:  # one row at a time, and blocks that stay in the cache
        yield call(partial(jax.lax.map, row, batch_size=size), a)


def curve(p, t, y):
    """Reverse mode goes row by row: `jacrev` would sweep all 1,500 rows for each."""
    yield call(jax.jacfwd(partial(problems.residuals, math=jnp)), p, t, y)
    yield call(jax.vmap(jax.grad(partial(problems.residuals, math=jnp)), (None, 0, 0)), p, t, y)


def least_squares(w, A, b):
    yield call(jax.value_and_grad(problems.squared_error), w, A, b)
    yield call(jax.value_and_grad(lambda w: problems.squared_error(w, A, b)), w)


def gaussian_process(*data):
    solve = partial(jax.scipy.linalg.solve_triangular, lower=True)
    return both_modes(partial(problems.evidence, xp=jnp, solve=solve), *data)


large_gaussian_process = gaussian_process


def tracking(*data):
    for unroll in UNROLLS:
        scan = partial(jax.lax.scan, unroll=unroll)
        yield from both_modes(partial(problems.tracking_cost, xp=jnp, scan=scan), *data)

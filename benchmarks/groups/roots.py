"""Derivatives through the roots of equations, and SciPy's densities, beside JAX."""

from functools import partial

import numpy as np

from ..harness import OURS, Row, Target, fastest, timed

RATES, START = np.log([0.04, 3e7, 1e4]), np.array([1.0, 0.0, 0.0])


def reactions(log_rates, lengths, math, scan, root):
    """The model of examples/ode_stiff.py, in any library's NumPy, `scan` and `root`."""
    rates, share = math.exp(log_rates), 1 - np.sqrt(0.5)

    def slope(amounts):
        a, b, c = amounts
        decay, pairing, exchange = rates[0] * a, rates[1] * b * b, rates[2] * b * c
        return math.array([exchange - decay, decay - pairing - exchange, pairing])

    def step(y, h):
        stage = root(lambda z: y + share * h * slope(z) - z, y)
        known = y + (1 - share) / share * (stage - y)
        y = root(lambda z: known + share * h * slope(z) - z, stage)
        return y, y

    return (math.log(scan(step, START, lengths)[1][79::10]) ** 2).mean()


def kepler(eccentricity, angle, math, root):
    return root(lambda x: x - eccentricity * math.sin(x) - angle, angle)


def surprise(p, times, counts, math, stats):
    """A negative log-likelihood with two of SciPy's densities."""
    shape, scale, rate = math.exp(p)
    return -(stats.gamma.logpdf(times, shape, scale=scale) + stats.poisson.logpmf(counts, rate * times)).sum()


def jax_root(solve, residual, guess):
    """Newton's method to our tolerance, with no damping and no check, and JAX's implicit derivative."""
    import jax

    def newton(f, x):
        def turn(state):
            step = solve(jax.jacfwd(f)(state[0]), f(state[0]))
            return state[0] - step, (abs(step) > 1e-12 * abs(state[0])).any()

        return jax.lax.while_loop(lambda state: state[1], turn, (x, True))[0]

    return jax.lax.custom_root(residual, guess, newton, lambda g, y: solve(jax.jacfwd(g)(y), y))


def by_cofactors(a, b):
    """A 3 x 3 solve that XLA can fuse, where `jnp.linalg.solve` calls LAPACK."""
    import jax.numpy as jnp

    columns = [jnp.cross(a[k - 2], a[k - 1]) for k in range(3)]
    return (columns[0] * b[0] + columns[1] * b[1] + columns[2] * b[2]) / (a[0] * columns[0]).sum()


def stiff(name, steps):
    lengths = np.diff(np.geomspace(1e-5, 1e5, steps), prepend=0)
    if name == OURS:
        from autograd import jit, root, scan, value_and_grad

        compiled = jit(value_and_grad(partial(reactions, math=np, scan=scan, root=root)))
        return timed(lambda: compiled(RATES, lengths))
    import jax
    import jax.numpy as jnp

    from ..problems.with_jax import by_tangents, call

    root = partial(jax_root, jnp.linalg.solve if name == "JAX" else by_cofactors)
    f = partial(reactions, math=jnp, scan=jax.lax.scan, root=root)
    return fastest(timed(call(mode(f), RATES, lengths)) for mode in (jax.value_and_grad, by_tangents))


def orbits(name):
    rows = np.random.default_rng(0).uniform([0, 0.1], [0.8, 3], (10**6, 2)).T.copy()
    if name == OURS:
        from autograd import root, value_and_grad, vmap

        compiled = vmap(value_and_grad(partial(kepler, math=np, root=root)))
        return timed(lambda: compiled(*rows))
    import jax

    from ..problems.with_jax import call

    f = partial(kepler, math=jax.numpy, root=partial(jax_root, lambda slope, y: y / slope))
    return timed(call(jax.vmap(jax.value_and_grad(f)), *rows))


def densities(name, rows):
    rng, p = np.random.default_rng(0), np.array([0.5, 0.1, 1.0])
    data = (times := rng.gamma(2.0, 1.0, rows)), rng.poisson(3 * times).astype(float)
    if name == OURS:
        from autograd import jit, value_and_grad
        from autograd.scipy import stats

        compiled = jit(value_and_grad(partial(surprise, math=np, stats=stats)))
        return timed(lambda: compiled(p, *data))
    import jax
    from jax.scipy import stats

    from ..problems.with_jax import call

    return timed(call(jax.value_and_grad(partial(surprise, math=jax.numpy, stats=stats)), p, *data))


def rows():
    for steps in 400, 4000:
        contestants = {name: partial(stiff, name, steps) for name in (OURS, "JAX", "JAX, solving by hand")}
        yield Row("loops", f"a stiff ODE by {steps:,} implicit steps", "µs", contestants, Target(2))
    contestants = {name: partial(orbits, name) for name in (OURS, "JAX")}
    yield Row("loops", "a root of Kepler's equation for a million rows", "ms", contestants, Target(2))
    for count in 1000, 100_000:
        contestants = {name: partial(densities, name, count) for name in (OURS, "JAX")}
        yield Row("numpy", f"SciPy's densities on {count:,} rows", "µs", contestants, Target(2))

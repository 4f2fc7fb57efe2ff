"""`jit` and `vmap`, beside JAX, CasADi and Dr.Jit."""

import warnings
from functools import partial

import numpy as np

import autograd
from autograd import jit, value_and_grad, vmap

from ..harness import OURS, Row, Target, fastest, timed
from ..integrators import BUILDERS, with_casadi, with_gradlet, with_jax
from ..probes import build, probed
from ..programs import formula, many_paths

STEPS, ROWS = 1000, 1_000_000


def jax_integrator():
    forms = [(unroll, forward_mode) for unroll in (1, 4, 10) for forward_mode in (False, True)]
    return fastest(timed(with_jax(STEPS, *form)) for form in forms)


def tiny(x, y):
    return x * y + 1


def jax_tiny():
    import jax

    compiled, x, y = jax.jit(tiny), jax.device_put(2.0), jax.device_put(3.0)
    return timed(lambda: compiled(x, y).block_until_ready())


def over_paths(wrap):
    f = wrap(value_and_grad(many_paths, argnums=tuple(range(12))))  # so that all twelve are Values in both
    calls = np.random.default_rng(0).normal(size=(500, 12)).tolist()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # that it now runs eagerly
        for xs in calls * 4:  # until `jit` has compiled all the paths that it will
            f(*xs)
    return timed(lambda: [f(*xs) for xs in calls], len(calls))


def columns():
    return np.random.default_rng(0).uniform(0.1, 2, (2, ROWS))


def our_vmap():
    mapped = vmap(autograd.grad(lambda x, y: formula(x, y, autograd), argnums=(0, 1)))
    return timed(partial(mapped, *columns()), ROWS)


def jax_vmap(on_device):
    import jax

    mapped = jax.jit(jax.vmap(jax.grad(lambda x, y: formula(x, y, jax.numpy), argnums=(0, 1))))
    x, y = map(jax.device_put, columns()) if on_device else columns()
    return timed(lambda: list(map(np.asarray, mapped(x, y))), ROWS)


def drjit_vmap():
    import drjit

    from ..problems import with_drjit

    def f(x, y):
        drjit.enable_grad(x, y)
        drjit.backward(formula(x, y, drjit))
        return drjit.grad(x), drjit.grad(y)

    return fastest(timed(form(f, *columns()), ROWS) for form in with_drjit.CALLS)


def rows():
    ours = {OURS: lambda: timed(with_gradlet(STEPS))}
    peers = {"JAX": jax_integrator, "CasADi": lambda: timed(with_casadi(STEPS))}
    yield Row("jit", "integrator, value and gradient", "µs", ours | peers, Target(2))
    gcc = {"CasADi through gcc": lambda: timed(with_casadi(STEPS, gcc=True))}
    yield Row("jit", "the same beside gcc's code", "µs", ours | gcc)
    builds = {name: partial(probed, build, name, STEPS, figure="seconds") for name in BUILDERS}
    yield Row("jit", "integrator, build and first call", "s", builds, limit=1, most_rounds=3)
    calls = {OURS: lambda: timed(partial(jit(tiny), 2.0, 3.0)), "JAX": jax_tiny}
    yield Row("jit", "tiny call", "µs", calls, Target(3))
    paths = {OURS: partial(over_paths, jit), "our eager call": partial(over_paths, lambda f: f)}
    yield Row("jit", "4,096 paths", "µs", paths, Target(1 / 1.2))
    mapped = {OURS: our_vmap, "JAX": partial(jax_vmap, on_device=True)}
    yield Row("vmap", "gradient of a formula, a million rows", "ns a row", mapped, Target(2))
    mapped = {OURS: our_vmap, "JAX": partial(jax_vmap, on_device=False), "Dr.Jit": drjit_vmap}
    yield Row("vmap", "the same, NumPy in and out", "ns a row", mapped, Target(1.2))

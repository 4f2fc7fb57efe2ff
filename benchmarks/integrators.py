"""The integrator's value and gradient in each compiling library. Each builder returns the call to time."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .programs import START, euler_step, integrate


def with_gradlet(steps):
    from autograd import jit, value_and_grad

    compiled, p = jit(value_and_grad(lambda p: integrate(p, steps))), np.array(START)
    return lambda: compiled(p)


def with_jax(steps, unroll=1, forward_mode=False):
    import jax

    def f(p):
        def step(state, _):
            return euler_step(*state, *rates), None

        x, y, *rates = p
        return sum(jax.lax.scan(step, (x, y), length=steps, unroll=unroll)[0])

    def by_tangents(p):
        return jax.vmap(lambda tangent: jax.jvp(f, (p,), (tangent,)), out_axes=(None, 0))(np.eye(len(p)))

    compiled = jax.jit(by_tangents if forward_mode else jax.value_and_grad(f))
    p = jax.device_put(np.array(START))

    def call():
        value, gradient = compiled(p)
        return value, gradient.block_until_ready()  # one computation makes both

    return call


def with_casadi(steps, gcc=False):
    import casadi

    from .problems.with_casadi import buffered

    p = casadi.SX.sym("p", len(START))
    end = integrate(casadi.vertsplit(p), steps)
    function = casadi.Function("integrator", [p], [casadi.vertcat(end, casadi.gradient(end, p))])
    if gcc:
        with tempfile.TemporaryDirectory() as folder:
            generator = casadi.CodeGenerator("integrator.c")
            generator.add(function)
            source, shared = generator.generate(f"{folder}/"), str(Path(folder, "integrator.so"))
            # Higher levels take minutes on so long a function.
            subprocess.run(
                ["gcc", "-O1", "-march=native", "-shared", "-fPIC", source, "-o", shared], check=True
            )
            function = casadi.external("integrator", shared)
    return buffered(function, np.array(START))


BUILDERS = {"gradlet": with_gradlet, "JAX": with_jax, "CasADi": with_casadi}

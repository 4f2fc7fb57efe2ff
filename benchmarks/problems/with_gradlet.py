"""The problems in gradlet, each in one form. Loops are passed their data; plain NumPy captures it."""

from functools import partial

import numpy as np

import autograd
from autograd import hessian, jacobian, jit, scan, sum_over, take, value_and_grad, vmap, while_loop

from .. import problems


def warm_up():
    jit(autograd.grad(autograd.tanh))(0.5)


def likelihood(*data):
    def f(p, *columns):
        return sum_over(lambda *row: problems.surprise(p, *row, autograd), *columns)

    yield partial(jit(value_and_grad(f)), *data)


def group_effects(*data):
    def f(p, effects, *columns):
        return sum_over(lambda k, *row: problems.surprise(p, *row, autograd, take(effects, k)), *columns)

    yield partial(jit(value_and_grad(f, argnums=(0, 1))), *data)


def kalman(*data):
    def f(p, ys):
        return scan(lambda s, y: (problems.kalman_step(p, s, y, autograd), None), (0.0, 1.0, 0.0), ys)[0][2]

    yield partial(jit(value_and_grad(f)), *data)


def runge_kutta(p):
    def f(p):
        def step(state, _):
            return problems.runge_kutta_step(p, *state), None

        return sum(scan(step, (p[0], p[1]), length=problems.RUNGE_KUTTA_STEPS)[0])

    yield partial(jit(value_and_grad(f)), p)


def newton(a):
    def root(a):
        return while_loop(
            lambda x: abs(problems.cubic(x, a)) > problems.TOLERANCE,
            lambda x: problems.newton_step(x, a),
            1.0,
        )

    yield partial(vmap(value_and_grad(root)), a)


def curve(p, t, y):
    yield partial(jit(jacobian(lambda p: problems.residuals(p, t, y, np))), p)


def least_squares(w, A, b):
    yield partial(jit(value_and_grad(lambda w: problems.squared_error(w, A, b))), w)


def gaussian_process(p, distances, y):
    yield partial(jit(value_and_grad(lambda p: problems.evidence(p, distances, y, np, np.linalg.solve))), p)


def sparse_jacobian(u):
    yield partial(jit(jacobian(lambda u: problems.bratu(u, np), sparse=True)), u)


def sparse_hessian(x):
    yield partial(jit(hessian(lambda x: problems.valley_terms(x).sum(), sparse=True)), x)


large_gaussian_process = gaussian_process


def tracking(*data):
    yield partial(jit(value_and_grad(partial(problems.tracking_cost, xp=np, scan=scan))), *data)


def sparse_by_vmap(u):
    residuals = vmap(partial(problems.bratu_at, math=np))
    yield partial(jit(jacobian(lambda u: residuals(u[:-2], u[1:-1], u[2:]), sparse=True)), u)


def sparse_by_scan(u):
    def step(before, right):
        return (before[1], right), problems.bratu_at(*before, right, np)

    yield partial(jit(jacobian(lambda u: scan(step, (u[0], u[1]), u[2:])[1], sparse=True)), u)


def sparse_by_sum_over(x):
    yield partial(jit(hessian(lambda x: sum_over(problems.valley_term, x[:-1], x[1:]), sparse=True)), x)

"""The problems in CasADi, through its buffer interface, with the data as constants."""

import casadi
import numpy as np
from casadi import DM, MX, SX, Function, vertcat, vertsplit

from .. import problems


def warm_up():
    x = SX.sym("x")
    call(x, casadi.gradient(casadi.tanh(x), x), np.ones(1))()


def buffered(function, argument):
    """A call that leaves the result's nonzeros in one array."""
    buffer, evaluate = function.buffer()
    result = np.empty(function.nnz_out(0))
    buffer.set_arg(0, memoryview(argument))
    buffer.set_res(0, memoryview(result))

    def call(keep_alive=(function, buffer, argument)):
        evaluate()
        return result

    return call


def call(symbol, expression, argument):
    return buffered(Function("f", [symbol], [expression]), argument)


def value_and_grad(symbol, value, argument):
    return call(symbol, vertcat(value, casadi.gradient(value, symbol)), argument)


def likelihood(p, *columns):
    symbol = MX.sym("p", len(p))
    yield value_and_grad(symbol, casadi.sum1(problems.surprise(symbol, *map(DM, columns), casadi)), p)


def group_effects(p, effects, groups, *columns):
    symbol = MX.sym("p", len(p) + len(effects))
    terms = problems.surprise(symbol, *map(DM, columns), casadi, symbol[(len(p) + groups).tolist()])
    yield value_and_grad(symbol, casadi.sum1(terms), np.concatenate([p, effects]))


def folded(step, start, end, p, rows, steps=100):
    """A loop as `fold` over an SX function of many steps, which beats one of a single step."""
    symbol, rates = MX.sym("p", len(p)), SX.sym("p", len(p))
    before, block = SX.sym("state", len(start(rates))), SX.sym("rows", 1, steps)
    state = vertsplit(before)
    for k in range(steps):
        state = step(vertsplit(rates), state, block[k])
    loop = Function("step", [before, block, rates], [vertcat(*state)]).fold(len(rows) // steps)
    yield value_and_grad(symbol, end(loop(vertcat(*start(symbol)), DM(rows).T, symbol)), p)


def kalman(p, ys):
    def step(p, state, y):
        return problems.kalman_step(p, state, y, casadi)

    return folded(step, lambda p: (0, 1, 0), lambda state: state[2], p, ys)


def runge_kutta(p):
    def step(p, state, _):
        return problems.runge_kutta_step(p, *state)

    return folded(step, lambda p: (p[0], p[1]), casadi.sum1, p, np.zeros(problems.RUNGE_KUTTA_STEPS))


def curve(p, t, y):
    for kind in MX, SX:
        symbol = kind.sym("p", len(p))
        slopes = casadi.jacobian(problems.residuals(symbol, DM(t), DM(y), casadi), symbol)
        yield call(symbol, casadi.densify(slopes.T), p)


def least_squares(w, A, b):
    symbol = MX.sym("w", len(w))
    yield value_and_grad(symbol, casadi.sumsqr(DM(A) @ symbol - DM(b)), w)


class Nonzeros:
    """A sparse result as CasADi leaves it. No SciPy matrix is made until answers are compared."""

    def __init__(self, symbol, matrix, argument):
        self.pattern, self.evaluate = matrix.sparsity(), call(symbol, matrix, argument)

    def __call__(self):
        self.numbers = self.evaluate()
        return self

    def toarray(self):
        return DM(self.pattern, self.numbers).full()


def sparse_jacobian(u):
    symbol = SX.sym("u", len(u))
    yield Nonzeros(symbol, casadi.jacobian(problems.bratu(symbol, casadi), symbol), u)


def sparse_hessian(x):
    symbol = SX.sym("x", len(x))
    yield Nonzeros(symbol, casadi.hessian(casadi.sum1(problems.valley_terms(symbol)), symbol)[0], x)

"""Checks that a function written in NumPy does on Values what it does on floats."""

from unittest import mock

import numpy as np

import autograd
from autograd import Value, jacobian, jit, vmap
from autograd.compiler.codegen import llvm
from autograd.compiler.trace.resolver import Resolver


def numbers(result):
    """Whatever a function returned, as an array of floats."""
    items = np.asarray(result, dtype=object)
    return np.array([x.data if isinstance(x, Value) else x for x in items.flat], float).reshape(items.shape)


def assert_same_values(f, point):
    with np.errstate(all="ignore"):
        want = np.asarray(f(np.array(point)), float)
    np.testing.assert_allclose(numbers(f(autograd.array(point))), want, rtol=1e-12, atol=1e-15, strict=True)


def assert_same_slopes(f, point):
    """By `backward`, as a graph, and by central differences of NumPy's own function."""
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    want = np.stack([np.subtract(f(point + h), f(point - h), dtype=float) / 2e-6 for h in steps], axis=-1)
    for at in point, autograd.array(point):
        got = numbers(jacobian(lambda x: 1.0 * np.asanyarray(f(x)))(at))
        np.testing.assert_allclose(got.reshape(want.shape), want, rtol=1e-6, atol=1e-7)


def assert_no_branch(f, point):
    x = autograd.array(point)
    with Resolver(may_branch=False).watching():
        f(x)


@mock.patch.object(llvm, "OPTIMISED_LINES", 0)  # these programs are long, and run three times
def assert_compiles(functions, points, by_rows=True):
    """All the functions at once, with the gradient of a weighted sum: compiling each would take long."""

    def both(x):
        values = []

        def weighted(x):
            values.append(np.concatenate([np.ravel(1.0 * f(x)) for f in functions]))
            return values[0] @ np.cos(np.arange(len(values[0])))

        gradient = autograd.grad(weighted)(x)
        return np.concatenate([values[0], gradient.ravel()])

    want, compiled = [numbers(both(autograd.array(point))) for point in points], jit(both)
    np.testing.assert_allclose([compiled(point) for point in points], want, rtol=1e-11, atol=1e-13)
    if by_rows:
        np.testing.assert_allclose(vmap(both)(np.array(points)), want, rtol=1e-11, atol=1e-13)

"""Whichever way a Jacobian is swept, each row is what `backward` gives for that result."""

import math
import random

import numpy as np
import pytest
from stress import seeds

import autograd
from autograd import Value, custom_op, grad, hessian, jacobian, jit, maximum, where
from autograd.transforms import sweeps

SPECIAL = [0.0, -1.0, 1.0, math.inf, -math.inf, math.nan]
STEPS = [
    lambda a, b, _: a * b,
    lambda a, b, _: a - b,
    lambda a, b, _: a / b,
    lambda a, b, _: maximum(a, b),
    lambda a, b, _: where(a > 0, a.log(), b),
    lambda a, b, _: a.relu().sqrt(),
    lambda a, b, _: (a.sqrt() - 1).relu(),
    lambda a, b, _: a.detach() * b**2,
    lambda a, b, xs: autograd.total(xs[::2]).tanh(),
    lambda a, b, xs: autograd.dot(xs[:5], xs[-len(xs[:5]) :]).sin(),
]


def program(seed, count):
    def f(v):
        rng, xs = random.Random(seed), list(v)
        for _ in range(count + 5):
            xs.append(rng.choice(STEPS)(rng.choice(xs), rng.choice(xs), xs))
        return xs[-count:]

    return f


def point(seed, count):
    rng = random.Random(seed)
    return [rng.choice(SPECIAL) if rng.random() < seed % 3 / 8 else rng.uniform(0.1, 2) for _ in range(count)]


def row_by_row(f, x):
    rows = []
    for k in range(len(f(list(map(Value, x))))):
        leaves = list(map(Value, x))
        f(leaves)[k].backward()
        rows.append([leaf.grad for leaf in leaves])
    return rows


def assert_close(found, want):
    np.testing.assert_allclose(found, want, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("results", "variables"), [(12, 2), (24, 30), (3, 40), (9, 300)])
def test_rows_follow_backward_at_kinks_nan_and_infinity(results, variables):
    for seed in range(12):
        f, x = program(seed, results), point(seed, variables)
        want = row_by_row(f, x)
        assert_close(jacobian(f)(x), want)
        assert_close(jacobian(f, sparse=True)(x).toarray(), want)
        assert_close([[slope.data for slope in row] for row in jacobian(f)(list(map(Value, x)))], want)


@pytest.mark.filterwarnings("ignore:running eagerly.*meets NaN")  # these programs are full of it
@pytest.mark.parametrize("seed", range(9))
def test_compiled_rows_follow_backward_too(seed):
    results, variables = [(12, 2), (10, 10), (3, 12)][seed // 3]
    f = program(seed, results)
    dense, sparse = jit(jacobian(f)), jit(jacobian(f, sparse=True))
    for x in (point(k, variables) for k in range(9)):
        assert_close(dense(x), want := row_by_row(f, x))
        assert_close(sparse(x).toarray(), want)


@pytest.mark.parametrize("seed", seeds(4))
def test_compiled_stencils_follow_backward(seed):
    def f(v):
        rng, xs = random.Random(seed), [list(v[:-2]), list(v[1:-1]), list(v[:1:-1]), [v[0]] * 20]
        for _ in range(5):
            step, a, b = rng.choice(STEPS[:8]), xs[-1], rng.choice(xs)
            xs.append([step(*pair, None) for pair in zip(a, b[:: rng.choice([1, -1])], strict=True)])
        return [autograd.total([a, -b, c]) for a, b, c in zip(xs[-1], xs[-3], xs[seed % 4], strict=True)]

    compiled = jit(jacobian(f, sparse=True))
    for x in (point(k, 22) for k in range(6)):
        assert_close(compiled(x).toarray(), row_by_row(f, x))


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
def test_a_flat_side_blocks_what_comes_back_but_hides_no_infinity_before_it(wrap):
    f = wrap(jacobian(lambda x: [(x - 1).relu().sqrt(), (x.sqrt() - 1).relu(), x.sqrt(), 2 * x, 3.0]))
    np.testing.assert_array_equal(f(0.0), [0, math.nan, math.inf, 2, 0])


@pytest.mark.parametrize("variables", [2, 12])
def test_a_hessian_is_the_gradient_of_the_gradient_at_kinks_nan_and_infinity(variables):
    for seed in range(60):
        x, terms = point(seed, variables), program(seed, 6)

        def f(v, terms=terms):
            return sum(terms(v)) + autograd.total(v[1:]) ** 2

        assert_close(hessian(f)(x), want := row_by_row(grad(f), x))
        assert_close(hessian(f, sparse=True)(x).toarray(), want)


def test_many_results_of_few_variables_take_no_sweep_each(monkeypatch):
    monkeypatch.setattr(Value, "backward", None)
    assert jacobian(lambda x: np.cumprod([x] * 4))(2.0).tolist() == [1, 4, 12, 32]


def test_tangents_can_be_dropped_after_their_last_use(monkeypatch):
    monkeypatch.setattr(sweeps, "ROOM", 0)
    f, x = program(0, 24), point(0, 30)
    assert_close(jacobian(f)(x), row_by_row(f, x))


def test_a_tall_jacobian_keeps_its_graph():
    w = Value(2)
    slopes = jacobian(lambda x: [(w * x) ** k for k in range(1, 6)])(0.5)
    slopes.sum().backward()
    assert ([x.data for x in slopes], w.grad) == ([2, 4, 6, 8, 10], 55)


def test_a_second_derivative_of_a_formula_for_floats_is_refused_in_either_direction():
    sine = custom_op(math.sin, math.cos)
    for count in 1, 5:
        with pytest.raises(TypeError, match="second derivative"):
            hessian(lambda x: sine(x).sum())(np.ones(count))


def test_a_jacobian_passes_through_an_operation_on_arrays():
    matrix = np.eye(4) + np.tri(4)
    assert_close(jacobian(lambda b: np.linalg.solve(matrix, b))(np.ones(4)), np.linalg.inv(matrix))
    assert grad(lambda x: np.linalg.det(x * matrix))(1.0) == pytest.approx(64)

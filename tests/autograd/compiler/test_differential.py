"""Random programs give one answer, eagerly and compiled."""

import copy
import math
import operator
import random
import warnings

import numpy as np
import pytest
from edges import FUNCTIONS, POINTS, is_close, truth
from programs import random_program
from stress import STRESS, seeds

import autograd
import nn
from autograd import Value, custom_op, dot, grad, hessian, jacobian, jit, value_and_grad, vmap, where
from autograd.compiler.codegen import llvm, vectormath
from autograd.engine import ops

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, math.inf, -math.inf, math.nan, 1e300, -1e-300, 800.0, -800.0]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
CUBE = custom_op(lambda x: x * x * x, lambda x: 3 * x * x)
ARCTAN = custom_op(math.atan, lambda x: 1 / (1 + x * x))


def number(rng):
    return rng.choice(SPECIAL) if rng.random() < 0.2 else rng.uniform(-3, 3)


def halve(x):
    for _ in range(3):
        if not abs(x) > 1:
            break
        x = x / 2
    return x


def wild_step(rng, values):
    a, b, c, d = (rng.choice(values[-4:] if rng.random() < 0.6 else values) for _ in range(4))
    k, name, (first, second) = number(rng), rng.choice(list(FUNCTIONS)), rng.sample(COMPARISONS, 2)
    operands = [a, k if rng.random() < 0.3 else b, c][: len(ops.TABLE[name].partials)]
    rng.shuffle(operands)
    steps, weights = zip(
        (lambda: FUNCTIONS[name](*operands), 24),
        (lambda: where(first(a, k), b, c), 4),
        (lambda: where((first(a, b) | second(c, k)) & (d < 1), c, k), 2),
        (lambda: a if first(b, k) else c * d, 1),
        (lambda: max(a, b) - min(c, d), 0.5),
        (lambda: halve(a), 0.5),
        (lambda: (a or b) * (c > 0), 0.5),
        (lambda: a.detach() * b, 1),
        (lambda: CUBE(a) + ARCTAN(b), 1),
        strict=True,
    )
    return rng.choices(steps, weights)[0]()


def wild_program(seed):
    """A function of three numbers that uses every operation and kind of branch, and heeds no domain."""

    def f(v):
        rng, values = random.Random(seed), list(v)
        for _ in range(rng.randint(3, 14)):
            values.append(wild_step(rng, values))
        return values[-1] + values[-2]

    return f


def on_values(f, row):
    results = f(np.array([Value(x) for x in row]))
    return np.array([x.data if isinstance(x, Value) else x for x in np.ravel(results)])


def rows_for(seed, count):
    rng = random.Random(-seed)
    return np.array([[number(rng) for _ in range(3)] for _ in range(count)])


@pytest.fixture(autouse=True)
def either_level_of_optimisation(request, monkeypatch):
    """Long programs are compiled in haste, in whole or in part. So are two in three of these."""
    if "seed" in request.fixturenames:
        monkeypatch.setattr(llvm, "OPTIMISED_LINES", [10**6, 100, 0][request.getfixturevalue("seed") % 3])


# Among many such programs, a few meet NaN on most of their rows, and rightly warn of it.
@pytest.mark.filterwarnings("ignore:running eagerly.*meets NaN" if STRESS > 1 else "error")
@pytest.mark.parametrize("seed", seeds(24))
def test_wild_programs_and_their_gradients_compile_to_the_same_bits(seed, monkeypatch):
    monkeypatch.setattr(vectormath, "FUNCTIONS", {})  # their last bits differ, and have tests of their own
    f, rows = value_and_grad(wild_program(seed)), rows_for(seed, 1 + seed % 37)
    want, compiled = [np.hstack(f(row)) for row in rows], jit(f)
    if np.isnan(want).any(axis=1).all():  # so must one that has NaN on every row
        warnings.filterwarnings("ignore", "running eagerly.*meets NaN")
    np.testing.assert_array_equal([np.hstack(compiled(row)) for row in rows], want)
    np.testing.assert_array_equal(np.column_stack(vmap(f)(rows)), want)


@pytest.mark.filterwarnings("ignore:running eagerly.*meets NaN" if STRESS > 1 else "error")
@pytest.mark.parametrize("seed", seeds(8))
def test_wild_second_derivatives_compile(seed):
    f, rows = hessian(wild_program(1000 + seed)), rows_for(seed, 9)
    compiled = jit(f)
    for row in rows:
        want = f(row)
        rounding = 1e-12 * np.abs(want[np.isfinite(want)]).max(initial=1)  # the terms add up in another order
        np.testing.assert_allclose(compiled(row), want, rtol=1e-9, atol=rounding)


@pytest.mark.parametrize("seed", seeds(8))
def test_vector_functions_keep_whole_programs_close_to_eager(seed):
    program = random_program(seed)
    f = value_and_grad(lambda v: program(*v))
    rows = np.array(program.point) * np.random.default_rng(seed).uniform(0.999, 1.001, (11, 1))
    want = [np.hstack(f(row)) for row in rows]
    np.testing.assert_allclose(np.column_stack(vmap(f)(rows)), want, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", POINTS)
def test_hard_points_hold_compiled(name):
    points = POINTS[name]
    f = value_and_grad(lambda v: FUNCTIONS[name](*v))
    compiled, mapped = jit(f), np.column_stack(vmap(f)(points))
    for args, from_vmap in zip(points, mapped, strict=True):
        value, gradient = truth(name, args)
        for got in from_vmap, np.hstack(compiled(args)):
            assert all(map(is_close, got, [value, *gradient])), (args, got)


def wide_program(seed, weights):
    """Vector code of the kinds that the planner turns into loops, some of it irregular on purpose."""

    def f(v):
        rng, xs, earlier = random.Random(seed), list(v), list(v)
        for _ in range(rng.randint(2, 6)):
            n, kind = rng.randint(1, 20), rng.randrange(14)
            if kind == 0:
                start, gap = rng.randrange(50), rng.choice([1, 1, 2])
                new = [dot(weights[start + j * 45 :: gap][: len(xs)], xs) for j in range(n)]
            elif kind == 1:
                new = [dot(xs, rng.choices([*weights, 0.5], k=len(xs))) for _ in range(n)]
            elif kind == 2:
                new = [x.tanh() * w + rng.random() for x, w in zip(xs, weights, strict=False)]
            elif kind == 3:
                new = [rng.choice(xs) * rng.choice(earlier) for _ in range(n)]
            elif kind == 4:
                new = [a - b for a, b in zip(xs, xs[::-1], strict=True)] + [x.sin() for x in xs[::2]]
            elif kind == 5:
                new = autograd.softmax(xs)
            elif kind == 6:
                new = [autograd.total(rng.choices([*xs, 1.0, weights[0]], k=9)) / 9 + xs[0] for _ in range(n)]
            elif kind == 7:
                new = [where(x > 0.1, x.log(), x * x) for x in xs]
            elif kind == 8:  # layers whose inputs are equal but made apart, of which only some get a gradient
                a, b, c = (dot(weights[j * 45 :][: len(xs)], [x / 2 for x in xs]) for j in range(3))
                new = [where(v[0] > 0, a, 0.0) + b * c.detach(), *xs]
            elif kind == 9:  # a convolution, perhaps padded, with a bias for each channel
                size, padded = rng.randint(1, min(4, len(xs))), [0.0] * rng.randint(0, 1) + xs
                windows = [padded[k : k + size] for k in range(0, len(padded) - size + 1, rng.randint(1, 2))]
                new = [dot(weights[c * 9 :][:size], x) + weights[c + 90] for c in range(3) for x in windows]
            elif kind == 10:  # causal attention
                tokens = [(xs * 3)[k : k + 3] for k in range(min(len(xs), 7))]
                shares = [
                    autograd.softmax([dot(q, x) for x in tokens[: t + 1]]) for t, q in enumerate(tokens)
                ]
                new = [
                    sum(p * x[d] for p, x in zip(ps, tokens, strict=False)) for ps in shares for d in range(3)
                ]
            elif kind == 11:  # a recurrence over a wide state

                def step(state, x):
                    return [(dot(weights[j * 45 :][:9], state) + x).tanh() for j in range(9)], state[0] * x

                state, outputs = autograd.scan(step, (xs * 9)[:9], xs[:4])
                new = [*state, *outputs]
            elif kind == 12:
                new = [autograd.take(xs, where(x > 0, -1.0, j % len(xs))) * x for j, x in enumerate(earlier)]
            else:
                new = [sum(w * x for w, x in zip(weights[j * 45 :], xs, strict=False)) for j in range(n)]
            earlier, xs = xs, new[:22]
        return xs

    return f


def some_weights(seed):
    return [Value(w) for w in np.random.default_rng(seed).normal(0, 0.3, 1000)]


@pytest.mark.parametrize("seed", seeds(3))
def test_wide_programs_compile(seed, processor):
    weights = some_weights(seed)
    f, rows = wide_program(seed, weights), np.random.default_rng(seed).normal(size=(5, 1 + seed * 5 % 19))

    def both(v):
        return [*f(v), *grad(lambda v: autograd.logsumexp(f(v)))(v)]

    want = [on_values(both, row) for row in rows]
    np.testing.assert_allclose(vmap(both)(rows), want, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(jit(both)(rows[0]), want[0], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", seeds(4))
def test_the_jacobians_and_hessians_of_wide_programs_compile(seed):
    f, rows = (
        wide_program(200 + seed, some_weights(seed)),
        np.random.default_rng(seed).normal(size=(2, 1 + seed * 3 % 14)),
    )
    for derivative in jacobian(f), hessian(lambda v: autograd.logsumexp(f(v))):
        got = jit(derivative)(rows[0]) if seed % 2 else vmap(derivative)(rows)[0]
        np.testing.assert_allclose(got.ravel(), on_values(derivative, rows[0]), rtol=1e-9, atol=1e-12)


class Wide(nn.Module):
    def __init__(self, seed):
        self.seed, self.weights = seed, some_weights(seed)

    def forward(self, x):
        return wide_program(self.seed, self.weights)(x)


@pytest.mark.parametrize("seed", seeds(3))
def test_wide_programs_train_to_the_same_weights(seed, processor):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(21, rng.integers(1, 20))), rng.normal(size=21)
    batch, frozen = int(rng.choice([1, 2, 3, 8, 13, 21])), int(rng.choice([0, 60]))
    models = [model := Wide(100 + seed), copy.deepcopy(model)]
    for model, compiled in zip(models, (True, False), strict=True):
        optimizer = nn.SGD(model.weights[frozen:], lr=0.003, momentum=0.5, weight_decay=0.01)
        options = {"optimizer": optimizer, "epochs": 2, "batch_size": batch, "seed": 0, "compile": compiled}
        nn.fit(model, X, y, loss=lambda out, t: (autograd.mean(out) - t).softplus(), **options)
    np.testing.assert_allclose(*(model.state_dict()["weights"] for model in models), rtol=0, atol=1e-9)


def test_a_jacobian_through_a_network_compiles():
    model = nn.MLP(9, [12, 10], "gelu", "softmax", seed=0)
    row = np.linspace(-1, 1, 9)
    np.testing.assert_allclose(jit(jacobian(model))(row).ravel(), on_values(jacobian(model), row), atol=1e-14)

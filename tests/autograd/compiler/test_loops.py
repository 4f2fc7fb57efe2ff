"""Loops and lookups give one answer, eagerly and compiled."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from interrupts import ended_by_ctrl_c
from loop_programs import looping_program
from stress import seeds

import autograd
from autograd import (
    TraceError,
    Value,
    grad,
    hessian,
    jit,
    scan,
    sum_over,
    take,
    value_and_grad,
    vmap,
    where,
    while_loop,
)
from autograd.compiler.codegen import loops
from autograd.compiler.runtime import machine, threads
from autograd.engine.graph import now


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("seed", seeds(12))
def test_random_loops_agree_in_value_gradient_and_hessian(seed):
    f, rows = looping_program(seed), np.random.default_rng(seed).normal(size=(3, [2, 3, 8][seed % 3]))
    first, want = value_and_grad(f), [np.hstack(value_and_grad(f)(row)) for row in rows]
    compiled = jit(first)
    assert_close([np.hstack(compiled(row)) for row in rows], want)
    assert_close(np.column_stack(vmap(first)(rows)), want)
    second = jit(hessian(f))(rows[0]) if seed % 2 else vmap(hessian(f))(rows)[0]
    assert_close(second, hessian(f)(rows[0]))


def test_a_million_rows_passed_to_a_loop_need_no_value_each():
    X, made = np.random.default_rng(0).normal(size=(10**6, 3)), []

    def f(w, X):
        made.append(now())
        return sum_over(lambda row, y: (w * row[0] + row[1] - y) ** 2, X[:, :2], X[::-1, 2]) + take(X, w)[0]

    before, compiled = now(), jit(value_and_grad(f))
    for w, data in (2.0, X), (5.0, 2 * X):
        errors = w * data[:, 0] + data[:, 1] - data[::-1, 2]
        assert_close(compiled(w, data), (errors @ errors + data[int(w), 0], 2 * errors @ data[:, 0]))
    assert len(made) == 1 and now() - before < 10_000


@pytest.mark.parametrize(
    "f",
    [
        lambda X: sum_over(abs, X) + X[7],
        lambda X: sum_over(abs, X.copy()),
        lambda X: sum_over(abs, X[np.arange(0, 5000, 7)]),
        lambda X: sum_over(abs, 2 * X),
        lambda X: sum_over(abs, np.asarray(X)),
        lambda X: 1.0 if np.asarray(X)[3] > 0 else 2.0,
        lambda X: 1.0 * (list(X[:2]) == list(X[2:4])),
        lambda X: vmap(abs)(X)[::1000],
        lambda X: take(X[:9], Value(2)) - take(X[9:18], Value(2)),
        lambda X: X[:3],
    ],
)
def test_a_large_argument_may_be_used_in_any_other_way_too(f):
    X, compiled = np.random.default_rng(0).normal(size=5000), jit(f)
    for data in X, -X[::-1]:
        want = np.vectorize(lambda x: getattr(x, "data", x) if isinstance(x, Value) else x)(
            f(autograd.array(data))
        )
        assert_close(compiled(data), want)


def test_the_code_of_a_loop_does_not_grow_with_its_turns(monkeypatch):
    sizes, assemble = [], machine.assemble
    monkeypatch.setattr(machine, "assemble", lambda module: sizes.append(module.lines) or assemble(module))
    for turns in 1000, 100_000:
        f = grad(
            lambda p, turns=turns: scan(
                lambda x, _: ((x * p[0]).sin() + p[1] * p[2], None), 1.0, length=turns
            )[0]
        )
        jit(f)(np.ones(3))
    assert sizes[0] == sizes[1]


def test_a_sum_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    xs, found = np.random.default_rng(0).normal(size=300_001), []
    for cores in 1, 2, 3:
        monkeypatch.setattr(threads, "allowed", lambda cores=cores: cores)
        found.append(jit(value_and_grad(lambda w, xs: sum_over(lambda x: (w * x).tanh() * x, xs)))(0.3, xs))
    assert found[0] == found[1] == found[2]
    assert found[0][0] == pytest.approx(np.tanh(0.3 * xs) @ xs, rel=1e-12)


def test_python_may_branch_on_the_result_of_a_loop_or_a_derivative():
    def f(x):
        y, _ = scan(lambda s, k: (s * x + k, None), 0.0, [1.0, 2.0, 3.0])
        for _ in range(4):
            if abs(slope := grad(lambda u: (u - y) ** 2 * u)(x)) < 1:
                break
            x = x - slope / 20
        return x if take([x, y], where(x > 0, 0.0, 1.0)) > 1 else -y

    compiled = jit(f)
    for x in 0.5, -1.0, 2.0, 0.51:
        assert_close(compiled(x), f(Value(x)).data)


def test_a_while_loop_behind_a_branch_does_not_run_on_the_rows_that_it_would_never_end_for():
    f = vmap(lambda x: while_loop(lambda y: y < 10, lambda y: 2 * y, x) if x > 0 else x)
    assert f([1.0, -1.0, 0.0, 3.0]).tolist() == [16, -1, 0, 12]


def test_a_while_loop_that_runs_off_its_table_raises_as_in_eager_code():
    f = jit(lambda i: while_loop(lambda k: take([1.0, 2.0, 3.0], k) > 0, lambda k: k + 1, i))
    with pytest.raises(IndexError, match="got 3"):
        f(0.0)


def test_what_a_loop_or_a_lookup_does_not_use_cannot_poison_its_gradient():
    def f(v):
        state, _ = scan(lambda s, _: ((s[0] * v[1], (s[0] - 9).log()), None), (v[0], v[0]), length=3)
        return state[0] + take(np.sqrt(v), v[2] - 2)

    v = np.array([0.0, 4.0, 3.0])
    assert jit(grad(f))(v).tolist() == grad(f)(v).tolist() == [64, 0.25, 0]


def endless(x):
    return while_loop(lambda y: y == y, lambda y: y * x[0] + x[1] * x[2], x[0])


@pytest.mark.parametrize(("transform", "shape"), [(jit, 3), (vmap, (100_000, 3))])
def test_ctrl_c_stops_an_endless_loop_and_the_function_works_afterwards(transform, shape):
    f = transform(endless)
    f(np.full(shape, np.nan))
    with ended_by_ctrl_c(0.05):
        f(np.full(shape, 0.5))
    assert np.isnan(f(np.full(shape, np.nan))).all()


def test_too_many_stored_states_are_refused(monkeypatch):
    with pytest.raises(TraceError, match="would store"):
        jit(grad(lambda p: scan(lambda x, _: ((x * p.sum()).sin(), None), 1.0, length=10**10)[0]))(np.ones(3))
    monkeypatch.setattr(loops, "MOST_BYTES", 10**6)
    with pytest.raises(TraceError, match="so many turns"):
        jit(grad(endless))(np.full(3, 0.5))


def test_threads_share_a_function_with_loops():
    xs = np.random.default_rng(0).normal(size=200_000)
    f = jit(
        grad(lambda w, xs: sum_over(lambda x: while_loop(lambda y: abs(y) > 0.1, lambda y: y * w, x), xs))
    )
    rates = [0.1 * k for k in range(1, 7)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda w: f(w, xs), rates)) == [f(w, xs) for w in rates]


def test_a_body_may_read_a_shape():
    assert jit(lambda X: sum_over(lambda row: row.sum() / row.shape[0], X))(np.ones((3, 4))) == 3
    assert jit(lambda X: scan(lambda s, row: (s + row.shape[0], s), 0.0, X)[0])(np.ones((3, 4))) == 12

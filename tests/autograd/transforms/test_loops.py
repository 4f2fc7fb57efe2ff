"""`scan`, `while_loop` and `sum_over` as users meet them, eagerly and under `jit`."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from autograd import (
    TraceError,
    Value,
    grad,
    hessian,
    jit,
    scan,
    sum_over,
    value_and_grad,
    vmap,
    where,
    while_loop,
)

XS = np.array([1.0, 2.0, 3.0])


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return jit if request.param == "jit" else lambda f: f


def horner(x, coefficients):
    return scan(lambda so_far, c: (so_far * x + c, so_far), 0.0, coefficients)


def root(a):
    return while_loop(lambda x: abs(x * x - a) > 1e-14 * a, lambda x: (x + a / x) / 2, a + 1)


def test_scan_returns_the_last_state_and_stacks_the_outputs(run):
    last, outputs = run(horner)(10.0, XS)
    assert (last, outputs.tolist()) == (123, [0, 1, 12])


def test_scan_has_derivatives_in_what_it_captures_and_in_its_rows(run):
    def f(x, coefficients):
        return horner(x, coefficients)[0]

    in_x, in_rows = run(grad(f, argnums=(0, 1)))(10.0, XS)
    assert (in_x, in_rows.tolist()) == (22, [100, 10, 1])
    assert run(hessian(f))(10.0, XS) == 2


def test_gradients_flow_through_the_stacked_outputs(run):
    assert run(grad(lambda x: (horner(x, XS)[1] * XS).sum()))(10.0) == 3


def test_scan_takes_a_length_in_place_of_rows(run):
    def step(state, row):
        return 2 * state if row is None else state, None

    assert run(lambda x: scan(step, x, length=5))(1.0) == (32, None)


def test_eager_loops_record_ordinary_values():
    x = Value(2.0)
    cube = scan(lambda s, _: (s * x, None), 1.0, length=3)[0]
    total = cube + while_loop(lambda s: s < 10, lambda s: s * x, x) + sum_over(lambda k: k * x, XS)
    total.backward()
    assert (total.data, x.grad) == (8 + 16 + 12, 12 + 32 + 6)


def test_states_rows_and_outputs_may_be_nested(run):
    Pair = namedtuple("Pair", "low high")

    def step(state, row):
        pair = Pair(state["pair"].low - row["a"], state["pair"].high + row["b"][1])
        return {"vector": state["vector"] * row["b"], "pair": pair}, {
            "sum": pair.low + pair.high,
            "b": row["b"],
        }

    def f(a, b):
        return scan(step, {"pair": Pair(0.0, 0.0), "vector": np.ones(2)}, {"a": a, "b": b})

    state, outputs = run(f)(XS, b := np.arange(1.0, 7).reshape(3, 2))
    assert state["pair"] == Pair(-6, 12) and state["vector"].tolist() == [15, 48]
    assert outputs["sum"].tolist() == [1, 3, 6] and outputs["b"].tolist() == b.tolist()


def test_states_rows_and_outputs_may_be_bools(run):
    def step(seen, x):
        return seen | (x > 1.5), seen

    seen, before = run(lambda xs: scan(step, False, xs))(np.array([1.0, 2.0, 0.0]))
    assert seen is True and before.dtype == bool and before.tolist() == [False, False, True]
    assert run(lambda xs: sum_over(lambda keep, x: where(keep, x, 0.0), XS != 2, xs))(XS) == 4


def test_a_while_loop_may_carry_its_condition(run):
    def f(x):
        return while_loop(lambda s: s[1], lambda s: (2 * s[0], s[0] < 10), (x, True))

    assert run(f)(1.0) == (32, False)


def test_while_loop_has_first_and_second_derivatives(run):
    assert run(value_and_grad(root))(4.0) == pytest.approx((2, 1 / 4), rel=1e-12)
    assert run(hessian(root))(4.0) == pytest.approx(-1 / 32, rel=1e-12)


def test_each_call_and_each_row_takes_its_own_number_of_turns(run):
    def f(x):
        return while_loop(lambda s: s < 100, lambda s: 2 * s, x)

    starts, slope = [200.0, 60.0, 1.0, 1e-3], run(grad(f))
    assert list(map(slope, starts)) == vmap(grad(f))(np.array(starts)).tolist() == [1, 2, 2**7, 2**17]


def test_a_loop_of_no_turns_returns_its_state(run):
    assert run(value_and_grad(lambda x: scan(lambda s, r: (s * r, None), x, XS[:0])[0]))(3.0) == (3, 1)
    assert run(lambda x: scan(lambda s, _: (s * s, s), x, length=0)[1])(3.0).shape == (0,)
    assert run(value_and_grad(lambda x: while_loop(lambda s: s < 0, lambda s: s * s, x)))(3.0) == (3, 1)
    assert run(value_and_grad(lambda x: x + sum_over(lambda r: x * r, [])))(3.0) == (3, 1)


def test_the_step_that_is_not_taken_leaves_no_nan(run):
    def f(x):
        return while_loop(lambda s: s > 0, lambda s: s.sqrt() - 3, x)

    assert run(value_and_grad(f))(4.0) == (-1, 0.25)
    assert vmap(grad(f))(np.array([-1.0, 4.0, 49.0])) == pytest.approx([1, 1 / 4, 1 / 56])


def test_sum_over_adds_up_each_part_of_a_nest(run):
    sums = run(lambda X: sum_over(lambda x: {"count": 1.0, "outer": np.outer(x, x)}, X))(
        X := np.arange(6.0).reshape(3, 2)
    )
    assert sums["count"] == 3 and sums["outer"].tolist() == (X.T @ X).tolist()


def test_loops_nest(run):
    def f(scale):
        return sum_over(lambda x: scan(lambda s, k: (s + root(scale * x * k), None), 0.0, XS)[0], XS)

    total = np.sqrt(np.outer(XS, XS)).sum()
    assert run(value_and_grad(f))(4.0) == pytest.approx((2 * total, total / 4), rel=1e-12)


@pytest.mark.parametrize(
    "rows",
    [
        [1, 2, 3],
        (1, 2, 3),
        range(1, 4),
        XS.astype(np.uint8),
        XS.astype(np.float32),
        XS.astype(">f8"),
        np.array([3.0, 0, 2, 0, 1])[::-2],
        pd.Series(XS, index=[2, 0, 1]),
        pd.Series([1, 2, 3], dtype="Int64"),
        list(map(Value, XS)),
    ],
    ids=lambda rows: f"{type(rows).__name__}-{getattr(rows, 'dtype', '')}",
)
def test_rows_may_be_data_as_users_hold_it(run, rows):
    assert run(grad(lambda x: horner(x, rows)[0]))(10.0) == 22
    assert run(grad(lambda w: sum_over(lambda x: (w - 100 * x) ** 2, rows)))(0.0) == -1200


@pytest.mark.parametrize("table", [[[1, 2], [3, 4]], pd.DataFrame({"a": [1, 3], "b": [2.0, 4.0]})], ids=type)
def test_a_table_is_taken_row_by_row(run, table):
    assert run(lambda w: sum_over(lambda row: w * row[0] * row[1], table))(1.0) == 14


@pytest.mark.parametrize("grown", [lambda s: np.append(s, 1.0), np.sum, lambda s: {"s": s}, lambda s: None])
def test_a_state_that_changes_shape_is_refused(run, grown):
    with pytest.raises(ValueError, match=r"keep its shape: it began as an array of shape \(3,\)"):
        run(lambda x: scan(lambda s, _: (grown(s), None), x, length=2))(XS)
    with pytest.raises(ValueError, match="keep its shape"):
        run(lambda x: while_loop(lambda s: s[0] < 5, grown, x))(XS)


def test_outputs_that_change_shape_are_refused():
    with pytest.raises(ValueError, match="outputs of one shape"):
        scan(lambda s, n: (s, [s] * int(n)), 1.0, XS)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: sum_over(lambda a, b: a * b, x, x[:2]), ValueError, r"lengths \[3, 2\]"),
        (lambda x: scan(lambda s, r: (s, None), 0.0, (x, x[:2])), ValueError, r"lengths \[3, 2\]"),
        (lambda x: scan(lambda s, r: (s, None), 0.0, x, length=4), ValueError, r"lengths \[3, 4\]"),
        (lambda x: scan(lambda s, r: (s, None), x, length=-1), ValueError, "from 0 up"),
        (lambda x: sum_over(sum, [[1, 2], [3]]), ValueError, "one length"),
        (lambda x: scan(lambda s, r: (s, None), x), TypeError, "rows, or a length"),
        (lambda x: scan(lambda s, r: s + r, 0.0, x), TypeError, "must return a pair"),
        (lambda x: scan(lambda s, r: (s, None), (0.0, "text"), x), TypeError, "must be numbers.*got str"),
        (lambda x: sum_over(lambda a, b: a * b, x, 2.0), TypeError, "runs over arrays"),
        (lambda x: sum_over(lambda: x), TypeError, "at least one array"),
        (lambda x: while_loop(lambda s: s, lambda s: s - 1, x[0]), TypeError, "must return a bool"),
    ],
)
def test_a_mistake_is_named(run, f, error, message):
    with pytest.raises(error, match=message):
        run(f)(XS)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda xs: sum_over(lambda x: x if x > 1.5 else 0.0, xs), 5),
        (lambda xs: scan(lambda s, x: (max(s, x), None), 0.0, xs)[0], 3),
        (lambda xs: while_loop(lambda s: s < 9, lambda s: s + 1 if s < 3 else 2 * s, xs[0]), 12),
        (lambda xs: while_loop(lambda s: s > 0 and s < 9, lambda s: 2 * s, xs[0]), 16),
    ],
)
def test_a_branch_on_what_varies_runs_eagerly_and_is_refused_when_compiled(f, expected):
    assert f(XS) == expected
    with pytest.raises(TraceError, match=r"test_loops\.py"):
        jit(f)(XS)


def test_a_branch_on_what_the_turns_share_follows_each_call(run):
    f = run(lambda w, xs: sum_over(lambda x: w * x if w > 0 else x * x, xs))
    assert [f(w, XS) for w in (2.0, -1.0, 3.0)] == [12, 14, 18]


def test_a_gradient_that_would_store_too_many_states_is_refused():
    def f(x):  # of many variables, since a few would go forward and store nothing
        return scan(lambda s, _: (s * s[::-1] + x, None), x, length=10**7)[0].sum()

    with pytest.raises(TraceError, match="2 GB"):
        jit(grad(f))(np.full(64, 0.1))

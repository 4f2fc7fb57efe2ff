import math
import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import autograd.compiler.trace.capture
import nn
from autograd import TraceError, Value, custom_op, dot, grad, jit, value_and_grad, vmap
from autograd.compiler import paths
from autograd.compiler.runtime import kernel, threads


@pytest.mark.parametrize("count", [0, 1, 7, 32, 33, 1001])
def test_each_row_takes_its_own_branch(count):
    xs = np.random.default_rng(count).normal(size=count)
    values, slopes = vmap(value_and_grad(lambda x: x * x if x > 0 else -3 * x))(xs)
    np.testing.assert_array_equal(values, np.where(xs > 0, xs * xs, -3 * xs))
    np.testing.assert_array_equal(slopes, np.where(xs > 0, 2 * xs, -3))


def test_rows_past_the_last_path_run_eagerly(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 3)
    f, ns = vmap(lambda n: sum(k * n for k in range(n))), np.arange(40) % 11
    with pytest.warns(RuntimeWarning, match=r"range\(n\).*too many paths") as caught:
        for _ in range(2):
            np.testing.assert_array_equal(f(ns), ns * ns * (ns - 1) / 2)
    assert [warning.filename for warning in caught] == [__file__]


def test_shared_arguments_and_captured_values_are_read_on_every_call():
    b = Value(1.0)
    f = vmap(lambda x, w, sign=1: (dot(w, x) if w[0] > 0 else x[0]) * sign + b, in_axes=(0, None))
    X = np.arange(6.0).reshape(3, 2)
    assert f(X, [1, 2]).tolist() == [3, 9, 15]
    b.data = 0
    assert f(X, [2, 0]).tolist() == [0, 4, 8]
    assert f(X, np.array([-1, 0]), sign=-1).tolist() == [0, -2, -4]


def test_data_as_users_hold_it():
    f, X = vmap(lambda v: v[0] - 2 * v[-1]), np.arange(300.0).reshape(100, 3) % 200
    frozen = np.broadcast_to(X[:1], X.shape)
    unaligned = np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)
    for rows in X.tolist(), X.astype("u1"), X.astype(">f4"), X[::-3, ::2], X.T, frozen, unaligned, X > 50:
        table = np.array(rows, float)
        np.testing.assert_array_equal(f(rows), table[:, 0] - 2 * table[:, -1])
    np.testing.assert_array_equal(f(pd.DataFrame(X).convert_dtypes()), f(X))


def test_structures_and_axes():
    f = vmap(lambda point, m: {"sum": point["a"] + m.sum(), "parts": (m.T, point["a"] > 1)}, in_axes=(0, 2))
    cube = np.arange(12).reshape(2, 2, 3)
    got = f({"a": [0, 1, 2]}, cube)
    assert got["sum"].tolist() == [18, 23, 28]
    np.testing.assert_array_equal(got["parts"][0], cube.T)
    assert got["parts"][1].tolist() == [False, False, True]


def test_it_composes_with_the_transforms_and_itself():
    square = vmap(lambda x: x * x)
    assert grad(lambda v: square(v).sum())([1.0, 2.0]).tolist() == [2, 4]
    assert vmap(square)([[1, 2], [3, 4]]).tolist() == [[1, 4], [9, 16]]
    assert jit(square)([3.0]).tolist() == vmap(jit(lambda x: x * x))([3.0]).tolist() == [9]
    x = Value(3.0)
    square([x, 1.0])[0].backward()
    assert x.grad == 6


def test_a_network_maps_as_it_predicts():
    model, X = nn.MLP(5, [9, 3], seed=0), np.random.default_rng(0).normal(size=(50, 5))
    np.testing.assert_allclose(vmap(model)(X), model.predict(X), rtol=1e-12)


def test_a_custom_operation_raises_only_on_rows_that_reach_it():
    log = custom_op(math.log, lambda x: 1 / x)
    assert vmap(lambda x: log(x) if x > 0 else x)([1.0, -1.0]).tolist() == [0, -1]
    with pytest.raises(ValueError, match=r"domain|positive"):
        vmap(log)([1.0, -1.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vmap(max)([1, 2], [1, 2, 3]), ValueError, r"lengths \[2, 3\]"),
        (lambda: vmap(max)([1, 2], 3), ValueError, "give None in in_axes"),
        (lambda: vmap(max, in_axes=(0,))([1], [1]), ValueError, "1 entries"),
        (lambda: vmap(abs, in_axes=None)(1.0), ValueError, "needs arrays"),
        (lambda: vmap(abs)(["a"]), TypeError, "real numbers"),
        (lambda: vmap(lambda x: [x] * int(x))([1, 2]), ValueError, "differ from row to row"),
        (lambda: vmap(lambda x: round(x, 1))([1, 2]), TraceError, "plain float"),
    ],
)
def test_bad_calls_say_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call()


def tanh_of_many(_=None):
    return vmap(lambda x: x.tanh())(np.linspace(-1, 1, 50_001))


@pytest.mark.needs_fork
def test_threads_give_the_same_bits_and_leave_forking_safe(monkeypatch):
    alone = tanh_of_many()
    monkeypatch.setattr(threads, "allowed", lambda: 3)
    monkeypatch.setattr(kernel, "_WAKING_COST", 1)
    np.testing.assert_array_equal(tanh_of_many(), alone)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(tanh_of_many(), alone), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_in_axes_nest_as_the_arguments_do():
    pair = vmap(lambda p: p[0] * p[1], in_axes=((0, None),))
    assert pair(([1.0, 2.0], 10.0)).tolist() == [10, 20]
    f = vmap(lambda d: d["x"].sum() * d["k"][0] + d["k"][1], in_axes=({"k": [None, 0], "x": 1},))
    assert f({"x": np.eye(2), "k": (3.0, [1, 2])}).tolist() == [4, 5]
    with pytest.raises(ValueError, match=r"\(0, None\) where the call has a tuple of 3"):
        pair(([1.0], 2.0, 3.0))


def test_a_tuple_of_tuples_is_ambiguous_but_lists_are_not():
    f = vmap(lambda r: r[0] + r[1])
    with pytest.raises(ValueError, match="ambiguous"):
        f(((1, 2), (10, 20), (100, 200)))
    assert f([(1, 2), (10, 20)]).tolist() == [3, 30]
    assert f(([1, 2], [10, 20])).tolist() == [11, 22]


def test_a_shared_integer_is_itself():
    f = vmap(lambda x, n: x * np.arange(n).sum() + (n & 1), in_axes=(0, None))
    assert [f([2.0], 3)[0], f([2.0], 4)[0]] == [7, 12]


def test_pandas_rows_with_other_labels_are_refused():
    f, a = vmap(lambda a, b: a - b), pd.Series([1.0, 2.0], ["x", "y"])
    assert f(a, a).tolist() == [0, 0]
    with pytest.raises(ValueError, match="label theirs differently"):
        f(a, a[::-1])


def test_inside_a_trace_it_is_one_loop(monkeypatch):
    counts, loop = [], autograd.compiler.trace.capture._with_unchanging_body

    def spying(*arguments):
        watched = loop(*arguments)
        return lambda *arguments: counts.append(arguments[3]) or watched(*arguments)

    monkeypatch.setattr(autograd.compiler.trace.capture, "_with_unchanging_body", spying)
    X = np.arange(6.0).reshape(3, 2)
    f = jit(grad(lambda w: vmap(lambda x, w: dot(x, w) ** 2, in_axes=(0, None))(X, w).sum()))
    assert (f(np.ones(2)).tolist(), counts) == ((2 * X.T @ X.sum(axis=1)).tolist(), [3])


def test_a_daemon_thread_that_is_inside_at_exit_prints_nothing():
    program = """
import atexit, threading, time
import numpy as np
from autograd import vmap
f, rows = vmap(lambda x: sum((x * k).sin() for k in range(30))), np.ones(500_000)
f(rows)
threading.Thread(target=lambda: [f(rows) for _ in range(10**6)], daemon=True).start()
atexit.register(time.sleep, 0.3)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")

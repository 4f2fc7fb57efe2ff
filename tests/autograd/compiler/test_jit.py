import collections
import copy
import enum
import gc
import importlib
import math
import pickle
import random
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import TraceError, Value, custom_op, grad, jit, value_and_grad, where
from autograd.compiler import paths
from autograd.compiler.runtime import machine
from autograd.tracing import trace as tracing

jit_module = importlib.import_module("autograd.compiler.jit")  # the package has the function by that name


def counted(f):
    """f, and the list that grows each time that Python runs it."""
    calls = []
    return (lambda *args, **kwargs: calls.append(1) or f(*args, **kwargs)), calls


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def test_a_branch_is_checked_on_every_call_and_traced_once():
    f, calls = counted(lambda x: x * x if x > 0 else -3 * x)
    compiled = jit(value_and_grad(f))
    assert [compiled(x) for x in (2.0, -1.0, 3.0, -2.0)] == [(4, 4), (3, -3), (9, 6), (6, -3)]
    assert len(calls) == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x: max(x, 1 - x, 0.7),
        lambda x: x or 5,
        lambda x: [10, 20, 30][int(abs(x)) % 3] * x,
        lambda x: math.floor(x) + math.ceil(x) + round(x),
        lambda x: (x > 0) * x + (x < 0) - (x == 2) / 2,
        lambda x: sum(x > k for k in range(3)),
        lambda x: x if (x > 0) == (x > 1) else -x,
        lambda x: x if 0 < x < 2 else 0,
        lambda x: {True: x, False: -x}[x > 0],
        lambda x: np.where(np.array([x, -x]) > 0, 1, x).sum(),
        lambda x: sorted([x, 1.0, -x])[1],
        lambda x: where(np.logical_and(x > 0, x < 2), x, np.logical_not(x < 0) * 7),
        lambda x: np.any(x > 0) + np.select([x > 1, x > 0], [3, 4]) + abs(x > 2),
        lambda x: autograd.mean([x > 0, x > 1]) + autograd.maximum(x > 2, 0.5),
        lambda x: where(x > 0, np.array([x, 2]), 3).sum(),
    ],
)
def test_python_decisions_give_eagers_answer(f):
    compiled = jit(f)
    for x in 2 * [2.0, -1.5, 0.0, 0.5, 2.5, 1.0, -2.5]:
        assert compiled(x) == f(Value(x))


def test_a_branch_on_a_captured_value_is_checked():
    w = Value(2.0)
    f = jit(lambda x: w * x if w > 0 else x)
    assert f(3) == 6
    w.data = 5
    assert f(3) == 15
    w.data = -1
    assert f(3) == 3


def test_a_captured_inner_node_is_a_value_like_any_other():
    w = Value(2.0)
    h = w * w
    f = jit(lambda x: h * x)
    w.data = 10
    assert f(3) == 12


def test_a_models_weights_are_read_on_every_call():
    model = nn.MLP(3, [20, 2], "tanh", seed=0)
    f = jit(model)
    f([1, 2, 3])
    model.load_state_dict(nn.MLP(3, [20, 2], seed=1).state_dict())
    np.testing.assert_allclose(f([1, 2, 3]), [y.data for y in model([1, 2, 3])], rtol=1e-13)


def test_very_many_paths_stay_right_and_bounded(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 5)
    built, build = [], machine.assemble
    monkeypatch.setattr(machine, "assemble", lambda module: built.append(1) or build(module))
    f = jit(collatz)
    with pytest.warns(RuntimeWarning, match="too many paths") as caught:
        assert [f(float(n)) for n in 2 * list(range(1, 60))] == 2 * [collatz(n) for n in range(1, 60)]
    assert 1 < len(built) <= 5
    assert len(caught) == 1


def test_a_loop_over_range_follows_its_argument():
    def power(x, n):
        return math.prod([x for _ in range(n)], start=1.0)

    f = jit(power)
    assert [f(2.0, 3), f(2.0, 5), f(3.0, 3)] == [8, 32, 27]
    with pytest.raises(TypeError, match="whole"):
        f(2.0, 3.5)


def test_nothing_is_simplified_or_fused():
    assert all(map(math.isnan, jit(lambda x: (x * 0, x - x))(math.inf)))
    assert jit(lambda x, y: (x * x - y * y).sqrt())(0.1, 0.1) == 0
    assert jit(lambda x: x + math.inf)(1.0) == math.inf
    assert jit(lambda x: (1 / (x * 0.0), 1 / (x * -0.0)))(1.0) == (math.inf, -math.inf)


def test_one_object_passed_twice_is_two_arguments():
    f, x = jit(lambda a, b: a - b), 1.5
    assert (f(x, x), f(5, 2)) == (0, 3)


def test_the_unused_side_of_where_cannot_poison_any_derivative():
    f, calls = counted(lambda x: where((x > 0) & (x < 9) | (x == 16), x.sqrt().exp(), x * x))
    first, second = jit(value_and_grad(f)), jit(grad(grad(f)))
    assert (first(4.0)[0], first(-4.0), second(-4.0)) == (math.exp(2), (16, -8), 2)
    assert len(calls) == 2


def test_a_condition_refuses_inversion():
    with pytest.raises(TypeError, match="~"):
        jit(lambda x: where(~(x > 0), x, -x))(1.0)


def test_arguments_and_results_keep_their_structure():
    Pair = collections.namedtuple("Pair", "low high")

    def f(point, *, scale, mode):
        size = np.sum(point["v"] ** 2) if mode == "square" else point["pair"].high
        return {"size": size * scale, "rest": ([size, 1], size > 6, None, Pair(size, np.eye(2) * size))}

    point = {"v": np.array([1, 2]), "pair": Pair(1, 7.0)}
    compiled = jit(f)
    for mode, size in ("square", 5), ("high", 7), ("square", 5):
        got = compiled(point, scale=2, mode=mode)
        vector, large, nothing, pair = got["rest"]
        assert (got["size"], vector.tolist(), nothing, pair.low) == (2 * size, [size, 1], None, size)
        assert large is (size > 6)
        assert pair.high.tolist() == [[size, 0], [0, size]]


def test_bools_select_a_trace():
    f = jit(lambda x, flag: x if flag is True else -x)
    assert [f(1.0, 1.0), f(1.0, True), f(1.0, False)] == [-1, 1, -1]


def test_arrays_of_any_layout_type_and_length():
    f, table = jit(lambda v: np.sum(v * np.arange(v.size).reshape(v.shape))), np.arange(24.0).reshape(4, 6)
    frozen = table.copy()
    frozen.flags.writeable = False
    for v in table, table.T, table[::-1, ::2], table.astype("u1"), table.astype(">f4"), frozen, table[:0]:
        assert f(v) == np.sum(v * np.arange(v.size).reshape(v.shape))
    assert f(pd.Series([5, 6, 7]).to_numpy()) == 20


def test_results_do_not_share_memory_between_calls():
    f = jit(lambda v: v * 2)
    first = f(np.ones(3))
    f(np.zeros(3))
    assert first.tolist() == [2, 2, 2]


@pytest.mark.parametrize("argument", [object(), 1j, np.array(["a"]), {1.0}])
def test_other_arguments_are_refused(argument):
    with pytest.raises(TypeError, match="numbers"):
        jit(lambda x: 1.0)(argument)


def test_values_and_transforms_see_the_graph():
    assert grad(lambda w: jit(lambda x: w * x)(3.0))(2.0) == 3
    f, x = jit(lambda x: x * x), Value(3.0)
    f(1.0)
    f(x).backward()
    assert (x.grad, grad(f)(4.0), jit(grad(f))(5.0)) == (6, 8, 10)


GENERATOR = np.random.default_rng(0)


class Holder:
    def __init__(self):
        self.sources = [random.Random(0)]

    def __call__(self, x):
        return x + self.sources[0].random()


WEIGHT = Value(2.0)


def swallowing(x):
    try:
        return round(x, 2)
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("f", "line"),
    [
        (lambda x: x * copy.deepcopy(WEIGHT), "deepcopy"),
        (lambda x: float(f"{x:.3f}"), "3f"),
        (lambda x: x.backward_step(), "x.backward_step"),
        (swallowing, "return round"),
        (lambda x: 0 if random.random() < 0.1 else x, "random.random"),
        (lambda x: x + np.random.normal(), "np.random.normal"),
        (lambda x: x + GENERATOR.normal(), "GENERATOR.normal"),
        (lambda x: x + np.random.default_rng().normal(), "default_rng"),
        (Holder(), "self.sources"),
    ],
)
def test_what_cannot_be_traced_is_refused_by_line(f, line):
    with pytest.raises(TraceError, match=rf"test_jit.py:\d+.*{line}"):
        jit(f)(1.0)


def test_a_generator_seeded_inside_is_part_of_the_program():
    assert jit(lambda x: x + np.random.default_rng(3).normal())(0.0) == np.random.default_rng(3).normal()


def test_custom_operations_run_and_raise_as_in_eager_code():
    log = custom_op(math.log, lambda x: 1 / math.fabs(x))
    guarded, bare = jit(value_and_grad(lambda x: log(x) if x > 0 else x)), jit(log)
    assert [guarded(2.0), guarded(-1.0), bare(1.0)] == [(math.log(2), 0.5), (-1, 1), 0]
    with pytest.raises(ValueError, match=r"domain|positive"):
        bare(-1.0)


def test_ctrl_c_inside_a_custom_operation_is_not_lost():
    def forward(x):
        if x < 0:
            raise KeyboardInterrupt
        return x

    f = jit(custom_op(forward, lambda x: 1))
    f(1.0)
    with pytest.raises(KeyboardInterrupt):
        f(-1.0)
    assert f(2.0) == 2


def test_a_losss_checks_hold_compiled():
    f = jit(nn.binary_cross_entropy)
    assert f(0.5, 1) == math.log(2)
    with pytest.raises(ValueError, match="with_logits"):
        f(1.5, 1)


def test_a_sum_of_twenty_thousand_inputs():
    xs = np.arange(20_000.0)
    value, gradient = jit(value_and_grad(sum))(xs)
    assert value == xs.sum()
    assert (gradient == 1).all()


def test_a_long_program_gives_eagers_bits():
    def integrate(a):
        x = y = 1.0
        for _ in range(1500):
            x, y = x + 0.01 * (a * x - x * y), y + 0.01 * (x * y - a * a * y)
        return x

    assert jit(value_and_grad(integrate))(1.1) == value_and_grad(integrate)(1.1)


@pytest.mark.parametrize("transform", [lambda f: f, grad])
def test_a_graph_past_the_limit_is_refused(monkeypatch, transform):
    monkeypatch.setattr(tracing, "MAX_OPERATIONS", 100)
    with pytest.raises(TraceError, match="takes up to 100"):
        jit(transform(lambda x: sum([x] * 200)))(1.0)


def test_threads_share_a_function_and_do_not_see_each_others_traces():
    f, w = jit(lambda x: sum((x * k).sin() for k in range(50)) if x % 2 else -x), Value(1.0)

    def work(start):
        return [f(float(x)) + w.data for x in range(start, start + 300)]

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(work, range(4)))
    assert got == [work(start) for start in range(4)]
    assert got[0][:2] == pytest.approx([1, 1 + sum(map(math.sin, range(50)))])


def test_code_is_freed_with_its_function(monkeypatch):
    made, build = [], machine.Machine.__init__
    monkeypatch.setattr(
        machine.Machine, "__init__", lambda m, code: made.append(weakref.ref(m)) or build(m, code)
    )
    f = jit(lambda x: x + 1)
    f(1.0)
    gc.collect()
    assert made[0]() is not None
    assert f(2.0) == 3
    del f
    gc.collect()
    assert made[0]() is None


def test_a_conversion_that_failed_is_checked_again():
    def tried(convert, x):
        x = x.detach()  # a float would be no index at all
        try:
            return convert(x)
        except (OverflowError, TypeError, ValueError) as error:
            return -len(type(error).__name__)

    for convert in int, lambda x: [10, 20][x]:
        f, xs = jit(tried), [math.nan, math.inf, 0.5, 1.0, 0.0, math.nan]
        assert [f(convert, x) for x in xs] == [tried(convert, Value(x)) for x in xs]


@pytest.mark.parametrize("wrap", [lambda x: types.SimpleNamespace(x=x), lambda x: iter([x]), lambda x: {x}])
def test_a_result_that_could_hide_a_number_is_refused(wrap):
    with pytest.raises(TypeError, match="must return numbers"):
        jit(wrap)(1.0)


def test_enums_and_masks_keep_their_kind():
    Mode = enum.IntEnum("Mode", "up down")
    f = jit(lambda v, mask, mode: (v[mask].sum() if mode is Mode.up else where(mask, 0, v).sum(), v > 1))
    v, mask = np.array([1.0, 2.0]), np.array([True, False])
    assert [f(v, m, mode)[0] for m in (mask, ~mask) for mode in Mode] == [1, 2, 2, 1]
    assert f(v, mask, Mode.up)[1].dtype == bool
    assert autograd.vmap(lambda x, keep: where(keep, x, 0))(v, mask).tolist() == [1, 0]


def test_a_custom_operation_may_call_compiled_code():
    square = custom_op(jit(lambda x: x * x), lambda x: 2 * x)
    assert jit(value_and_grad(square))(3.0) == value_and_grad(square)(3.0) == (9, 6)


def test_another_threads_random_draws_are_not_blamed_on_the_function():
    done = threading.Event()

    def draw():
        while not done.wait(0.0005):
            random.random()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(draw)
        try:
            assert jit(lambda x: sum(x * k for k in range(10_000)))(1.0) == sum(range(10_000))
        finally:
            done.set()


def test_integers_reach_the_function_and_come_back_as_themselves():
    step = jit(lambda s: (1103515245 * s + 12345) % 2**31)
    assert step(1250496027) == 1116302264
    assert step(step(1250496027)) == (1103515245 * 1116302264 + 12345) % 2**31
    f = jit(lambda x, n: x * np.arange(n).sum() + (n & 1) + isinstance(n, int) + {3: 100.0}.get(n, 0))
    assert [f(1.5, 3), f(2.5, 3), f(1.5, 4), f(1.5, np.int64(3))] == [106.5, 109.5, 10, 105.5]
    assert jit(grad(lambda x: x**3))(2) == 12


def test_too_many_integers_run_eagerly_with_one_warning(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 2)
    f = jit(lambda x, n: x * n)
    with pytest.warns(RuntimeWarning, match="as a float") as caught:
        assert [f(2.0, n) for n in range(6)] == [0, 2, 4, 6, 8, 10]
    assert len(caught) == 1


DAYS = {5: 1.0, 6: 1.0}


@pytest.mark.parametrize(
    "f",
    [
        lambda d: 1.0 if d in {5, 6} else 0.0,
        lambda d: DAYS.get(d % 7, 0.0),
        lambda d: DAYS[d],
        lambda d: len({d, d + 0}),
        lambda d: collections.Counter([d])[5],
    ],
)
def test_a_number_as_a_key_is_refused(f):
    for call in (
        lambda: jit(f)(5.0),
        lambda: autograd.vmap(f)([5]),
        lambda: grad(lambda v: autograd.vmap(f)(v).sum())([5.0]),
    ):
        with pytest.raises(TraceError, match=r"test_jit.py:\d+.*dict key.*int\(v\)"):
            call()


def test_keys_that_do_match_are_left_alone():
    w = Value(2.0)
    scales = {w: 3.0}
    assert jit(lambda x: scales[w] * DAYS.get(int(x), 0.0) * (x in (5, 6)))(5.0) == 3
    with pytest.raises(TraceError, match="dict key"):
        jit(lambda table, x: table.get(x, 0.0))({5: 1.0}, 5.0)


def matching(x):
    match x > 0:
        case True:
            return x
    return -x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if (x > 0) is True else -x,
        matching,
        lambda x: x if isinstance(x > 0, bool) else -x,
        lambda x: x if ((x > 0) & (x < 9)) is True else -x,
    ],
)
def test_a_comparison_tested_by_identity_or_type_is_refused(f):
    with pytest.raises(TraceError, match=r"x > 0.*bool\(a < b\)"):
        jit(f)(1.0)


def test_a_number_is_a_scalar_and_a_flag_may_be_tested_by_identity():
    f = jit(lambda x, flag: where(x > 0, 2 * x, 0) if np.isscalar(x) and flag is True else x)
    assert [f(1.5, True), f(1.5, False)] == [3, 1.5]


def test_asking_for_a_float_is_refused_only_if_it_changes_the_answer():
    assert jit(lambda x: math.exp(x) if isinstance(x, float) else x.exp())(1.0) == math.e
    with pytest.raises(TraceError, match=r"isinstance.*plain numbers.*np.isscalar"):
        jit(lambda x: 2 * x if isinstance(x, float) else x)(1.5)


def test_an_assert_that_pytest_has_rewritten_compiles():
    def f(x, row=None):
        assert row is None and x > 0
        return 2 * x

    assert jit(f)(1.0) == 2


def halve(w):
    w *= 0.5
    return w.sum()


@pytest.mark.parametrize(
    ("f", "argument"),
    [(halve, np.array([2.0, 4])), (lambda xs: xs.pop(), [1.0]), (lambda d: d.pop("a"), {"a": 1.0})],
)
def test_changing_an_argument_in_place_is_refused(f, argument):
    with pytest.raises(TraceError, match="changes an argument in place"):
        jit(f)(argument)


@pytest.mark.parametrize(
    "transform", [jit, grad, lambda f: lambda s: autograd.vmap(lambda _, s: f(s))([1.0], s=s)]
)
def test_a_pandas_argument_is_refused_rather_than_lose_its_labels(transform):
    with pytest.raises(TypeError, match=r"Series, without its labels.*to_numpy"):
        transform(lambda s: s.std())(pd.Series([1.0, 2, 3]))


def endless(x):
    while True:
        x = x * 0.5 + 1


@pytest.mark.parametrize(
    "f", [endless, lambda x: [autograd.dot(range(10_000), [x] * 10_000) for _ in range(3)]]
)
def test_the_limit_holds_while_tracing_and_counts_operands(monkeypatch, f):
    monkeypatch.setattr(tracing, "MAX_OPERATIONS", 20_000)
    with pytest.raises(TraceError, match=r"test_jit.py:\d+.*scan, while_loop or sum_over.*take"):
        jit(f)(1.0)


def test_paths_that_never_repeat_stop_being_built(monkeypatch):
    def adaptive(rate):
        t, y, h = 0.0, 1.0, 0.5
        while t < 1:
            if abs(h * rate * y) > 0.02:
                h /= 2
            else:
                t, y, h = t + h, y - h * rate * y, h * 1.3
        return y

    f, calls = counted(adaptive)
    built, build = [], jit_module.ForCall
    monkeypatch.setattr(jit_module, "ForCall", lambda *arguments: built.append(1) or build(*arguments))
    compiled, rates = jit(f), np.linspace(9, 5, 24)
    with pytest.warns(RuntimeWarning, match=r"abs\(h \* rate.*while_loop") as caught:
        assert list(map(compiled, rates)) == list(map(adaptive, rates))
    assert (len(built), len(calls), len(caught)) == (1, 24, 1)
    steady = jit(adaptive)
    assert [steady(5.0) for _ in range(20)] == 20 * [adaptive(5.0)]
    assert len(built) == 2


@jit
def decorated(x):
    return 2 * x


@autograd.vmap
@grad
def stacked(x):
    return x * x


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_compiled_function_is_copied_and_pickled_without_its_code(duplicate):
    for f, x, want in (decorated, 2.0, 4), (jit(collatz), 4.0, 2), (stacked, [3.0], [6]):
        size = len(pickle.dumps(f))
        assert f(x) == duplicate(f)(x) == want
        assert len(pickle.dumps(f)) == size
    assert duplicate(decorated).__name__ == decorated.__wrapped__.__qualname__ == "decorated"


def test_cloudpickle_sends_a_scripts_decorated_function_whole(monkeypatch):
    cloudpickle, script = pytest.importorskip("cloudpickle"), types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    script.jit = jit
    exec("@jit\ndef power(x, n): return x * power(x, n - 1) if n else 1.0", vars(script))
    sent = cloudpickle.dumps(script.power)
    del script.power
    assert pickle.loads(sent)(2.0, 3) == 8


def test_cloudpickle_takes_a_closure():
    cloudpickle, k = pytest.importorskip("cloudpickle"), 3.0
    f = jit(lambda x: k * x)
    assert f(1.0) == pickle.loads(cloudpickle.dumps(f))(1.0) == 3


def test_it_works_as_a_method():
    class Scale(nn.Module):
        def __init__(self, k):
            self.k = k

        @jit
        def times(self, x):
            return self.k * x

    assert [Scale(2.0).times(1.0), Scale(3.0).times(1.0)] == [2, 3]

"""A compiled function follows every change to what it reads, and refuses to make one of its own."""

import array
import collections
import configparser
import copy
import ctypes
import dataclasses
import functools
import gc
import io
import itertools
import math
import os
import random
import struct
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from stress import seeds

import nn
from autograd import TraceError, Value, custom_op, grad, jit, scan, sum_over, vmap, where


def counted(f):
    calls = []
    return (lambda *args: calls.append(1) or f(*args)), calls


def module(source, **names):
    made = types.ModuleType("notebook")
    vars(made).update(names)
    exec(source, vars(made))
    return made


# Each place holds a thing. It gives a function that reads the thing, and one that puts another there.


def in_a_cell(thing):
    def write(new):
        nonlocal thing
        thing = new

    return (lambda: thing), write


def in_a_global(thing):
    space = module("def read(): return [k for _ in range(1)][0]", k=thing)
    return space.read, functools.partial(setattr, space, "k")


def in_a_module(thing):
    space = module("", k=thing)
    return (lambda: space.k), functools.partial(setattr, space, "k")


def in_a_helper(thing):
    space = module("def read(): return helper()", helper=lambda: thing)
    return space.read, lambda new: setattr(space, "helper", lambda: new)


def in_a_default(thing):
    def read(k=thing):
        return k

    return read, lambda new: setattr(read, "__defaults__", (new,))


def in_a_keyword(thing):
    read = functools.partial(lambda k: k, k=thing)
    return read, lambda new: read.keywords.update(k=new)


def in_an_attribute(thing):
    holder = type("Holder", (), {"get": lambda self: self.k})()
    holder.k = thing
    return holder.get, functools.partial(setattr, holder, "k")


def under_a_computed_name(thing):
    holder, suffix = types.SimpleNamespace(k1=thing), "1"
    return (lambda: getattr(holder, "k" + suffix)), functools.partial(setattr, holder, "k1")


def in_a_namespace(thing):
    holder = types.SimpleNamespace(k=thing)
    return (lambda: holder.k), functools.partial(setattr, holder, "k")


def in_a_slot(thing):
    holder = dataclasses.make_dataclass("Holder", ["k"], slots=True)(thing)
    return (lambda: holder.k), functools.partial(setattr, holder, "k")


def in_a_class(thing):
    base = type("Base", (), {"k": [thing]})
    holder = type("Holder", (base,), {})()
    return (lambda: holder.k[0]), lambda new: setattr(type(holder), "k", [new])


def in_a_property(thing):
    holder = type("Holder", (), {"k": property(lambda _: thing)})()
    return (lambda: holder.k), lambda new: setattr(type(holder), "k", property(lambda _: new))


def in_the_class_itself(thing):
    holder = type("Holder", (), {"__call__": lambda _: thing})()
    return holder, lambda new: setattr(holder, "__class__", type("Other", (), {"__call__": lambda _: new}))


def on_a_value(thing):
    holder = Value(0.0)
    holder.k = thing
    return (lambda: holder.k), functools.partial(setattr, holder, "k")


def in_a_cached_result(thing):
    config = functools.cache(lambda: {})
    config()["k"] = thing
    return (lambda: config()["k"]), lambda new: config().update(k=new)


def on_a_compiled_function(thing):
    holder = jit(abs)
    holder.k = thing
    return (lambda: holder.k), functools.partial(setattr, holder, "k")


def in_an_item(make):
    def place(thing):
        holder = make()
        holder[0] = thing
        return (lambda: holder[0]), functools.partial(holder.__setitem__, 0)

    return place


PLACES = [in_a_cell, in_a_global, in_a_module, in_a_helper, in_a_default, in_a_keyword, in_an_attribute]
PLACES += [under_a_computed_name, in_a_slot, in_a_class, in_a_property, in_the_class_itself, on_a_value]
PLACES += [in_a_namespace, in_a_cached_result, on_a_compiled_function]
PLACES += map(in_an_item, [dict, collections.OrderedDict, collections.UserDict, lambda: [0] * 50])
PLACES += map(in_an_item, [lambda: collections.deque([0]), lambda: np.empty(2, object)])
BUFFERS = [
    lambda: np.zeros(1000),
    lambda: np.zeros((4, 6))[::2, 1],
    lambda: np.ma.zeros(3),
    lambda: array.array("d", [0]),
    lambda: pd.Series([0.0, 1.0]),
]


# And these hold a number where no snapshot can watch it.


def in_a_file(number):
    file = io.BytesIO(struct.pack("d", number))
    return (lambda: struct.unpack("d", file.getvalue())[0]), lambda new: struct.pack_into(
        "d", file.getbuffer(), 0, new
    )


def in_a_c_object(number):
    holder = ctypes.c_double(number)
    return (lambda: holder.value), functools.partial(setattr, holder, "value")


def in_a_librarys_object(number):
    parser = configparser.ConfigParser({"k": str(number)})
    return (lambda: parser.getfloat("DEFAULT", "k")), lambda new: parser.set("DEFAULT", "k", str(new))


def in_the_interpreter(number):
    holder = [number]
    return (lambda: gc.get_referents(holder)[0]), functools.partial(holder.__setitem__, 0)


OUTSIDE = [in_a_file, in_a_c_object, in_a_librarys_object, in_the_interpreter]


def chain(rng, is_outside=False):
    """A function that reads a number through up to three places, and a way to change each of them."""
    number = rng.choice([float, Value])
    if is_outside or rng.random() < 0.25:
        read, write = (rng.choice(OUTSIDE) if is_outside else in_an_item(rng.choice(BUFFERS)))(rng.random())
        changes = [lambda: write(rng.random())]
    else:
        read, write = rng.choice(PLACES)(number(rng.random()))
        changes = [lambda: write(number(rng.random()))]
    for _ in range(rng.randrange(3)):
        outer, replace = rng.choice(PLACES)(read)
        read = functools.partial(lambda outer: outer()(), outer)
        changes.append(lambda replace=replace: replace(functools.partial(float, rng.random())))
    return read, changes


@pytest.mark.parametrize("seed", seeds(36))
def test_after_any_one_change_a_random_function_gives_eagers_answer(seed):
    rng, is_outside = random.Random(seed), seed % 4 == 3
    if is_outside:
        warnings.filterwarnings("ignore", "running eagerly.*may change unseen")
    (a, some), (b, more) = chain(rng, is_outside), chain(rng)
    f, calls = counted(lambda x: x * a() + b() if seed % 3 == 2 or x > 0 else x * b() - a())
    model = type("Model", (nn.Module,), {"forward": lambda _, x: f(x[0])})()
    one, xs = jit(f), [1.5, -2.0]
    compiled = [lambda xs: list(map(one, xs)), vmap(f), model.predict][seed % 3]
    for _ in range(3):
        want = [f(Value(x)).data for x in xs]
        assert list(compiled(xs)) == pytest.approx(want, rel=1e-14)
        traced = len(calls)
        assert list(compiled(xs)) == list(compiled(xs)) == pytest.approx(want, rel=1e-14)
        assert len(calls) == traced or is_outside
        rng.choice(some + more)()
        if is_outside:
            some[0]()


@pytest.mark.parametrize("place", PLACES + list(map(in_an_item, BUFFERS)))
def test_each_place_is_watched_by_the_quick_test_too(place):
    read, write = place(2.0)
    f = jit(lambda x: x * read())
    assert [f(1.0), f(1.0), f(1.0)] == [2, 2, 2]
    write(3.0)
    assert f(1.0) == 3


def test_old_and_new_are_never_mixed():
    k = 1.0
    f = vmap(lambda x: k * x if x > 0 else k * x + 0)
    f([1.0])
    k = 10.0
    assert f([1.0, -1.0]).tolist() == [10, -10]


def test_changes_that_leave_things_equal_are_seen():
    first, second, table, zero, weights = [1.0, 2.0], [], {"a": 1.0}, [0.0], [Value(1.0)]
    f = jit(
        lambda x: (
            x * (len(first) + len(second) / 8 + table.get("a", 5) + math.copysign(9, zero[0])) * weights[0]
        )
    )
    for change, want in [
        (lambda: second.append(first.pop()), 11.125),
        (lambda: table.update(b=table.pop("a")), 15.125),
        (lambda: zero.__setitem__(0, -0.0), -2.875),
        (lambda: weights.__setitem__(0, Value(1.0)) or (f(1.0) and setattr(weights[0], "data", 2)), -5.75),
    ]:
        f(1.0), f(1.0)
        change()
        assert f(1.0) == want


def test_a_table_and_the_environment_are_watched(monkeypatch):
    frame = pd.DataFrame({"a": [1.0, 2.0], "name": ["x", "y"]})
    f = jit(lambda x: x * frame["a"].sum() * float(os.environ.get("GRADLET_TEST_SCALE", 1)))
    assert f(1.0) == f(1.0) == 3
    frame.loc[0, "a"] = 5.0
    assert f(1.0) == 7
    monkeypatch.setenv("GRADLET_TEST_SCALE", "2")
    assert f(1.0) == 14


def test_a_model_that_is_an_argument_is_watched():
    @dataclasses.dataclass
    class Switched(nn.Module):  # equal to any other, and so unhashable
        def forward(self, x):
            return -self.net(x) if self.flip else self.net(x)

    model, f = Switched(), jit(lambda m, x: m([x]))
    model.net, model.flip = nn.MLP(1, [2, 1], "tanh", seed=0), False
    for change in (
        lambda: model.net.layers.__setitem__(-1, nn.Layer(2, 1, None, seed=5)),
        lambda: setattr(model, "flip", True),
    ):
        before = f(model, 2.0)
        change()
        assert before != f(model, 2.0) == pytest.approx(model([2.0]).data)


def test_a_custom_operations_derivative_is_watched():
    slope = [2.0]
    f = jit(grad(custom_op(lambda x: x, lambda x: slope[0])))
    assert f(1.0) == 2
    slope[0] = 3.0
    assert f(1.0) == 3


def test_a_custom_operation_on_constants_is_watched():
    scale = [2.0]
    op = custom_op(lambda x: scale[0] * x, lambda x: 1.0)
    f = jit(lambda x: x * op(1.0))
    assert f(1.0) == f(1.0) == 2
    scale[0] = 3.0
    assert f(1.0) == 3


def test_what_the_function_does_not_read_may_change_freely():
    class Solver:
        def __init__(self):
            self.k, self.rng, self.noisy = 2.0, np.random.default_rng(0), False

        def f(self, x):
            return self.k * x + (self.rng.normal() if self.noisy else 0)

        def run(self, f):
            for self.turn in range(40):
                self.began = time.time() + self.rng.normal()
                assert f(1.0) == 2

    solver = Solver()
    f, calls = counted(solver.f)
    solver.run(jit(f))
    assert len(calls) == 1


def test_a_number_that_changes_on_every_call_runs_eagerly_with_one_warning():
    f = jit(lambda x: rate * x)
    with pytest.warns(RuntimeWarning, match=r"reads `rate`, which changes.*hold it in a Value") as caught:
        for rate in np.arange(40.0):
            assert f(2.0) == 2 * rate
    assert len(caught) == 1


def test_a_file_is_read_on_every_call(tmp_path):
    path = tmp_path / "k"
    rows, one = vmap(lambda x: x * float(path.read_text())), jit(lambda x: x * float(path.read_text()))
    for k in 1, 2, 3:
        path.write_text(str(k))
        assert rows(np.ones(100))[0] == k
    assert one(1.0) == 3
    path.write_text("4")
    with pytest.warns(RuntimeWarning, match="may change unseen"):
        assert one(1.0) == 4


def noise():
    while True:
        yield random.random()


def test_a_run_that_changes_what_it_reads_is_refused_and_undone():
    state = types.SimpleNamespace(count=0, mean=0.0, last=0.0, older=0.0, items=[], sums=np.zeros(2))
    rng, stream, numbers = np.random.default_rng(0), noise(), itertools.count()

    def counter(x):
        state.count += 1
        return x if state.count < 100 else -x

    def running_mean(x):
        state.mean = 0.9 * state.mean + 0.1 * x
        return x

    def delay(x):
        result, state.older, state.last = state.older, state.last, x
        return result

    def history(x):
        state.items.append(x)
        return x if len(state.items) < 100 else -x

    def in_place(x):
        state.sums[0] += 1
        return x

    for f, line in [
        (counter, r"state.count \+= 1"),
        (running_mean, "state.mean = "),
        (delay, "state.older"),
        (history, "state.items"),
        (in_place, "state.sums"),
        (lambda x: x * rng.spawn(1)[0].normal(), "rng.spawn.*random"),
        (lambda x: x * next(stream), "next.stream.*iterator"),
        (lambda x: x * next(numbers), "next.numbers.*iterator"),
        (lambda x: x * pd.Series([1.0, 1.0]).sample().iloc[0], "sample.*random"),
        (lambda x: sum_over(lambda t: t * x, np.full(2, time.perf_counter())), "perf_counter"),
        (lambda x: x * time.perf_counter(), "perf_counter"),
        (lambda x: x * random.Random().random(), "random.Random"),
        (lambda x: x * (np.random.default_rng().random() < 0.999), "default_rng.*random"),
    ]:
        for call in functools.partial(jit(f), 1.0), functools.partial(vmap(f), [1.0, 2.0]):
            with pytest.raises(TraceError, match=rf"test_snapshot.py:\d+.*{line}"):
                call()
    assert (state.count, state.mean, state.last, state.items, state.sums[0]) == (0, 0, 0, [], 0)
    assert next(numbers) == 0
    assert rng.spawn(1)[0].normal() == np.random.default_rng(0).spawn(1)[0].normal()


def test_another_librarys_draws_are_refused_and_its_tensors_watched():
    torch = pytest.importorskip("torch")
    with pytest.raises(TraceError, match=r"torch.randn"):
        vmap(lambda x: x * torch.randn(1).item())([1.0, 2.0])
    tensor = torch.ones(1)
    f = jit(lambda x: x * tensor.item())
    assert f(1.0) == f(1.0) == 1
    tensor += 1
    assert f(1.0) == 2


def test_keeping_a_result_or_filling_a_cache_is_harmless():
    class Inspected:
        @functools.cached_property
        def table(self):
            return np.arange(3.0)

        def __call__(self, x):
            self.hidden = [x * k for k in self.table]
            self.last = sum(self.hidden) if x > 0 else -self.hidden[1]
            return self.last

    f, calls = counted(Inspected())
    for compiled in vmap(f), functools.partial(map, jit(f)):
        assert list(compiled([1.0, -2.0, 3.0])) == [3, 2, 9]
        traced = len(calls)
        assert (list(compiled([-1.0, 2.0])), len(calls)) == ([1, 6], traced)


def test_a_flag_that_one_path_sets_reaches_the_others():
    def f(x):
        if x < 0:
            state.seen = True
            return 0.0
        return x * (2 if state.seen else 1)

    state = types.SimpleNamespace(seen=False)
    assert list(map(jit(f), [1.0, 1.0, -1.0, 1.0])) == [1, 1, 0, 2]
    state.seen = False
    with pytest.warns(RuntimeWarning, match="on some rows"):
        assert vmap(f)([1.0, -1.0, 1.0]).tolist() == [1, 0, 2]


def test_a_result_that_one_path_keeps_is_not_read_stale_by_another():
    def f(x):
        if x > 0:
            state.kept = 2 * x
            return x
        return state.kept

    state, compiled = types.SimpleNamespace(kept=0.0), jit(f)
    compiled(1.0), compiled(5.0)
    with pytest.raises(TraceError, match="keeps a result"):
        compiled(-1.0)


def test_a_loops_body_may_not_change_what_is_read():
    def counting(x):
        turns = 0

        def step(state, _):
            nonlocal turns
            turns += 1
            return state + turns, None

        return scan(step, x, length=3)[0]

    def collecting(x):
        terms = []
        sum_over(lambda k: terms.append(k * x) or 0.0, [1.0, 2.0])
        return sum(terms)

    def drawing(x):
        rng = np.random.default_rng(0)
        return sum_over(lambda k: k * x * rng.normal(), [1.0, 2.0])

    for f, message in (counting, "`turns`"), (collecting, "`terms`"), (drawing, "random"):
        with pytest.raises(TraceError, match=message):
            jit(f)(1.0)
    body, _ = counted(lambda k: k * k)
    assert jit(lambda x: x * sum_over(body, [1.0, 2.0]))(2.0) == 10


def test_vmap_inside_a_trace_unrolls_what_cannot_be_a_loop():
    def f(x):
        rng = np.random.default_rng(0)
        noisy = vmap(lambda k: k * x * rng.normal())(np.ones(3))
        return noisy.sum() + vmap(lambda k: k * x if k > 1 else where(x > 0, x, 0))([1.0, 2.0]).sum()

    assert jit(f)(2.0) == pytest.approx(2 * np.random.default_rng(0).normal(size=3).sum() + 6)


def test_handing_values_to_another_thread_is_refused():
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x if x > 0 else -x).result()

    with pytest.raises(TraceError, match=r"ThreadPoolExecutor.*another thread"):
        jit(f)(1.0)


def test_a_lock_is_no_obstacle():
    lock = threading.Lock()

    def f(x):
        with lock:
            return 2 * x

    compiled = jit(f)
    assert [compiled(1.0), compiled(2.0)] == [2, 4]


def test_a_deep_copy_of_a_model_compiles_with_its_own_weights():
    class Field(nn.Module):
        def __init__(self):
            self.w = Value(2.0)
            self.fast, self.slope = jit(self.forward), vmap(grad(self.forward))

        def forward(self, x):
            return self.w * x

    model = Field()
    model.fast(1.0), model.slope([1.0])
    twin = copy.deepcopy(model)
    twin.w.data = 5.0
    assert [model.fast(1.0), twin.fast(1.0), twin.slope([1.0])[0]] == [2, 5, 5]


def test_a_change_through_an_object_is_seen_in_its_captured_dict():
    class Settings:
        pass

    settings = Settings()
    settings.gain = 2.0
    space = vars(settings)
    f = jit(lambda x: space["gain"] * x)
    assert [f(1.0) for _ in range(3)] == [2, 2, 2]
    settings.gain = 3.0
    assert f(1.0) == 3

"""Generated code on other processors, at the edges of its arrays, and on several threads."""

import copy
import ctypes
import mmap
import multiprocessing
import os

import llvmlite.binding as llvm
import numpy as np
import pytest
from array_instructions import Builder
from loop_programs import looping_program
from stress import seeds

import autograd
import nn
from autograd import grad, hessian, jit, value_and_grad, vmap
from autograd.compiler.building import rows as row_paths
from autograd.compiler.codegen.llvm import Target
from autograd.compiler.plan import sharing, tiling
from autograd.compiler.runtime import kernel, machine, memory, threads


def everything(x):
    functions = "exp expm1 log log1p sqrt sin cos tan atan tanh erf gelu softplus"
    return sum(getattr(autograd, name)(x) for name in functions.split()) + x**2.5 + x % 2


class Assembled(Exception):
    """Stops a call once its code exists, since this processor may not be able to run it."""


@pytest.mark.parametrize(
    ("target", "elf_machine"),
    [
        (Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", 512, 32), 62),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon", 128, 32), 183),
    ],
)
def test_it_compiles_for_other_processors(target, elf_machine, compile_for, monkeypatch):
    def assemble_only(_, module):
        raise Assembled(machine.assemble(module))

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        llvm.Target.from_triple(target.triple)
    except RuntimeError:
        pytest.skip(f"this build of llvmlite cannot generate code for {target.triple}")
    compile_for(target)
    monkeypatch.setattr(machine.Machine, "__init__", assemble_only)
    model, X = nn.MLP(5, [11, 3], "gelu", "softmax"), np.ones((40, 5))
    for call in (
        lambda: jit(grad(everything))(1.0),
        lambda: vmap(grad(everything))([1.0]),
        lambda: nn.fit(model, X, X[:, 0]),
        lambda: nn.fit(model, X, X[:, 0], dtype="float32", batch_size=1),
    ):
        with pytest.raises(Assembled) as caught:
            call()
        assert caught.value.args[0][0][18] == elf_machine


def fenced(size, dtype=np.float64, at_end=True):
    """Zeros with an unreadable page on each side, and one end right against its page."""
    length = size * np.dtype(dtype).itemsize
    room = length + -length % mmap.PAGESIZE
    pages = mmap.mmap(-1, room + 2 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    for fence in start, start + mmap.PAGESIZE + room:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), mmap.PAGESIZE, 0) == 0
    return np.frombuffer(pages, dtype, size, mmap.PAGESIZE + (room - length) * at_end)


def fence_memory(monkeypatch, at_end):
    monkeypatch.setattr(kernel, "aligned", lambda size, dtype: fenced(size, dtype, at_end))
    monkeypatch.setattr(
        row_paths, "_empty", lambda *shape: fenced(int(np.prod(shape)), at_end=at_end).reshape(shape)
    )


def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(100)
    return child.exitcode


@pytest.mark.needs_fork
def test_the_fence_catches_an_overrun():
    def overrun():
        import faulthandler

        faulthandler.disable()
        array = fenced(3)
        ctypes.string_at(array.ctypes.data, 25)

    assert in_a_fork(overrun) < 0


@pytest.mark.needs_fork
@pytest.mark.parametrize("seed", seeds(4))
def test_generated_code_stays_inside_its_arrays(seed, processor, monkeypatch):
    rng, at_end = np.random.default_rng(seed), seed % 4 != 3
    fence_memory(monkeypatch, at_end)
    rows, width, hidden, outputs, batch = (int(rng.integers(2, most)) for most in (70, 40, 40, 12, 70))
    dtype = ["float64", "float32"][seed % 2]

    def table(columns, dtype):
        array = fenced(rows * columns, dtype, at_end).reshape(rows, columns)
        array[:] = rng.normal(size=array.shape)
        return array

    def work():
        model, X = nn.MLP(width, [hidden, outputs], "tanh", seed=seed), table(width, float)
        options = {"epochs": 2, "batch_size": 1 if seed % 3 == 0 else batch, "dtype": dtype}
        nn.fit(model, table(width, dtype), table(outputs, dtype), validation=0.5, **options)
        np.testing.assert_allclose(model.predict(X)[-1], jit(model)(X[-1]), atol=1e-12)
        np.testing.assert_array_equal(vmap(lambda x: x * 2)(X), X * 2)

    assert in_a_fork(work) == 0


@pytest.mark.needs_fork
@pytest.mark.parametrize("seed", seeds(1))
def test_loops_and_lookups_stay_inside_their_arrays(seed, processor, monkeypatch):
    fence_memory(monkeypatch, at_end := seed % 4 != 3)
    f, rows = looping_program(500 + seed), fenced(15, at_end=at_end).reshape(5, 3)
    rows[:] = np.random.default_rng(seed).normal(size=rows.shape)

    def work():
        want = [np.hstack(value_and_grad(f)(row)) for row in rows]
        np.testing.assert_allclose(
            np.column_stack(vmap(value_and_grad(f))(rows)), want, rtol=1e-9, atol=1e-11
        )
        np.testing.assert_allclose(jit(hessian(f))(rows[0]), hessian(f)(rows[0]), rtol=1e-9, atol=1e-11)
        for index in np.nan, np.inf, -1e18, 2.5, 15.0:
            with pytest.raises(IndexError):
                vmap(grad(lambda table, k: autograd.take(table, k)), (None, 0))(rows.ravel(), [0, index])

    assert in_a_fork(work) == 0


@pytest.mark.needs_fork
@pytest.mark.parametrize("seed", seeds(1))
def test_an_argument_is_read_in_place_to_its_very_edge(seed, processor, all_is_large, monkeypatch):
    fence_memory(monkeypatch, at_end := seed % 4 != 3)

    def work():
        for k in range(3):
            builder = Builder(3 * seed + k, lambda size: fenced(size, at_end=at_end), kinds=["in place"])
            builder.check(builder.random_program(steps=6))

    assert in_a_fork(work) == 0


def test_arrays_start_on_a_cache_line():
    assert all(memory.aligned(size).ctypes.data % 64 == 0 for size in range(1, 20))


@pytest.mark.parametrize(
    ("cores", "forks"),
    [(2, False), (3, False), pytest.param(2, True, marks=pytest.mark.needs_fork, id="forking")],
)
@pytest.mark.parametrize("batch", [67, 230])  # one tile for each thread, and several
def test_threads_train_to_the_same_weights_and_repeat_their_bits(cores, forks, batch, monkeypatch):
    rng, start = np.random.default_rng(0), nn.MLP(37, [41, 3], "tanh", "softmax", seed=0)
    X, y = rng.normal(size=(300, 37)), rng.integers(0, 3, 300)
    used, wake = set(), threads.ThreadPool.wake

    def trained():
        model = copy.deepcopy(start)
        history = nn.fit(model, X, y, epochs=8, batch_size=batch, validation=0.1, seed=0)
        return [p.data for p in model.parameters()] + history.loss + history.val_loss

    for module, name in (tiling, "_THREAD_COST"), (sharing, "SHARED_COST"), (kernel, "_WAKING_COST"):
        monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(threads.ThreadPool, "wake", lambda pool, count: used.add(count) or wake(pool, count))
    monkeypatch.setattr(threads, "allowed", lambda: 1)
    single = trained()
    monkeypatch.setattr(threads, "allowed", lambda: cores)
    shared = trained()
    assert used == {cores - 1}
    np.testing.assert_allclose(shared, single, atol=1e-12)
    if forks:
        assert in_a_fork(lambda: np.testing.assert_array_equal(trained(), shared)) == 0
    else:
        assert trained() == shared
    monkeypatch.setattr(threads.ThreadPool, "wake", lambda *_: None)  # as when the other cores are busy
    assert trained() == shared


def test_the_thread_count_follows_omp_num_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    for setting, want in ("2", 2), ("3,1", 3), ("64", 4), ("", 4):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert threads.allowed() == want

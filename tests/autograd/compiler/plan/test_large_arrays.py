"""Instructions on large arrays give NumPy's answer, in little memory and with code that does not grow."""

import numpy as np
import pytest
from array_instructions import Builder, folded, mapped, multiplied, pasted, viewed
from array_programs import random_program
from stress import seeds

from autograd import jit, value_and_grad
from autograd.compiler.codegen import llvm
from autograd.compiler.ir import views
from autograd.compiler.plan import fusion
from autograd.compiler.runtime import machine
from autograd.engine import ops


@pytest.mark.parametrize("seed", seeds(6))
def test_random_programs_agree_with_numpy_when_fused_into_loops(seed, processor, all_is_large):
    builder = Builder(seed)
    builder.check(builder.random_program())


@pytest.mark.parametrize("seed", seeds(6))
def test_random_programs_agree_with_numpy_on_whole_arrays(seed, processor, all_is_large, monkeypatch):
    monkeypatch.setattr(fusion, "LARGE", np.inf)
    monkeypatch.setattr(llvm.LLVMModule, "is_long", seed % 2)
    builder = Builder(1000 + seed)
    builder.check(builder.random_program())


@pytest.mark.parametrize("seed", seeds(6))
def test_fused_loops_give_the_gradients_of_random_numpy_programs(seed, whole_from, all_is_large, monkeypatch):
    whole_from(2, 2)
    for module, name in (fusion, "LARGE"), (fusion, "LONG"), (views, "STRIDED"):
        monkeypatch.setattr(module, name, 2)
    f, shape = random_program(seed, steps=6)
    x = np.random.default_rng(seed).normal(size=shape)
    for got, want in zip(jit(value_and_grad(f))(x), value_and_grad(f)(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-9, 1e-9)


def softmax_like(builder, rows, turned):
    """A reduction along each axis, and a product with the long one as its depth."""
    X, W = builder.input(*((12, rows) if turned else (rows, 12))), builder.input(5, 12)
    X = viewed(X, np.transpose) if turned else X
    scores = multiplied(X, W)
    top = viewed(folded(ops.maximum, np.max, scores, 1), lambda a: a[:, None])
    shifted = mapped(ops.sub, np.subtract, scores, top)
    return [
        folded(ops.total, np.sum, shifted, 0),
        multiplied(*(viewed(x, np.transpose) for x in (shifted, X))),
    ]


@pytest.mark.parametrize("turned", [False, True])
def test_ten_times_the_rows_take_no_more_code_and_no_more_memory(turned, monkeypatch):
    lengths, generate = [], machine.generate
    monkeypatch.setattr(
        machine, "generate", lambda text, *rest: lengths.append(len(text)) or generate(text, *rest)
    )
    code, memory = [], []
    for rows in 20_000, 200_000:
        builder = Builder(0, kinds=["in place"])
        lengths.clear()
        memory.append(builder.kernel(results := softmax_like(builder, rows, turned)).plan.size)
        code.append(lengths[0])
        builder.check(results)
    assert code[1] < 1.1 * code[0]
    assert memory[1] == memory[0] < 20_000 * 5  # the scores of the smaller job alone


def test_a_loop_of_writes_to_slices_needs_memory_for_only_a_few_arrays():
    builder = Builder(0, kinds=["in place"])
    u = builder.input(70, 70)
    for _ in range(20):
        above, left = viewed(u, lambda a: a[:-1, 1:]), viewed(u, lambda a: a[1:, :-1])
        u = pasted(u, mapped(ops.sub, np.subtract, above, left), np.s_[1:, 1:], adding=True)
    assert builder.kernel([u]).plan.size < 4 * u.numbers.size
    builder.check([u])


def test_a_view_keeps_its_numbers_when_a_later_write_takes_the_memory_behind_it():
    builder = Builder(0)
    x = mapped(ops.neg, np.negative, builder.input(70, 70))
    row = viewed(x, lambda a: a[3])
    written = pasted(x, viewed(x, lambda a: a[:, 0]), np.s_[3], adding=False)
    builder.check([mapped(ops.mul, np.multiply, written, row)])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_maximum_is_nan_if_any_term_is(axis):
    builder = Builder(0, kinds=["copied"])
    x = builder.input(37, 41)
    x.numbers[[0, 5, 36], [7, 40, 0]] = np.nan
    x.numbers[9], x.numbers[:, 9] = -np.inf, -np.inf
    builder.check([folded(ops.maximum, np.max, x, axis)])

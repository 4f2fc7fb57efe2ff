"""Loops and lookups give one answer, eagerly and compiled. GRADLET_STRESS=25 runs 25 times as many."""

import os

import numpy as np
import pytest
from loop_programs import looping_program

from autograd import (
    hessian,
    jit,
    value_and_grad,
    vmap,
)

STRESS = int(os.environ.get("GRADLET_STRESS", 1))


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("seed", range(30 * STRESS))
def test_random_loops_agree_in_value_gradient_and_hessian(seed):
    f, rows = looping_program(seed), np.random.default_rng(seed).normal(size=(3, [2, 3, 8][seed % 3]))
    first, want = value_and_grad(f), [np.hstack(value_and_grad(f)(row)) for row in rows]
    compiled = jit(first)
    assert_close([np.hstack(compiled(row)) for row in rows], want)
    assert_close(np.column_stack(vmap(first)(rows)), want)
    second = jit(hessian(f))(rows[0]) if seed % 2 else vmap(hessian(f))(rows)[0]
    assert_close(second, hessian(f)(rows[0]))

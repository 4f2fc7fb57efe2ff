"""Random programs in NumPy give NumPy's value, and eager code's gradient when they are compiled."""

import numpy as np
import pytest
from array_programs import random_program
from stress import seeds

from autograd import jit, value_and_grad
from autograd.compiler.codegen import llvm


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, at NaN
@pytest.mark.parametrize("seed", seeds(24))
def test_a_random_program_agrees_with_numpy_and_with_eager_code(seed, whole_from, monkeypatch):
    whole_from(*[(2, 2), (4, 12), (8, 8), (64, 100)][seed % 4])  # so that whole arrays meet single Values
    monkeypatch.setattr(llvm, "OPTIMISED_LINES", 0)
    (f, shape), rng = random_program(seed), np.random.default_rng(seed)
    compiled, points = jit(value_and_grad(f)), rng.normal(size=(2, *shape))
    points[1].flat[rng.integers(points[1].size)] = np.nan
    for x in points:
        eager, got = value_and_grad(f)(x), compiled(x)
        np.testing.assert_allclose([eager[0], got[0]], f(x), 1e-9, 1e-9)
        np.testing.assert_allclose(got[1], eager[1], 1e-9, 1e-9)

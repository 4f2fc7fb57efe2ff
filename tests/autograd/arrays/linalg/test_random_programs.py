"""Random programs of linear algebra have NumPy's values, and compiled they have eager code's gradients."""

import random

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import cholesky, det, eigh, eigvalsh, inv, lstsq, pinv, qr, slogdet, solve, svd
from stress import seeds

from autograd import grad, jit, scan, value_and_grad, vmap
from autograd.scipy import linalg


def firm(a):
    """A positive definite matrix whose eigenvalues are well apart."""
    return np.tanh(a + a.T) / (4 * len(a)) + np.diag(1.0 + np.arange(len(a)))


def written_to(a):
    factor = cholesky(firm(a))
    factor[0] += factor[-1]
    return factor


# Each takes SciPy's module or ours, and two square matrices, and gives a third.
STEPS = [
    lambda m, a, b: solve(firm(a)[::-1], b),
    lambda m, a, b: b * solve(firm(a), np.arange(len(a))),
    lambda m, a, b: inv(np.stack([firm(a), firm(b)[:, ::-1]])).sum(axis=0),
    lambda m, a, b: written_to(a) * b,
    lambda m, a, b: b * np.log(det(firm(a))) / len(a) + slogdet(-firm(b))[0] * slogdet(firm(a))[1],
    lambda m, a, b: eigh(firm(a))[1] ** 2 + eigvalsh(firm(b), "U"),
    lambda m, a, b: (lambda u, s, vt: u / s @ vt)(*svd(firm(a) + np.tanh(b) / 99)),
    lambda m, a, b: np.add(*qr(firm(a))) ** 2,
    lambda m, a, b: lstsq(np.vstack([firm(a), b]), np.vstack([b, a]))[0],
    lambda m, a, b: pinv(firm(a)[1:]) @ b[1:],
    lambda m, a, b: m.solve_triangular(firm(a), b, trans=1, lower=True),
    lambda m, a, b: m.cho_solve(m.cho_factor(firm(a)), b),
    lambda m, a, b: m.solve_banded((0, 1), np.tanh(a[:2]) + np.array([[0], [3]]), b),
    lambda m, a, b: m.expm(np.tanh(a) / len(a)) - b,
]


def random_program(seed, m):
    def f(a):
        rng, matrices = random.Random(seed), [a, np.cos(a.T)]
        for step in random.Random(seed // 7).sample(STEPS, 14)[seed % 7 :: 7]:  # seven seeds cover all
            matrices.append(step(m, matrices[-1], rng.choice(matrices)))
        return np.sin(matrices[-1]).mean()

    return f


@pytest.mark.parametrize("seed", seeds(7))
def test_a_random_program_agrees_however_it_is_run(seed):
    rng, f = random.Random(f"{seed} run"), random_program(seed, linalg)
    size, both = rng.choice([2, 3, 16, 8 if seed > 6 else 2]), value_and_grad(f)
    points = np.random.default_rng(seed).normal(size=(2, size, size))
    values, slopes = map(np.array, zip(*map(both, points), strict=True))
    np.testing.assert_allclose(values, list(map(random_program(seed, scipy.linalg), points)), atol=1e-12)

    def in_a_loop(rows):
        return scan(lambda so_far, a: (so_far + (y := f(a)), y), 0.0, rows)

    found = rng.choice(
        [
            lambda: list(zip(*map(jit(both), points), strict=True)),
            lambda: vmap(both)(points),
            lambda: jit(grad(in_a_loop, has_aux=True))(points)[::-1],
        ]
    )()
    np.testing.assert_allclose(found[0], values, atol=1e-12)
    np.testing.assert_allclose(found[1], slopes, rtol=1e-8, atol=1e-12)

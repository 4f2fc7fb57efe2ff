"""Functions over sequences."""

import random
from math import inf, isnan, log, nan

import mpmath as mp
import numpy as np
import pytest
from edges import is_close

from autograd import Value, dot, grad, hessian, jacobian, jit, log_softmax, logsumexp, mean, softmax, total


@pytest.mark.parametrize("seed", range(10))
def test_dot_and_total_agree_with_the_operators(seed):
    def run(reduce):
        rng = random.Random(seed)
        leaves = [Value(rng.randint(-9, 9)) for _ in range(3)]  # whole, so any order of adding is exact
        pool = [*leaves, leaves[0] * leaves[1], 2, np.float32(0.5)]
        y = reduce([leaves[2], *rng.choices(pool, k=7)], rng.choices(pool, k=8))
        y.backward()
        return y.data, [x.grad for x in leaves]

    assert run(dot) == run(lambda xs, ys: sum(x * y for x, y in zip(xs, ys, strict=True)))
    assert run(lambda xs, ys: total(xs + ys)) == run(lambda xs, ys: sum(xs + ys))


def test_dot_and_total_are_one_node_that_outlives_changes_to_its_list():
    xs = [Value(k) for k in range(100)]
    last, product, whole = xs[-1], dot(xs, xs), total(xs)
    xs.clear()
    (product + whole).backward()
    assert (product.op, len(product.inputs), whole.op, len(whole.inputs)) == ("dot", 200, "total", 100)
    assert last.grad == 199


def test_dot_has_second_derivatives():
    assert hessian(lambda v: dot(v, [v[1], v[1]]))([1, 2]).tolist() == [[0, 1], [1, 2]]


def test_numbers_give_floats_and_any_iterable_will_do():
    assert (dot(range(3), np.ones(3)), total([]), dot([], []), mean(iter([1, 2]))) == (3, 0, 0, 1.5)
    assert grad(mean)([1, 2, 3, 4]).tolist() == [0.25] * 4


def test_dot_refuses_unequal_lengths():
    with pytest.raises(ValueError, match="got 2 and 1"):
        dot([Value(1), 2], [3])


@pytest.mark.parametrize("reduce", [mean, logsumexp, softmax, log_softmax])
def test_an_empty_sequence_is_refused(reduce):
    with pytest.raises(ValueError, match="at least one"):
        reduce([])


@pytest.mark.parametrize(
    "logits", [[0.3, -1, 2], [1, 1], [0, 900], [1e17, 1e17], [-40, 0], [-800, -801], [5]]
)
def test_the_softmax_family_is_right_to_twelve_digits(logits):
    with mp.workdps(450):
        log_sum = mp.log(mp.fsum(map(mp.exp, logits)))
        p = [mp.exp(z - log_sum) for z in logits]
        slopes = [[a * ((i == j) - b) for j, b in enumerate(p)] for i, a in enumerate(p)]
        pairs = [
            (logsumexp, log_sum),
            (log_softmax, [z - log_sum for z in logits]),
            (softmax, p),
            (grad(logsumexp), p),
            (jacobian(softmax), slopes),
            (hessian(logsumexp), slopes),
        ]
    for f, want in pairs:
        got = f(logits)
        assert all(is_close(a, float(b)) for a, b in zip(np.ravel(got), np.ravel(want), strict=True)), got


def test_minus_infinity_masks_a_logit():
    assert softmax([-inf, 1, 1]).tolist() == [0, 0.5, 0.5]
    assert (logsumexp([-inf, 0, 0]), logsumexp([-inf, -inf]), logsumexp([1, inf])) == (log(2), -inf, inf)
    assert grad(logsumexp)([-inf, 1]).tolist() == [0, 1]


@pytest.mark.parametrize("logits", [[nan], [1, nan], [nan, 1], [inf, nan], [-inf, nan]])
def test_no_logit_hides_a_nan(logits):
    assert all(map(isnan, [logsumexp(logits), jit(logsumexp)(logits), *softmax(logits)]))

import numpy as np
import pytest

from autograd import Value
from autograd.engine import ops
from autograd.tracing.scramble import RANGE, mix, scramble

A, B = np.meshgrid(np.arange(400), np.arange(400), indexing="ij")


def test_64_bit_integers_give_what_pythons_do():
    a, b = np.random.default_rng(0).integers(-(2**40), 2**40, (2, 200))
    assert mix(a, b).tolist() == list(map(scramble, a.tolist(), b.tolist()))
    assert mix(a, b).min() >= 0 and mix(a, b).max() < RANGE


def test_it_is_a_node_with_slope_0_and_no_entry_in_the_table():
    a, b = Value(3), Value(4)
    result = scramble(a, b)
    result.backward()
    assert (result.op, result.data, a.grad, b.grad) == ("scramble", mix(3, 4), 0, 0)
    assert "scramble" not in ops.TABLE


@pytest.mark.parametrize("a", [0.5, float("nan"), float("inf")])
def test_only_whole_numbers_are_taken(a):
    with pytest.raises(ValueError, match="whole numbers"):
        scramble(a, 1)


@pytest.mark.parametrize("shift", [20, 0], ids=["high bits", "low bits"])
@pytest.mark.parametrize(
    "other", [mix(A + 1, B), mix(A, B + 1), mix(A + 1, B - 1), mix(A, B + 256), mix(B + 400, A), A << 20 | B]
)
def test_neighbouring_counters_give_uniform_and_independent_results(other, shift):
    counts = np.bincount((16 * (mix(A, B) >> shift & 15) + (other >> shift & 15)).ravel(), minlength=256)
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_squared - 255) < 4 * (2 * 255) ** 0.5

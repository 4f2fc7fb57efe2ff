"""An array of Values has `data` and `grad`, as each of its items has."""

import copy
import pickle

import numpy as np
import pytest

from autograd import Value, array

NUMBERS = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


@pytest.fixture
def W():
    W = array(NUMBERS)
    (W * W).sum().backward()
    return W


def test_they_are_arrays_of_floats_in_the_arrays_shape(W):
    assert (W.data.tolist(), W.data.dtype) == (NUMBERS, float)
    assert W.T[1:].grad.tolist() == [[4, 10], [6, 12]]
    assert repr(W[0].data) == "array([1., 2., 3.])"
    assert (type(W.data * 2), type(W.grad.sum())) == (np.ndarray, np.float64)


def test_assigning_to_them_writes_the_same_leaves(W):
    corner, before = W[1, 2], W.data
    W.data -= 0.25 * W.grad
    W.grad = 0
    W[0].data = [7, 8, 9]
    W[:, 0].grad += 1
    assert (corner.data, corner.grad, W[1, 2] is corner) == (3, 0, True)
    assert (W.data.tolist(), W.grad.tolist()) == ([[7, 8, 9], [2, 2.5, 3]], [[1, 0, 0]] * 2)
    assert before.tolist() == NUMBERS


@pytest.mark.parametrize(
    "line",
    [
        "W.data[0] = 1",
        "W.data[0][1] = 1",
        "W.data[0] -= 1",
        "W.grad[:] = 0",
        "W.data.T[0] = 1",
        "W.grad.fill(0)",
        "np.clip(W.grad, -1, 1, out=W.grad)",
    ],
)
def test_a_write_that_would_reach_no_leaf_raises(W, line):
    with pytest.raises(ValueError, match=r"a\[0\].data = 1|read-only"):
        exec(line)


def test_a_copy_of_them_is_an_ordinary_array(W):
    for own in W.data.copy(), copy.deepcopy(W.data), pickle.loads(pickle.dumps(W.data)):
        row = own[0]
        own[0, 0] = 0
        own += 1
        assert row.tolist() == [1, 3, 4]
    assert W.data.tolist() == NUMBERS


@pytest.mark.parametrize("new", [[1, 2], [1, 2, None], [1, 2, "3"], np.ones((2, 2, 3)), array(NUMBERS)])
def test_what_does_not_fit_changes_nothing(W, new):
    with pytest.raises((TypeError, ValueError)):
        W.data = new
    assert W.data.tolist() == NUMBERS


def test_a_plain_number_among_the_items_has_data_but_no_grad():
    mixed = np.concatenate([array([1.0]), [2.0]])
    assert mixed.data.tolist() == [1, 2]
    for line in "mixed.grad", "mixed.data = 0":
        with pytest.raises(TypeError, match="plain number"):
            exec(line)


def test_a_pickled_array_of_leaves_keeps_its_gradients_and_its_ties(W):
    twin, corner = pickle.loads(pickle.dumps((W, W[1, 2])))
    assert (twin.grad.tolist(), twin[1, 2] is corner, type(corner)) == (W.grad.tolist(), True, Value)

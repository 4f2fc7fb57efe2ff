import numpy as np
import pandas as pd
import pytest
from scipy import special

from autograd import array, gradcheck, jit, log_softmax, logsumexp, mean, softmax, total

X = np.random.default_rng(0).normal(size=(2, 3, 4))
PEERS = {
    total: np.sum,
    mean: np.mean,
    logsumexp: special.logsumexp,
    softmax: special.softmax,
    log_softmax: special.log_softmax,
}
each_function = pytest.mark.parametrize("function", PEERS, ids=lambda function: function.__name__)


@each_function
@pytest.mark.parametrize("axis", [None, 0, -2, (2, 0)])
def test_it_agrees_with_numpy_and_scipy_on_numbers_and_on_values(function, axis):
    want = PEERS[function](X, axis=axis)
    for got in function(X, axis), function(X.tolist(), axis=axis), function(array(X), axis).data:
        np.testing.assert_allclose(got, want, rtol=1e-12, strict=True)


@each_function
def test_by_default_a_softmax_is_along_the_last_axis_and_the_rest_are_over_all(function):
    want = PEERS[function](X[0], axis=-1 if "softmax" in function.__name__ else None)
    for table in X[0], pd.DataFrame(X[0]), iter(X[0]):
        np.testing.assert_allclose(function(table), want, rtol=1e-12, strict=True)


@each_function
def test_along_an_axis_it_compiles_and_has_the_right_gradient(function):
    def f(x):
        return total(np.sin(function(x, 0)))

    assert jit(f)(X[0]) == pytest.approx(f(X[0]), rel=1e-12)
    assert gradcheck(f, X[0]).checked == 12


@each_function
def test_an_axis_that_is_not_there_is_refused(function):
    with pytest.raises(np.exceptions.AxisError):
        function([1.0, 2.0], 1)

"""One policy says when any caller runs eagerly."""

import warnings

import numpy as np
import pytest

import nn
from autograd import Value, jit, vmap
from autograd.compiler import PAYBACK


class Scaled(nn.Module):
    def __init__(self):
        self.w, self.k, self.runs = Value(1.0), 0.0, []

    def forward(self, x):
        self.runs.append(1)
        return self.k * self.w * x[0]


# Each gives a function of some rows of ones, whose answer is the model's k.
CALLERS = {
    "jit": lambda model: lambda X, f=jit(model): [f(x) for x in X][-1],  # noqa: B008
    "vmap": lambda model: lambda X, f=vmap(model): f(X)[-1],  # noqa: B008
    "predict": lambda model: lambda X: model.predict(X)[-1],
    "evaluate": lambda model: lambda X: nn.evaluate(model, X, X, first),
}


def first(output, _):
    return output


@pytest.mark.parametrize("caller", CALLERS)
def test_once_builds_keep_going_stale_only_enough_rows_get_another(caller):
    call, few, many = CALLERS[caller](model := Scaled()), np.ones((2, 1)), np.ones((PAYBACK, 1))
    with pytest.warns(RuntimeWarning, match="reads `k`, which changes") as caught:
        for model.k in np.arange(30.0):
            assert call(few) == model.k
    assert len(caught) == 1
    model.k = 0.5
    assert call(many) == 0.5
    model.runs.clear()
    assert (call(few), model.runs) == (0.5, [])


@pytest.mark.parametrize("caller", CALLERS)
def test_builds_that_pay_for_themselves_never_run_out(caller):
    call = CALLERS[caller](model := Scaled())
    with warnings.catch_warnings(action="error"):
        for model.k in np.arange(20.0):
            assert call(np.ones((PAYBACK, 1))) == model.k

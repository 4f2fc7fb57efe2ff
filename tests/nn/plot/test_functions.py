import numpy as np
import pytest
from plotted import legend

from autograd import Value
from nn import plot


def test_activation_functions_stand_beside_their_derivatives():
    scale = Value(3.0)
    values, slopes = plot.activation_functions(["tanh", lambda z: scale * z * z], limit=2)
    z = values.lines[0].get_xdata()
    curves = [line.get_ydata() for line in [*values.lines, *slopes.lines]]
    assert np.array(curves) == pytest.approx(np.array([np.tanh(z), 3 * z * z, np.cosh(z) ** -2, 6 * z]))
    assert (z[0], z[-1], scale.grad) == (-2, 2, 0)
    assert {"relu", "tanh", "sigmoid"} < set(legend(plot.activation_functions()[0]))
    assert legend(plot.activation_functions("gelu")[0]) == ["gelu"]

"""A failure of NumPy or SciPy on Values names the function and a way out."""

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, special, stats

from autograd import TraceError, grad, gradcheck, jit, root, sum_over, vmap

X = np.array([1.5, 2.0, 3.0])
SCIPY, NUMPY = r".*autograd\.scipy.* root.* custom_op", r".*autograd\.array.* custom_op"
FAILURES = {
    "scipy.special.logsumexp" + SCIPY: lambda x: special.logsumexp(x),
    "scipy.stats.norm.logpdf" + SCIPY: lambda x: stats.norm.logpdf(x),
    "scipy.stats.skew" + SCIPY: lambda x: stats.skew(x),
    "scipy.optimize.brentq" + SCIPY: lambda x: optimize.brentq(lambda t: t - x[0], 0, 5),
    "scipy.optimize.fsolve" + SCIPY: lambda x: optimize.fsolve(lambda t: t - x, X),
    "scipy.integrate.quad" + SCIPY: lambda x: integrate.quad(lambda t: t * x[0], 0, 1),
    "scipy.interpolate.CubicSpline" + SCIPY: lambda x: interpolate.CubicSpline(X, x),
    "scipy.linalg.expm" + SCIPY: lambda x: linalg.expm(np.outer(x, x)),
    "scipy.ndimage.gaussian_filter1d" + SCIPY: lambda x: ndimage.gaussian_filter1d(x, 1),
    "scipy.fft.fft.*Fourier": lambda x: fft.fft(x),
    "numpy.fft.rfft.*custom_op": lambda x: np.fft.rfft(x),
    "jv.*custom_op": lambda x: special.jv(0, x),
    "complex": lambda x: np.exp(1j * x),
    "numpy.linalg.solve" + NUMPY: lambda x: np.linalg.solve(np.array([[x[0], 1], [0, x[1]]]), X[:2]),
    "np.exp" + NUMPY: lambda x: np.exp(np.array([x[0], 1.0])),
    "special.expit" + NUMPY: lambda x: special.expit(np.array([x[0], 1.0])),
    "np.asarray.*dtype=object": lambda x: np.asarray(x, float),
}


@pytest.mark.parametrize("words", FAILURES)
@pytest.mark.parametrize("transform", [grad, lambda f: jit(grad(f))], ids=["eager", "jit"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # newer SciPy warns of objects, and then fails
def test_a_failure_is_explained_once(transform, words):
    with pytest.raises(TypeError, match=words) as caught:
        transform(FAILURES[words])(X)
    assert str(caught.value).count("custom_op") < 2


@pytest.mark.parametrize(
    "run", [jit, vmap, lambda f: lambda x: sum_over(f, x), lambda f: lambda x: gradcheck(f, x)]
)
def test_every_transform_explains(run):
    with pytest.raises(TypeError, match=r"scipy.stats.norm.logpdf.*test_failures.py"):
        run(lambda x: stats.norm.logpdf(x))(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.concatenate([x, np.eye(3)]),
        lambda x: x[0] * optimize.brentq(np.exp, 0, 1),
        lambda x: x[0] * np.linalg.inv(np.zeros((2, 2))),
        lambda x: integrate.quad(lambda t: int("Value"), 0, 1),
    ],
)
def test_a_mistake_that_floats_would_make_too_is_left_alone(f):
    with pytest.raises(ValueError, match=r"^(?!.*custom_op)"):
        grad(f)(X)


def test_a_solver_of_floats_cannot_be_compiled():
    with pytest.raises(TraceError, match="Leave out the solver"):
        jit(lambda a: root(lambda x: x - a, 0.0, optimize.fsolve))(1.0)

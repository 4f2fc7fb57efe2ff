"""The densities of `scipy.stats` on Values.

As in SciPy, a density is 0 outside its support, and NaN for a parameter that is out of range. Calling a
distribution fixes its parameters: `norm(0, 2).pdf(x)` is `norm.pdf(x, 0, 2)`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log, nan, pi
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, ndtr, xlog1py, xlogy

from ..arrays.linalg.matrices import as_array
from ..tracing import require
from .linalg import solve_triangular

__all__ = [
    "beta", "binom", "dirichlet", "expon", "gamma", "lognorm", "multivariate_normal", "norm", "poisson", "t",
]  # fmt: skip

_LOG_ROOT_TAU = 0.5 * log(2 * pi)


class Distribution:
    """Some functions of a point, and then of a distribution's parameters."""

    def __init__(self, name: str, functions: dict[str, Callable[..., Any]]) -> None:
        self.name, self.functions = name, functions

    def __getattr__(self, function: str) -> Callable[..., Any]:
        if function not in self.functions:
            raise AttributeError(f"{self!r} has only {', '.join(self.functions)}. Take {function} from SciPy")
        return self.functions[function]

    def __call__(self, *parameters: Any, **named: Any) -> "Frozen":
        """The same functions, of a point alone."""
        return Frozen(self, parameters, named)

    def __repr__(self) -> str:
        return f"{__name__}.{self.name}"

    def __reduce__(self) -> str:
        return self.name


@dataclass
class Frozen:
    """A distribution whose parameters are fixed."""

    dist: Distribution
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __getattr__(self, name: str) -> Callable[[Any], Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        function = getattr(self.dist, name)
        return lambda x: function(x, *self.args, **self.kwds)


def _on_arrays(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A formula that gets each argument as an array or a scalar, and never warns."""

    def numbers(x: Any) -> Any:
        return None if x is None else as_array(x)[()]

    @functools.wraps(formula)
    def function(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            found = formula(*map(numbers, arguments), **{name: numbers(x) for name, x in named.items()})
        return found[()] if isinstance(found, np.ndarray) else found

    return function


def _continuous(logpdf: Callable[..., Any]) -> Distribution:
    """The distribution whose density has this logarithm."""

    @functools.wraps(logpdf)
    def pdf(*arguments: Any, **named: Any) -> Any:
        logarithm = logpdf(*arguments, **named)
        return np.where(logarithm == -inf, 0.0, np.exp(logarithm))  # the edge of the support is level too

    return Distribution(logpdf.__name__, {"logpdf": _on_arrays(logpdf), "pdf": _on_arrays(pdf)})


def _discrete(logpmf: Callable[..., Any]) -> Distribution:
    """The distribution whose probabilities have this logarithm."""
    pmf = functools.wraps(logpmf)(lambda *arguments, **named: np.exp(logpmf(*arguments, **named)))
    return Distribution(logpmf.__name__, {"logpmf": _on_arrays(logpmf), "pmf": _on_arrays(pmf)})


def _outside(condition: Any, logarithm: Any) -> Any:
    return np.where(condition, -inf, logarithm)


def _if_positive(found: Any, *parameters: Any) -> Any:
    for parameter in parameters:
        found = np.where(parameter > 0, found, nan)
    return found


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return (x - loc) * (1 / _if_positive(scale, scale))  # one division serves all the rows


def _normal(z: Any) -> Any:
    return -0.5 * (z * z) - _LOG_ROOT_TAU


@_continuous
def norm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """The normal distribution, whose standard deviation is `scale`."""
    return _normal(_standard(x, loc, scale)) - np.log(scale)


def _cumulative(function: Callable[[Any], Any], x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """An infinite x, as at the edge of a last bin, must pass no NaN to the parameters' gradients."""
    z = _standard(x, loc, scale)
    return function(np.where(z == inf, inf, np.where(z == -inf, -inf, z)))


norm.functions["cdf"] = _on_arrays(functools.partial(_cumulative, ndtr))
norm.functions["logcdf"] = _on_arrays(functools.partial(_cumulative, log_ndtr))


@_continuous
def t(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """Student's distribution, with `df` degrees of freedom."""
    z = _standard(x, loc, scale)
    found = -(df + 1) / 2 * np.log1p(z * z / df) - (betaln(df / 2, 0.5) + 0.5 * np.log(df))
    return _if_positive(np.where(df == inf, _normal(z), found) - np.log(scale), df)


@_continuous
def gamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """The gamma distribution of shape `a`. Its rate is 1 / `scale`."""
    z = _standard(x, loc, scale)
    return _if_positive(_outside(z < 0, xlogy(a - 1, z) - z - (gammaln(a) + np.log(scale))), a)


@_continuous
def beta(x: Any, a: Any, b: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """The beta distribution, from `loc` to `loc + scale`."""
    z = (x - loc) / _if_positive(scale, scale)  # exactly 1 at the end of the support
    found = xlogy(a - 1, z) + xlog1py(b - 1, -z) - (betaln(a, b) + np.log(scale))
    return _if_positive(_outside((z < 0) | (z > 1), found), a, b)


@_continuous
def expon(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """The exponential distribution. Its rate is 1 / `scale`."""
    z = _standard(x, loc, scale)
    return _outside(z < 0, -z - np.log(scale))


@_continuous
def lognorm(x: Any, s: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """The distribution whose logarithm is normal, with mean log(`scale`) and standard deviation `s`."""
    z = _standard(x, loc, scale)
    logarithm = np.log(z)
    found = _normal(logarithm / s) - logarithm - (np.log(s) + np.log(scale))
    return _if_positive(_outside(z <= 0, found), s)


def _is_no_count(k: Any) -> Any:
    return (k < 0) | (k > np.floor(k))


@_discrete
def poisson(k: Any, mu: Any, loc: Any = 0.0) -> Any:
    """Poisson's distribution of counts, whose mean is `mu`."""
    k = k - loc
    return np.where(mu >= 0, _outside(_is_no_count(k), xlogy(k, mu) - gammaln(k + 1) - mu), nan)


@_discrete
def binom(k: Any, n: Any, p: Any, loc: Any = 0.0) -> Any:
    """The distribution of the successes in `n` tries, each of which has chance `p`."""
    k = k - loc
    ways = np.where((k * (n - k)) == 0, 0.0, -np.log1p(n) - betaln(k + 1, n - k + 1))
    found = _outside(_is_no_count(k), _outside(k > n, ways + xlogy(k, p) + xlog1py(n - k, -p)))
    return np.where((p >= 0) & (p <= 1), np.where((n >= 0) & (n == np.floor(n)), found, nan), nan)


@_continuous
def dirichlet(x: Any, alpha: Any) -> Any:
    """Dirichlet's distribution of shares, which lie along x's first axis. The last may be left out."""
    if np.ndim(alpha) != 1 or not np.ndim(x) or len(x) not in (len(alpha), len(alpha) - 1):
        raise ValueError(
            "dirichlet takes a vector alpha, and as many shares or one fewer along x's first axis; "
            f"got shapes {np.shape(x)} for x and {np.shape(alpha)} for alpha"
        )
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
    require(np.min(alpha) > 0, "dirichlet's alpha must be positive")
    require(np.min(x) >= 0, "dirichlet's shares must lie from 0 to 1")
    require(np.max(abs(x.sum(axis=0) - 1)) <= 1e-9, "dirichlet's shares must sum to 1")
    terms = xlogy(alpha - 1, x.T).sum(axis=-1)
    require(np.max(terms) < inf, "dirichlet's shares must be positive where alpha is below 1")
    return np.squeeze(terms + (gammaln(alpha.sum()) - gammaln(alpha).sum())).T


@_continuous
def multivariate_normal(x: Any, mean: Any = None, cov: Any = 1.0, allow_singular: Any = False) -> Any:
    """The normal distribution of vectors, which lie along x's last axis.

    `cov` is a matrix, its diagonal, or one variance. It must be positive definite, whatever `allow_singular`.
    """
    size = len(np.atleast_1d(cov if mean is None else mean))
    if np.ndim(mean) > 1 or np.shape(cov) not in ((), (size,), (size, size)):
        raise ValueError(f"a mean of shape {np.shape(mean)} does not go with a cov of shape {np.shape(cov)}")
    if size == 1 and np.ndim(x) < 2:
        x = np.reshape(x, (-1, 1))
    apart = x - (np.zeros(size) if mean is None else mean)
    if np.ndim(cov) < 2:
        require(np.min(cov) > 0, "multivariate_normal's variances must be positive")
        deviations = np.sqrt(cov) * np.ones(size)
        z = apart / deviations
    else:
        factor, rows = np.linalg.cholesky(cov), apart.reshape(-1, size)
        deviations, whiten = np.diagonal(factor), functools.partial(solve_triangular, factor, lower=True)
        if len(rows) > size:  # a product compiles, however many rows there are
            z = apart @ whiten(np.eye(size)).T
        else:
            z = whiten(rows.T, check_finite=False).T.reshape(apart.shape)
    found = -0.5 * (z * z).sum(axis=-1) - (np.log(deviations).sum() + size * _LOG_ROOT_TAU)
    return np.squeeze(found)

"""`scipy.special` on Values. The ufuncs are SciPy's own, which hand Values over to us."""

import math  # noqa: I001 (the ufuncs are a paragraph)
from typing import Any

import numpy as np
import scipy.special
from scipy.special import (
    betaln, cbrt, digamma, entr, erf, erfc, erfcx, erfinv, exp2, exp10, expit, expm1, gamma, gammaln, log1p,
    log_expit, log_ndtr, logit, ndtr, ndtri, psi, xlog1py, xlogy,
)  # fmt: skip

from ..arrays import reductions
from ..arrays.elementwise import detach
from ..arrays.linalg.matrices import as_array

__all__ = [
    "betaln", "cbrt", "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2", "exp10", "expit", "expm1",
    "gamma", "gammaln", "log1p", "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr",
    "ndtri", "psi", "softmax", "xlog1py", "xlogy",
]  # fmt: skip


def logsumexp(
    a: Any, axis: reductions.Along = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log(sum(b * exp(a))), without overflow. With `return_sign`, that of the sum's size, and its sign."""
    a, b = np.atleast_1d(as_array(a)), None if b is None else as_array(b)
    if not a.size or not (a.dtype == object or (b is not None and b.dtype == object)):
        return scipy.special.logsumexp(a.astype(float), axis, b, keepdims, return_sign)
    if b is None:
        found = reductions.logsumexp(a, axis)
        sign = np.heaviside(np.where(found == -math.inf, -1.0, abs(found)), 1.0) if return_sign else None
    else:
        top = detach(np.max(np.where(b == 0, -math.inf, a), axis, keepdims=True))
        top = np.where(np.isfinite(top), top, 0.0)
        # Where b is 0 the term is, however large a is. Yet a slope in b needs that exponential.
        terms = b * np.exp(np.where(b == 0, np.fmin(a - top, 700.0), a - top))
        total = np.sum(terms, axis)
        found, sign = np.log(abs(total) if return_sign else total) + np.squeeze(top, axis), np.sign(total)
    results: list[Any] = [found, sign] if return_sign else [found]
    if keepdims:
        axes = tuple(range(max(a.ndim, np.ndim(b)))) if axis is None else axis
        results = [np.expand_dims(x, axes) for x in results]
    return tuple(results) if return_sign else results[0]


def softmax(x: Any, axis: reductions.Along = None) -> Any:
    """Probabilities in proportion to exp(x), which sum to 1 over all the items, or along `axis`."""
    x = as_array(x)
    return (reductions if x.dtype == object else scipy.special).softmax(x, axis)


def log_softmax(x: Any, axis: reductions.Along = None) -> Any:
    """The logarithms of `softmax(x, axis)`, exact even where the probabilities round to 0 or 1."""
    x = as_array(x)
    return (reductions if x.dtype == object else scipy.special).log_softmax(x, axis)

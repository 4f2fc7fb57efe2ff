"""Hard points for each operation, with the true values and gradients there, computed by mpmath.

`FUNCTIONS[name]` is the operation as users call it, `POINTS[name]` lists argument tuples, and
`truth(name, args)` gives the value and gradients that `is_close` should accept.
"""

import math
import operator
from functools import cache
from itertools import product

import mpmath as mp
import numpy as np

import autograd
from autograd.engine import ops
from autograd.engine.functions import compute

_FAR = 10_000  # past this, a tail is 0 or infinite in any float, and mpmath would take long to say so


def _tame(function):
    return lambda x: function(max(-_FAR, min(x, _FAR)))


_exp, _erf, _erfc, _cdf, _pdf = map(_tame, (mp.exp, mp.erf, mp.erfc, mp.ncdf, mp.npdf))
_sinh, _cosh = _tame(mp.sinh), _tame(mp.cosh)


def _sigmoid(x):
    return 1 / (1 + _exp(-x))


def _bell(x):
    return _sigmoid(x) * _sigmoid(-x)


def _mills(x):
    return _pdf(x) / _cdf(x) if x > 0 else mp.npdf(x) / mp.ncdf(x)


def _erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 10 else _exp(x * x) * _erfc(x)


def _erfcx_slope(x):
    return -mp.hyperu(1, 0.5, x * x) / mp.sqrt(mp.pi) if x > 10 else 2 * x * _erfcx(x) - 2 / mp.sqrt(mp.pi)


def _ndtri(p):
    if p > 1e-10:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)))


def _sinc_slope(x):
    return -(mp.pi**2) * x / 3 * mp.hyp0f1(2.5, -((mp.pi * x / 2) ** 2))


def _lgamma(x):
    return mp.loggamma(x).real


def _shares(a, b):
    return (0.5, 0.5) if a == b else (int(a > b), int(a < b))


# For each operation, its value and its gradient, from the textbook and not from the table under test.
_CALCULUS = {
    "identity": (operator.pos, lambda x: 1),
    "neg": (operator.neg, lambda x: -1),
    "add": (operator.add, lambda a, b: (1, 1)),
    "sub": (operator.sub, lambda a, b: (1, -1)),
    "mul": (operator.mul, lambda a, b: (b, a)),
    "div": (operator.truediv, lambda a, b: (1 / b, -a / b**2)),
    "pow": (mp.power, lambda a, b: (b * a ** (b - 1), a**b * mp.log(a))),
    "mod": (lambda a, b: a - b * mp.floor(a / b), lambda a, b: (1, -mp.floor(a / b))),
    "floordiv": (lambda a, b: mp.floor(a / b), lambda a, b: (0, 0)),
    "exp": (_exp, _exp),
    "expm1": (_tame(mp.expm1), _exp),
    "log": (mp.log, lambda x: 1 / x),
    "log1p": (mp.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (mp.sqrt, lambda x: 1 / (2 * mp.sqrt(x))),
    "sin": (mp.sin, mp.cos),
    "cos": (mp.cos, lambda x: -mp.sin(x)),
    "tan": (mp.tan, lambda x: mp.sec(x) ** 2),
    "asin": (mp.asin, lambda x: 1 / mp.sqrt(1 - x**2)),
    "acos": (mp.acos, lambda x: -1 / mp.sqrt(1 - x**2)),
    "atan": (mp.atan, lambda x: 1 / (1 + x**2)),
    "sinh": (_sinh, _cosh),
    "cosh": (_cosh, _sinh),
    "tanh": (_tame(mp.tanh), lambda x: 1 / _cosh(x) ** 2),
    "erf": (_erf, lambda x: 2 / mp.sqrt(mp.pi) * _exp(-(x**2))),
    "erfc": (_erfc, lambda x: -2 / mp.sqrt(mp.pi) * _exp(-(x**2))),
    "hypot": (mp.hypot, lambda a, b: (a / mp.hypot(a, b), b / mp.hypot(a, b))),
    "atan2": (mp.atan2, lambda a, b: (b / (a**2 + b**2), -a / (a**2 + b**2))),
    "abs": (abs, mp.sign),
    "relu": (lambda x: max(x, mp.mpf(0)), lambda x: int(x > 0)),
    "leaky_relu": (lambda x, slope=0.01: x if x > 0 else slope * x, lambda x: 1 if x > 0 else 0.01),
    "maximum": (lambda a, b: mp.mpf(max(a, b)), _shares),
    "minimum": (lambda a, b: mp.mpf(min(a, b)), lambda a, b: _shares(b, a)),
    "clip": (
        lambda x, low, high: min(max(x, low), high),
        lambda x, low, high: (int(low <= x <= high), int(x < low), int(x > high)),
    ),
    "sigmoid": (_sigmoid, _bell),
    "sigmoid_slope": (_bell, lambda x: -_bell(x) * _tame(mp.tanh)(x / 2)),
    "softplus": (lambda x: x if x > _FAR else mp.log1p(_exp(x)), _sigmoid),
    "silu": (lambda x: x * _sigmoid(x), lambda x: _sigmoid(x) + x * _bell(x)),
    "gelu": (lambda x: x * _cdf(x), lambda x: _cdf(x) + x * _pdf(x)),
    "exp2": (lambda x: _exp(x * mp.ln2), lambda x: mp.ln2 * _exp(x * mp.ln2)),
    "log2": (lambda x: mp.log(x, 2), lambda x: 1 / (x * mp.ln2)),
    "log10": (mp.log10, lambda x: 1 / (x * mp.ln10)),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), lambda x: 1 / (3 * mp.cbrt(x * x))),
    "asinh": (mp.asinh, lambda x: 1 / mp.sqrt(x**2 + 1)),
    "acosh": (mp.acosh, lambda x: 1 / mp.sqrt(x**2 - 1)),
    "atanh": (mp.atanh, lambda x: 1 / (1 - x**2)),
    "fmod": (lambda a, b: a - b * int(a / b), lambda a, b: (1, -int(a / b))),
    "floor": (mp.floor, lambda x: 0),
    "ceil": (mp.ceil, lambda x: 0),
    "trunc": (lambda x: mp.mpf(int(x)), lambda x: 0),
    "rint": (mp.nint, lambda x: 0),
    "sign": (mp.sign, lambda x: 0),
    "logaddexp": (
        lambda a, b: max(a, b) + mp.log1p(_exp(-abs(a - b))),
        lambda a, b: (_sigmoid(a - b), _sigmoid(b - a)),
    ),
    "logit": (lambda x: mp.log(x / (1 - x)), lambda x: 1 / (x * (1 - x))),
    "xlogy": (lambda a, b: a * mp.log(b), lambda a, b: (mp.log(b), a / b)),
    "xlog1py": (lambda a, b: a * mp.log1p(b), lambda a, b: (mp.log1p(b), a / (1 + b))),
    "ndtr": (_cdf, _pdf),
    "log_ndtr": (lambda x: mp.log1p(-_cdf(-x)) if x > 0 else mp.log(mp.ncdf(x)), _mills),
    "inverse_mills": (_mills, lambda x: -_mills(x) * (x + _mills(x))),
    "erfcx": (_erfcx, _erfcx_slope),
    "erfinv": (mp.erfinv, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(mp.erfinv(x) ** 2)),
    "ndtri": (_ndtri, lambda p: 1 / mp.npdf(_ndtri(p))),
    "sinc": (mp.sincpi, _sinc_slope),
    "lgamma": (_lgamma, mp.digamma),
    "tgamma": (mp.gamma, lambda x: mp.gamma(x) * mp.digamma(x)),
    "digamma": (mp.digamma, lambda x: mp.psi(1, x)),
    "trigamma": (lambda x: mp.psi(1, x), lambda x: mp.psi(2, x)),
    "betaln": (
        lambda a, b: _lgamma(a) + _lgamma(b) - _lgamma(a + b),
        lambda a, b: (mp.digamma(a) - mp.digamma(a + b), mp.digamma(b) - mp.digamma(a + b)),
    ),
}
TRUTHS = {name: value for name, (value, _) in _CALCULUS.items()}


def _internal(op):
    return lambda *xs: compute(op, *xs)


def _operator(operate, op):
    """Python's operator on Values. On plain floats that would raise where the engine does not."""
    return lambda *xs: operate(*xs) if any(isinstance(x, autograd.Value) for x in xs) else compute(op, *xs)


FUNCTIONS = {name: getattr(autograd, name, None) or _internal(ops.TABLE[name]) for name in _CALCULUS}
FUNCTIONS |= {name: getattr(operator, name) for name in ("neg", "add", "sub", "mul", "abs")}
FUNCTIONS |= {
    name: _operator(getattr(operator, name), ops.TABLE[name]) for name in ("pow", "mod", "floordiv")
}
FUNCTIONS |= {"div": _operator(operator.truediv, ops.div), "identity": operator.pos, "hypot": np.hypot}


def _signed(*sizes):
    return [sign * size for size in sizes for sign in (1.0, -1.0)]


_LINE = _signed(0, 1e-300, 1e-10, 0.3, 0.7, 1, 2.5, 10, 20, 26, 37, 40, 700, 710, 745, 1000, 1e300)
_NEAR_ONE = _signed(0.9999999999, 1 - 2**-53)
_TAILS = [x for x in _LINE + _signed(4, 5.999, 6.001, 9, 1e8) if x > -1e300]
_GAMMA = [1e-10, 0.3, 0.9999999999, 1.0, 1.4616321449683622, 1.46, 2.0, 2.0000000001, 2.5, 7.9, 10.0, 170.0]
_GAMMA += [-1e-10, -0.3, -0.9999999999, -2.25, -40.7]
_PLANE = list(product(_signed(0, 1e-300, 0.3, 1, 2.5, 1e300), repeat=2))

_UNARY = {name: _LINE for name in _CALCULUS if len(ops.TABLE[name].partials) == 1} | {
    "leaky_relu": _LINE,
    "log": [x for x in _LINE + _NEAR_ONE if x > 0],
    "sqrt": [x for x in _LINE if x > 0],
    "log1p": [x for x in _LINE + _NEAR_ONE if x > -1],
    "asin": [x for x in _LINE + _NEAR_ONE if abs(x) < 1],
    "acos": [x for x in _LINE + _NEAR_ONE if abs(x) < 1],
    "atanh": [x for x in _LINE + _NEAR_ONE if abs(x) < 1],
    "acosh": [x for x in [*_LINE, 1 + 2**-52, 1.0000000001] if x > 1],
    "cbrt": [x for x in _LINE if x],
    **{name: [x for x in _LINE + _NEAR_ONE if x > 0] for name in ("log2", "log10")},
    "logit": [x for x in [*_LINE, *_NEAR_ONE, 0.25, 0.5, 0.5000000001] if 0 < x < 1],
    **dict.fromkeys(("log_ndtr", "inverse_mills"), _TAILS),
    **{name: [*_GAMMA, 1e-300, 1e4, 1e15, 1e300] for name in ("lgamma", "digamma", "trigamma")},
    "tgamma": _GAMMA,
    "erfcx": [*_LINE, 4.24, 4.25, 1e8],
    "erfinv": [x for x in _LINE + _NEAR_ONE + _signed(0.99989, 0.99991) if abs(x) < 1],
    "ndtri": [1e-300, 1e-100, 1e-20, 4.9e-5, 5.1e-5, 0.02, 0.3, 0.5, 0.5000000001, 0.9999999999, 1 - 2**-53],
    "sinc": _signed(0, 1e-300, 1e-10, 1e-4, 0.3, 0.707, 0.708, 2.5, 40.3),
}
POINTS = {name: [(x,) for x in xs] for name, xs in _UNARY.items()} | {
    **dict.fromkeys(("add", "sub", "mul", "maximum", "minimum"), _PLANE),
    "div": [(a, b) for a, b in _PLANE if b],
    "hypot": [(a, b) for a, b in _PLANE if a or b],
    "atan2": [(a, b) for a, b in _PLANE if a or b > 0],  # mpmath has no -0.0 to choose a side of the cut
    "pow": list(product((1e-300, 0.3, 1.0, 2.5, 1e300), (-1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0))),
    "mod": list(product(_signed(0.3, 7.5, 1000), _signed(0.25, 2))),
    "floordiv": list(product(_signed(0.3, 7.5, 1000), _signed(0.25, 2))),
    "fmod": list(product(_signed(0.3, 7.5, 1000), _signed(0.25, 2))),
    "logaddexp": _PLANE,
    "xlogy": [(a, b) for a, b in _PLANE if b > 0],
    "xlog1py": [(a, b) for a, b in _PLANE if b > -1],
    "betaln": [*product((1e-10, 0.3, 2.5, 9.9, 10.0, 1e3, 1e8, 1e20), repeat=2), (-0.3, 2.5), (12.0, -1.25)],
    "clip": [(x, -1.0, 2.5) for x in _LINE],
}


@cache
def truth(name, args):
    """The operation's value and its list of partial derivatives, each rounded to a float."""
    value, gradient = _CALCULUS[name]
    with mp.workdps(60):
        xs = [mp.mpf(x) for x in args]
        partials = gradient(*xs)
        return float(value(*xs)), [float(slope) for slope in (partials if len(xs) > 1 else [partials])]


def is_close(got, want):
    """Whether `got` is right to twelve digits. An infinity must be exact."""
    return got == want if math.isinf(want) else abs(got - want) <= 1e-12 * abs(want) + 1e-300

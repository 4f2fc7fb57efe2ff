"""More records for the table of operations: the special functions of statistics.

Each is the C library's function or a formula, so that compiled code needs no call back to Python.
"""

from collections.abc import Sequence
from math import factorial, inf, log, nan, pi, sqrt
from typing import Any

from ..engine.ops import LN2, POSITIVE, REAL, UNIT, declare

_LOG_ROOT_TAU = 0.5 * log(2 * pi)


def polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """By Horner's rule. The constant term comes first."""
    found: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        found = found * x + coefficient
    return found


# sin(pi x) / (pi x). Near 0 each derivative of that quotient cancels more, so the slope is a Taylor series.

_SINC_SLOPE = [(-pi * pi) ** k * 2 * k / factorial(2 * k + 1) for k in range(1, 17)]

sinc = declare(
    "sinc",
    lambda m, x: m.where(x == 0, 1.0, m.sin(pi * x) / m.where(x == 0, 1.0, pi * x)),
    lambda m, y, x: m.where(x * x < 0.5, x * polynomial(_SINC_SLOPE, x * x), (m.cos(pi * x) - y) / x),
)

# Logarithms that hold where the textbook's overflow, cancel or multiply 0 by infinity.


def _gap(m: Any, a: Any, b: Any) -> Any:
    """a - b, which is 0 for equal infinities too."""
    gap = a - b
    return m.where((a == b) & (gap != gap), 0.0, gap)


def _weighted(m: Any, x: Any, y: Any, logarithm: Any) -> Any:
    return m.where((x == 0) & (y == y), 0.0, x * logarithm)


def _ratio(m: Any, result: Any, x: Any, y: Any) -> Any:
    return m.where(result == result, x / m.where((x == 0) & (y == 0), inf, y), result)


logaddexp = declare(
    "logaddexp",
    lambda m, a, b: m.where(a == b, a + LN2, m.maximum(a, b) + m.log1p(m.exp(-m.fabs(a - b)))),
    lambda m, y, a, b: m.sigmoid(_gap(m, a, b)),
    lambda m, y, a, b: m.sigmoid(_gap(m, b, a)),
)
logit = declare(
    "logit",
    lambda m, x: m.where(x < 0.25, m.log(x / (1.0 - x)), m.log1p((2.0 * x - 1.0) / (1.0 - x))),
    lambda m, y, x: m.where(y == y, 1.0 / (x * (1.0 - x) + 0.0), y),
    domain=((0.05, 0.95),),
)
xlogy = declare(
    "xlogy",
    lambda m, a, b: _weighted(m, a, b, m.log(b)),
    lambda m, y, a, b: m.log(b),
    lambda m, y, a, b: _ratio(m, y, a, b),
    domain=(REAL, POSITIVE),
)
xlog1py = declare(
    "xlog1py",
    lambda m, a, b: _weighted(m, a, b, m.log1p(b)),
    lambda m, y, a, b: m.log1p(b),
    lambda m, y, a, b: _ratio(m, y, a, 1.0 + b),
    domain=(REAL, UNIT),
)

# The normal distribution. Its inverse Mills ratio, pdf(x) / cdf(x), is the slope of log(cdf(x)). In the
# left tail both underflow, and the ratio is -x plus a small excess, which a continued fraction gives.

_TAIL = -6.0


def _pdf(m: Any, x: Any) -> Any:
    return m.exp(-0.5 * (x * x)) / sqrt(2 * pi)


def _excess(m: Any, x: Any) -> Any:
    """1 / (t + 2 / (t + 3 / (t + ...))) for t = -x in the tail, with one division at the end."""
    inverse = -1.0 / m.where(x < _TAIL, x, _TAIL)
    square, above, below = inverse * inverse, 1.0, 1.0
    for k in range(24, 1, -1):
        above, below = below, below + k * square * above
    return inverse * above / below


def _log_ndtr(m: Any, x: Any) -> Any:
    tail = m.ndtr(-m.fabs(x))
    logarithm = m.log(m.where(x < _TAIL, _excess(m, x) - x, m.where(x > 0, 1.0, tail)))
    near = m.where(x > 0, m.log1p(-tail), logarithm)
    return m.where(x < _TAIL, -0.5 * x * x - _LOG_ROOT_TAU - logarithm, near)


def _inverse_mills(m: Any, x: Any) -> Any:
    return m.where(x < _TAIL, _excess(m, x) - x, _pdf(m, x) / m.ndtr(m.where(x < _TAIL, 0.0, x)))


def _inverse_mills_slope(m: Any, y: Any, x: Any) -> Any:
    return m.where(x == -inf, -1.0, m.where(x == inf, 0.0, -y * m.where(x < _TAIL, _excess(m, x), x + y)))


ndtr = declare("ndtr", lambda m, x: 0.5 * m.erfc(-sqrt(0.5) * x), lambda m, y, x: _pdf(m, x))
log_ndtr = declare("log_ndtr", _log_ndtr, lambda m, y, x: m.inverse_mills(x))
inverse_mills = declare("inverse_mills", _inverse_mills, _inverse_mills_slope)


def _erfcx(m: Any, x: Any) -> Any:
    """exp(x * x) * erfc(x), which is the Mills ratio at another scale."""
    t = -sqrt(2) * x
    near = m.where(t < _TAIL, 0.0, x)
    return m.where(t < _TAIL, sqrt(2 / pi) / (_excess(m, t) - t), m.exp(near * near) * m.erfc(near))


def _erfcx_slope(m: Any, y: Any, x: Any) -> Any:
    t = -sqrt(2) * x
    return m.where(t < _TAIL, -sqrt(2) * y * _excess(m, t), 2.0 * x * y - 2 / sqrt(pi))


erfcx = declare("erfcx", _erfcx, _erfcx_slope, domain=((-2.0, 8.0),))

# The inverse of erf is a ratio of polynomials, fitted by least squares to 60 digits of the true function.
# The first gives erfinv(x) / x from w = -log(1 - x * x), for w up to 9. The second gives erfinv(x) from
# sqrt(-log(1 - x)) - 3, from there to the last float.

_MIDDLE = (
    (0.8862269254527578, 0.30991995972048586, 0.08030150962988308, 0.014695208856313929, 0.002008048421497283,
     0.00021062798045467612, 1.6583862324648503e-05, 9.30594192035203e-07, 3.4434810789061406e-08,
     7.611920662683159e-10),
    (1.0, 0.08790783821650823, 0.05456429537554308, 0.0037861302518675827, 0.0009396575128251278,
     4.6201496581645575e-05, 5.328401356878e-06, 1.482209164401769e-07, 7.148229383728987e-09,
     3.208209402458944e-11),
)  # fmt: skip
_ENDS = (
    (2.714760997939285, 5.1943966782877915, 4.249610656195633, 1.9338392509134323, 0.5333937110272239,
     0.09119230682979268, 0.009510608890717781, 0.0005754558134281584, 1.842665040893767e-05,
     2.652197097463179e-07, 1.1993644675181314e-09),
    (1.0, 1.5296536454518255, 0.9803927581807028, 0.33917078844778936, 0.06812053476644572,
     0.007977637702915088, 0.0005231985999259298, 1.7645858317695748e-05, 2.616231385795128e-07,
     1.1993628886522456e-09),
)  # fmt: skip


def _erfinv(m: Any, x: Any, rest: Any) -> Any:
    """`rest` is 1 - |x|, which a caller may know to more digits."""
    is_middle = rest > 1e-4
    w = -m.log(m.where(is_middle, rest * (2.0 - rest), rest))
    t = m.sqrt(w) - 3.0
    above, below = (
        m.where(is_middle, polynomial(middle, w), polynomial(ends, t))
        for middle, ends in zip(_MIDDLE, _ENDS, strict=True)
    )
    return m.where(is_middle, x, m.sign(x)) * m.where(rest == 0, inf, above / below)


erfinv = declare(
    "erfinv",
    lambda m, x: _erfinv(m, x, 1.0 - m.fabs(x)),
    lambda m, y, x: sqrt(pi) / 2 * m.exp(y * y),
    domain=(UNIT,),
)
ndtri = declare(
    "ndtri",
    lambda m, p: sqrt(2) * _erfinv(m, 2.0 * p - 1.0, 2.0 * m.minimum(p, 1.0 - p)),
    lambda m, y, p: sqrt(2 * pi) * m.exp(0.5 * (y * y)),
    domain=((0.01, 0.99),),
)

# The gamma function and the derivatives of its logarithm. Stirling's series is exact to the last bit
# from 10 up. Recurrence moves a positive argument there, and reflection makes an argument positive.

_SHIFT = 10
BERNOULLI = {
    2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510,
}  # fmt: skip
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17  # their sum is where digamma is 0


def _stirling(order: int, inverse: Any) -> Any:
    """The Bernoulli terms of that derivative of log(gamma(z)), unsigned, times z ** (order + 1)."""
    square, series = inverse * inverse, 0.0
    for k, number in reversed(BERNOULLI.items()):
        series = series * square + number * factorial(k + order - 2) / factorial(k)
    return series


def _digamma_rise(m: Any, start: Any, end: Any, step: Any) -> Any:
    """digamma(end) - digamma(start), for positive ends `step` apart. No term cancels another."""
    u, v = 1.0 / (start + _SHIFT), 1.0 / (end + _SHIFT)
    at_start, secant = 0.0, 0.0  # of the series, as a polynomial in the square of u or v
    u2, v2 = u * u, v * v
    for k, number in reversed(BERNOULLI.items()):
        at_start = at_start * u2 + number / k
        secant = secant * v2 + at_start
    rise = m.log1p(step * u) + step * v * u * (0.5 + (u + v) * secant)
    for k in reversed(range(_SHIFT)):
        rise = rise + step / (end + k) * (1.0 / (start + k))
    return rise


def _reflected(m: Any, x: Any) -> tuple[Any, Any, Any]:
    """x or, if that is negative, 1 - x; and then the sine and cosine of pi * x, but for a shared sign."""
    angle = pi * m.where(x < 0, x - m.rint(x), 0.5)
    return m.where(x < 0, 1.0 - x, x + 0.0), m.sin(angle), m.cos(angle)


def _digamma(m: Any, x: Any) -> Any:
    z, sine, cosine = _reflected(m, x)
    positive = m.where(z == inf, z, _digamma_rise(m, _ROOT, z, (z - _ROOT) - _ROOT_REST))
    return m.where(x < 0, m.where(sine == 0, nan, positive - pi * cosine / sine), positive)


def _trigamma(m: Any, x: Any) -> Any:
    z, sine, _ = _reflected(m, x)
    u = 1.0 / (z + _SHIFT)
    positive = u * (1.0 + u * (0.5 + u * _stirling(2, u)))
    for k in reversed(range(_SHIFT)):
        u = 1.0 / (z + k)
        positive = positive + u * u
    return m.where(x < 0, (pi / sine) * (pi / sine) - positive, positive)


def _trigamma_slope(m: Any, y: Any, x: Any) -> Any:
    """Plain arithmetic, so that the derivatives beyond it need no records of their own."""
    z, sine, cosine = _reflected(m, x)
    u = 1.0 / (z + 2 * _SHIFT)  # further out, since each derivative costs the series a digit
    positive = -u * u * (1.0 + u * (1.0 + u * _stirling(3, u)))
    for k in reversed(range(2 * _SHIFT)):
        u = 1.0 / (z + k)
        positive = positive - 2.0 * u * u * u
    return m.where(x < 0, positive - 2 * pi**3 * cosine / sine / sine / sine, positive)


def _betaln(m: Any, a: Any, b: Any) -> Any:
    """lgamma(a) + lgamma(b) - lgamma(a + b). For large arguments, what would cancel is taken out first."""
    small, large, both = m.minimum(a, b), m.maximum(a, b), a + b

    def correction(z: Any) -> Any:
        return _stirling(0, 1.0 / z) / z

    of_small = m.where(
        small < _SHIFT,
        m.lgamma(small) + small * (1.0 - m.log(both)),
        _LOG_ROOT_TAU - 0.5 * m.log(small) + correction(small) + small * m.log(small / both),
    )
    far = of_small + (correction(large) - correction(both)) - (large - 0.5) * m.log1p(small / large)
    near = m.lgamma(small) + (m.lgamma(large) - m.lgamma(both))
    return m.where((small > 0) & (large >= _SHIFT), m.where(large == inf, -inf, far), near)


def _betaln_slope(m: Any, a: Any, b: Any) -> Any:
    return m.where((a > 0) & (b > 0), -_digamma_rise(m, a, a + b, b), m.digamma(a) - m.digamma(a + b))


lgamma = declare("lgamma", None, lambda m, y, x: m.digamma(x), domain=(POSITIVE,))
tgamma = declare("tgamma", None, lambda m, y, x: y * m.digamma(x), domain=(POSITIVE,))
digamma = declare("digamma", _digamma, lambda m, y, x: m.trigamma(x), domain=(POSITIVE,))
trigamma = declare("trigamma", _trigamma, _trigamma_slope, domain=(POSITIVE,))
betaln = declare(
    "betaln",
    _betaln,
    lambda m, y, a, b: _betaln_slope(m, a, b),
    lambda m, y, a, b: _betaln_slope(m, b, a),
    domain=(POSITIVE, (0.1, 20.0)),
)

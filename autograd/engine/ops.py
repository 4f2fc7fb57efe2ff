"""The table of operations: everything that the engine knows about calculus.

A formula is ordinary arithmetic plus the functions of `m`, so the same line runs on floats (the
eager pass), on Values (higher derivatives) and on the compiler's symbols (machine code). For that
reason it chooses with `m.where`, never with `if`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi, sqrt
from typing import Any

Formula = Callable[..., Any]
Range = tuple[float, float]

REAL, POSITIVE, UNIT = (-3.0, 3.0), (0.1, 4.0), (-0.9, 0.9)
LN2, LN10 = 0.6931471805599453, 2.302585092994046


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """One operation."""

    name: str
    value: Formula | None = None  # (m, *operands); None is the C library's function of this name
    partials: tuple[Formula, ...] = ()  # (m, result, *operands), one for each operand
    domain: tuple[Range, ...] = (REAL,)  # where the tests sample each operand
    flat: bool = False  # a partial of 0 stops whatever arrives, even inf and NaN


TABLE: dict[str, Op] = {}


def declare(name: str, value: Formula | None, *partials: Formula, **details: Any) -> Op:
    """Add an operation to the table."""
    details.setdefault("domain", (REAL,) * len(partials))
    TABLE[name] = Op(name, value, partials, **details)
    return TABLE[name]


# Arithmetic. After the name comes the value, then the slope for each operand. y is the result.

add = declare("add", lambda m, a, b: a + b, lambda m, y, a, b: 1.0, lambda m, y, a, b: 1.0)
sub = declare("sub", lambda m, a, b: a - b, lambda m, y, a, b: 1.0, lambda m, y, a, b: -1.0)
mul = declare("mul", lambda m, a, b: a * b, lambda m, y, a, b: b, lambda m, y, a, b: a)
div = declare(
    "div",
    lambda m, a, b: a / b,
    lambda m, y, a, b: 1.0 / b,
    lambda m, y, a, b: -y / b,
    domain=(REAL, POSITIVE),
)
identity = declare("identity", lambda m, x: x, lambda m, y, x: 1.0)
neg = declare("neg", lambda m, x: -x, lambda m, y, x: -1.0)

# Elementary functions. A value of None is the C library's. Some slopes are not the textbook's:
#   log: 1/x, log1p: 1/(1 + x)    but NaN where the logarithm is; adding 0.0 turns -0.0 into 0.0
#   expm1: y + 1                  which rounds to 0 below x = -37
#   asin: 1/sqrt(1 - x*x)         which cancels near 1
#   tanh: 1 - y*y                 which is 0 past x = 19
#   atan2: b/(a*a + b*b)          which overflows

exp = declare("exp", None, lambda m, y, x: y)
expm1 = declare("expm1", None, lambda m, y, x: m.exp(x))
log = declare("log", None, lambda m, y, x: m.where(x < 0, y, 1.0 / (x + 0.0)), domain=(POSITIVE,))
log1p = declare("log1p", None, lambda m, y, x: m.where(x < -1, y, 1.0 / (1.0 + x)), domain=(UNIT,))
root = declare("sqrt", None, lambda m, y, x: 0.5 / (y + 0.0), domain=(POSITIVE,))
sin = declare("sin", None, lambda m, y, x: m.cos(x))
cos = declare("cos", None, lambda m, y, x: -m.sin(x))
tan = declare("tan", None, lambda m, y, x: 1.0 + y * y, domain=(UNIT,))
asin = declare("asin", None, lambda m, y, x: 1.0 / m.sqrt((1.0 - x) * (1.0 + x)), domain=(UNIT,))
acos = declare("acos", None, lambda m, y, x: -1.0 / m.sqrt((1.0 - x) * (1.0 + x)), domain=(UNIT,))
atan = declare("atan", None, lambda m, y, x: 1.0 / (1.0 + x * x))
sinh = declare("sinh", None, lambda m, y, x: m.cosh(x))
cosh = declare("cosh", None, lambda m, y, x: m.sinh(x))
tanh = declare("tanh", None, lambda m, y, x: 4.0 * m.sigmoid_slope(2.0 * x))  # 1 - y * y, with all its digits
erf = declare("erf", None, lambda m, y, x: 2 / sqrt(pi) * m.exp(-(x * x)))
erfc = declare("erfc", None, lambda m, y, x: -2 / sqrt(pi) * m.exp(-(x * x)))
hypot = declare("hypot", None, lambda m, y, a, b: a / y, lambda m, y, a, b: b / y, domain=(REAL, POSITIVE))
atan2 = declare(
    "atan2",
    None,
    lambda m, y, a, b: b / m.hypot(a, b) / m.hypot(a, b),
    lambda m, y, a, b: -a / m.hypot(a, b) / m.hypot(a, b),
    domain=(REAL, POSITIVE),
)

exp2 = declare("exp2", None, lambda m, y, x: LN2 * y)
log2 = declare("log2", None, lambda m, y, x: m.where(x < 0, y, 1 / LN2 / (x + 0.0)), domain=(POSITIVE,))
log10 = declare("log10", None, lambda m, y, x: m.where(x < 0, y, 1 / LN10 / (x + 0.0)), domain=(POSITIVE,))
cbrt = declare("cbrt", None, lambda m, y, x: 1.0 / (3.0 * y * y), domain=(POSITIVE,))
asinh = declare("asinh", None, lambda m, y, x: 1.0 / m.hypot(x, 1.0))
acosh = declare("acosh", None, lambda m, y, x: 1.0 / m.sqrt(x - 1.0) / m.sqrt(x + 1.0), domain=((1.1, 4.0),))
atanh = declare(
    "atanh", None, lambda m, y, x: m.where(y == y, 1.0 / ((1.0 - x) * (1.0 + x)), y), domain=(UNIT,)
)

# Powers and remainders. The textbook slopes of a**b are b * a**(b - 1) and a**b * log(a); these also
# hold where a or b is 0.


def _pow_base(m: Any, y: Any, a: Any, b: Any) -> Any:
    if isinstance(b, float) and b == 0:
        return 0.0
    slope = b * m.pow(a, b - 1)
    return m.where((b == 0) & (slope != slope), 0.0, slope)


def _mod(m: Any, a: Any, b: Any) -> Any:
    rest = m.fmod(a, b)  # has the sign of a, where Python's % has the sign of b
    return m.where(rest == 0, m.copysign(0.0, b), m.where(m.copysign(1.0, b) * rest < 0, rest + b, rest))


def _floordiv(m: Any, a: Any, b: Any) -> Any:
    rest = m.fmod(a, b)
    return m.where(b == 0, a / b, m.rint((a - rest) / b) - m.where(m.copysign(1.0, b) * rest < 0, 1.0, 0.0))


def _level(m: Any, y: Any, *operands: Any) -> Any:
    return m.where(y == y, 0.0, y)


power = declare(
    "pow",
    lambda m, a, b: m.where(b == 2, a * a, m.where(b == 1, a, m.power(a, b))),
    _pow_base,
    lambda m, y, a, b: m.where((a == 0) & (b > 0), 0.0, y * m.log(a)),
    domain=(POSITIVE, REAL),
)
mod = declare(
    "mod", _mod, lambda m, y, a, b: 1.0, lambda m, y, a, b: -m.floordiv(a, b), domain=(REAL, POSITIVE)
)
floordiv = declare("floordiv", _floordiv, _level, _level, domain=(REAL, POSITIVE), flat=True)
fmod = declare(
    "fmod", None, lambda m, y, a, b: 1.0, lambda m, y, a, b: m.rint((y - a) / b), domain=(REAL, POSITIVE)
)

# Steps, which are level wherever they have a slope.

floor, ceil, trunc, rint = (
    declare(name, None, _level, flat=True) for name in ("floor", "ceil", "trunc", "rint")
)
sign = declare("sign", lambda m, x: m.where(x > 0, 1.0, m.where(x < 0, -1.0, x + 0.0)), _level, flat=True)

# Kinks. When no comparison holds, an operand is NaN; so is the result y, which serves as the slope.


def _share(m: Any, y: Any, mine: Any, other: Any) -> Any:
    return m.where(mine > other, 1.0, m.where(mine < other, 0.0, m.where(mine == other, 0.5, y)))


def _when(m: Any, y: Any, condition: Any) -> Any:
    return m.where(y == y, m.where(condition, 1.0, 0.0), y)


absolute = declare(
    "abs",
    lambda m, x: m.fabs(x),
    lambda m, y, x: m.where(x > 0, 1.0, m.where(x < 0, -1.0, m.where(x == 0, 0.0, y))),
)
relu = declare(
    "relu",
    lambda m, x: m.where(x <= 0, 0.0, x),
    lambda m, y, x: m.where(y > 0, 1.0, y),
    flat=True,
)
leaky_relu = declare(
    "leaky_relu",
    lambda m, x, slope: m.where(x > 0, x, slope * x),
    lambda m, y, x, slope: m.where(x > 0, 1.0, m.where(x <= 0, slope, y)),
    lambda m, y, x, slope: m.where(x > 0, 0.0, x),
)
maximum = declare(
    "maximum",
    lambda m, a, b: m.where((a >= b) | (a != a), a, b),
    lambda m, y, a, b: _share(m, y, a, b),
    lambda m, y, a, b: _share(m, y, b, a),
    flat=True,
)
minimum = declare(
    "minimum",
    lambda m, a, b: m.where((a <= b) | (a != a), a, b),
    lambda m, y, a, b: _share(m, y, b, a),
    lambda m, y, a, b: _share(m, y, a, b),
    flat=True,
)
clip = declare(
    "clip",
    lambda m, x, low, high: m.minimum(m.maximum(x, low), high),
    lambda m, y, x, low, high: _when(m, y, (low <= x) & (x <= high)),
    lambda m, y, x, low, high: _when(m, y, (x < low) & (low <= high)),
    lambda m, y, x, low, high: _when(m, y, (x > high) | (low > high)),
    domain=(REAL, (-2.0, -0.5), (0.5, 2.0)),
    flat=True,
)

# Smooth activations, written so that neither tail overflows or cancels. Beyond the clipped range
# the factor beside x is exactly 0, and the clip keeps an infinite x from turning that into NaN.
#   sigmoid   1 / (1 + exp(-x))   slope y * (1 - y)
#   softplus  log(1 + exp(x))     slope sigmoid(x)
#   silu      x * sigmoid(x)      slope sigmoid(x) + x * sigmoid'(x)
#   gelu      x * cdf(x)          slope cdf(x) + x * pdf(x), of the standard normal distribution


def _decay(m: Any, x: Any) -> Any:
    return m.exp(-m.fabs(x))


def _normal_cdf(m: Any, x: Any) -> Any:
    return 0.5 * m.erfc(-sqrt(0.5) * x)


def _clipped(m: Any, x: Any) -> Any:
    return m.where(x < -800, -800.0, m.where(x > 800, 800.0, x))


def _sigmoid_slope(m: Any, x: Any) -> Any:
    decay = _decay(m, x)
    return decay / ((1.0 + decay) * (1.0 + decay))


sigmoid = declare(
    "sigmoid",
    lambda m, x: m.where(x < 0, _decay(m, x), 1.0) / (1.0 + _decay(m, x)),
    lambda m, y, x: m.sigmoid_slope(x),
)
sigmoid_slope = declare("sigmoid_slope", _sigmoid_slope, lambda m, y, x: -y * m.tanh(0.5 * x))
softplus = declare("softplus", lambda m, x: m.relu(x) + m.log1p(_decay(m, x)), lambda m, y, x: m.sigmoid(x))
silu = declare(
    "silu",
    lambda m, x: m.where(x < -800, -800.0, x) * m.sigmoid(x),
    lambda m, y, x: m.sigmoid(x) + _clipped(m, x) * m.sigmoid_slope(x),
)
gelu = declare(
    "gelu",
    lambda m, x: m.where(x < -800, -800.0, x) * _normal_cdf(m, x),
    lambda m, y, x: _normal_cdf(m, x) + _clipped(m, x) * m.exp(-0.5 * (x * x)) / sqrt(2 * pi),
)

# Two aliases, named for how they arise: the side that `where` picked, and the exponential of a
# log-probability, from which a loss can take the logarithm back exactly.
picked = Op("where", identity.value, identity.partials)
probability = Op("softmax", lambda m, x: m.exp(x), exp.partials)

# Operations over sequences: `reductions` makes their nodes.
dot, total = Op("dot"), Op("total")

# The item that a lookup found. In a trace its operands are the index and then the whole table.
taken = Op("take", identity.value, identity.partials)

# What follows occurs only in traces, where a decision is a node. None has a derivative of its own.
less = Op("less", lambda m, a, b: a < b)
less_equal = Op("less_equal", lambda m, a, b: a <= b)
equal = Op("equal", lambda m, a, b: a == b)
not_equal = Op("not_equal", lambda m, a, b: a != b)
both = Op("both", lambda m, a, b: (a != 0) & (b != 0))
either = Op("either", lambda m, a, b: (a != 0) | (b != 0))
select = Op("select", lambda m, condition, a, b: m.where(condition != 0, a, b))
detach = Op("detach", identity.value)
argmax = Op("argmax")

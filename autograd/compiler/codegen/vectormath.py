"""Elementary functions on all the lanes of a vector at once, good to a few units in the last place.

LLVM would call the C library for each lane, at ten times the cost. Each function here reduces its
argument to a small range, and sums a power series there.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ...arrays.special import BERNOULLI
from .llvm import LLVMFunction, Register


class _Format(NamedTuple):
    integer: str  # the integer kind of the same size
    fraction: int  # bits
    bias: int
    exp_terms: int
    log_terms: int


_FORMATS = {"double": _Format("i64", 52, 1023, 13, 10), "float": _Format("i32", 23, 127, 7, 4)}
_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")

# The Chebyshev fit, lowest power first, of (x + 4) exp(x^2) erfc(x) in t = (x - 4) / (x + 4), up to x = 28.
ERFC_FIT = (
    1.095995661000491, -0.976548729080882, 0.7732087022652453, -0.540853831313232, 0.3308515878775732,
    -0.17401093724020053, 0.07638151491851647, -0.026370053333114825, 0.006112055557500744,
    -0.0002809589581115879, -0.0004550520850287462, 0.00017681347792436317, -3.637368094617784e-06,
    -1.88636825726794e-05, 4.699262077965546e-06, 1.4314173217233973e-06, -8.522279909356253e-07,
    -8.667466799943592e-08, 1.2738540695049036e-07, 1.0296397494415425e-08, -1.490396715699329e-08,
    -3.227131784144005e-09,
)  # fmt: skip
# Likewise of lgamma(2 + t) / t, for t from -0.5 to 0.5.
LGAMMA_FIT = (
    0.42278433509846713, 0.3224670334241132, -0.06735230105319814, 0.02058080842778457,
    -0.0073855510286681535, 0.002890510330738737, -0.0011927539120010226, 0.0005096695248853096,
    -0.00022315475074520367, 9.945750909889392e-05, -4.4926351103833334e-05, 2.050726741605779e-05,
    -9.438458716242811e-06, 4.374374916915131e-06, -2.0449201467015115e-06, 9.578663334114758e-07,
    -4.303558760359961e-07, 2.0304806751615227e-07, -1.3412819758517287e-07, 6.379047507619774e-08,
)  # fmt: skip


def by_lane(function: Callable[[Sequence[Register]], Register], operands: Sequence[Register]) -> Register:
    """Apply a function of scalar doubles to each lane in turn."""
    model = operands[0]
    if model.lanes == 1:
        return function([x.to("double") for x in operands]).to(model.kind)
    helper = LLVMFunction(model.code.module)
    helper.arguments = [Register(helper, x.kind, x.lanes, f"%a{k}") for k, x in enumerate(operands)]
    result = helper.constant(0, model.kind, model.lanes)
    for lane in range(model.lanes):
        result = result.with_lane(lane, by_lane(function, [x.lane(lane) for x in helper.arguments]))
    return model.code.call(helper.finish(result=result), *operands, kind=model.kind, lanes=model.lanes)


def library(name: str, *operands: Register) -> Register:
    """The C library's function, which is what eager code calls."""
    symbol = "pow" if name == "power" else name
    return by_lane(lambda xs: xs[0].code.call(symbol, *xs, kind="double"), operands)


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to the number, all but the last so short that their multiples are exact."""
    pieces = []
    for k in range(1, count):
        pieces.append(math.floor(number * 2 ** (bits * k)) / 2 ** (bits * k))
        number -= Fraction(pieces[-1])
    return [*pieces, float(number)]


def _series(x: Register, coefficients: Sequence[float]) -> Register:
    """A polynomial, lowest power first. Its even and odd terms run side by side, to halve the wait."""
    square, halves = x * x, []
    for half in coefficients[::2], coefficients[1::2]:
        result = x.like(half[-1])
        for coefficient in half[-2::-1]:
            result = result.fma(square, coefficient)
        halves.append(result)
    return halves[1].fma(x, halves[0])


def _bits(x: Register) -> Register:
    return x.cast("bitcast", _FORMATS[x.kind].integer)


def _clamp(x: Register, low: float, high: float) -> Register:
    x = (x < low).where(low, x)
    return (x > high).where(high, x)


def _reduce(x: Register, period: Fraction, bits: int, pieces: int) -> tuple[Register, Register]:
    """The whole number k and the rest r for which x = k * period + r, with |r| at most half a period."""
    shifter = x.like(1.5 * 2 ** _FORMATS[x.kind].fraction)  # adding it rounds away all that is not whole
    shifted = x.fma(float(1 / period), shifter)
    whole = shifted - shifter
    for piece in _pieces(period, bits, pieces):
        x = whole.fma(-piece, x)
    return _bits(shifted) - _bits(shifter), x


def _exp_parts(x: Register, extra: Register | None = None) -> tuple[Register, Register, Register]:
    """p, a and b for which exp(x + extra) = (1 + p) * a * b. One power of 2 could not span the range."""
    _, fraction, bias, terms, _ = _FORMATS[x.kind]
    limit = (bias + fraction + 2) * math.log(2)
    k, r = _reduce(_clamp(x, -limit, limit), _LN2, fraction - 11, 2)
    r = r + extra if extra else r
    p = (r * r).fma(_series(r, [1 / math.factorial(n) for n in range(2, terms + 1)]), r)
    exponents = k + 2 * bias
    half = exponents >> 1
    return (
        p,
        (half << fraction).cast("bitcast", x.kind),
        ((exponents - half) << fraction).cast("bitcast", x.kind),
    )


def exp(x: Register, extra: Register | None = None) -> Register:
    """exp(x + extra), for a tiny `extra` that adding to x would lose."""
    p, a, b = _exp_parts(x, extra)
    return p.fma(a, a) * b


def expm1(x: Register) -> Register:
    """exp(x) - 1."""
    p, a, b = _exp_parts(x)
    scale = a * b
    return (x > 40).where(p.fma(a, a) * b, (x == 0).where(x, p.fma(scale, scale - 1)))


def tanh(x: Register) -> Register:
    """The hyperbolic tangent."""
    p, a, b = _exp_parts(-abs(x * 2))  # as the slope writes it, so that LLVM computes it once
    scale = a * b
    t = p.fma(scale, scale - 1)
    return (t / (t + 2)).intrinsic("copysign", x)


def log(x: Register) -> Register:
    """The natural logarithm, from x = 2^e * (1 + f) and log(1 + f) = 2 atanh(f / (2 + f))."""
    _, fraction, bias, _, terms = _FORMATS[x.kind]
    subnormal, root_half = x < 2.0 ** (1 - bias), _bits(x.like(math.sqrt(0.5)))
    bits = _bits(subnormal.where(x * 2.0**fraction, x)) + (_bits(x.like(1)) - root_half)
    f = ((bits & (2**fraction - 1)) + root_half).cast("bitcast", x.kind) - 1
    e = ((bits >> fraction) | _bits(x.like(2.0**fraction))).cast("bitcast", x.kind)
    e = e - subnormal.where(x.like(2.0**fraction + bias + fraction), 2.0**fraction + bias)
    s = f / (f + 2)
    square = s * s
    tail = square * _series(square, [2 / (2 * n + 3) for n in range(terms)])
    high, low = _pieces(_LN2, fraction - 11, 2)
    result = e.fma(high, f + s.fma(tail - f, e * low))
    special = (x < 0).where(math.nan, (x == 0).where(-math.inf, x))
    return ((x > 0) & (x < math.inf)).where(result, special)


def log1p(x: Register) -> Register:
    """log(1 + x), with a first-order correction for what the addition rounds away."""
    u = x + 1
    correction = ((u > 0) & (u < math.inf)).where((x - (u - 1)) / u, 0.0)
    return (x == 0).where(x, log(u) + correction)


def _in_double(function: Callable[[Register], Register]) -> Callable[[Register], Register]:
    return lambda x: function(x.to("double")).to(x.kind)


def _erfc_of_size(x: Register) -> Register:
    a = _clamp(abs(x), 0, 28)
    t = (a - 4) / (a + 4)
    scaled = _series(t, ERFC_FIT[2:]).fma(t, ERFC_FIT[1]).fma(t, ERFC_FIT[0])  # fewer roundings
    high = (_bits(a) & -(2**27)).cast("bitcast", "double")  # half the bits, so its square is exact
    return scaled / (a + 4) * exp(-(high * high), (high - a) * (high + a))


def _erfc(x: Register) -> Register:
    tail = _erfc_of_size(x)
    return (x < 0).where(2 - tail, tail)


def _erf(x: Register) -> Register:
    terms = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(15)]
    return (abs(x) < 0.75).where(x * _series(x * x, terms), (1 - _erfc_of_size(x)).intrinsic("copysign", x))


def _wave(name: str, x: Register) -> Register:
    """sin or cos. Beyond a million, reducing takes more digits of pi than we keep: the library does it."""
    k, r = _reduce(x, _HALF_PI, 32, 4)
    k, square = k + (name == "cos"), r * r
    sine = r * square.fma(_series(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)]), 1)
    cosine = square.fma(_series(square, [(-1) ** n / math.factorial(2 * n) for n in range(1, 9)]), 1)
    size = ((k & 1) == 0).where(sine, cosine)
    result, far = ((k & 2) == 0).where(size, -size), abs(x) > 1e6
    return _or_library(name, x, far, (x == 0).where(x, result) if name == "sin" else result)


def _or_library(name: str, x: Register, rare: Register, result: Register) -> Register:
    """The result, but the library's in the rare lanes. Only a vector that has one pays for the calls."""
    chosen = [result]
    with x.code.when(x.code.call(f"llvm.vector.reduce.or.{rare.suffix}", rare, kind="i1"), chosen):
        chosen[0] = rare.where(library(name, x), result)
    return chosen[0]


def _lgamma(x: Register) -> Register:
    """Stirling's series from 10 up. Below, gamma(x + 1) = x gamma(x) leads to within a half of 2."""
    t = x - x.intrinsic("rint")
    whole, large = x - t, x >= 10
    product = (whole == 0).where(x.fma(x, x), (whole == 1).where(x, 1.0))
    for k in range(2, 10):
        product = (whole > k).where(product * (t + k), product)
    logarithm, inverse = log(large.where(x, product)), 1 / x
    near = t.fma(_series(t, LGAMMA_FIT), (whole < 2).where(-logarithm, logarithm))
    terms = [number / (k * (k - 1)) for k, number in BERNOULLI.items()]
    rest = inverse.fma(_series(inverse * inverse, terms), 0.5 * math.log(2 * math.pi) - 0.5)
    result = large.where((x - 0.5).fma(logarithm - 1, rest), near)
    return _or_library("lgamma", x, (x < 0) | (x == math.inf), result)


def power(x: Register, exponent: Register) -> Register:
    """x ** exponent. Small whole powers and the square root need no library."""
    n = exponent.number
    if n == 0.5:
        return (x == -math.inf).where(math.inf, (x + 0.0).intrinsic("sqrt"))
    if n not in (-3, -2, -1, 3, 4, 5, 6):
        return library("power", x, exponent)
    result = base = x if n > 0 else 1 / x
    for _ in range(abs(int(n)) - 1):
        result = result * base
    return result


FUNCTIONS: dict[str, Callable[..., Register]] = {
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "log": log,
    "log1p": log1p,
    "power": power,
    "erf": _in_double(_erf),
    "erfc": _in_double(_erfc),
    "lgamma": _in_double(_lgamma),
    "sin": _in_double(lambda x: _wave("sin", x)),
    "cos": _in_double(lambda x: _wave("cos", x)),
}

"""What each of NumPy's and SciPy's ufuncs does to scalars, by the ufunc's name."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from ..engine import ops
from ..engine.functions import compute, pick
from ..engine.ops import LN2, Op
from ..engine.value import Value, binary, operand, unary
from . import special
from .masks import truth

Rule = Callable[..., Any]

_COPYSIGN = Op("copysign")


def _of(op: Op) -> Rule:
    """An operation as a function of scalars. On a Value it is as quick as a method."""
    if len(op.partials) == 1:
        return lambda x: unary(op, x) if type(x) is Value else compute(op, x)

    def rule(a: Any, b: Any) -> Any:
        if type(a) is Value or type(b) is Value:
            return binary(op, operand(a), operand(b))
        return compute(op, a, b)

    return rule


def _on_numbers(rule: Rule) -> Rule:
    """A rule in Python's operators, which must see a Condition as the 1 or 0 that it holds."""
    return lambda *xs: rule(*map(operand, xs))


def _on_truths(rule: Rule) -> Rule:
    return lambda *xs: rule(*map(truth, xs))


def _signbit(x: Any) -> Any:
    return compute(_COPYSIGN, 1.0, x) < 0


def _copysign(a: Any, b: Any) -> Any:
    size = compute(ops.absolute, a)
    return pick(_signbit(b), -size, size)


def _modf(x: Any) -> tuple[Any, Any]:
    whole = compute(ops.trunc, x)
    return pick(abs(x) == math.inf, 0.0, x - whole), whole


def _ldexp(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Value) or exponent % 1:
        raise TypeError("ldexp takes a plain integer as its exponent. Write x * 2 ** y")
    third = max(-1000, min(int(exponent / 3), 1000))  # one power of 2 could not span the range
    return x * 2.0**third * 2.0**third * 2.0 ** max(-1000, min(exponent - 2 * third, 1000))


def _ignoring_nan(op: Op) -> Rule:
    return _on_numbers(lambda a, b: pick(a != a, b, pick(b != b, a, compute(op, a, b))))


def _logaddexp2(a: Any, b: Any) -> Any:
    larger, smaller = pick(a > b, a, b), pick(a > b, b, a)
    rest = compute(ops.log1p, compute(ops.exp2, smaller - larger)) / LN2
    return pick(abs(larger) == math.inf, compute(ops.maximum, a, b), larger + rest)


def _entr(x: Any) -> Any:
    return pick(x < 0, -math.inf, -compute(special.xlogy, x, x))


_divide, _power, _mod, _floordiv = map(_of, (ops.div, ops.power, ops.mod, ops.floordiv))
_SAME_NAME = "exp expm1 exp2 log log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh hypot"
_SAME_NAME += " floor ceil trunc rint sign fmod maximum minimum logaddexp"

NUMPY: dict[str, Rule] = {
    **{name: _of(ops.TABLE[name]) for name in _SAME_NAME.split()},
    **{
        f"arc{name}": _of(ops.TABLE[f"a{name}"])
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    "add": _of(ops.add),
    "subtract": _of(ops.sub),
    "multiply": _of(ops.mul),
    "divide": _divide,
    "power": _power,
    "float_power": _power,
    "remainder": _mod,
    "floor_divide": _floordiv,
    "divmod": lambda a, b: (_floordiv(a, b), _mod(a, b)),
    "negative": _of(ops.neg),
    "positive": _of(ops.identity),
    "conjugate": operand,
    "real": operand,
    "imag": lambda _: 0.0,
    "absolute": _of(ops.absolute),
    "fabs": _of(ops.absolute),
    "square": lambda x: _power(x, 2.0),
    "reciprocal": lambda x: _divide(1.0, x),
    **dict.fromkeys(("deg2rad", "radians"), _on_numbers(lambda x: x * (math.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), _on_numbers(lambda x: x * (180 / math.pi))),
    "clip": partial(compute, ops.clip),
    "fmax": _ignoring_nan(ops.maximum),
    "fmin": _ignoring_nan(ops.minimum),
    "copysign": _copysign,
    "heaviside": _on_numbers(lambda x, at_zero: pick(x == 0, at_zero, 0.5 * compute(ops.sign, x) + 0.5)),
    "modf": _on_numbers(_modf),
    "ldexp": _on_numbers(_ldexp),
    "logaddexp2": _on_numbers(_logaddexp2),
}
SCIPY: dict[str, Rule] = {
    **{name: NUMPY[name] for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{
        name: _of(ops.TABLE[name])
        for name in (
            "erf",
            "erfc",
            "ndtr",
            "log_ndtr",
            "logit",
            "xlogy",
            "xlog1py",
            "erfcx",
            "erfinv",
            "ndtri",
        )
    },
    "gammaln": _of(special.lgamma),
    "gamma": _of(special.tgamma),
    "psi": _of(special.digamma),
    "betaln": _of(special.betaln),
    "expit": _of(ops.sigmoid),
    "log_expit": _on_numbers(lambda x: -compute(ops.softplus, -x)),
    "exp10": lambda x: _power(10.0, x),
    "entr": _on_numbers(_entr),
}

# These give a bool, or in a trace a Condition.
TESTS: dict[str, Rule] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": _on_numbers(lambda x: x != x),
    "isinf": _on_numbers(lambda x: abs(x) == math.inf),
    "isfinite": _on_numbers(lambda x: abs(x) < math.inf),
    "signbit": _signbit,
    "logical_and": _on_truths(operator.and_),
    "logical_or": _on_truths(operator.or_),
    "logical_xor": _on_truths(operator.xor),
    "logical_not": _on_truths(partial(operator.eq, False)),
}
# What these mean when all their inputs are bools.
LOGIC = {
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}

_INTEGERS = "bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift gcd lcm"
REFUSED = {
    **dict.fromkeys(_INTEGERS.split(), "it works on integers, and a Value is a real number"),
    **dict.fromkeys(
        ("nextafter", "spacing", "frexp"),
        "it reads the bits of a float, which have no derivative. Give it v.data",
    ),
    "isnat": "it works on dates, and a Value is a real number",
}

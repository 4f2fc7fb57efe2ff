"""Runs the table's formulas on floats, with IEEE results where Python would raise."""

import ctypes
import math
import numbers
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np

from .ops import TABLE, Formula, Op

REAL_TYPES = (float, int, np.floating, np.integer, np.bool_, numbers.Real, Decimal)


def real(number: object) -> float:
    """Convert any real number to a Python float, and refuse everything else."""
    if type(number) is float:
        return number
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number[()]
    if not isinstance(number, REAL_TYPES):
        raise TypeError(f"expected a real number, got {type(number).__name__}")
    return float(number)


class Functions:
    """The `m` of a formula: the table's operations, built on one set of C library functions."""

    def __init__(self, library: Callable[[str], Formula], where: Formula) -> None:
        self._library = library
        self.where = where

    def __getattr__(self, name: str) -> Formula:
        op = TABLE.get(name)
        function = partial(op.value, self) if op and op.value else self._library(name)
        setattr(self, name, function)
        return function

    def evaluate(self, op: Op, operands: Sequence[Any]) -> Any:
        """The value of `op` at `operands`."""
        return op.value(self, *operands) if op.value else getattr(self, op.name)(*operands)


@cache
def _from_math(name: str) -> Formula:
    if name in ("lgamma", "tgamma"):  # math has its own, which are less exact
        library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        return ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_double)((name, library))
    if name in ("floor", "ceil", "trunc", "rint"):  # math's return integers
        return lambda x: float(getattr(np, name)(x))
    if name == "hypot":  # math has its own, which rounds differently from the C library's
        return lambda a, b: abs(complex(a, b))
    return math.pow if name == "power" else getattr(math, name)


def _never_raising(name: str) -> Formula:
    def function(*operands: float) -> np.float64:
        try:
            return np.float64(_from_math(name)(*operands))
        except (OverflowError, ValueError):
            return np.float64(getattr(np, name)(*operands))

    return function


QUICK = Functions(_from_math, lambda condition, a, b: a if condition else b)
IEEE = Functions(_never_raising, lambda condition, a, b: np.float64(a if condition else b))


def ieee(formula: Formula, *operands: float) -> float:
    """Run a formula that raised on Python's floats again on NumPy's, which give inf and NaN."""
    with np.errstate(all="ignore"):
        return float(formula(IEEE, *map(np.float64, operands)))


def value_of(op: Op, operands: Sequence[float]) -> float:
    """The result of `op` on floats."""
    try:
        return float(op.value(QUICK, *operands) if op.value else getattr(QUICK, op.name)(*operands))
    except (ArithmeticError, ValueError):
        return ieee(lambda m, *xs: m.evaluate(op, xs), *operands)


class _Blocked(float):
    """The slope of a flat side: a zero that stays zero even when multiplied by inf or NaN."""

    def __rmul__(self, upstream: float) -> float:
        return 0.0


BLOCKED = _Blocked()


def partial_of(op: Op, index: int, result: float, operands: Sequence[float]) -> float:
    """The derivative of `op` with respect to one of its operands."""
    try:
        slope: float = op.partials[index](QUICK, result, *operands)
    except (ArithmeticError, ValueError):
        slope = ieee(op.partials[index], result, *operands)
    return BLOCKED if op.flat and slope == 0 else slope

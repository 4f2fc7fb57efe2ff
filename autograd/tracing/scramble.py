"""`scramble`: random numbers as arithmetic on counters, so that eager and compiled code draw alike."""

from typing import Any

from ..engine.functions import compute
from ..engine.ops import Op

RANGE = 2**24  # results are below this, so float32 holds them exactly

_WORD = 0xFFFFFFFF


def _stir(x: Any) -> Any:
    """Each of the 32 bits of x flips about half of the result's. The constants are MurmurHash3's."""
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & _WORD
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & _WORD
    return x ^ (x >> 16)


def mix(a: Any, b: Any) -> Any:
    """The arithmetic of `scramble`. Python's integers and 64-bit ones give the same result."""
    return _stir((_stir((a + 0x7F4A7C15) & _WORD) + (b & _WORD) * 0x9E3779B9) & _WORD) >> 8


def _value(m: Any, a: float, b: float) -> Any:
    if a % 1 or b % 1:
        raise ValueError(f"scramble takes whole numbers, got {a:g} and {b:g}")
    return mix(int(a), int(b))


SCRAMBLE = Op("scramble", _value)  # no formula of floats, so it is not in the table


def scramble(a: Any, b: Any) -> Any:
    """A whole number from 0 to 2**24 - 1 that looks random, but depends only on the whole numbers a and b.

    Its slope is 0.
    """
    return compute(SCRAMBLE, a, b)

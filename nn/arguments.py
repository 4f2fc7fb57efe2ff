"""Checks of numeric arguments."""

import math
import numbers
from typing import Any


def count(name: str, value: Any, least: int = 1) -> int:
    """The value as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def amount(name: str, value: Any, below: float = math.inf) -> float:
    """The value as a float, if it is at least 0 and less than `below`."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"less than {below:g}"
        raise ValueError(f"{name} must be a number, at least 0 and {limit}, got {value!r}")
    return float(value)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """A size down and a size across, from two whole numbers or from one for both."""
    down, across = value if isinstance(value, (tuple, list)) and len(value) == 2 else (value, value)
    return count(name, down, least), count(name, across, least)

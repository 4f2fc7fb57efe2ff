"""`ValueArray`: the NumPy array of Values that transforms and compiled functions hand to user code."""

from typing import Any

import numpy as np


class ValueArray(np.ndarray):
    """An array of `dtype=object` whose items are Values."""


def value_array(items: list[Any], shape: tuple[int, ...]) -> ValueArray:
    """Scalars as an array of a shape."""
    return np.fromiter(items, object, len(items)).reshape(shape)  # type: ignore[return-value]

"""Arrays for machine code to work in."""

from typing import Any

import numpy as np

CACHE_LINE = 64  # bytes


def aligned(size: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two costs double."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return np.frombuffer(raw, dtype, size, start)


def addresses(arrays: list[np.ndarray]) -> np.ndarray:
    """Where each array starts. The caller keeps the arrays alive."""
    return np.array([array.ctypes.data for array in arrays], np.uintp)

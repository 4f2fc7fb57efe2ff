"""Arrays for machine code to work in."""

from typing import Any

import numpy as np

CACHE_LINE = 64  # bytes
HUGE_PAGE = 2**21


def aligned(size: int, dtype: Any = np.float64, allocate: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, since a vector that straddles two costs double.

    A large one starts on a huge page, which the system hands out far faster than 512 small ones.
    """
    length = size * np.dtype(dtype).itemsize
    boundary = CACHE_LINE if length < HUGE_PAGE else HUGE_PAGE
    raw = allocate(length + -length % boundary + boundary, np.uint8)
    return np.frombuffer(raw, dtype, size, -raw.ctypes.data % boundary)

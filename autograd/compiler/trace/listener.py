"""Hears the two calls of trusted libraries that would spoil a trace, yet leave nothing to watch.

It is this thread's profile function, and only while a function that could make such a call is traced.
"""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ...engine.value import Value
from ...tracing import Trace, refusal, users_line

_MISSING = "asks pandas whether a Value is missing", "Use np.isnan: pandas would always say no"

_SEED = random.Random.seed.__code__


@contextmanager
def listening(trace: Trace, is_needed: bool) -> Iterator[None]:
    """Note a generator that the system seeds, and refuse `pd.isna` of Values."""

    def hear(frame: FrameType, event: str, called: Any) -> None:
        code = frame.f_code
        if called is os.urandom or (code is _SEED and event == "call" and frame.f_locals["a"] is None):
            trace.seeding = trace.seeding or users_line(frame)
        elif event == "call" and code.co_name in ("isna", "notna") and _is_given_values(frame):
            trace.error = trace.error or refusal(users_line(frame), *_MISSING)

    if not is_needed or sys.getprofile():  # a profiler that is at work could not be put back
        yield
        return
    sys.setprofile(hear)
    try:
        yield
    finally:
        sys.setprofile(None)


def _is_given_values(frame: FrameType) -> bool:
    """Whether code outside pandas has called this function of pandas on Values."""
    own, callers = (each and each.f_globals.get("__name__", "") for each in (frame, frame.f_back))
    if not str(own).startswith("pandas.") or str(callers).startswith("pandas."):
        return False
    given = frame.f_locals[frame.f_code.co_varnames[0]]
    return any(isinstance(x, Value) for x in np.asarray(given, object).flat)

"""Hears the two kinds of call of trusted libraries that would spoil a trace, yet leave nothing to watch.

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

from ...engine.reductions import total
from ...engine.value import Value
from ...tracing import refusal, users_line
from ...tracing.origins import library_of
from .resolver import Resolver

_MISSING = "has pandas look for NaN among Values", "Use np.isnan: pandas would find none"

_SEED = random.Random.seed.__code__


@contextmanager
def listening(trace: Resolver, is_needed: bool) -> Iterator[None]:
    """Note a generator that the system seeds, and refuse a NaN that pandas would overlook."""

    def hear(frame: FrameType, event: str, called: Any) -> None:
        code = frame.f_code
        if called is os.urandom or (code is _SEED and event == "call" and frame.f_locals["a"] is None):
            trace.seeding = trace.seeding or users_line(frame)
        elif event == "call" and code.co_name in ("isna", "notna") and _misleads(trace, frame):
            trace.error = trace.error or refusal(users_line(frame), *_MISSING)

    if not is_needed or sys.getprofile():  # a profiler that is at work could not be put back
        yield
        return
    sys.setprofile(hear)
    try:
        yield
    finally:
        sys.setprofile(None)


def _misleads(trace: Resolver, frame: FrameType) -> bool:
    """Whether a call is pandas asking what is missing among Values, of which one may be NaN."""
    if not library_of(frame.f_globals).startswith("pandas.") or "obj" not in frame.f_locals:
        return False
    given = frame.f_locals["obj"]
    items = np.asarray(given, object if isinstance(given, list | tuple) else None)
    if items.dtype != object or not (values := [x for x in items.flat if isinstance(x, Value)]):
        return False
    summed = total(list(map(abs, values)))  # NaN if any of them is
    if trace.can_branch_on(summed):  # then a call that brings a NaN is traced again, and refused
        return bool(summed != summed)
    return not library_of(frame.f_back.f_globals if frame.f_back else {})  # else only `pd.isna` itself is

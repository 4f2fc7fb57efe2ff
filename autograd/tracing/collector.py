"""Pausing Python's garbage collector while many Values are made."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_paused_by: set[int] = set()  # the threads that found it on


@contextmanager
def collector_paused() -> Iterator[None]:
    """The collector would search the new Values for cycles again and again, and double the time."""
    enabled = gc.isenabled()
    if enabled:
        _paused_by.add(threading.get_ident())
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
            _paused_by.discard(threading.get_ident())


def _resume_in_child() -> None:
    """The other threads do not survive a fork."""
    if _paused_by - {threading.get_ident()}:
        gc.enable()
    _paused_by.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)

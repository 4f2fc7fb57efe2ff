"""Ctrl-C, for tests of work that would never end without it."""

import _thread
import signal
import threading
from contextlib import contextmanager

import pytest

from autograd.tracing.collector import collector_paused


@contextmanager
def ended_by_ctrl_c(delay):
    """If the first press is lost, a second ends the block, and the test fails rather than hangs."""
    ended, presses = threading.Event(), []

    def press():
        for wait in delay, 60:
            if not ended.wait(wait):
                presses.append(wait)
                _thread.interrupt_main()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        # Python swallows an exception in a finaliser, which a collection may run at any moment.
        with collector_paused(), pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press).start()
            yield
    finally:
        ended.set()
        signal.signal(signal.SIGINT, previous)
    assert len(presses) == 1

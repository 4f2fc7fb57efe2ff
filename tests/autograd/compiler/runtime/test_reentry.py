"""Compiled code works in a signal's handler, and in the child of a fork, whatever was under way."""

import gc
import multiprocessing
import signal
import sys
import threading

import pytest

from autograd import custom_op, jit, while_loop
from autograd.compiler.runtime import machine


def test_a_loop_that_a_signals_handler_runs_inside_another_goes_to_its_end():
    count, found = jit(lambda n: while_loop(lambda k: k < n, lambda k: k + 1, 0.0)), []
    count(1.0)

    def handler(_, frame):
        if frame.f_code.co_name != "_listen":  # too early: the loop has not begun
            return threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        found.append(count(2e7))
        raise InterruptedError

    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(InterruptedError):
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
            count(2e10)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert found == [2e7]


@pytest.mark.needs_fork
@pytest.mark.parametrize("stage", ["trace", "llvm"])
def test_a_fork_while_another_thread_compiles_leaves_a_child_that_can(stage):
    inside, forked, ffi = threading.Event(), threading.Event(), machine._llvm().ffi

    def pause(at, seconds):
        if at == stage and threading.current_thread().name == "compiling" and not inside.is_set():
            inside.set()
            forked.wait(seconds)

    def child():
        sys.exit(not (f(2.0) == 6 and gc.isenabled()))

    waiting = custom_op(lambda k: pause("trace", 60) or k, lambda k: 1.0)
    f = jit(lambda x: waiting(3 + 0 * x) * x if waiting(x) > 0 else x)
    callbacks = lambda: pause("llvm", 0.2), lambda: None  # it holds LLVM's lock meanwhile
    ffi.register_lock_callback(*callbacks)
    try:
        (thread := threading.Thread(target=f, args=[1.0], name="compiling")).start()
        inside.wait(60)
        (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
        forked.set()
        process.join(60)
        thread.join()
    finally:
        ffi.unregister_lock_callback(*callbacks)
    assert process.exitcode == 0

"""How machine code calls back into Python: for a user's own operations, and to hear Ctrl-C.

An exception cannot pass through machine code. One from an operation leaves its results NaN, and eager code
then raises it again. One from a signal waits here until the machine code has returned.
"""

import contextlib
import ctypes
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...engine.custom import CustomOp
from ...engine.floats import real
from .llvm import LLVMFunction, Pointer, Register

_ON_SCALARS = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double))
_interrupts: dict[int, BaseException] = {}  # by thread


def _call(key: Any, signature: Any, run: Callable[..., None], *operands: Pointer | Register) -> None:
    def guarded(*arguments: Any) -> None:
        try:
            if threading.get_ident() not in _interrupts:
                with contextlib.suppress(Exception):
                    run(*arguments)
        except BaseException as interrupt:
            _interrupts[threading.get_ident()] = interrupt

    code = operands[0].code
    callback = code.module.callbacks.setdefault(key, signature(guarded))
    code.call_address(code.constant(ctypes.cast(callback, ctypes.c_void_p).value or 0, "i64"), *operands)


def call_back(op: CustomOp, operands: Sequence[Register]) -> Register:
    """Emit a call of an operation on scalars."""
    code, count = operands[0].code, len(operands)

    def run(numbers: Any) -> None:
        numbers[count] = real(op.forward(*numbers[:count]))

    helper = LLVMFunction(code.module, *["double"] * count)
    numbers = helper.stack("double", count + 1)
    for index, number in enumerate([*helper.arguments, helper.constant(math.nan, "double")]):
        (numbers + index).store(number)
    _call((op, count), _ON_SCALARS, run, numbers)
    return code.call(helper.finish(result=(numbers + count).load()), *operands, kind="double")


def call_on_arrays(op: Any, starts: list[Pointer], pitches: tuple[int, ...], used: Register) -> None:
    """Emit one call of an operation on arrays, for the rows of a tile that are in use.

    Each argument has a start, and so have the results. The numbers of one row are a pitch apart.
    """
    number = np.dtype(np.float64 if starts[0].kind == "double" else np.float32)
    counts, size = [*map(math.prod, op.shapes), op.count], number.itemsize

    @functools.lru_cache(64)  # a loop comes back to the same memory, and a new view is slow
    def table(k: int, address: int) -> np.ndarray:
        memory = (ctypes.c_char * (size * pitches[k] * counts[k])).from_address(address)
        strides = size * (pitches[k] > 1), size * pitches[k]  # a pitch of 1 is one row for all
        return np.ndarray((pitches[-1], counts[k]), number, memoryview(memory), 0, strides)

    def run(used: int, *addresses: int) -> None:
        *given, found = map(table, range(len(counts)), addresses)
        if (used := max(1, used)) >= len(found):
            op.evaluate_rows(given, found)
        else:
            op.evaluate_rows([x[:used] for x in given], found[:used])
            found[used:] = found[used - 1]  # or a while loop might not end

    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(starts))
    _call((id(op), pitches, number), signature, run, used, *starts)


def _listen() -> Iterator[int]:
    # Python runs a signal's handler on entering a function, before its `try`. A generator resumes inside one.
    while True:
        try:
            while True:
                yield threading.get_ident() in _interrupts
        except GeneratorExit:
            return
        except BaseException as interrupt:
            _interrupts[threading.get_ident()] = interrupt


@functools.cache
def _listener(depth: int) -> tuple[Any, Any, int]:
    next(signals := _listen())
    callback = ctypes.CFUNCTYPE(ctypes.c_int64)(signals.__next__)
    return signals, callback, ctypes.cast(callback, ctypes.c_void_p).value or 0


def listener() -> int:
    """The address of a function that says whether to stop, or 0 in a thread that gets no signals."""
    if threading.current_thread() is not threading.main_thread():
        return 0
    depth = 0
    while _listener(depth)[0].gi_running:  # we are in a signal's handler, which runs inside that one
        depth += 1
    return _listener(depth)[2]


def raise_if_interrupted() -> None:
    """Pass on a Ctrl-C that a callback had to swallow."""
    if _interrupts and (interrupt := _interrupts.pop(threading.get_ident(), None)):
        raise interrupt

"""How machine code runs a `custom_op`: by calling back into Python, one number at a time."""

import contextlib
import ctypes
import math
import threading
from collections.abc import Sequence

from ...engine.custom import CustomOp
from ...engine.floats import real
from .llvm import Function, Register

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double))
_interrupted: set[int] = set()  # threads in which Ctrl-C landed in a callback


def call_back(op: CustomOp, operands: Sequence[Register]) -> Register:
    """Emit a call of the operation on scalars.

    An exception cannot pass through machine code, so it leaves the result NaN. The row then runs
    eagerly, which raises it again if it was on the path that eager takes.
    """
    code, count = operands[0].code, len(operands)

    def run(numbers: "ctypes._Pointer[ctypes.c_double]") -> None:
        try:
            if threading.get_ident() not in _interrupted:
                with contextlib.suppress(Exception):
                    numbers[count] = real(op.forward(*numbers[:count]))
        except KeyboardInterrupt:
            _interrupted.add(threading.get_ident())

    callback = code.module.callbacks.setdefault((op, count), _CALLBACK(run))
    helper = Function(code.module, *["double"] * count)
    numbers = helper.stack("double", count + 1)
    for index, number in enumerate([*helper.arguments, helper.constant(math.nan, "double")]):
        (numbers + index).store(number)
    helper.call_address(callback, numbers)
    return code.call(helper.finish(result=(numbers + count).load()), *operands, kind="double")


def raise_if_interrupted() -> None:
    """Pass on a Ctrl-C that a callback had to swallow."""
    if threading.get_ident() in _interrupted:
        _interrupted.discard(threading.get_ident())
        raise KeyboardInterrupt

"""Explains a failure of NumPy or SciPy on Values. Their own errors speak of `isnan`, or of casts."""

import re
import traceback
from itertools import takewhile
from types import FrameType

import numpy as np

from ..engine.value import Value
from .lines import TraceError, line_of
from .origins import is_library

_ADVICE = {
    "numpy": "Make arrays of Values with autograd.array, on which NumPy's functions keep the graph, or give "
    "this one a derivative with custom_op",
    "scipy": "Import it from autograd.scipy if it is there, solve an equation with root, or give it a "
    "derivative with custom_op",
}
_FROM_C = re.compile(r"dtype\('O'\)|ufunc '\w+' not supported for the input types|loop of ufunc")
_FROM_PYTHON = re.compile(rf"{_FROM_C.pattern}|\bValue\b|dtype object|proper array of floats")


def explanation(error: BaseException) -> TypeError | None:
    """An error that names the function and a way out. None if Values were not the trouble."""
    if isinstance(error, (TraceError, MemoryError, Warning)) or not isinstance(error, Exception):
        return None
    stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    while isinstance(error, SystemError) and stack and not _module(stack[-1]).startswith("scipy."):
        stack.pop()  # as in brentq, C code missed a failed conversion and called the user's function again
    below = list(takewhile(lambda frame: is_library(_module(frame)), stack[::-1]))[::-1]  # the user's line
    package = _module(below[0]).partition(".")[0] if below else ""
    words = f"{error} {error.__cause__ or error.__context__}"
    if package in _ADVICE:
        if not (_FROM_PYTHON.search(words) or (package == "scipy" and any(map(_holds_values, below)))):
            return None
        name = next(filter(None, map(_name, below)), package)
    elif not below and _FROM_C.search(words):  # C leaves no frame, but the line and the error have its name
        name, package = "this function", "numpy"
    elif below and below[0].f_code is Value.__float__.__code__:
        return TypeError(f"{line_of(error)}: {error}")
    else:
        return None
    lack = "Fourier transforms and complex numbers are not supported. " if ".fft" in name else ""
    return TypeError(
        f"{name} does not take Values, at {line_of(error)}. {lack}{_ADVICE[package]}. It raised: {error}"
    )


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _holds_values(frame: FrameType) -> bool:
    things = [
        x for each in frame.f_locals.values() for x in (each if type(each) in (list, tuple) else [each])
    ]
    return any(isinstance(x, Value) or (isinstance(x, np.ndarray) and x.dtype == object) for x in things)


def _name(frame: FrameType) -> str:
    """What users call a frame's function. Empty for a private one, or a decorator's wrapper."""
    *owners, name = frame.f_code.co_qualname.split(".")
    if "self" in frame.f_locals:  # a distribution is an instance of a class such as norm_gen
        owners = [type(frame.f_locals["self"]).__name__.removesuffix("_gen")]
    own = owners[-1:] if name.startswith("__") else [*owners[-1:], name]
    modules = takewhile(lambda part: part[0] != "_" and part != "lib", _module(frame).split("."))
    return "" if any(part[0] in "_<" for part in own) else ".".join([*modules, *own])

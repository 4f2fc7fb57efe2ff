"""Turns a scalar graph into vector machine code: trace -> ir -> plan -> codegen -> runtime.

These names are all that the rest of the project uses.
"""

from . import ir
from .building import ForRows
from .ir.program import Program
from .jit import jit
from .paths import Paths, warn_eager
from .runtime.kernel import Kernel
from .trace.capture import Capture, capture, plain_numbers
from .trace.reach import BOOKKEEPING
from .trace.snapshot import Snapshot
from .vmap import vmap

__all__ = [
    "BOOKKEEPING",
    "Capture",
    "ForRows",
    "Kernel",
    "Paths",
    "Program",
    "Snapshot",
    "capture",
    "ir",
    "jit",
    "plain_numbers",
    "vmap",
    "warn_eager",
]

"""Turns a scalar graph into vector machine code: trace -> ir -> plan -> codegen -> runtime.

These names are all that the rest of the project uses.
"""

from . import ir
from .budget import PAYBACK, or_eagerly
from .building import ForRows
from .ir.program import Program
from .jit import jit
from .paths import Paths
from .runtime.kernel import Kernel
from .trace.capture import Capture, capture
from .trace.search import BOOKKEEPING
from .trace.snapshot import Snapshot
from .vmap import vmap

__all__ = [
    "BOOKKEEPING",
    "PAYBACK",
    "Capture",
    "ForRows",
    "Kernel",
    "Paths",
    "Program",
    "Snapshot",
    "capture",
    "ir",
    "jit",
    "or_eagerly",
    "vmap",
]

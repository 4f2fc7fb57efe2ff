"""Turns a scalar graph into vector machine code: capture -> program -> plan -> LLVM text -> run.

These names are all that the rest of the project uses.
"""

from .build import for_rows
from .jit import jit
from .paths import Paths, warn_eager
from .trace.capture import Capture, capture, plain_numbers
from .trace.reach import BOOKKEEPING
from .trace.snapshot import Snapshot
from .trainer import Outcome, Rows, State, TracedRule, Trainer
from .vmap import vmap

__all__ = [
    "BOOKKEEPING",
    "Capture",
    "Outcome",
    "Paths",
    "Rows",
    "Snapshot",
    "State",
    "TracedRule",
    "Trainer",
    "capture",
    "for_rows",
    "jit",
    "plain_numbers",
    "vmap",
    "warn_eager",
]

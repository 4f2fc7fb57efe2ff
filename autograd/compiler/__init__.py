"""Turns a scalar graph into vector machine code: capture -> program -> plan -> LLVM text -> run.

These names are all that the rest of the project uses.
"""

from .jit import jit
from .rowwise import map_rows
from .trainer import Outcome, Rows, State, Trainer
from .vmap import vmap

__all__ = ["Outcome", "Rows", "State", "Trainer", "jit", "map_rows", "vmap"]

"""Stage 2: a graph becomes a program of instructions on vectors."""

from ..trace.flow import reached
from .checks import faults
from .instructions import (
    UNKNOWN_TURNS,
    Array,
    BatchRows,
    Body,
    Data,
    Given,
    Instruction,
    Literal,
    Product,
    Row,
    Run,
    Stack,
    State,
    Sum,
    listing,
)
from .lowering import Lowering
from .reverse import Gradient, Sweep
from .views import joined, mapped, pick, spread, total

__all__ = [
    "UNKNOWN_TURNS", "Array", "BatchRows", "Body", "Data", "Given", "Gradient", "Instruction", "Literal",
    "Lowering", "Product", "Row", "Run", "Stack", "State", "Sum", "Sweep", "faults", "joined", "listing",
    "mapped", "pick", "reached", "spread", "total",
]  # fmt: skip

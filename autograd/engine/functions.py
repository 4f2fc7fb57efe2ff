"""Operations on scalars that may be Values or plain numbers."""

from typing import Any

import numpy as np

from . import ops
from .floats import value_of
from .ops import Op
from .value import Value, apply, operand

NO_INVERSE = "~ turns a bool into an integer. Reverse the comparison, or swap the sides of where"


def compute(op: Op, *arguments: Any) -> Any:
    """An operation on scalars: a node if any is a Value, else a float."""
    operands: list[Any] = [operand(x) for x in arguments]
    return apply(op, *operands) if any(isinstance(x, Value) for x in operands) else value_of(op, operands)


def pick(condition: Any, a: Any, b: Any) -> Any:
    """a if the condition holds, else b. The other one gets no gradient, not even NaN."""
    a, b = operand(a), operand(b)
    if not isinstance(condition, (bool, np.bool_)):
        if hasattr(condition, "select"):  # in a trace, a comparison records the choice for later
            return condition.select(a, b)
        advice = NO_INVERSE if isinstance(condition, int) else "Write a comparison, such as x > 0"
        raise TypeError(f"where takes a bool as its condition, got {type(condition).__name__}. {advice}")
    chosen = a if condition else b
    return apply(ops.picked, chosen) if isinstance(a, Value) or isinstance(b, Value) else chosen

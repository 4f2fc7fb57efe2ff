"""What a program must find true of a call before its results can stand for eager code's."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from .groups import SHORT
from .instructions import Axes, Call, Instruction, Literal, Map, reachable
from .reverse import summed
from .views import gather, mapped, total


def faults(
    checks: Sequence[Instruction], results: Sequence[Instruction], may_make_nan: bool, around: Axes
) -> Instruction | None:
    """How many things went wrong in all the turns of the loops that are not `around`, if any can.

    A check must hold. A user's own operation reports an error by NaN. In a program that `may_make_nan`, a NaN
    among the results may be one that eager code does not have.
    """
    found = [mapped(ops.equal, check, Literal(0)) for check in checks]
    own = (
        x
        for x in reachable([*checks, *results])
        if type(x) is Call or (type(x) is Map and isinstance(x.op, CustomOp))
    )
    found += [mapped(ops.not_equal, x, x) for x in [*own, *(results if may_make_nan else ())]]
    by_loops: dict[Axes, list[Instruction]] = {}
    for x in found:
        # A few are added one by one, so that a turn with a small `solve` can stay in registers.
        counts = [gather(x, np.array([k])) for k in range(x.count)] if 1 < x.count < SHORT else [total(x)]
        by_loops.setdefault(x.axes - around, []).extend(counts)
    add = partial(reduce, partial(mapped, ops.add))
    return add([summed(loops, add(counts)) for loops, counts in by_loops.items()]) if found else None


def leading(conditions: Sequence[Instruction]) -> Instruction:
    """How many conditions hold before any fails."""
    holding: Instruction = Literal(1)
    count: Instruction = Literal(0)
    for condition in conditions:
        holding = mapped(ops.both, holding, condition)
        count = mapped(ops.add, count, holding)
    return count

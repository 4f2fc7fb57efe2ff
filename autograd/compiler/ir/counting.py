"""Which variables a backward pass reaches. An optimiser leaves the others alone, even under weight decay.

Eager code records only the side that `where` picks and the row that `take` finds, so this varies from
call to call. It is the way back with every slope taken as 1: then a gradient is 0 only where none came.
"""

from collections.abc import Sequence

import numpy as np

from ...arrays.strides import Strides
from ...engine import ops
from .instructions import Call, Fold, Instruction, Literal, Map, Product
from .jacobian import Nonzeros
from .reverse import Gradient, Rules, Sweep
from .views import joined, mapped, spread, total, transposed


def reached_by(result: Instruction, variables: Sequence[Instruction], rules: Rules) -> Nonzeros:
    """1 for each element of the variables that the gradient of one result reaches, and 0 for the rest."""
    ways = joined(_CountingSweep(result, variables, rules)(Gradient(Literal(1))))
    flags = spread(mapped(ops.not_equal, ways, Literal(0)), ways.count)
    return Nonzeros(np.zeros(ways.count, np.int64), np.arange(ways.count), flags)


class _CountingSweep(Sweep):
    """Counts the ways from a result back to each variable."""

    def _through_map(self, x: Map, gradient: Gradient) -> None:
        if x.op is ops.select:
            return super()._through_map(x, gradient)
        for operand in x.operands:
            self._send(operand, gradient, x.axes, x.count)

    def _through_product(self, x: Product, gradient: Gradient) -> None:
        left, right = x.operands
        ways = spread(gradient.masked(), x.count)
        for side, own in (left, ways), (right, transposed(ways, left.count // x.depth // x.batch, x.batch)):
            rows = side.count // x.depth
            of_rows = Fold(ops.total, own, x.count // rows)
            self._send(side, Gradient(of_rows).of(Strides.of(0, (rows, x.depth), (1, 0))), x.axes)

    def _through(self, x: Instruction, gradient: Gradient) -> None:
        if type(x) is not Call:
            return super()._through(x, gradient)
        for operand in x.operands:
            self._send(operand, Gradient(total(spread(gradient.masked(), x.count))), x.axes)

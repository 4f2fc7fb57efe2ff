"""A small Hessian as numbers, without building the gradient's graph.

Only a node whose slope varies adds to it: the node's gradient, times the outer product of the tangents of
an operand and of that operand's slope. Most nodes, such as sums, add nothing.
"""

import math
from typing import Any

import numpy as np

from ..arrays.array_op import ITEM
from ..engine import ops
from ..engine.graph import links_of, nodes, op_of, operands_of
from ..engine.value import Scalar, Value
from .pullback import LINEAR, slope_nodes
from .sweeps import ROOM, Slopes, forward, spread

Term = tuple[float, Scalar, Scalar]  # a weight, and the two nodes whose tangents it multiplies


def second_derivatives(result: Scalar, variables: list[Value], graph: list[Value]) -> np.ndarray | None:
    """The Hessian of a result. None if it is large, or meets NaN, infinity or an operation on arrays."""
    width = len(variables)
    if width * max(width, len(graph)) > ROOM or ITEM in map(op_of, graph):
        return None
    terms, gradients = _terms(result, graph)
    if not math.isfinite(sum([gradients.get(x, 0.0) for x in variables])):
        return None
    ends = [x for _, operand, slope in terms for x in (operand, slope)]
    tangents = forward(ends, variables, nodes(ends))
    flat, lefts, rights = dict[int, float](), [], []
    with np.errstate(all="ignore"):
        for (weight, _, _), left, right in zip(terms, tangents[::2], tangents[1::2], strict=True):
            if type(left) is dict and type(right) is dict and len(left) * len(right) <= 32:
                for i in left:
                    share, row = weight * left[i], i * width
                    for j in right:
                        flat[row + j] = flat.get(row + j, 0.0) + share * right[j]
            elif len(left) and len(right):
                lefts.append(weight * _whole(left, width))
                rights.append(_whole(right, width))
        table = np.transpose(lefts) @ np.array(rights) if lefts else np.zeros((width, width))
        table = spread(flat, table.ravel()).reshape(width, width)
    return table if np.isfinite(table).all() else None


def _whole(tangent: Slopes, width: int) -> np.ndarray:
    return spread(tangent, np.zeros(width)) if isinstance(tangent, dict) else tangent


def _terms(result: Scalar, graph: list[Value]) -> tuple[list[Term], dict[Scalar, float]]:
    """One sweep back, which gives the terms of the Hessian and each node's gradient."""
    terms: list[Term] = []
    gradients: dict[Any, float] = {result: 1.0}
    so_far = gradients.get
    for node in filter(op_of, reversed(graph)):
        op, upstream, (a, da, b, db) = op_of(node), gradients[node], links_of(node)
        if type(a) is list:
            for x, slope in zip(a + b, da + db, strict=True):
                gradients[x] = so_far(x, 0.0) + slope * upstream
        else:
            gradients[a] = so_far(a, 0.0) + da * upstream
            if type(b) is not float:
                gradients[b] = so_far(b, 0.0) + db * upstream
        if op in LINEAR or op is ops.total:
            continue
        if op is ops.power and type(b) is float and b == 2:
            terms.append((2.0 * upstream, a, a))
        elif op is ops.mul or op is ops.dot:
            for x, y in zip(a, b, strict=True) if op is ops.dot else [(a, b)]:
                if type(x) is not float and type(y) is not float:
                    terms += (upstream, x, y), (upstream, y, x)
        else:
            wanted = {x for x in operands_of(node) if isinstance(x, Value)}
            terms += [(upstream, x, slope) for x, slope in slope_nodes(node, wanted)]
    return terms, gradients

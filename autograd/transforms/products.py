"""Products with a Jacobian that is never formed: `jvp` and `vjp`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.array_nodes import ITEM
from ..arrays.traced.nodes import is_whole, width
from ..engine.graph import now, op_of
from ..engine.value import tracer
from ..tracing import rehearsal, require
from .derivatives import Evaluation, Function
from .structure import flatten, pack, pieces, rebuild, size
from .turns import conformed
from .variables import Variables

_FEW = 16  # results, which may as well have a sweep each


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and how fast that changes as each argument moves along its tangent.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (6.0, 3.0)
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise TypeError("jvp takes primals and tangents as tuples, with an item for each of f's arguments")
    if run := rehearsal.get():
        run.note(f(*primals), is_last=True)
    since = trace.start if (trace := tracer.get()) else now()
    items, shape = flatten(tuple(primals), whole=True)
    steps = conformed(tuple(tangents), shape, "jvp's tangents must have the shape of its primals")
    steps = trace.recut(steps, map(width, items)) if trace else steps
    require(np.all(abs(pack(steps, (size(shape),))) < math.inf), "jvp's tangents must be finite")
    made: list[Variables] = []

    def along(t: Any) -> Any:
        made.append(start := Variables(tuple(primals), tuple(range(len(primals))), since))
        return f(*rebuild(shape, (_moved(x, t, step) for x, step in zip(start.nodes, steps, strict=True))))

    call = Evaluation(along, 0, (0.0,), {})
    made[0].refuse_if_bypassed(call.results, call.graph, {})
    if size(call.shape) <= _FEW or not (call.needs_nodes or ITEM in map(op_of, call.graph)):
        return call.value(), call.dense()
    # No sweep goes forward here. But the way back is linear in its cotangents, so back through it is forward.
    back = Evaluation(lambda u: call.pulled_back(pieces([u])), 0, (np.zeros(size(call.shape)),), {})
    back.wrt, back.gives_values = call.shape, call.gives_values
    return call.value(), back.dense()


def _moved(x: Any, t: Any, step: Any) -> Any:
    """A piece that has gone t steps. At t = 0, even -0.0 stays."""
    if not is_whole(x):
        return x - (0.0 - t * step)
    return pieces([pack([x], (width(x),)) - (0.0 - t * pack([step], (width(x),)))])[0]


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """`f(*primals)`, and the function that takes a gradient of that back to a tuple of the arguments'.

    >>> value, pull_back = vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pull_back(10.0)
    (30.0, 20.0)
    """
    call = Evaluation(f, tuple(range(len(primals))), primals, {})

    def pull_back(cotangent: Any) -> Any:
        return call.pulled_back(
            conformed(cotangent, call.shape, "a cotangent must have the shape of f's result")
        )

    return call.value(), pull_back

"""The two programs of gradient descent: a loss with its gradient, and an optimiser's rule."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import is_older, nodes, operands_of
from ...engine.reductions import dot, vector
from ...engine.tracing import TraceError
from ...engine.value import Scalar, Value, apply
from ...transforms.pullback import Gradient, Pullback, masked
from ..build import Path
from ..rowwise import SinglePath, remembered
from ..trace.capture import capture
from .program import Lowering, Program, inputs_of, weights_of

Rule = Callable[[Any, Any, dict[str, Any], Any], Any]  # (weight, gradient, state, step) -> weight


def differentiated(traced: SinglePath, trained: int) -> tuple[Program, int, list[float]]:
    """The program for a loss and its gradient, its number of guards, and its uniforms after the weights.

    The loss is the trace's first result, and the gradient is scaled by its last input.
    """
    weights, others = traced.leaves[:trained], traced.leaves[trained:]
    if (older := [x for x in others if x.op]) and not set(weights).isdisjoint(nodes(older)):
        raise TraceError(
            "the loss uses a Value that was computed from the weights before this row, which cannot be "
            "compiled. Compute it inside forward"
        )

    def build() -> tuple[Program, int, list[float]]:
        lowering = traced.lowering()
        path = Path(lowering, exact=False)
        gradients = _gradients(lowering, set(weights))
        program = lowering.program((), gradients.items())
        program = program._replace(outputs=path.program.outputs, backward=len(path.program.code))
        return program, path.guards, lowering.numbers()[len(traced.leaves) :]

    # A user's own derivative is not in the outline, and may have changed.
    custom = any(type(node._op) is CustomOp for node in traced.graph)
    program, guards, constants = build() if custom else remembered(("gradient", traced.outline), build)
    return program, guards, [x._number for x in others] + constants


def _gradients(lowering: Lowering, weights: set[Value]) -> dict[Value, Scalar]:
    """Record and lower the gradient of each weight, or of the `dot` that it is in.

    A dense block's weights get no nodes of their own, which would be one for each weight: the plan
    forms their gradient as one product, from that of the block's outputs.
    """
    captured = lowering.captured
    loss = captured.results[0]
    graph = [node for node in captured.graph([loss]) if not is_older(node, captured.trace.start)]
    layers: dict[tuple[int, ...], list[Value]] = defaultdict(list)  # the dots to train, by their inputs
    sides = {node: side for node in graph if (side := weights_of(node))}
    for node, side in sides.items():
        if not weights.isdisjoint(side):
            layers[tuple(map(id, inputs_of(node, side)))].append(node)
    found: dict[Value, Gradient] = defaultdict(lambda: (0.0, None))

    learnt = set(sides)  # the nodes that come after a layer
    for node in graph:
        if not learnt.isdisjoint(operands_of(node)):
            learnt.add(node)
    guards_inputs = functools.cache(lambda live: live is not None and not _reaches(live, learnt))

    def dense(node: Value, gradient: Gradient) -> tuple[list[Scalar] | None, Gradient]:
        if node not in sides:
            return None, gradient
        # A condition on the row alone may be keeping this layer from NaN inputs, so it goes on. Others,
        # such as a loss's own, stop here, which spares the earlier layers their masks.
        # Should a dead 0 then meet a NaN, training sees the NaN and lets eager code redo the step.
        found[node] = masked(gradient), gradient[1] if guards_inputs(gradient[1]) else None
        return sides[node], found[node]

    with captured.trace.watching():
        gradients = Pullback(graph, weights)(loss, captured.inputs[-1], dense)
    for dots in layers.values():
        live, *others = {found[node][1] for node in dots}
        targets = dots
        if live is not None and not others:
            # A whole layer on one side of a `where` may get NaN inputs on the rows that take the other.
            # Its gradient goes to a twin whose inputs are 0 there.
            inputs = vector(apply(ops.select, live, x, 0.0) for x in inputs_of(dots[0], sides[dots[0]]))
            targets = [dot(sides[node], inputs) for node in dots]
        gradients |= {target: found[node][0] for target, node in zip(targets, dots, strict=True)}
    lowering.lower(captured.graph([*gradients, *gradients.values()]))
    return gradients


def _reaches(start: Value, targets: set[Value]) -> bool:
    """Whether a node depends on any of the targets. It looks at the nearest nodes first, and stops early."""
    queue, seen = [start], {start}
    for node in queue:
        if node in targets:
            return True
        fresh = {x for x in node.inputs if x not in seen}
        seen |= fresh
        queue += fresh
    return False


def trace_rule(rule: Rule) -> tuple[list[str], Program, np.ndarray]:
    """The names in a rule's state, its program, and that program's uniforms.

    Constants count as uniforms too, so that a new learning rate needs no new code.
    """
    names: list[str] = []
    memory: dict[str, Any] = {}

    def update(inputs: list[Value], _: object) -> list[Any]:
        nonlocal memory
        step, weight, gradient, *before = inputs
        memory = defaultdict(float, zip(names, before, strict=True))
        return [rule(weight, gradient, memory, step), *memory.values()]

    captured = capture(update, [1.0] * 3, may_branch=False)
    if names := list(memory):
        captured = capture(update, [1.0] * (3 + len(names)), may_branch=False)
    lowering = Lowering(captured)
    lowering.lower(captured.graph(captured.results), exact=None)
    return names, lowering.program(captured.results)._replace(constants=()), np.array(lowering.numbers())

"""The two programs of gradient descent: a loss with its gradient, and an optimiser's rule."""

import functools
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.graph import is_older, nodes, operands_of
from ...engine.reductions import dot, vector
from ...engine.tracing import TraceError
from ...engine.value import Scalar, Value, apply
from ...transforms.pullback import Gradient, Pullback, masked
from ..build import Path
from ..trace.capture import Capture
from ..trace.sums import with_dots
from .program import Lowering, Program, inputs_of, weights_of


def differentiated(captured: Capture, weights: list[Value]) -> tuple[Program, int, list[Any]]:
    """The program for a loss and its gradient, its number of guards, and its uniforms after the weights.

    The loss is the capture's first result, and the gradient is scaled by its last input.
    """
    graph = captured.graph([*captured.results, *captured.guards])
    older = [x for x in graph if is_older(x, captured.trace.start)]
    if older and not set(weights).isdisjoint(nodes(older)):
        raise TraceError(
            "the loss uses a Value that was computed from the weights before this row, which cannot be "
            "compiled. Compute it inside forward"
        )
    lowering = Lowering(with_dots(replace(captured, shared=weights)))
    path = Path(lowering, exact=False)
    program = lowering.program((), _gradients(lowering, set(weights)).items())
    program = program._replace(outputs=path.program.outputs, backward=len(path.program.code))
    return program, path.guards, list(lowering.uniforms)[len(weights) :]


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


def lowered_rule(captured: Capture) -> tuple[Program, np.ndarray]:
    """A rule's program and its uniforms. Constants count too, so a new learning rate needs no new code."""
    lowering = Lowering(captured)
    lowering.lower(captured.graph(captured.results), exact=None)
    return lowering.program(captured.results)._replace(constants=()), np.array(lowering.numbers())

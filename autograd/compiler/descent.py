"""The two programs of gradient descent: a loss with its gradient, and an optimiser's rule."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ..custom import CustomOp
from ..graph import is_older, nodes
from ..pullback import Pullback
from ..tracing import TraceError
from ..value import Scalar, Value, operands_of
from .capture import capture
from .paths import Path
from .program import Lowering, Program, weights_of
from .rowwise import SinglePath, remembered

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
    return program, guards, [x._data for x in others] + constants


def _gradients(lowering: Lowering, weights: set[Value]) -> dict[Value, Scalar]:
    """Record and lower the gradient of each weight, or of the `dot` that it is in.

    A dense block's weights get no nodes of their own, which would be one for each weight: the plan
    forms their gradient as one product, from that of the block's outputs.
    """
    captured = lowering.captured
    loss = captured.results[0]
    graph = [node for node in captured.graph([loss]) if not is_older(node, captured.trace.start)]
    blocks: dict[Value, Scalar] = {
        node: 0.0
        for node in graph
        if (side := weights_of(node)) and not weights.isdisjoint(operands_of(node)[side.start : side.stop])
    }

    def take_over(node: Value, gradient: Scalar) -> range | None:
        if node in blocks:
            blocks[node] = gradient
        return weights_of(node)

    with captured.trace.watching():
        gradients = Pullback(graph, weights)(loss, captured.inputs[-1], take_over) | blocks
    lowering.lower(captured.graph(gradients.values()))
    return gradients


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

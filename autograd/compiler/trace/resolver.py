"""Finds the true number of a node that has a placeholder behind it, for when Python must look at it."""

from collections.abc import Callable
from contextlib import suppress
from operator import mul
from typing import Any, ClassVar

import numpy as np

from ...arrays.traced.nodes import Hub, Whole, cut, hub, is_whole, item
from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.floats import real, value_of
from ...engine.graph import birth_of, is_older, number, op_of, operands_of, set_numbers, sides_of, walk
from ...engine.value import Scalar, Value
from ...tracing import unwatched
from .deferred import Derivative, Enter, Leave, Lookup, Opaque, RowOf
from .recorder import Recorder

# Computes some hubs, given which nodes have their true numbers. One that varies by turn gives None.
Evaluate = Callable[[list[Value], Callable[[Value], bool]], list[np.ndarray | None]]


class Resolver(Recorder):
    """A recorder that can compute what it has put off."""

    evaluate: ClassVar[Evaluate]  # it takes all the later stages, so `build` supplies it
    pattern: ClassVar[Callable[[Value, Callable[[Value], bool]], np.ndarray]]  # likewise

    def __init__(self, may_branch: bool) -> None:
        super().__init__(may_branch)
        self.resolved: dict[int, tuple[Value, Any]] = {}  # by id: a node, and a hub's numbers

    def sparse_derivatives(
        self, results: list[Scalar], variables: list[Value], start: float
    ) -> tuple[np.ndarray, list[Value]]:
        operands = [*results, *variables]
        whole = hub(Derivative(results=len(results), start=start), operands)
        places = Resolver.pattern(whole, lambda x: is_older(x, start) and not isinstance(op_of(x), Hub))
        op = Derivative(results=len(results), start=start, places=places)
        return places, cut(self.hub(op, operands), [len(places)])

    def _pending(self, node: Value) -> list[Value]:
        return walk([node], lambda x: not is_older(x, self.placeholders_since) and id(x) not in self.resolved)

    def can_branch_on(self, piece: Scalar) -> bool:
        """Whether Python may look at a piece's numbers."""
        return not isinstance(piece, Value) or (self.may_branch and not _varies_by_turn(self._pending(piece)))

    def numbers(self, piece: Scalar) -> np.ndarray:
        """The true numbers of a piece, as a flat array."""
        if isinstance(piece, Value):
            self.resolve(piece)
        return self._numbers(piece)

    def _numbers(self, x: Scalar) -> np.ndarray:
        is_hub = isinstance(x, Value) and isinstance(op_of(x), Hub)
        return self.resolved[id(x)][1] if is_hub else np.array([number(x)])

    def resolve(self, node: Value) -> None:
        graph = self._pending(node)
        if _varies_by_turn(graph):
            self.refuse(
                "branches or indexes on a Value that changes from turn to turn of a loop",
                "Use where(condition, a, b), maximum, minimum or take",
            )
        if hubs := [x for x in graph if isinstance(op_of(x), Hub) and not _is_quick(x)]:
            self._compute(hubs)
            graph = self._pending(node)
        for x in graph:
            if isinstance(op := op_of(x), Whole):  # NumPy is quicker than a build
                with unwatched(), np.errstate(all="ignore"):
                    found = op.compute(*map(self._numbers, operands_of(x)))
                self.resolved[id(x)] = x, np.broadcast_to(np.asarray(found, float), op.count)
            elif isinstance(op, Lookup | Opaque):
                self.resolved[id(x)] = x, _outcome(op, list(map(self._numbers, operands_of(x))))
            else:
                set_numbers([x], [self._replayed(x)])
                self.resolved[id(x)] = x, None

    def _compute(self, hubs: list[Value]) -> None:
        """Find the numbers of loops and derivatives, by machine code."""
        # A derivative needs the whole graph of its function, even what has been resolved.
        since = min([op.start for op in map(op_of, hubs) if type(op) is Derivative], default=np.inf)

        def is_true(x: Value) -> bool:
            exact = id(x) in self.resolved or birth_of(x) < self.placeholders_since
            return not isinstance(op_of(x), Hub) and (
                is_older(x, self.start) or (exact and birth_of(x) < since)
            )

        with unwatched():  # machine code may call the user's own operations
            computed = Resolver.evaluate(hubs, is_true)
        for each, found in zip(hubs, computed, strict=True):
            if found is not None:
                self.resolved[id(each)] = each, found

    def _replayed(self, node: Value) -> float:
        op: Any = op_of(node)
        if op is item:
            whole, position = sides_of(node)
            return float(self.resolved[id(whole)][1][int(position)])
        xs = list(map(number, operands_of(node)))
        if isinstance(op, CustomOp):
            with unwatched():
                return real(op.forward(*xs))
        if op is ops.argmax:
            return float(max(range(len(xs)), key=xs.__getitem__))
        if op is ops.dot or op is ops.total:
            return sum(map(mul, xs[: len(xs) // 2], xs[len(xs) // 2 :]) if op is ops.dot else xs, 0.0)
        return value_of(op, xs)


def _is_quick(hub: Value) -> bool:
    """Whether NumPy can compute a hub, with no build."""
    return is_whole(hub) or isinstance(op_of(hub), Lookup | Opaque)


def _outcome(op: Any, operands: list[np.ndarray]) -> np.ndarray:
    """The numbers of a lookup or a call on arrays. An error gives NaN, which fails its check."""
    found = np.full(op.width if type(op) is Lookup else op.count, np.nan)
    with suppress(Exception), unwatched(), np.errstate(all="ignore"):
        if type(op) is Lookup:
            found[:] = operands[0].reshape(-1, op.width)[int(operands[1][0])]
        else:
            found[:] = op.op.evaluate(np.concatenate(operands))
    return found


def _varies_by_turn(graph: list[Value]) -> bool:
    """Whether a graph starts inside a loop that it does not leave."""
    kinds: list[Any] = list(map(op_of, graph))
    ended = {op.loop for op in kinds if type(op) is Leave}
    return any(type(op) in (Enter, RowOf) and {op.loop, *op.loop.around} - ended for op in kinds)

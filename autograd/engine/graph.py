"""Reading a recorded graph: what other packages need of a node, and the walk that finds them all."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from . import ops, value
from .ops import Op
from .value import Scalar, Value, record

op_of: Callable[[Value], Op | None] = attrgetter("_op")  # None for a leaf
birth_of: Callable[[Value], float] = attrgetter("_birth")
grad_of: Callable[[Value], float] = attrgetter("_grad")  # unseen by a trace
# An inner node's two operands. Those of `dot` are lists, which the neurons of a layer share.
sides_of: Callable[[Value], tuple[Any, Any]] = attrgetter("_a", "_b")
# The same, each followed by its slope. An absent second operand is 0.0, with the slope None.
links_of: Callable[[Value], tuple[Any, Any, Any, Any]] = attrgetter("_a", "_da", "_b", "_db")


def number(x: Scalar) -> float:
    """The number in a Value or float. A trace does not see this read, so it is not for users."""
    return x._number if isinstance(x, Value) else x


def numbers(values: Iterable[Value]) -> list[float]:
    """The numbers in some Values."""
    return [x._number for x in values]


def set_numbers(values: Iterable[Value], floats: Iterable[float]) -> None:
    """Write numbers into Values, unseen by a trace."""
    for x, new in zip(values, floats, strict=True):
        x._number = new
    value.last_write = now()


def set_grads(values: Iterable[Value], floats: Iterable[float]) -> None:
    """Likewise their gradients."""
    for x, new in zip(values, floats, strict=True):
        x._grad = new


def set_sides(node: Value, a: Any, b: Any) -> None:
    """Give an inner node other operands."""
    node._a, node._b = a, b


def backdate(leaf: Value, moment: float) -> None:
    """Make a leaf as old as a moment."""
    leaf._birth = moment


def was_reached(leaf: Value) -> Any:
    """1.0 if a leaf has got a gradient since it was cleared, else 0.0. Under a trace it may be a node."""
    if trace := value.tracer.get():
        return trace.read(leaf, "reached")
    return 0.0 if leaf._grad is value.NO_GRADIENT else 1.0


def writes() -> float:
    """A mark that stays the same for as long as no Value's number is written."""
    return value.last_write


def own_label(node: Value) -> str:
    """The label that the user gave, if any."""
    return node._label


def operands_of(node: Value) -> list[Scalar]:
    """All of a node's operands in order, constants included."""
    if not node._op:
        return []
    if type(node._a) is list:
        return [*node._a, *node._b]
    return [node._a] if node._db is None else [node._a, node._b]


def slopes_of(node: Value) -> list[float]:
    """The local derivatives that the forward pass recorded, one for each of `operands_of(node)`."""
    if not node._op:
        return []
    if type(node._a) is list:
        return [*node._da, *node._db]
    return [node._da] if node._db is None else [node._da, node._db]


def constant(number: float) -> Value:
    """A number as a node that is no leaf: it has no gradient to keep, and nothing will write to it."""
    return record(ops.identity, number, number, 0.0)


def as_value(x: Scalar) -> Value:
    """A Value as it is, or a number as a constant node."""
    return x if isinstance(x, Value) else constant(x)


def now() -> float:
    """A moment: every node made after it has a later birth."""
    return next(value.clock)


def is_older(node: Value, moment: float) -> bool:
    """Whether the node existed before the moment."""
    return node._birth < moment


def ageless(number: float) -> Value:
    """A leaf older than no moment. Its gradient is of no interest, so transforms keep no graph for it."""
    leaf = Value(number)
    leaf._birth = math.inf
    return leaf


def nodes(
    roots: Iterable[Scalar],
    since: float = -math.inf,
    leaves: bool = True,
    only: Callable[[Value], bool] | None = None,
) -> list[Value]:
    """The roots and all that they depend on, in the order made, so operands come before results.

    The walk includes nodes older than the moment `since`, but does not look behind them. It neither
    includes nor looks behind a node that `only` rejects.
    """
    found, seen = [], set()
    pending: list[Any] = [[root for root in roots if isinstance(root, Value)]]
    for operands in pending:
        for x in operands:
            if type(x) is float or not (leaves or x._op) or (key := id(x)) in seen:
                continue
            seen.add(key)
            if only and not only(x):
                continue
            found.append(x)
            if x._op and x._birth > since:
                if type(x._a) is not list:
                    pending.append((x._a, x._b))
                else:  # the neurons of a layer share one list of inputs
                    pending += [side for side in (x._a, x._b) if id(side) not in seen]
                    seen.update((id(x._a), id(x._b)))
    found.sort(key=birth_of)
    return found


def walk(roots: Iterable[Scalar], include: Callable[[Value], bool]) -> list[Value]:
    """The inner nodes that the roots reach through those that `include` accepts."""
    return nodes(roots, leaves=False, only=include)


def first_non_finite(root: Value) -> Value | None:
    """The node where NaN or infinity first appeared in root's graph, or None.

    That is the earliest node whose value is not finite. If all values are finite, it is the node
    that `backward` reached first with a finite gradient and left with one that was not.
    """
    if not isinstance(root, Value):
        raise TypeError(f"first_non_finite takes a Value, got {type(root).__name__}")
    graph = nodes([root])
    for node in graph:
        if not math.isfinite(node.data):
            return node
    for node in reversed(graph):
        for x, slope in zip(operands_of(node), slopes_of(node), strict=True):
            if isinstance(x, Value) and not math.isfinite(x.grad) and not math.isfinite(node.grad * slope):
                return node
    return None

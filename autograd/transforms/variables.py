"""The nodes that a transform differentiates with respect to, which f gets in place of its arguments."""

import dataclasses
from typing import Any

import numpy as np

from ..arrays.traced.nodes import Each, is_whole, width
from ..engine import ops
from ..engine.graph import is_older, nodes, number, op_of, operands_of, sides_of
from ..engine.value import Scalar, Value, record, tracer
from .structure import Tree, flatten, map_nest, pieces, rebuild, stacked

Argnums = int | tuple[int, ...]

# Through these no original is used: a variable is an `identity`, and the rest pass no gradient.
_STOPS = frozenset((ops.identity, ops.detach, ops.argmax, ops.less, ops.less_equal, ops.equal, ops.not_equal))


def all_numbers(shape: Tree) -> bool:
    """Whether a shape holds nothing else."""
    return shape.kind not in (None, np.bool_) and all(map(all_numbers, shape.parts))


def _refuse_derived(shape: Tree) -> None:
    """Refuse what a dataclass computed from its fields, since their derivatives would lack its share."""
    if dataclasses.is_dataclass(shape.kind):
        given = {field.name for field in dataclasses.fields(shape.kind) if field.init}
        if derived := [name for name in shape.detail if name not in given]:
            raise TypeError(
                f"cannot differentiate by a dataclass whose {derived[0]!r} is no argument of its "
                "constructor, and may have been computed from those. Make it a property"
            )
    for part in shape.parts:
        _refuse_derived(part)


def _variable(x: Scalar) -> Value:
    if is_whole(x):
        return tracer.get().hub(Each(op=ops.identity, count=width(x)), [x])  # type: ignore[no-any-return]
    return record(ops.identity, number(x), x, 1.0)


class Variables:
    """A new node for each number at `argnums`, even for a Value, so that its other uses are constants."""

    def __init__(self, args: tuple[Any, ...], argnums: Argnums, since: float) -> None:
        single = isinstance(argnums, (int, np.integer))
        positions: list[Any] = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
        if not all(-len(args) <= position < len(args) for position in positions):
            raise ValueError(f"argnums is {argnums}, but the call has {len(args)} positional arguments")
        if len({position % len(args) for position in positions}) < len(positions):
            raise ValueError(f"argnums names an argument twice: {argnums}")
        self.arguments, self.nodes, shapes = list(args), list[Value](), []
        self.originals: dict[Value, Value] = {}  # for a variable, the user's leaf that it stands for
        for position in positions:
            items, shape = flatten(args[position], bools=True, whole=True)
            if not all_numbers(shape) or shape.kind is bool:
                raise TypeError(
                    f"argument {position} must hold only numbers to be differentiated, got {args[position]!r}"
                )
            _refuse_derived(shape)
            own = list(map(_variable, items))
            for variable, x in zip(own, items, strict=True):
                if type(x) is not float:
                    self._note(variable, x, since)
            self.arguments[position] = rebuild(shape, iter(own))
            self.nodes += own
            shapes.append(stacked(shape, (list, tuple)))
        self.shape = shapes[0] if single else Tree(tuple, None, tuple(shapes))  # of a gradient

    def _note(self, variable: Value, given: Any, since: float) -> None:
        leaf = given
        while isinstance(leaf, Value) and op_of(leaf) is ops.identity:  # the variables of outer transforms
            leaf = sides_of(leaf)[0]
        if isinstance(leaf, Value) and not op_of(leaf) and is_older(leaf, since):
            self.originals[variable] = leaf
            if given is not leaf:  # only the innermost can tell: a derivative may well not depend on it
                vars(given)["_passed_on"] = True

    def refuse_if_bypassed(self, results: list[Scalar], graph: list[Value], kwargs: dict[str, Any]) -> None:
        """Refuse results that depend on a leaf which was passed, but not on the variable that f got.

        A model always uses its own weights, so for those it is no excuse that a penalty uses the variable.
        """
        if not self.originals:
            return
        unused = self.originals.keys() - graph
        ignored = {leaf for x, leaf in self.originals.items() if "_passed_on" not in vars(x)}
        ignored -= {leaf for x, leaf in self.originals.items() if x not in unused and not leaf.place}
        behind = nodes(results, leaves=False, only=lambda x: _op(x) not in _STOPS) if ignored else []
        bypassed = ignored.intersection([*results, *(x for node in behind for x in operands_of(node))])
        if bypassed and (bypassed := bypassed.difference(values_in([self.arguments, kwargs]))):
            raise ValueError(
                f"the function ignores {len(bypassed)} of the Values passed to it and uses the originals, "
                "which count as constants, so their derivatives would be 0. Compute from the argument. For "
                "a model's weights, call model.zero_grad() and loss.backward(), then read each p.grad of "
                "model.parameters()"
            )


def _op(node: Value) -> Any:
    return op.op if type(op := op_of(node)) is Each else op


def values_in(nest: Any) -> list[Value]:
    """The Values in a nest of containers and arrays, in order."""
    found: list[Any] = []
    map_nest(lambda x: found.extend(pieces([x]) if holds_objects(x) else [x]), nest)
    return [x for x in found if isinstance(x, Value)]


def holds_objects(x: Any) -> bool:
    """Whether x is an array that may hold Values."""
    return isinstance(x, np.ndarray) and x.dtype == object

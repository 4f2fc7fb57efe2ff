"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian` and `hessian`."""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import as_value, birth_of, is_older, nodes, now, number
from ..engine.numeric import tracer
from ..engine.tracing import needs_graph, setting
from ..engine.value import Scalar, Value, apply, record
from .pullback import Pullback
from .structure import Tree, assemble, dimensions, flatten, pack, rebuild, size, stacked

Argnums = int | tuple[int, ...]
Function = Callable[..., Any]


class _Derivatives:
    """One call of a function, with the derivative of each result with respect to each variable."""

    def __init__(
        self, f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any], scalar: bool
    ) -> None:
        start = now()
        arguments, variables, self.wrt = _with_variables(args, argnums)
        with setting(needs_graph, True):
            returned = f(*arguments, **kwargs)
        results, shape = flatten(returned, bools=True)
        self.shape = stacked(shape)
        if scalar and dimensions(self.shape) != ():
            raise TypeError(
                f"grad needs a function that returns one number, got {_describe(returned)}. "
                "Use jacobian for several"
            )
        if not _all_numbers(shape):
            raise TypeError(f"the function must return numbers, got {_describe(returned)}")
        graph = nodes(results, since=start)
        young = [node for node in graph if not is_older(node, start)]
        trace = tracer.get()
        if trace and results and variables:
            found = trace.derivatives(results, variables, start)
            rows = [found[k : k + len(variables)] for k in range(0, len(found), len(variables))]
            for x in [*results, *found] if len(young) == len(graph) else ():
                if isinstance(x, Value):
                    trace.settle(x)
        elif len(young) < len(graph):
            pull_back = Pullback(young, variables)
            rows = [[found.get(x, 0.0) for x in variables] for found in map(pull_back, results)]
        else:
            rows = _by_backward(results, variables, young)
        # Numbers would cut the graph between an older Value and whatever uses the result.
        foreign = len(young) < len(graph) or any(birth_of(node) == math.inf for node in graph[-1:])
        convert: Callable[[Scalar], Any] = _snapshot if foreign else number
        self.results = list(map(convert, results))
        self.rows = [list(map(convert, row)) for row in rows]

    def jacobian(self) -> Any:
        """The derivatives, shaped as the results on the outside and as the variables inside."""
        rows = iter(self.rows)

        def of_result(result: Tree) -> Any:
            own, column = [next(rows) for _ in range(size(result))], 0

            def by_variable(variable: Tree) -> Any:
                nonlocal column
                start, column = column, column + size(variable)
                items = [x for row in own for x in row[start:column]]
                extent = (*(dimensions(result) or ()), *(dimensions(variable) or ()))
                return pack(items, extent) if extent else items[0]

            return assemble(self.wrt, by_variable)

        return assemble(self.shape, of_result)


def _snapshot(x: Scalar) -> Value:
    """An inner node for x. The gradient of w * x is the leaf w, but must not change when w is updated."""
    return apply(ops.identity, x) if isinstance(x, Value) and not x.op else as_value(x)


def _describe(returned: Any) -> str:
    return (
        f"an array of shape {returned.shape}" if isinstance(returned, np.ndarray) else type(returned).__name__
    )


def _all_numbers(shape: Tree) -> bool:
    return shape.kind not in (None, np.bool_) and all(map(_all_numbers, shape.parts))


def _with_variables(args: tuple[Any, ...], argnums: Argnums) -> tuple[list[Any], list[Value], Tree]:
    """The arguments with new nodes at `argnums`, those nodes, and the shape of a gradient."""
    positions = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    if not all(-len(args) <= position < len(args) for position in positions):
        raise ValueError(f"argnums is {argnums}, but the call has {len(args)} positional arguments")
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")
    arguments, variables, shapes = list(args), [], []
    for position in positions:
        items, shape = flatten(args[position], bools=True)
        if not _all_numbers(shape) or shape.kind is bool:
            raise TypeError(
                f"argument {position} must hold only numbers to be differentiated, got {args[position]!r}"
            )
        # A new node even for a Value, so that its other uses in the function count as constants.
        own = [record(ops.identity, number(x), x, 1.0) for x in items]
        arguments[position] = rebuild(shape, iter(own))
        variables += own
        shapes.append(stacked(shape, (list, tuple)))
    single = isinstance(argnums, (int, np.integer))
    return arguments, variables, shapes[0] if single else Tree(tuple, None, tuple(shapes))


def _by_backward(results: list[Scalar], variables: list[Value], graph: list[Value]) -> list[list[Scalar]]:
    before = [node.grad for node in graph]
    rows: list[list[Scalar]] = []
    for result in results:
        for x in variables:
            x.grad = 0.0
        as_value(result).backward()
        rows.append([x.grad for x in variables])
    for node, grad in zip(graph, before, strict=True):
        node.grad = grad
    return rows


class _Transformed:
    """The function that a transform returns. Unlike a closure it pickles, and a deep copy copies f."""

    def __init__(self, f: Function, argnums: Argnums, scalar: bool, with_value: bool = False) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to differentiate, got {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self.f, self.argnums, self.scalar, self.with_value = f, argnums, scalar, with_value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        found = _Derivatives(self.f, self.argnums, args, kwargs, self.scalar)
        return (found.results[0], found.jacobian()) if self.with_value else found.jacobian()

    def __get__(self, instance: object, _: object = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's gradient, shaped as the arguments at `argnums`.

    It returns floats and arrays, or Values if f's result depends on a Value made before the call.

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    return _Transformed(f, argnums, scalar=True)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the function returns the pair of f's value and its gradient."""
    return _Transformed(f, argnums, scalar=True, with_value=True)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the derivative of each of f's results: a row for each."""
    return _Transformed(f, argnums, scalar=False)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's second derivatives."""
    return jacobian(jacobian(f, argnums), argnums)

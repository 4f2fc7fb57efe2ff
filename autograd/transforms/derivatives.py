"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian` and `hessian`."""

import copy
import functools
import math
import types
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays.elementwise import detach
from ..arrays.traced.nodes import is_whole, items
from ..engine import ops
from ..engine.graph import as_value, birth_of, nodes, now, number, op_of
from ..engine.value import Scalar, Value, apply, tracer
from ..tracing import needs_graph, own_context, rehearsal, setting
from ..tracing.keys import plain_numbers
from . import sweeps
from .pullback import derivative_nodes
from .sparse import Pattern
from .structure import (
    NUMBER,
    Tree,
    assemble,
    dimensions,
    flatten,
    map_nest,
    pack,
    pieces,
    rebuild,
    size,
    stacked,
)
from .variables import Argnums, Variables, all_numbers, holds_objects, values_in

Function = Callable[..., Any]

# An item for each derivative that is being taken: its trace, or None. It is no context variable, since an
# eager function may hand its work to another thread, and counting too many does no harm.
_under_way: list[object] = []


@contextmanager
def differentiating(times: int) -> Iterator[None]:
    """A block whose results will be differentiated some more times."""
    marks = [tracer.get()] * times
    _under_way.extend(marks)
    try:
        yield
    finally:
        for mark in marks:
            _under_way.remove(mark)


def highest_order() -> int:
    """How often what is computed now can be differentiated: by each transform around it, and `backward`."""
    return _under_way.count(tracer.get()) + 1


class Evaluation:
    """One call of a function, with the graph from its variables to its results."""

    @own_context
    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        scalar: bool = False,
        has_aux: bool = False,
    ) -> None:
        if run := rehearsal.get():
            run.note(f(*args, **kwargs), is_last=True)
        self.start, self.trace = now(), tracer.get()
        variables = Variables(args, argnums, self.trace.start if self.trace else self.start)
        with differentiating(1), setting(needs_graph, True), plain_numbers():
            returned = f(*variables.arguments, **kwargs)
        self.variables, self.wrt = variables.nodes, variables.shape
        self.needs_nodes = self.gives_values = False
        self.aux: Any = None
        if has_aux:
            returned, self.aux = _pair(returned)
        graph = self._take(returned, scalar)
        if has_aux:
            self.gives_values |= self._has_outsiders(nodes(values_in(self.aux), since=self.start))
        variables.refuse_if_bypassed(self.results, graph, kwargs)

    def _take(self, returned: Any, scalar: bool = False) -> list[Value]:
        """Make these the results. Gives their graph, with the older nodes that it uses."""
        self.results, shape = flatten(returned, bools=True, whole=True)
        self.shape, self.extent = stacked(shape), (size(shape), size(self.wrt))
        if scalar and dimensions(self.shape) != ():
            raise TypeError(
                f"grad needs a function that returns one number, got {_describe(returned)}. "
                "Use jacobian for several, or has_aux=True to pass a second result through"
            )
        if not all_numbers(shape):
            raise TypeError(f"the function must return numbers, got {_describe(returned)}")
        graph = nodes(self.results, since=self.start)
        older = bisect_left(graph, self.start, key=birth_of)
        self.graph = graph[older:]
        self.needs_nodes = self.needs_nodes or older > 0
        self.gives_values |= self.needs_nodes or self._has_outsiders(graph)
        return graph

    def _has_outsiders(self, graph: list[Value]) -> bool:
        """Whether a graph uses a Value from outside the call, from which plain numbers would cut it off."""
        return bool(graph) and (birth_of(graph[0]) < self.start or birth_of(graph[-1]) == math.inf)

    def second(self, sparse: bool) -> Any:
        """The derivatives of the derivatives."""
        before = self.needs_nodes, self.gives_values
        self.needs_nodes = self.gives_values = True
        first = self.dense()
        self.needs_nodes, self.gives_values = before
        self._take(first)
        return self.sparse() if sparse else self.dense()

    def value(self) -> Any:
        """The function's results."""
        return rebuild(self.shape, iter(self._given(self.results)))

    def auxiliary(self) -> Any:
        """What the function returned beside its result. Only the Values in it change."""

        def given(x: Any) -> Any:
            if holds_objects(x):
                return pack(self._given(pieces([x])), x.shape) if values_in(x) else x
            return self._given([x])[0] if isinstance(x, Value) else x

        return map_nest(given, self.aux)

    def pulled_back(self, cotangents: list[Scalar]) -> Any:
        """The gradient of the sum of each result times its cotangent."""
        # As variables, the cotangents end the way back, even if they were computed from the results.
        flat = self.extent[:1]
        seeds, call = Variables((pack(cotangents, flat),), 0, -math.inf), copy.copy(self)
        factors = seeds.arguments[0], pack(self.results, flat)  # compiled, a product would not be fused
        weighted = as_value(np.multiply(*factors).sum() if self.trace else np.matmul(*factors))
        call.variables, call.wrt = self.variables + seeds.nodes, Tree(tuple, None, (self.wrt, seeds.shape))
        call.results, call.shape, call.extent = [weighted], NUMBER, (1, size(call.wrt))
        call.graph = [*self.graph, *seeds.nodes, weighted]
        if values_in(cotangents):
            call.needs_nodes = call.gives_values = True
        return call.dense()[0]

    def dense(self) -> Any:
        """The derivatives, shaped as the results on the outside and as the variables inside."""
        if self.trace and all(self.extent):
            found = self.trace.derivatives(self.results, self.variables, self.start)
            table = pack(self._given(found), self.extent)
        else:
            table = self._table(self._rows())
        return self._shaped(table, self.shape)

    def slopes(self) -> np.ndarray:
        """The derivatives as a matrix through which no gradient flows: eagerly, one of floats."""
        if self.trace:
            return detach(self.dense().reshape(self.extent))  # type: ignore[no-any-return]
        table = np.zeros(self.extent)
        np.put(table, *self._entries(self._rows(), number))
        return table

    def _shaped(self, table: np.ndarray, results: Tree) -> Any:
        if (outer := dimensions(results)) is not None and (inner := dimensions(self.wrt)):
            return table.reshape(*outer, *inner)  # the usual case needs no copy
        row = 0

        def of_result(result: Tree) -> Any:
            nonlocal row
            own, row, column = table[row : row + size(result)], row + size(result), 0

            def by_variable(variable: Tree) -> Any:
                nonlocal column
                block, column = own[:, column : column + size(variable)], column + size(variable)
                extent = (*(dimensions(result) or ()), *(dimensions(variable) or ()))
                return block.copy().reshape(extent) if extent else block.item()

            return assemble(self.wrt, by_variable)

        return assemble(results, of_result)

    def sparse(self) -> Any:
        """The derivatives as one sparse matrix, with a row for each result and a column for each variable."""
        if self.trace and all(self.extent):
            places, found = self.trace.sparse_derivatives(self.results, self.variables, self.start)
            entries = pack(self._given(found), (len(places),))
        else:
            places, entries = self._entries(self._rows(), _snapshot if self.gives_values else number)
        return Pattern.of(self.extent, places).matrix(entries)

    def _rows(self) -> Sequence[sweeps.Slopes]:
        if not all(self.extent):
            return [{} for _ in range(self.extent[0])]
        if self.needs_nodes:
            return derivative_nodes(self.results, self.variables, self.graph, self.start)
        return sweeps.derivatives(self.results, self.variables, self.graph)

    def _table(self, rows: Sequence[Any]) -> np.ndarray:
        table = np.zeros(self.extent, object if self.needs_nodes else float)
        for own, row in zip(table, rows, strict=True):
            if type(row) is dict:
                for column in row:
                    own[column] = row[column]
            else:
                own[:] = row
        if not (self.needs_nodes or self.gives_values):
            return table
        return pack(self._given([0.0 if type(x) is int else x for x in table.ravel().tolist()]), self.extent)

    def _entries(self, rows: Sequence[Any], given: Function) -> tuple[np.ndarray, np.ndarray]:
        """The sorted places of the derivatives that may not be 0, and those derivatives."""
        places, entries = list[int](), list[Scalar]()
        for k, row in enumerate(rows):
            columns = sorted(row) if type(row) is dict else np.flatnonzero(row).tolist()
            places += [k * len(self.variables) + column for column in columns]
            entries += [row[column] for column in columns]
        return np.array(places, int), pack(list(map(given, entries)), (len(entries),))

    def _given(self, xs: Sequence[Scalar]) -> list[Any]:
        """Scalars as the caller gets them."""
        if self.gives_values:
            return list(map(_snapshot, xs))
        if not self.trace:
            return list(map(number, xs))
        found = []
        for x in xs:
            found += (numbers := self.trace.numbers(x)).tolist()
            if isinstance(x, Value) and np.isnan(numbers).any():  # eager code may have a number here
                (missing,) = items(x, [np.isnan(numbers).argmax()]) if is_whole(x) else [x]
                self.trace.check(apply(ops.equal, missing, missing))
        return found


def _snapshot(x: Scalar) -> Value:
    """An inner node for x. The gradient of w * x is the leaf w, but must not change when w is updated."""
    return apply(ops.identity, x) if isinstance(x, Value) and not op_of(x) else as_value(x)


def _pair(returned: Any) -> Any:
    if not (isinstance(returned, (tuple, list)) and len(returned) == 2):
        raise TypeError(f"with has_aux=True, f must return a pair (result, aux), got {_describe(returned)}")
    return returned


def _describe(returned: Any) -> str:
    return (
        f"an array of shape {returned.shape}" if isinstance(returned, np.ndarray) else type(returned).__name__
    )


class _Transformed:
    """The function that a transform returns. Unlike a closure it pickles, and a deep copy copies f."""

    def __init__(
        self, f: Function, argnums: Argnums, transform: str, sparse: bool = False, has_aux: bool = False
    ) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to differentiate, got {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self.f, self.argnums, self.transform = f, argnums, transform
        self.sparse, self.has_aux = sparse, has_aux

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        scalar = self.transform in ("grad", "value_and_grad")
        if scalar and (run := rehearsal.get()) and not self.has_aux and type(self.argnums) is int:
            value, like = run.note(self.f(*args, **kwargs)), args[self.argnums]  # it has the gradient's shape
            return like if self.transform == "grad" else (value, like)
        if self.transform == "hessian":
            with differentiating(1):
                return Evaluation(self.f, self.argnums, args, kwargs).second(self.sparse)
        call = Evaluation(self.f, self.argnums, args, kwargs, scalar, self.has_aux)
        found = call.sparse() if self.sparse else call.dense()
        if self.transform == "value_and_grad":
            return ((call.value(), call.auxiliary()) if self.has_aux else call.value()), found
        return (found, call.auxiliary()) if self.has_aux else found

    def __get__(self, instance: object, _: object = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives f's gradient, shaped as the arguments at `argnums`.

    It returns floats and arrays, or Values if f's result depends on a Value made before the call.
    With `has_aux`, f returns a pair (result, aux), and this function gives (gradient, aux).

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    return _Transformed(f, argnums, "grad", has_aux=has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but it returns (value, gradient) or, with `has_aux`, ((value, aux), gradient)."""
    return _Transformed(f, argnums, "value_and_grad", has_aux=has_aux)


def jacobian(f: Function, argnums: Argnums = 0, *, sparse: bool = False) -> Function:
    """The function that gives the derivative of each of f's results: a row for each.

    With `sparse` it gives one SciPy `csr_array`, for the results and the variables each laid end to end.
    """
    return _Transformed(f, argnums, "jacobian", sparse)


def hessian(f: Function, argnums: Argnums = 0, *, sparse: bool = False) -> Function:
    """The function that gives f's second derivatives. `sparse` is as for `jacobian`."""
    return _Transformed(f, argnums, "hessian", sparse)

"""A trace that knows which of its nodes stand for plain numbers, such as those read from `data`.

In a trace everything is a node. But eager code has floats in some of those places, and no gradient passes
through a float.
"""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ...arrays.array import value_array
from ...arrays.traced.array import TracedArray, of_shape
from ...arrays.traced.nodes import Each, Reduction
from ...engine import ops
from ...engine.graph import backdate, is_older, op_of, operands_of
from ...engine.value import Scalar, Value, apply
from ...tracing import RETURN_IT, line_of, needs_graph, refusal, setting
from ...transforms.structure import holds_values, map_nest, pieces
from .deferred import Enter, RowOf
from .resolver import Resolver

_GIVE_NUMBERS = (ops.less, ops.less_equal, ops.equal, ops.not_equal, ops.both, ops.either, ops.argmax)

_NOT_A_FLOAT = (
    f"{RETURN_IT}. Within the function it is a Value: use np.sqrt and np.isfinite for those of math, "
    "and keep it for the next call in the data of a Value or of an autograd.array"
)
_NOT_AN_INDEX = "Write take(table, index), or index outside and pass the rows in"


class Live(Value):
    """A leaf whose number is looked up whenever compiled code reads it."""

    _number = property(methodcaller("fetch"))
    _op = None

    def __init__(self, fetch: Callable[[], float], birth: float) -> None:
        self.fetch = fetch
        backdate(self, birth)


class NumberReader(Resolver):
    """A recorder that gives numbers with no gradient."""

    is_a_step = False  # whether the function calls `backward`, the one thing that can tell them from Values

    def __init__(self, may_branch: bool) -> None:
        super().__init__(may_branch)
        self.reads: dict[int, Value] = {}  # by id
        self.cut_a_call = False
        self._plain: dict[int, Value] = {}  # by id, nodes that have been found to be numbers
        self._made_values: dict[int, Value] = {}  # and those that are Values though made of numbers

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with super().watching(), setting(needs_graph, self if self.is_a_step else True):
                yield
        except (TypeError, ValueError) as error:
            if self.reads and _wanted_a_float(error):
                raise refusal(line_of(error), "needs a plain float", _NOT_A_FLOAT) from None
            raise
        except IndexError as error:
            if "arrays used as indices" in str(error) and self.is_a_step:
                raise refusal(line_of(error), "indexes a plain array by Values", _NOT_AN_INDEX) from None
            raise

    # Numbers from outside

    def live(self, fetch: Callable[[], float]) -> Any:
        """A number that compiled code asks for at the start of each call."""
        return self.as_numbers(Live(fetch, self.start - 0.5))

    def given(self, fetch: Callable[[], np.ndarray]) -> Any:
        array = super().given(fetch)
        self.placeholders_since = self.start
        backdate(self.fetched[-1][0], self.start + 0.5)  # so that no transform takes it for a constant
        return array

    def assume(self, fetch: Callable[[], Any]) -> Any:
        """What `fetch` gives now. A call on which it gives something else takes another path."""
        expected = fetch()
        same = apply(ops.detach, Live(lambda: float(fetch() == expected), self.start - 0.5))
        self.branch(same) if self.may_branch else self.check(same)
        return expected

    # Numbers and Values

    def as_numbers(self, x: Any) -> Any:
        """A Value or an array as what its `data` would be."""
        return self._marked(ops.detach, self.reads, x)

    def as_values(self, x: Any) -> Any:
        """A Value or an array as one that eager code has Values for, even if it was made of numbers."""
        is_plain = holds_values([x]) and self.is_plain(pieces([x]))
        return self._marked(ops.identity, self._made_values, x) if is_plain else x

    def _marked(self, op: ops.Op, marks: dict[int, Value], x: Any) -> Any:
        if isinstance(x, Value):
            node = apply(op, x)
            return marks.setdefault(id(node), node)
        if getattr(x, "dtype", None) != np.dtype(object):
            return x
        if type(x) is not TracedArray:
            return value_array(list(map(partial(self._marked, op, marks), x.ravel().tolist())), x.shape)
        node = self.hub(Each(op=op, count=x.size), [x.whole()])
        return of_shape(marks.setdefault(id(node), node), x.shape)

    def is_plain(self, xs: Iterable[Scalar]) -> bool:
        """Whether eager code would have plain numbers for all of some pieces."""
        pending, seen = list(xs), dict[int, Value]()
        while pending:
            x = pending.pop()
            if not isinstance(x, Value) or id(x) in seen or id(x) in self._plain or id(x) in self.reads:
                continue
            op: Any = op_of(x)
            is_a_turns = type(op) in (Enter, RowOf) and op.loop in self.open
            if not op or is_a_turns or is_older(x, self.start) or id(x) in self._made_values:
                return False
            seen[id(x)] = x
            if (op.op if type(op) in (Each, Reduction) else op) not in _GIVE_NUMBERS:
                pending += operands_of(x)
        self._plain |= seen
        return True

    def compiled_call(self, blocks: list[Any], call: Callable[[], Any]) -> Any:
        """Trace a call of `jit`, `vmap` or `predict`, which gives plain numbers if it gets no Value."""
        if not self.is_plain(pieces([x for x in blocks if holds_values([x])])):
            with setting(needs_graph, True):
                return call()
        self.cut_a_call = True
        return map_nest(self.as_numbers, call())


def _wanted_a_float(error: BaseException) -> bool:
    frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
    return any(frame.f_code is Value.__float__.__code__ for frame, _ in frames)

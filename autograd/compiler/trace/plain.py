"""Checks a trace against Python: the function runs on plain numbers too, and must give the same answer.

That catches whatever tells a Value from a float, such as `isinstance` or an `except` around `math.log`.
It has to cost far less than the build. So if there are loops or derivatives, both sides are *rehearsed*:
a loop takes one turn, and a derivative only calls its function.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from ...engine.graph import as_value, number
from ...engine.value import Scalar, Value, tracer
from ...tracing import TraceError, needs_graph, quoted, refusal, rehearsal, setting, unwatched
from ...transforms.structure import Tree, assemble, dimensions, pieces, rebuild, scalars, size, split
from .snapshot import Snapshot
from .state import Stateful
from .undo import saved_state

Answers = list[np.ndarray]  # the numbers of each turn and call that was rehearsed, and then of the results
Arguments = tuple[Sequence[Any], Sequence[Any]]  # as `capture` takes them: the row, and what is shared

_MOST_NOTES = 32  # with made-up results, a Python loop that waits for convergence might never end
_NUDGE = 3e-7  # a little more than float32's rounding
_MOST_WORK = 2**21  # numbers that array operations make, beyond which the check would rival the build
_EAGER_COST = 100  # how much longer each takes if captured Values make the plain run a graph


class _Over(BaseException):
    """Ends a rehearsal. A user's `except Exception` lets it pass."""


class Rehearsal:
    """A short run of a function: under a trace on Values, and otherwise on plain numbers."""

    def __init__(self) -> None:
        self.notes: list[list[Any]] = []
        self.was_cut_short = False

    def perform(self, function: Callable[..., Any], arguments: Arguments, keeps_ints: bool) -> None:
        """Run it as far as it goes. An error says nothing: the function may be written for Values alone."""
        with suppress(Exception, _Over), setting(rehearsal, self), setting(needs_graph, True):
            self._keep(function(*(list(map(self.given, part)) for part in arguments)), keeps_ints)

    def _keep(self, result: Any, keeps_ints: bool = False) -> None:
        blocks: list[Any] = []
        split(result, blocks, bools=True, ints=not keeps_ints, results=True)
        self.notes.append(pieces(blocks) if tracer.get() else list(map(_plain_numbers, blocks)))

    def note(self, result: Any, is_last: bool = False) -> Any:
        """Keep a result for the comparison."""
        self.was_cut_short = True
        self._keep(result)
        if is_last or len(self.notes) > _MOST_NOTES:
            raise _Over
        return result

    @staticmethod
    def given(x: Any) -> Any:
        """What the function gets for a number, or for an array that stays whole."""
        if trace := tracer.get():
            return trace.input(x) if isinstance(x, np.ndarray) else as_value(x)
        return number(x)

    def arguments(self, shape: Tree, items: Iterator[Any]) -> Any:
        """As `rebuild`, but a plain array may be one item."""

        def block(part: Tree) -> Any:
            if not (size(part) and dimensions(part)):
                return rebuild(part, items)
            if not isinstance(first := next(items), np.ndarray):
                return rebuild(part, chain([first], islice(items, size(part) - 1)))
            array = np.asarray(first, bool if part.kind is np.bool_ else float).view()
            array.flags.writeable = False  # it may be the caller's own
            return array

        return rebuild(shape, items) if tracer.get() else assemble(shape, block)

    def loop(
        self,
        turn: Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]],
        state: list[Any],
        rows: Sequence[np.ndarray] = (),
        count: int = 0,
        condition: Callable[[list[Any]], Any] | None = None,
        summed: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        """The first turn of what `Trace.loop` would record."""
        state, row = list(map(self.given, state)), pieces([array[:1] for array in rows])
        going = condition(state) if condition else True
        after, outputs = turn(state, list(map(self.given, row)))
        self.note((going, *after, *outputs))
        return list(map(self.given, after)), outputs


def _plain_numbers(block: Any) -> np.ndarray:
    has_values = isinstance(block, Value) or np.asarray(block).dtype == object
    return np.array([number(x) for x in scalars([block])] if has_values else block, float).ravel()


def refuse_another_answer(
    function: Callable[..., Any],
    arguments: Arguments,
    keeps_ints: bool,
    snapshot: Snapshot,
    trace: Stateful,
    results: list[Scalar],
) -> None:
    """Refuse a trace whose results are not what the function gives on plain numbers."""
    found = snapshot.found
    is_large = trace.array_work * (_EAGER_COST if found.values else 1) > _MOST_WORK
    is_costly = is_large or trace.uses_state or not trace.may_branch  # those two run a model eagerly
    if not found.start.line or (is_costly and not found.tests_types):
        return
    if trace.uses_state and not all(trace.numbers(check).all() for check in trace.checks):
        return  # eager code will answer this call
    if trace.cut_a_call:  # a rehearsal would keep that call's graph
        return
    writes = trace.outputs()[0]

    def with_state(*arguments: Any) -> Any:
        returned = function(*arguments)
        return (returned, writes.current()) if writes else returned

    def plainly(nudge: Callable[[Any], Any] = lambda x: x) -> Rehearsal:
        with snapshot.restored(), ExitStack() as stack, unwatched(), np.errstate(all="ignore"):
            stack.callback(saved_state(snapshot))
            row, shared = (list(map(nudge, part)) for part in arguments)
            (run := Rehearsal()).perform(with_state, (row, shared), keeps_ints)
        return run

    plain, notes = plainly(), [results]
    if plain.was_cut_short:
        trace, run = Stateful(may_branch=True, may_write=True), Rehearsal()
        with snapshot.restored(), suppress(TraceError), trace.watching():
            run.perform(function, arguments, keeps_ints)
        notes = run.notes[: 1 if writes else None]  # after that, the gradients are made up too
    want = _joined(plain.notes)
    got = _joined([list(map(trace.numbers, note)) for note in notes[: len(want)]])
    gaps = _gaps([got[0][: len(want[0])]] if writes and got else got, want, 1e-6)
    # NumPy and Values add in other orders, and a function may magnify that without limit. See how far.
    for nudge in _nudges() if any(gaps) else ():
        for k, move in enumerate(_gaps(_joined(plainly(nudge).notes), want, 0.0)[: len(gaps)]):
            gaps[k] = 0.0 if gaps[k] <= 100 * move else gaps[k]
    if any(gaps):
        raise refusal(
            quoted(found.start.line),
            "gives one answer on plain numbers, and another on the Values that stand for them",
            "Look for a test of a number's type (np.isscalar and np.ndim are safe), or for an `except` "
            "that hides an error, as from math.log(v)",
        )


def _joined(notes: list[list[np.ndarray]]) -> Answers:
    return [np.concatenate([np.empty(0), *note]) for note in notes]


def _nudges() -> list[Callable[[Any], Any]]:
    """Ways to move a number or an array a little: up, down, and at random."""
    rng = np.random.default_rng(0)
    return [
        lambda x: x * (1 + _NUDGE),
        lambda x: x * (1 - _NUDGE),
        lambda x: x * (1 + rng.uniform(-_NUDGE, _NUDGE, np.shape(x) or None)),
    ]


def _gaps(answers: Answers, plain: Answers, tolerance: float) -> list[float]:
    """For each answer, its largest difference from the plain one that is beyond the tolerance, or 0."""
    gaps: list[float] = []
    for a, b in zip(answers, plain, strict=False):
        if len(a) != len(b):
            return [*gaps, np.inf]
        # Where floats overflow or underflow, a formula of ours may well do better.
        apart = np.isfinite(b) & ~np.isclose(a, b, tolerance, 1e-6 * tolerance)
        a, b = a[apart], b[apart]
        gaps.append(float(np.where(np.isfinite(a), abs(a - b), abs(b) + 1).max(initial=0.0)))
    return gaps

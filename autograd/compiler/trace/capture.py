"""Stage 1: run a function once on Values, and keep its graph and what that run relied on."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.traced.nodes import Whole, is_short
from ...engine.graph import birth_of, constant, is_older, nodes, now, number, op_of, operands_of
from ...engine.value import Scalar, Value
from ...tracing import RETURN_IT, Trace, TraceError, own_context, quoted, refusal
from ...tracing.keys import plain_numbers
from ...transforms.structure import Tree, flatten_results, scalars
from ...transforms.variables import values_in
from .deferred import Leave
from .listener import listening
from .plain import refuse_another_answer
from .snapshot import Snapshot, alike
from .state import Stateful
from .watches import Draws, Route, Watch
from .writes import Writes

_AS_DATA = "Pass whatever changes from call to call in as data"
_DRAWS = "draws random numbers", "Draw them outside, and pass them in as data"
_OBSTACLES = {
    "iterator": ("draws on an iterator", "Take its items outside, and pass them in as data"),
    "thread": ("hands work to another thread or process", "Do the work in this one: vmap uses several cores"),
}


@dataclass
class Capture:
    """The graph of one run."""

    trace: Stateful
    inputs: list[Value]  # these differ from row to row
    shared: list[Value]  # these leaves stand for arguments that all rows share
    guards: list[Value]
    results: list[Scalar]
    shape: Tree  # of the results
    writes: Writes | None = None  # if any, the results are a pair: what was returned, and what to write

    def ends(self) -> list[Scalar]:
        """All that the compiled program will compute."""
        return [*self.results, *self.guards, *self.trace.checks, *self.trace.loops]

    def outline(self, by_identity: bool = False) -> list[Any]:
        """The graph as plain data, which is equal for two runs that computed the same.

        A run may make its own leaves and operations, so those count `by_identity` only if asked.
        """
        ends, start = self.ends(), self.trace.start
        places = {id(node): place for place, node in enumerate([*self.inputs, *self.shared])}
        lines: list[Any] = [self.shape]

        def name(x: Scalar) -> Any:
            is_itself = isinstance(x, Value) and (by_identity or op_of(x))
            return places.get(id(x), ("older", id(x)) if is_itself else repr(number(x)))

        for node in nodes(ends, since=start, leaves=False):
            if id(node) not in places and not is_older(node, start):
                lines.append(
                    (id(op_of(node)) if by_identity else _operation(node), *map(name, operands_of(node)))
                )
                places[id(node)] = len(places)
        return [*lines, list(map(name, ends))]


def as_inputs(blocks: Sequence[Any]) -> list[Any]:
    """Some numbers and arrays as `capture` takes them: floats, and each array whole unless it is short."""
    return [
        x for block in blocks for x in (map(float, scalars([block])) if is_short(np.size(block)) else [block])
    ]


@own_context
def capture(
    function: Callable[[list[Value], list[Value]], Any],
    row: Sequence[Any],
    shared: Sequence[float] = (),
    *,
    may_branch: bool,
    snapshot: Snapshot | None = None,
    keeps_ints: bool = False,
    may_write: bool = False,
) -> Capture:
    """Trace `function(row, shared)`, which gets the numbers as lists of pieces: an array is one.

    The snapshot must hold, and holds again afterwards. If the run cannot stand for every later one, its
    changes are undone and it is refused.
    """
    snapshot = snapshot or Snapshot([function])
    run = functools.partial(_run, function, row, shared, may_branch, may_write, keeps_ints, snapshot)
    _refuse_obstacles(snapshot)
    undo = snapshot.undo()
    try:
        captured = run()
        _refuse_keeping_numbers(captured, snapshot)
        if snapshot.found.unseen or captured.trace.seeding or snapshot.changed():
            captured = _repeated(captured, run, snapshot)
        _refuse_leftovers(captured, [], snapshot)
        _refuse_testing_comparisons(captured, run, snapshot)
        refuse_another_answer(function, (row, shared), keeps_ints, snapshot, captured.trace, captured.results)
        if folded := [f for f in captured.trace.folded if id(f) not in snapshot.found.seen]:
            snapshot.roots = [*snapshot.roots, *folded]
            snapshot.take()
    except BaseException:
        undo()
        if snapshot.changed():  # it was taken again on the way
            snapshot.take()
        raise
    return captured


def _run(
    function: Callable[..., Any],
    row: Sequence[float],
    shared: Sequence[float],
    may_branch: bool,
    may_write: bool,
    keeps_ints: bool,
    snapshot: Snapshot,
    answers: dict[int, bool] | None = None,
) -> Capture:
    trace = Stateful(may_branch, may_write)
    trace.answers, trace.is_a_step = answers or {}, may_write and "backward" in snapshot.found.named
    trace.loop = _with_unchanging_body(trace, snapshot)  # type: ignore[method-assign]
    with plain_numbers():
        inputs = [trace.input(x) if isinstance(x, np.ndarray) else constant(x) for x in row]
        leaves = [trace.input(x) if isinstance(x, np.ndarray) else Value(x) for x in shared]
        try:
            with listening(trace, snapshot.found.needs_listener), trace.watching():
                returned = function(list(inputs), list(leaves))
                writes, written = trace.outputs()
                results, shape = flatten_results(
                    (returned, written) if writes else returned, keeps_ints, whole=True
                )
        except KeyError as error:
            raise trace.error or error from None
        finally:
            del trace.loop
    captured = Capture(trace, inputs, leaves, list(trace.guards), results, shape, writes)
    captured.results = list(map(trace.versions.latest, results))
    trace.versions.redirect(captured.ends())
    return captured


def _repeated(first: Capture, run: Callable[[], Capture], snapshot: Snapshot) -> Capture:
    """Run again a function that changed something, or that calls what cannot be seen into.

    Filling a cache or keeping a result is harmless: the next run computes the same, and leaves the same.
    """
    changes = snapshot.changed()
    route = _culprit(changes[0], snapshot) if changes else snapshot.found.unseen or snapshot.found.start
    if changes:
        snapshot.moves += not snapshot.is_as_it_was()
        snapshot.traces.append((first.trace.start, now()))
        snapshot.take()
    second, kept = run(), list[Value]()
    if second.trace.seeding:  # the first run may only have imported something
        raise refusal(second.trace.seeding, *_DRAWS)
    for watch in snapshot.changed():
        if not alike(watch.seen, watch.look(), kept):
            raise _changing(watch, snapshot, "call")
    _refuse_leftovers(second, kept, snapshot, route)
    if first.outline() != second.outline():
        raise refusal(
            quoted(route.line), "makes two calls on the same row compute different things", _AS_DATA
        )
    if snapshot.changed():
        snapshot.traces.append((second.trace.start, now()))
        snapshot.take()
    return second


def _culprit(watch: Watch, snapshot: Snapshot) -> Route:
    name = watch.culprit()
    stored = None if type(watch) is Draws else snapshot.found.stores.get(name)
    return Route(name, stored or watch.route.line or snapshot.found.start.line)


def _changing(watch: Watch, snapshot: Snapshot, unit: str) -> TraceError:
    name, line, _ = _culprit(watch, snapshot)
    if type(watch) is Draws:
        return refusal(quoted(line), *_DRAWS)
    return refusal(
        quoted(line),
        f"changes {f'`{name}`' if name else 'something'} that is read later, so two {unit}s may differ",
        _AS_DATA if unit == "call" else "Carry it in the loop's state, or return it as an output",
    )


def _refuse_obstacles(snapshot: Snapshot) -> None:
    """Refuse before running what could not be undone or seen."""
    if snapshot.found.obstacle:
        route, kind = snapshot.found.obstacle
        raise refusal(quoted(route.line), *_OBSTACLES[kind])


def _refuse_leftovers(
    captured: Capture, kept: list[Value], snapshot: Snapshot, route: Route | None = None
) -> None:
    """Refuse a run that uses a result which an earlier trace kept: compiled calls will not renew that."""
    if not snapshot.traces:
        return
    start = captured.trace.start
    for node in nodes([*captured.ends(), *kept], since=start, leaves=False):
        if is_older(node, start) and any(began < birth_of(node) < ended for began, ended in snapshot.traces):
            raise refusal(
                quoted((route or snapshot.found.start).line),
                "keeps a result for the next call, so two calls on the same row compute different things",
                _AS_DATA,
            )


def _refuse_keeping_numbers(captured: Capture, snapshot: Snapshot) -> None:
    """Refuse a run that kept what it read from `data` or `grad`: eager code would keep one on every call."""
    for watch in snapshot.found.watches + snapshot.found.outputs if captured.trace.reads else ():
        if not watch.holds() and captured.trace.holds_a_read(values_in(list(watch.look()))):
            raise refusal(quoted(_culprit(watch, snapshot).line), "keeps a number", RETURN_IT)


def _refuse_testing_comparisons(captured: Capture, run: Callable[..., Capture], snapshot: Snapshot) -> None:
    """Refuse a run in which a comparison that nothing used would, as a plain bool, have made a difference."""
    unused = {
        k: line for k, (condition, line) in enumerate(captured.trace.comparisons) if not condition.was_used
    }
    for answer in (True, False) if unused else ():
        with snapshot.restored():
            is_same = False
            with suppress(Exception):
                is_same = run(dict.fromkeys(unused, answer)).outline() == captured.outline()
        if not is_same:
            raise refusal(
                quoted(unused[min(unused)]),
                "tests a comparison by `is` or by its type",
                "While tracing, a comparison only stands in for a bool: write bool(a < b)",
            )


def _operation(node: Value) -> Any:
    op = op_of(node)
    if isinstance(op, Whole):
        return [x.tobytes() if isinstance(x, np.ndarray) else x for x in op.details()]
    return op.loop.turns if isinstance(op, Leave) else (type(op), node.op)


def _with_unchanging_body(trace: Trace, around: Snapshot) -> Callable[..., Any]:
    """The trace's `loop`, refusing a body that changes anything: its one run stands for every turn."""
    loop = trace.loop

    def watched(*arguments: Any, **options: Any) -> Any:
        body = Snapshot([x for x in (*arguments, *options.values()) if callable(x)], around)
        undo = body.undo()
        try:
            _refuse_obstacles(body)
            results = loop(*arguments, **options)
            if changes := body.changed():
                raise _changing(changes[0], body, "turn")
        except TraceError as error:
            undo()
            trace.error = error
            raise
        return results

    return watched

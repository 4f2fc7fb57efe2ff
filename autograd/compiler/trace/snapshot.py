"""`Snapshot`: all that a function depended on when it was traced, and a quick test that none has changed."""

import gc
import operator
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import Context
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ...engine.graph import number, op_of
from ...engine.value import Value, tracer
from ...tracing import Condition, quoted
from ...tracing.origins import Unwatched
from .search import Dependencies, search
from .watches import MISSING, Attributes, Draws, Entries, Field, Items, Variable, Watch, same

_FEW = 48  # up to this many things are quicker to test one by one than in bulk
_DEEPEST = 20

# A context in which no Value equals another.
_BY_IDENTITY = Context()
_BY_IDENTITY.run(tracer.set, SimpleNamespace(compare=lambda *_: False, operand=float))


class Snapshot(Unwatched):
    """What some roots depend on. For the body of a loop, `around` is the whole function's."""

    found: Dependencies

    def __init__(self, roots: Sequence[Any], around: "Snapshot | None" = None) -> None:
        self.roots, self.around = roots, around
        self.traces: list[tuple[float, float]] = []  # when each trace that changed something began and ended
        self.moves = 0  # how many traces have left things other than they found them
        self.take()

    def take(self) -> None:
        """Start again from how things are now."""
        found = search(self.roots, self.around.found if self.around else None)
        for watch in found.watches + found.outputs:
            watch.remember()
        self.found, self._restless = found, set[int]()
        self.looks_same: Callable[[], bool] = lambda: False  # quick, but may say no for no good reason

    def changed(self) -> list[Watch]:
        """The watches that no longer hold."""
        return [watch for watch in self.found.watches if not watch.holds()]

    def is_as_it_was(self) -> bool:
        """Whether things are as they were, but for newer results in the places of older ones."""
        return all(alike(watch.seen, watch.look()) for watch in self.changed())

    def holds(self) -> bool:
        """Whether a trace made under this snapshot is still right."""
        if self.looks_same():
            return True
        if self.found.unseen or not self.holds_where_seen():
            return False
        self._prepare(self._between_calls())
        return True

    def holds_where_seen(self) -> bool:
        """Whether all that it watches is unchanged."""
        return all(watch.holds() for watch in self._between_calls())

    def culprit(self) -> str:
        """Why it no longer holds."""
        if self.found.unseen:
            name, line, _ = self.found.unseen
            place = quoted(line or self.found.start.line)
            return f"{place} uses `{name}`, which may change unseen. Compute it outside, and pass it in"
        watch = next((x for x in self._between_calls() if not x.holds()), None)
        name, line = (watch.culprit(), watch.route.line) if watch else ("", None)
        line = self.found.named.get(name) or line or self.found.start.line
        return (
            f"{quoted(line)} reads {f'`{name}`' if name else 'something'}, which changes from call to call. "
            "Pass it in as an argument, or hold it in a Value"
        )

    def _between_calls(self) -> list[Watch]:
        """A generator that no trace drew from does not matter, whoever else draws from it."""
        return [x for x in self.found.watches if type(x) is not Draws or self.found.peeks]

    def undo(self) -> Callable[[], None]:
        """A function that puts everything back as the snapshot has it now."""
        for watch in self.found.outputs + [x for x in self.found.watches if type(x) is Draws]:
            watch.remember()  # others may have changed these since, without making a trace stale
        watches = self.found.watches + self.found.outputs

        def undo() -> None:
            for watch in watches:
                if not watch.holds():
                    watch.put(watch.seen)

        return undo

    @contextmanager
    def restored(self) -> Iterator[None]:
        """A block whose changes are undone."""
        undo = self.undo()
        try:
            yield
        finally:
            undo()
            if self.changed():  # a cache, say, which cannot be put back
                self.take()

    def _prepare(self, watches: list[Watch]) -> None:
        """Write `looks_same` as one expression, since a loop over the watches would cost more than a call."""
        is_small = len(watches) <= _FEW
        terms, bulk, keyed, weights = ["True"], dict[int, Any](), [], []
        space: dict[str, Any] = {"__name__": __name__, "MISSING": MISSING}

        def add(term: str, *things: Any) -> None:
            names = [f"x{len(space) + k}" for k in range(len(things))]
            space.update(zip(names, things, strict=True))
            terms.append(term.format(*names))

        for watch in watches:
            holder, is_quiet = watch.holder, type(watch) is Attributes and not self._is_restless(watch)
            if type(watch) is Variable:
                add("{}.get({}, MISSING) is {}", holder, watch.name, *watch.look())
            elif type(watch) is Field and type(holder) in (CellType, FunctionType) and is_small:
                add(f"{{}}.{watch.name} is {{}}", holder, *watch.look())
            elif (
                is_quiet
                and is_small
                and type(holder) in (FunctionType, SimpleNamespace)
                and len(vars(holder)) < 4
            ):
                add("len({}.__dict__) == {}", holder, len(vars(holder)))
                for name, held in vars(holder).items():
                    add("{}.__dict__.get({}, MISSING) is {}", holder, name, held)
            elif is_quiet:
                # A class's `vars` is a proxy for a dict. An object's may be replaced, as may its class.
                parts = gc.get_referents(vars(holder)) if isinstance(holder, type) else [vars(holder), holder]
                bulk |= {id(part): part for part in parts}
            elif type(watch) is Items and type(holder) is list and set(map(type, holder)) == {Value}:
                weights.append(holder)
            elif type(watch) is Items and type(holder) is list and len(holder) > _FEW:
                add("{}()", _same_objects(lambda items=holder: items))  # type: ignore[misc]
            elif type(watch) in (Field, Items):
                bulk[id(holder)] = holder
            elif type(watch) is Entries and watch.kind is dict:
                keyed.append(holder)
            else:
                add("{}()", watch.holds)
        if bulk or keyed:
            add("{}()", _same_referents(list(bulk.values()), keyed))
        if weights:
            add("{}()", _same_values(weights))
        # Reading a cell that has been emptied raises ValueError.
        exec(f"def test():\n try: return {' and '.join(terms)}\n except ValueError: return False", space)
        self.looks_same = space.pop("test")

    def _is_restless(self, watch: Attributes) -> bool:
        """Whether attributes that do not matter have been changing, which would keep failing a bulk test."""
        before, watch.everything = watch.everything, list(vars(watch.holder).values())
        if before is not None and not same(tuple(before), tuple(watch.everything)):
            self._restless.add(id(watch))
        return id(watch) in self._restless


def _same_referents(holders: list[Any], dicts: list[Any]) -> Callable[[], bool]:
    """A test that each holder still points to the very same objects, which the collector lists."""
    divider = (MISSING,)  # so that an item cannot slip from the end of one list to the start of the next
    divided = tuple(x for each in holders for x in ((each, divider) if isinstance(each, Sized) else (each,)))

    def referents() -> list[Any]:
        found = gc.get_referents(*divided)
        for each in dicts:  # the collector skips keys that are strings, and values that an object keeps
            found += dict.keys(each)
            found += dict.values(each)
            found += divider
        return found

    return _same_objects(referents)


def _same_objects(look: Callable[[], list[Any]]) -> Callable[[], bool]:
    """A test that a list has the very same items. Comparing arrays' bytes is quicker than `is`."""
    seen = list(look())  # kept, so that no other takes one's place; in a list, where the collector sees them
    expected = np.fromiter(seen, object).tobytes()
    return lambda: (
        len(now := look()) == len(seen) and np.fromiter(now, object, len(now)).tobytes() == expected
    )


def _same_values(lists: list[list[Value]]) -> Callable[[], bool]:
    """Likewise for lists of weights. A list's `==` passes over identical items 30 times as fast."""
    seen = [list(each) for each in lists]
    return lambda: _BY_IDENTITY.copy().run(operator.eq, seen, lists)


def alike(old: Any, new: Any, results: list[Value] | None = None, depth: int = 0) -> bool:
    """Whether `new` is `old` made afresh, with one run's results for another's. It lists those `results`."""
    if same(old, new):
        return True
    if type(old) is not type(new) or depth > _DEEPEST:
        return False
    if isinstance(new, Condition):
        old, new = old.node, new.node
    if isinstance(new, Value):
        if results is not None:
            results.append(new)
        return bool(op_of(old) and op_of(new)) or (
            op_of(old) is op_of(new) and same(number(old), number(new))
        )
    if isinstance(new, np.ndarray | np.generic):
        old, new = ([x.shape, x.tolist() if x.dtype == object else x.tobytes()] for x in (old, new))
    elif isinstance(new, dict):
        old, new = list(old.items()), list(new.items())
    elif not isinstance(new, list | tuple):
        return bool(getattr(new, "__dict__", None)) and alike(vars(old), vars(new), results, depth + 1)
    return len(old) == len(new) and all(
        alike(a, b, results, depth + 1) for a, b in zip(old, new, strict=True)
    )

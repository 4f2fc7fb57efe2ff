"""A watch remembers what one changeable thing held, says whether that has changed, and can put it back."""

import contextlib
import functools
import itertools
import pickle
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import is_
from typing import Any, NamedTuple

import numpy as np

Line = tuple[str, int]  # a file, and a line of it

MISSING = object()  # what an unset variable or attribute holds


class Route(NamedTuple):
    """How the function comes by a thing: the last name on the way to it, and a line with that name."""

    name: str = ""
    line: Line | None = None
    is_direct: bool = True  # False once it has led on through an installed package's code


def same(a: Any, b: Any) -> bool:
    """Whether a and b are one object, or equal constants that only `is` could tell apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return repr(a) == repr(b) if isinstance(a, float) else type(a) in (int, str, bytes) and bool(a == b)


class Watch:
    """`look` gives the contents as a flat sequence of objects, and `put` restores such a sequence."""

    seen: Sequence[Any]

    def __init__(self, holder: Any, route: Route) -> None:
        self.holder, self.route = holder, route

    def look(self) -> Sequence[Any]:
        """What the thing holds now."""
        raise NotImplementedError

    def put(self, contents: Sequence[Any]) -> None:
        """Make it hold these again, if it can be written to."""

    def remember(self) -> None:
        """Take what it holds now as unchanged."""
        self.seen = self.look()

    def holds(self) -> bool:
        """Whether it still holds what was remembered."""
        now, seen = self.look(), self.seen
        return len(now) == len(seen) and (all(map(is_, now, seen)) or all(map(same, now, seen)))

    def culprit(self) -> str:
        """The name of what changed."""
        return self.route.name


class Variable(Watch):
    """One entry of a namespace, such as a global."""

    def __init__(self, holder: Any, route: Route, name: str) -> None:
        super().__init__(holder, route)
        self.name = name

    def look(self) -> Sequence[Any]:
        return [self.holder.get(self.name, MISSING)]

    def put(self, contents: Sequence[Any]) -> None:
        if contents[0] is MISSING:
            self.holder.pop(self.name, None)
        else:
            self.holder[self.name] = contents[0]


class Field(Variable):
    """Something that an object keeps outside its `__dict__`: a slot, a cell's contents, a function's code."""

    def look(self) -> Sequence[Any]:
        try:
            return [object.__getattribute__(self.holder, self.name)]
        except (AttributeError, ValueError):
            return [MISSING]

    def put(self, contents: Sequence[Any]) -> None:
        if contents[0] is MISSING:
            object.__delattr__(self.holder, self.name)
        else:
            object.__setattr__(self.holder, self.name, contents[0])


class Items(Watch):
    """A list, deque or set, whose built-in type is `kind`: a subclass's own methods are left alone."""

    def __init__(self, holder: Any, route: Route, kind: Any = list) -> None:
        super().__init__(holder, route)
        self.kind = kind

    def look(self) -> Sequence[Any]:
        return list(self.kind.__iter__(self.holder))

    def put(self, contents: Sequence[Any]) -> None:
        self.kind.clear(self.holder)
        (set.update if self.kind is set else self.kind.extend)(self.holder, contents)


class Entries(Items):
    """A dict's keys and values, in order."""

    def look(self) -> Sequence[Any]:
        return list(itertools.chain.from_iterable(self.kind.items(self.holder)))

    def put(self, contents: Sequence[Any]) -> None:
        self.kind.clear(self.holder)
        for key, item in zip(contents[::2], contents[1::2], strict=True):
            self.kind.__setitem__(self.holder, key, item)


class Attributes(Watch):
    """Those attributes of an object or a class that `chosen` picks from its `vars`."""

    def __init__(self, holder: Any, route: Route, chosen: Callable[[Any], Iterable[str]]) -> None:
        super().__init__(holder, route)
        self.chosen = chosen
        self.everything: list[Any] | None = None  # chosen or not, when a snapshot last looked

    def look(self) -> Sequence[Any]:
        space = vars(self.holder).copy()
        return [x for name in self.chosen(space) for x in (name, space[name])]

    def _differences(self, contents: Sequence[Any]) -> Mapping[str, Any]:
        before, now = (dict(zip(x[::2], x[1::2], strict=True)) for x in (contents, self.look()))
        old = {name: before.get(name, MISSING) for name in before | now}
        return {name: x for name, x in old.items() if not same(x, now.get(name, MISSING))}

    def put(self, contents: Sequence[Any]) -> None:
        for name, old in self._differences(contents).items():
            if not isinstance(self.holder, type):
                Variable(vars(self.holder), self.route, name).put([old])
            elif old is MISSING:
                delattr(self.holder, name)
            else:
                setattr(self.holder, name, old)

    def culprit(self) -> str:
        return next(iter(self._differences(self.seen)), self.route.name)


class Contents(Watch):
    """An array's shape, and its bytes or its objects."""

    def look(self) -> Sequence[Any]:
        array = self._array()
        return [self.holder.shape, *(array.ravel().tolist() if array.dtype == object else [array.tobytes()])]

    def _array(self) -> np.ndarray:
        """The plain array, in the order of its memory, and without the repeats of a broadcast."""
        array = np.ndarray.view(self.holder, np.ndarray)
        array = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        return array.T if array.flags.f_contiguous else array

    def remember(self) -> None:
        super().remember()
        self.array, self.dtype = self._array(), self.holder.dtype
        self.bytes = self.array.tobytes() if self.dtype == object else self.seen[1]  # objects by address
        self.is_flat = self.array.flags.c_contiguous and self.dtype.kind in "biufc"

    def holds(self) -> bool:
        return (
            self.holder.shape == self.seen[0]
            and self.holder.dtype is self.dtype
            # `startswith` is a memcmp on the array's own memory, with no copy.
            and self.bytes.startswith(self.array if self.is_flat else self.array.tobytes())  # type: ignore[arg-type]
        )

    def put(self, contents: Sequence[Any]) -> None:
        with contextlib.suppress(ValueError):  # a read-only view, of something with a watch of its own
            is_boxed = self.dtype == object
            old = np.fromiter(contents[1:], object) if is_boxed else np.frombuffer(contents[1], self.dtype)
            self.array[...] = old.reshape(self.array.shape)


class Probe(Watch):
    """Anything else that can be looked at. The holder is a function that does the looking."""

    def look(self) -> Sequence[Any]:
        return self.holder()  # type: ignore[no-any-return]


class Draws(Watch):
    """A random generator. The holder is a pair of functions, which get and set its state."""

    def look(self) -> Sequence[Any]:
        return [pickle.dumps(self.holder[0]())]

    def put(self, contents: Sequence[Any]) -> None:
        self.holder[1](pickle.loads(contents[0]))


def generator_watches(thing: Any, route: Route) -> list[Watch]:
    """Watches on a random generator's state. None if it is no generator."""
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return [Draws((thing.getstate, thing.setstate), route)]
    if isinstance(thing, np.random.RandomState):
        return [Draws((functools.partial(thing.get_state, legacy=False), thing.set_state), route)]
    if isinstance(thing, np.random.Generator):
        return generator_watches(thing.bit_generator, route)
    if isinstance(thing, np.random.BitGenerator):
        own = Draws((lambda: thing.state, functools.partial(setattr, thing, "state")), route)
        return [own, *generator_watches(thing.seed_seq, route)]
    if isinstance(thing, np.random.SeedSequence):  # it counts the generators that it has spawned
        return [Draws((lambda: thing.state, lambda state: type(thing).__init__(thing, **state)), route)]
    return []

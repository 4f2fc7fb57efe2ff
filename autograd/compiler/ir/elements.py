"""Keeps track of which element of which instruction each node of a graph has become."""

from array import array
from bisect import bisect
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np

from ...engine.value import Value
from .instructions import Data, Given, Instruction
from .views import pick, view


class Elements:
    """Gives each element a *slot*, counting from 0. A captured Value gets one when first used."""

    def __init__(self) -> None:
        self.slots: dict[int, int] = {}  # by the id of a node
        self.singles: dict[Hashable, Instruction] = {}  # likewise; and a constant's by its hex
        self.owners: list[Instruction] = []
        self.starts = array("q", [0])
        self.captured: list[tuple[Given, list[Value]]] = []
        # A caller may sort captured Values into kinds, which never share an instruction, and wrap those.
        self.kinds: Mapping[int, Hashable] = {}  # by id
        self.wrap: Callable[[Given, list[Value]], Instruction] = lambda given, _: given

    def add(self, x: Instruction) -> int:
        """Give an instruction's elements their slots, and return the first."""
        self.owners.append(x)
        self.starts.append(self.starts[-1] + x.count)
        return self.starts[-2]

    def bind(self, nodes: Sequence[Value], x: Instruction, elements: np.ndarray | None = None) -> None:
        """Say which elements of x some nodes are: by default all, in order."""
        start = self.add(x)
        slots = range(start, start + len(nodes)) if elements is None else (elements + start).tolist()
        self.slots.update(zip(map(id, nodes), slots, strict=True))

    def single(self, x: Any) -> Instruction:
        """The instruction for one node or constant."""
        key = x.hex() if type(x) is float else id(x)
        if (found := self.singles.get(key)) is None:
            if type(x) is float:
                found = Data(x)
            else:
                slot = self.slot(x)
                owner = self.owner(slot)
                found = pick(self.owners[owner], slot - self.starts[owner])
            self.singles[key] = found
        return found

    def owner(self, slot: int) -> int:
        """Which of the `owners` has the element of a slot."""
        return bisect(self.starts, slot) - 1

    def slot(self, x: Value) -> int:
        """The slot of a node's element, or of a hub's first."""
        return self.slots[id(x)] if id(x) in self.slots else int(self.slots_of([x])[0])

    def is_new(self, x: Any) -> bool:
        """Whether x is a captured Value that has no place yet."""
        return type(x) is not float and id(x) not in self.slots and id(x) not in self.singles

    def slots_of(self, xs: Sequence[Any]) -> np.ndarray:
        """The slot of each node or constant."""
        if type(xs[0]) is float and set(map(type, xs)) == {float}:
            return self._constants(xs)
        slots = np.fromiter(map(self.slots.get, map(id, xs), repeat(-1)), np.int64, len(xs))
        missing = np.flatnonzero(slots < 0)
        others = xs if len(missing) == len(xs) else [xs[k] for k in missing.tolist()]
        if float in set(map(type, others)):
            plain = np.array([type(x) is float for x in others])
            slots[missing[plain]] = self._constants([x for x in others if type(x) is float])
            missing, others = missing[~plain], [x for x in others if type(x) is not float]
        if others:
            first, owners = self.starts[-1], len(self.owners)
            self._place(dict(zip(map(id, others), others, strict=True)))
            if len(self.owners) == owners + 1 and self.starts[-1] == first + len(others):  # the usual case
                slots[missing] = np.arange(first, self.starts[-1])
                return slots
            slots[missing] = np.fromiter(map(self.slots.__getitem__, map(id, others)), np.int64, len(others))
        return slots

    def _constants(self, xs: Sequence[float]) -> np.ndarray:
        numbers = np.array(xs)
        if (numbers.view(np.int64) == numbers.view(np.int64)[0]).all():
            return np.full(len(xs), self.add(self.single(xs[0])))
        return self.add(Data(numbers)) + np.arange(len(xs))

    def _place(self, nodes: dict[int, Value]) -> None:
        for key in list(filter(self.singles.__contains__, nodes)):
            self.slots[key] = self.add(self.singles[key])
            del nodes[key]
        values, kinds = list(nodes.values()), list(map(self.kinds.get, nodes))
        for kind in (distinct := dict.fromkeys(kinds)):
            own = values if len(distinct) == 1 else list(compress(values, [its == kind for its in kinds]))
            self.captured.append((given := Given(len(own)), own))
            self.bind(own, self.wrap(given, own))

    def at(self, slots: np.ndarray) -> Instruction:
        """The vector of the elements that have these slots."""
        starts = np.frombuffer(self.starts, np.int64)
        which = np.searchsorted(starts, slots.ravel(), "right") - 1
        return view(self.owners, which, slots.ravel() - starts[which])

    def vector(self, xs: Sequence[Any]) -> Instruction:
        """The vector of some nodes and constants."""
        return self.single(xs[0]) if len(xs) == 1 else self.at(self.slots_of(xs))

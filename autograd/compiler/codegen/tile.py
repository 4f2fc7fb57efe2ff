"""The function that runs one step on one tile of rows, and how it finds each element's numbers."""

from collections.abc import Callable, Iterator

import numpy as np

from ..plan.layout import Location, Offsets, Strided
from .llvm import Integer, LLVMFunction, LLVMModule, Pointer, Register

Addresses = Callable[[Integer], Pointer]  # the address of each element, counting from some first one


def offset(code: LLVMFunction, at: Offsets, element: Integer) -> Integer:
    """`at[element]`."""
    if not isinstance(at, Strided):
        return code.lookup(at, element)
    found: Integer = at.start
    for length, step in zip(at.shape[:0:-1], at.steps[:0:-1], strict=True):
        rest = element // length
        found, element = found + (element - rest * length) * step, rest
    return found + element * at.steps[0]


def runs(code: LLVMFunction, elements: range, length: int) -> Iterator[tuple[Integer, int]]:
    """Loop over runs of a length, giving the first element and the length of each."""
    length = min(length, len(elements))
    for first in code.loop(elements.start, elements.stop, length):
        yield first, length


def concatenated(parts: list[Register], lanes: int = 0) -> Register:
    """One vector from a power of two of shorter ones, or from the scalars for the first of its `lanes`."""
    if parts[0].lanes == 1:
        result = parts[0].code.constant(0, parts[0].kind, lanes or len(parts))
        for lane, part in enumerate(parts):
            result = result.with_lane(lane, part)
        return result
    while len(parts) > 1:
        parts = [a.shuffle(b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def load_run(start: Pointer, step: int, lanes: int, used: int) -> Register:
    """A vector of some numbers that are `step` apart. It reads no others."""
    if step == 0:
        return start.load().splat(lanes)
    if step == 1:
        return start.load(lanes, used)
    if step == -1 and used == lanes > 1:
        backwards = (start + (1 - lanes)).load(lanes)
        return backwards.shuffle(backwards, range(lanes)[::-1])
    return concatenated([(start + k * step).load() for k in range(used)], lanes)


def store_run(start: Pointer, step: int, x: Register, used: int) -> None:
    """Write the first lanes of a vector, `step` apart."""
    if step == 1:
        return start.store(x, used)
    for k in range(used):
        (start + k * step).store(x.lane(k))


class TileFunction:
    """A function of the whole memory, a frame, and how many of its rows are in use.

    Rows go in the lanes of the vectors. If a tile has too few to fill one, a vector's elements go there too.
    """

    def __init__(self, module: LLVMModule, kind: str, rows: int, pointers: int = 0) -> None:
        self.code = LLVMFunction(module, f"*{kind}", f"*{kind}", "i64", *[f"*{kind}"] * pointers)
        self.memory, self.frame, self.used = self.code.arguments[:3]
        self.kind, self.rows = kind, rows
        self.lanes, self.widest = module.lanes(kind, rows), module.lanes(kind)

    def base(self, place: Location) -> Pointer:
        """Where a place's offsets count from."""
        if place.array:
            return self.code.parameter(place.array, f"*{self.kind}")  # type: ignore[no-any-return]
        return self.frame if place.local else self.memory  # type: ignore[no-any-return]

    def at(self, place: Location, element: Integer, row: Integer = 0) -> Pointer:
        """The address of one element's number for a row. A place of one element serves for all."""
        start = self.base(place) + offset(self.code, place.at, element if len(place.at) > 1 else 0)
        return start + row if place.local else start

    def run(self, place: Location, first: Integer) -> Addresses:
        """The elements of a place from one on, as far as the end of its run."""
        if (step := place.step) is None:
            return lambda k: self.at(place, first + k)
        start = self.at(place, first)
        return lambda k: start + (k if step == 1 else k * step) if step else start

    def load(self, place: Location, address: Pointer, row: Integer, lanes: int) -> Register:
        """The numbers, for some rows, of the element of a place that is at an address."""
        return (address + row).load(lanes) if place.local else address.load().splat(lanes)

    def load_elements(self, place: Location, first: Integer, elements: int) -> Register:
        """The numbers of some elements for all rows. Past the last element they may be anything."""
        rows, at = self.rows, place.at
        own = rows if place.local else 1
        step: int | None = 0 if len(at) == 1 else own if type(at) is range and at.step == own else None
        if step is None:
            place = place._replace(at=(offsets := place.offsets))
            gaps = np.diff(offsets)[np.arange(1, len(at)) % elements > 0]
            step = int(gaps[0]) if gaps[0] in (0, own) and (gaps == gaps[0]).all() else None
        if step is None:
            padded = place._replace(at=np.pad(offsets, (0, -len(at) % elements), "edge"))
            loaded = concatenated([self.at(padded, first + k).load(own) for k in range(elements)])
        else:
            loaded = self.at(place, first).load(own * elements if step else own)
        if loaded.lanes in (1, elements * rows):
            return loaded.splat(elements * rows) if loaded.lanes == 1 else loaded
        across = loaded.lanes // own
        return loaded.shuffle(
            loaded, [m % across * own + r % own for m in range(elements) for r in range(rows)]
        )

"""`Storage`: the memory of a traced array, which its views share."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.value import Scalar, Value, operand, tracer
from ...tracing import Condition
from ..strides import Strides
from .nodes import Each, Overwrite, Reduction, is_whole, items, scalars_of, width


class Storage:
    """A flat array that can be written. It is a node, with the single items written since laid over it.

    Once NumPy has asked for real memory, it is that memory instead, since writes to it go unseen.
    """

    def __init__(self, node: Scalar, count: int, is_mask: bool) -> None:
        self.trace = tracer.get()
        self.node, self.count, self.is_mask = node, count, is_mask  # a scalar serves for all
        self.written: dict[int, Scalar] = {}
        self.read: dict[int, Scalar] = {}
        self.memory: np.ndarray | None = None  # of objects or, for a mask, of bools
        self.loops = self.trace.open  # those in whose bodies it was made
        self._was_written, self._exposed = False, b""

    @cached_property
    def positions(self) -> np.ndarray:
        """0, 1, 2 and so on."""
        return np.arange(self.count)

    @property
    def has_changed(self) -> bool:
        """Whether anything has been written to it."""
        return self._was_written or (self.memory is not None and self.memory.tobytes() != self._exposed)

    def get(self, positions: Sequence[int]) -> list[Scalar]:
        """The scalars at some positions."""
        if self.memory is not None:
            return list(map(operand, self.memory[list(positions)].tolist()))
        written, read, node = self.written, self.read, self.node
        if not is_whole(node):
            return [written.get(k, node) for k in positions]
        assert isinstance(node, Value)
        if missing := [k for k in positions if k not in read and k not in written]:
            read.update(zip(missing, items(node, missing), strict=True))
            for k in missing if tracer.get() is not self.trace else ():  # the function kept it for later
                self.trace.numbers(read[k])
        return [written[k] if k in written else read[k] for k in positions]

    def set(self, positions: Sequence[int], scalars: Sequence[Scalar]) -> None:
        """Write some scalars."""
        self._note_a_write()
        if self.memory is None:
            self.written.update(zip(positions, scalars, strict=True))
        else:
            for k, x in zip(positions, scalars, strict=True):
                self.memory[k] = bool(Condition(x)) if self.is_mask and isinstance(x, Value) else x

    def paste(self, places: Strides | np.ndarray, piece: Scalar) -> None:
        """Write the numbers of a piece at some places. Where those repeat, the last write stays."""
        if self.memory is not None:
            listed = (places.positions() if isinstance(places, Strides) else places.ravel()).tolist()
            return self.set(listed, scalars_of([piece]) * (len(listed) // width(piece)))
        self._note_a_write()
        self.current()
        return self._paste(places, piece)

    def current(self) -> Scalar:
        """All that it holds now, as one node, or as one scalar if that serves for all."""
        if self.memory is not None:
            return self.trace.table(self.memory)  # type: ignore[no-any-return]
        if self.written:
            places = sorted(self.written)
            scalars, self.written = [self.written[k] for k in places], {}
            self._paste(np.array(places), scalars[0] if len(places) == 1 else self.trace.joined(scalars))
            self.read.update(zip(places, scalars, strict=True))
        return self.node

    def at(self, positions: Strides | np.ndarray) -> Scalar:
        """Likewise, what it holds at some positions."""
        node, positions = self.current(), compact(positions)
        return self.trace.gather(node, positions) if is_whole(node) else node

    def whole(self, positions: Strides) -> Value:
        """Likewise, but never as a scalar."""
        found = self.at(positions)
        return found if is_whole(found) else self.trace.repeated(found, positions.count)  # type: ignore[return-value]

    def expose(self) -> np.ndarray:
        """Real memory. For a mask that takes real bools, and so is a branch."""
        if self.memory is None:
            if self.is_mask:
                self.memory = self._decided()
            else:
                self.trace.check_items(self.count)
                self.memory = np.fromiter(self.get(range(self.count)), object, self.count)
            self._exposed = self.memory.tobytes()
            self._kept = self.memory.copy()  # so that no new item can have the address of an old one
        return self.memory

    def is_shared_by_turns(self) -> bool:
        """Whether it comes from outside the loop's body that is being traced."""
        return tracer.get() is self.trace and len(self.trace.open) > len(self.loops)

    def _decided(self) -> np.ndarray:
        trace = self.trace
        if not is_whole(self.node):
            scalars = self.get(range(self.count))
            return np.array([bool(Condition(x) if isinstance(x, Value) else x) for x in scalars], bool)
        node = self.current()
        truths: np.ndarray = trace.numbers(node) != 0
        if tracer.get() is trace:
            differs = trace.hub(Each(op=ops.not_equal, count=self.count), [node, trace.table(truths)])
            (count,) = items(trace.hub(Reduction(op=ops.total, count=1, length=self.count), [differs]), [0])
            bool(count == 0)
        return truths

    def _note_a_write(self) -> None:
        if self.is_shared_by_turns():
            self.trace.refuse(
                "writes to an array from outside its loop, so two turns may differ",
                "Carry it in the loop's state, or return it as an output",
            )
        self._was_written = True

    def _paste(self, places: Strides | np.ndarray, piece: Scalar) -> None:
        count, trace, places = self.count, self.trace, compact(places)
        if isinstance(places, Strides) and places.is_distinct and places.count == count:
            self.node = trace.gather(piece, places.inverse()) if is_whole(piece) else piece
        elif isinstance(places, Strides) and places.is_distinct:
            self.node = trace.hub(Overwrite(count=count, places=places), [self.node, piece])
        else:
            listed = places.positions() if isinstance(places, Strides) else places
            sources = np.arange(count) % width(self.node)
            sources[listed] = width(self.node) + np.arange(len(listed)) % width(piece)
            self.node = trace.gather(trace.joined([self.node, piece]), sources)
        self.read = {}


def compact(positions: Strides | np.ndarray) -> Any:
    """Positions as strides if they have any, and else flat."""
    return positions if isinstance(positions, Strides) else Strides.matching(positions) or positions.ravel()

"""What a compiled step writes when its call ends: all of it, or none."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.graph import grad_of, numbers, set_grads, set_numbers
from ...engine.value import NO_GRADIENT, Value
from ...tracing.tracked import Tracked


class Writes(NamedTuple):
    """The state that one path through a step writes."""

    moved: list[Value]  # the leaves that get new data
    cleared: list[Value]  # those left with no gradient
    filled: list[Value]  # those that get one
    unsure: list[Value]  # of which these may not have been reached
    attributes: list[tuple[Any, Tracked]]

    def current(self) -> tuple[list[float], list[float]]:
        """The data and the grads that it writes, as they are now."""
        return numbers(self.moved), list(map(grad_of, self.filled))

    def commit(self, computed: Sequence[Any]) -> None:
        """Write what a call has computed."""
        try:
            self._write(*computed)
        except BaseException:  # Ctrl-C. Writing twice does no harm
            self._write(*computed)
            raise

    def _write(self, data: np.ndarray, grads: np.ndarray, reached: np.ndarray, *others: Any) -> None:
        if self.moved:  # a memoryview is quicker than a list: each float takes the room of the last one freed
            set_numbers(self.moved, data.data)
        set_grads(self.filled, grads.data)
        cleared = self.cleared
        if self.unsure:
            cleared = cleared + [self.unsure[k] for k in np.flatnonzero(reached == 0).tolist()]
        set_grads(cleared, [NO_GRADIENT] * len(cleared))
        for (owner, tracked), new in zip(self.attributes, others, strict=True):
            vars(owner)[tracked.name] = tracked.convert(new)

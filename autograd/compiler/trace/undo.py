"""Puts back the state that a step changed while it ran as Python."""

import copy
from collections.abc import Callable

from ...engine.graph import grad_of, numbers, set_grads, set_numbers
from ...tracing.tracked import Tracked
from .snapshot import Snapshot


def saved_state(snapshot: Snapshot) -> Callable[[], None]:
    """A function that gives the Values and tracked attributes of a snapshot what they hold now."""
    values = snapshot.found.values
    data, grads = numbers(values), list(map(grad_of, values))
    attributes = [
        (vars(owner), name, copy.deepcopy(held) if isinstance(held, dict) else held)
        for owner in snapshot.found.trackers
        for name, held in vars(owner).items()
        if isinstance(getattr(type(owner), name, None), Tracked)
    ]

    def restore() -> None:
        set_numbers(values, data)
        set_grads(values, grads)
        for space, name, held in attributes:
            space[name] = held

    return restore

"""The one policy for running eagerly, which `jit`, `vmap`, `fit`, `evaluate` and `predict` all follow.

A path is built at once, unless it is unlikely to be used again: then it waits until `PAYBACK` calls or rows
have asked for it. Whatever has no path runs eagerly, with one warning.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ..tracing import TraceError
from ..tracing.warn import warn_user

# What is worth building is counted in eager runs, not in seconds, so that every process decides alike.
PAYBACK = 25  # a build takes at least as long as this many
FEW_BRANCHES = 8  # a path with more has too many neighbours for each to be built on sight
_MOST_WASTED = 16
_GRACE = 8  # fewer eager runs than this cost less than the build that they saved, so need no warning


class Budget:
    """Counts what one function's builds have wasted, and how often it has run eagerly."""

    def __init__(self) -> None:
        self._wasted = self._eager_runs = 0

    @property
    def is_spent(self) -> bool:
        """Whether build after build has gone stale before it paid for itself."""
        return self._wasted >= _MOST_WASTED

    def retire(self, runs: int) -> None:
        """Count code that is stale, after it served this many calls or rows."""
        self._wasted = 0 if runs >= PAYBACK else self._wasted + 1

    def is_time_to_warn(self, runs: int, for_good: bool = False) -> bool:
        """Count eager runs. True once: when they are no longer few, or are known never to end."""
        before, self._eager_runs = self._eager_runs, self._eager_runs + (_GRACE if for_good else runs)
        return before < _GRACE <= self._eager_runs


class NotBuilt(Exception):
    """A path was not worth building. Any warning that is due has been given."""


@contextmanager
def or_eagerly() -> Iterator[None]:
    """Leave the block if there is no machine code for it, for a caller that goes on to run eagerly.

    `jit` and `vmap` were asked to compile, so they let a refusal through instead.
    """
    try:
        yield
    except NotBuilt:
        pass
    except TraceError as error:
        warn_eager(error)


def warn_eager(reason: object) -> None:
    """Say, at the user's line, why something is slow and what would make it fast."""
    warn_user(f"running eagerly, which is far slower: {reason}", RuntimeWarning)
